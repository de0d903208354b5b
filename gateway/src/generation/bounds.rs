//! What the whole process may spend: retries, and memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use stillhere_adapters::{Failure, FailureKind};
use tokio::time::Instant;

/// The times of the last minute's retries.
#[derive(Default)]
pub struct Budget(Mutex<VecDeque<Instant>>);

impl Budget {
    pub fn withdraw(&self, per_minute: usize) -> bool {
        let (mut spent, now) = (self.0.lock(), Instant::now());
        while spent.pop_front_if(|at| now - *at >= Duration::from_secs(60)).is_some() {}
        let allowed = spent.len() < per_minute;
        spent.extend(allowed.then_some(now));
        allowed
    }
}

#[derive(Default)]
pub struct Memory {
    /// Requests and answers in flight, against `limits.memory`.
    pub in_flight: Account,
    /// Finished answers that wait for a retry, against `limits.retained`.
    pub retained: Account,
}

#[derive(Clone, Default)]
pub struct Account(Arc<AtomicUsize>);

impl Account {
    pub fn used(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn open(&self) -> Charge {
        Charge { account: self.clone(), bytes: 0 }
    }
}

/// Bytes counted against an account until this is dropped.
pub struct Charge {
    account: Account,
    bytes: usize,
}

impl Charge {
    /// For work that is running, which is never refused.
    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.account.0.fetch_add(bytes, Relaxed);
    }

    pub fn try_add(&mut self, bytes: usize, limit: usize) -> Result<(), Failure> {
        self.add(bytes);
        if self.bytes > limit {
            let message = "this request alone needs more than limits.memory allows; raise that";
            return Err(Failure::new(FailureKind::RequestTooLarge, message));
        }
        if self.account.used() > limit {
            return Err(Failure::new(
                FailureKind::Overloaded,
                "the gateway holds all that limits.memory allows; try again shortly",
            ));
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.0.fetch_sub(self.bytes, Relaxed);
    }
}
