//! Writes a generation to its client, with a heartbeat whenever nothing else was written.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::Response;
use bytes::Bytes;
use hyper::body::Frame;
use stillhere_adapters::Dialect;
use stillhere_adapters::client::Progress;
use tokio::time::{Instant, Sleep, sleep};

use super::{GENERATION, refuse};
use crate::generation::Reader;

/// hyper copies each frame into a buffer that it keeps for the connection's life.
const LARGEST_FRAME: usize = 32 << 10;
const USUAL_FRAME: usize = 4 << 10;

/// Commits late: the server has one heartbeat's time for its verdict, so a quick refusal keeps its status.
pub async fn respond(
    mut reader: Reader,
    dialect: Dialect,
    stream: bool,
    interval: Duration,
) -> Response {
    let mut heartbeat = Box::pin(sleep(interval));
    let verdict = poll_fn(|context| match reader.poll_verdict(context) {
        Poll::Pending => heartbeat.as_mut().poll(context).map(Ok),
        verdict => verdict,
    });
    if let Err(failure) = verdict.await {
        return refuse(dialect, &failure, Some(reader.id()));
    }
    let id = HeaderValue::from_str(reader.id()).expect("ids are letters");
    let mut response = streaming(
        dialect.content_type(stream),
        Body::new(Delivery {
            reader,
            heartbeat,
            interval,
            unsent: Bytes::new(),
            stage: Stage::Open,
        }),
    );
    response.headers_mut().insert(GENERATION, id);
    response
}

/// A response that proxies are told to pass on as it comes.
pub fn streaming(content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

struct Delivery {
    reader: Reader,
    heartbeat: Pin<Box<Sleep>>,
    interval: Duration,
    unsent: Bytes,
    stage: Stage,
}

enum Stage {
    Open,
    Ended,
    /// hyper drops what it has not written when a body fails, so it gets one turn to write.
    Flushing,
    Broken,
}

impl Delivery {
    /// What is new in the answer, or else a heartbeat once one is due.
    fn poll_bytes(&mut self, context: &mut Context) -> Poll<Bytes> {
        let mut out = Vec::with_capacity(USUAL_FRAME);
        match self.reader.read(context, &mut out) {
            Progress::Ended => self.stage = Stage::Ended,
            Progress::Broken => self.stage = Stage::Flushing,
            Progress::Open if out.is_empty() => {
                ready!(self.heartbeat.as_mut().poll(context));
                self.reader.heartbeat(&mut out);
            }
            Progress::Open => {}
        }
        self.heartbeat.as_mut().reset(Instant::now() + self.interval);
        Poll::Ready(out.into())
    }
}

impl hyper::body::Body for Delivery {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if self.unsent.is_empty() {
            self.unsent = match self.stage {
                Stage::Open => ready!(self.poll_bytes(context)),
                Stage::Ended => return Poll::Ready(None),
                Stage::Broken => return Poll::Ready(Some(Err("the error is in the body"))),
                Stage::Flushing => {
                    self.stage = Stage::Broken;
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
            };
        }
        let size = self.unsent.len().min(LARGEST_FRAME);
        Poll::Ready(Some(Ok(Frame::data(self.unsent.split_to(size)))))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_empty() && matches!(self.stage, Stage::Ended)
    }
}
