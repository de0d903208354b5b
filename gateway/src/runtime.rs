//! The runtime of one thread.
//!
//! Waking a thread and writing to a socket cost more than translating a token. So a thread that is
//! woken again and again looks at its sockets only once per [`ROUND`], and handles all that has come
//! in one go, as a network card coalesces interrupts. A thread with little to do never waits.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime};

use crate::platform;

/// The longest that this delays a token, apart from the system's timer slack.
const ROUND: Duration = Duration::from_millis(1);
/// So many waits in a row that end this soon show a saturated thread.
const AT_ONCE: Duration = Duration::from_micros(40);
const IN_A_ROW: u32 = 16;
/// A stream has three tasks. With fewer than this, waiting gathers nothing and only delays them.
const BUSY_TASKS: usize = 16;
/// By default tokio looks at the sockets after every 61 polls, which cuts each round into slivers.
const POLLS_PER_ROUND: u32 = 2048;
/// How long freed memory is kept for the next request.
const TIDY_AFTER: Duration = Duration::from_secs(10);

thread_local! {
    /// When the thread last began to wait, or to work.
    static SINCE: Cell<Instant> = Cell::new(Instant::now());
    static WOKEN_AT_ONCE: Cell<u32> = const { Cell::new(0) };
    static TIDY_DUE: Cell<bool> = const { Cell::new(false) };
}

pub fn build() -> std::io::Result<Runtime> {
    Builder::new_current_thread()
        .enable_all()
        .event_interval(POLLS_PER_ROUND)
        .on_thread_park(before_waiting)
        .on_thread_unpark(after_waiting)
        .build()
}

fn before_waiting() {
    if WOKEN_AT_ONCE.get() >= IN_A_ROW
        && Handle::current().metrics().num_alive_tasks() >= BUSY_TASKS
    {
        std::thread::sleep(ROUND.saturating_sub(SINCE.get().elapsed()));
    }
    SINCE.set(Instant::now());
}

fn after_waiting() {
    let now = Instant::now();
    let at_once = now - SINCE.replace(now) < AT_ONCE;
    WOKEN_AT_ONCE.set(if at_once { WOKEN_AT_ONCE.get().saturating_add(1) } else { 0 });
    if !TIDY_DUE.replace(true) {
        tokio::spawn(tidy());
    }
}

/// Only work sets this off, so at rest no timer runs.
async fn tidy() {
    tokio::time::sleep(TIDY_AFTER).await;
    platform::return_free_memory();
    TIDY_DUE.set(false);
}
