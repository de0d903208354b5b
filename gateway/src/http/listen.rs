//! Accepts connections and spreads them over threads.
//!
//! Each thread is a runtime of its own, so a token never crosses threads between its two sockets.
//! Threads start only as connections need them: one person's assistants share a single one.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::body::DISCARD_TIME;
use crate::{platform, runtime};

/// For a request's head, and for an idle connection: longer than the 90 s that clients pool one.
const HEAD_TIME: Duration = Duration::from_secs(120);
/// A client that takes no byte for this long has gone.
const STALL_TIME: Duration = Duration::from_secs(300);
/// The largest read, which also limits a request's head.
const BUFFER: usize = 64 << 10;
const CONNECTIONS_PER_THREAD: usize = 128;
/// For the database, probes and refusals.
const SPARE_DESCRIPTORS: usize = 64;
const FULL: &str = "HTTP/1.1 503 Service Unavailable\r\nretry-after: 2\r\nconnection: close\r\ncontent-type: application/json\r\n\r\n\
    {\"error\":{\"type\":\"server_error\",\"code\":\"overloaded\",\"message\":\"the gateway has no file descriptors left; raise ulimit -n\"}}";

pub struct Listener(TcpListener);

/// The connections that are open.
pub type Connections = TaskTracker;

struct Thread {
    runtime: Handle,
    /// Each of its connections holds a clone.
    load: Arc<()>,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> anyhow::Result<Self> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.listen(4096)
        };
        bind().map(Self).with_context(|| format!("cannot listen on {address}"))
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Serves until `stop`; connections then close as soon as their responses are complete.
    pub async fn serve(self, router: Router, stop: CancellationToken) -> Connections {
        // A connection may need a second descriptor for its server.
        let most = platform::most_descriptors().saturating_sub(SPARE_DESCRIPTORS) / 2;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut threads = vec![Thread { runtime: Handle::current(), load: Arc::default() }];
        let connections = Connections::new();
        let spare = Arc::new(Semaphore::new(SPARE_DESCRIPTORS / 2));
        while let Some(accepted) = stop.run_until_cancelled(self.0.accept()).await {
            let Ok(socket) = accepted.and_then(|(socket, _)| socket.into_std()) else {
                sleep(Duration::from_millis(10)).await;
                continue;
            };
            if connections.len() >= most {
                tokio::spawn(refuse(socket, Arc::clone(&spare).try_acquire_owned().ok()));
                continue;
            }
            let load = |thread: &Thread| Arc::strong_count(&thread.load) - 1;
            if threads.len() < cores
                && threads.iter().all(|thread| load(thread) >= CONNECTIONS_PER_THREAD)
            {
                threads.extend(Thread::start().ok());
            }
            let Some(thread) =
                threads.iter().min_by_key(|thread| load(thread) / CONNECTIONS_PER_THREAD)
            else {
                break;
            };
            // A token of its own, so that connections do not contend for one lock.
            let serving =
                serve(socket, router.clone(), stop.child_token(), Arc::clone(&thread.load));
            connections.spawn_on(serving, &thread.runtime);
        }
        connections.close();
        connections
    }
}

impl Thread {
    fn start() -> io::Result<Self> {
        let runtime = runtime::build()?;
        let thread = Self { runtime: runtime.handle().clone(), load: Arc::default() };
        std::thread::Builder::new()
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(thread)
    }
}

/// Closing over an unread request resets the connection, and the client would not see why. So the
/// request is read, if a descriptor can be spared for that long.
async fn refuse(
    socket: std::net::TcpStream,
    spare: Option<OwnedSemaphorePermit>,
) -> io::Result<()> {
    (&socket).write_all(FULL.as_bytes())?;
    if spare.is_some() {
        let mut socket = TcpStream::from_std(socket)?;
        socket.shutdown().await?;
        timeout(DISCARD_TIME, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await??;
    }
    Ok(())
}

async fn serve(
    socket: std::net::TcpStream,
    router: Router,
    stop: CancellationToken,
    _load: Arc<()>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = pin!(TimeoutWriter::new(TcpStream::from_std(socket)?));
    socket.as_mut().set_timeout_pinned(Some(STALL_TIME));
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME)
            .max_buf_size(BUFFER)
            .serve_connection(TokioIo::new(socket), TowerToHyperService::new(router))
    );
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        // An error here means that the client has left, which its generation has seen.
        let _ = connection.await;
    }
    Ok(())
}
