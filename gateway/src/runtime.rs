//! The runtime of one thread.
//!
//! Waking a thread costs more than translating a token. So a thread that is being woken again and
//! again naps briefly before it looks at its sockets, and then handles all that has come in one go,
//! as a network card coalesces interrupts. A thread with little to do never naps.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

/// The longest that this delays a token, apart from the system's timer slack.
const NAP: Duration = Duration::from_micros(500);

/// A wait that ends sooner shows that a nap would gather many events.
const AT_ONCE: Duration = Duration::from_micros(40);
const IN_A_ROW: u32 = 4;

thread_local! {
    static WAITING_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
    static WOKEN_AT_ONCE: Cell<u32> = const { Cell::new(0) };
}

pub fn build() -> std::io::Result<Runtime> {
    let before_waiting = || {
        if WOKEN_AT_ONCE.get() >= IN_A_ROW {
            std::thread::sleep(NAP);
        }
        WAITING_SINCE.set(Some(Instant::now()));
    };
    let after_waiting = || {
        let at_once = WAITING_SINCE.get().is_some_and(|since| since.elapsed() < AT_ONCE);
        WOKEN_AT_ONCE.set(if at_once { WOKEN_AT_ONCE.get().saturating_add(1) } else { 0 });
    };
    Builder::new_current_thread()
        .enable_all()
        .on_thread_park(before_waiting)
        .on_thread_unpark(after_waiting)
        .build()
}
