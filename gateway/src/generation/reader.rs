//! One client's cursor into a generation.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use stillhere_adapters::client::{Progress, Reply, Writer};
use stillhere_adapters::{Dialect, Failure, FailureKind, Request};
use tokio::time::Instant;

use super::{Generation, Presence, State};
use crate::gateway::Gateway;

/// Text that came this shortly before a client left was flowing when it did.
const FLOWING: Duration = Duration::from_secs(2);

pub struct Reader {
    gateway: Arc<Gateway>,
    generation: Arc<Generation>,
    number: u64,
    writer: Writer,
    stream: bool,
}

/// A client that is about to read, and how it wants its answer.
pub(super) struct NewReader<'a> {
    pub gateway: &'a Arc<Gateway>,
    pub dialect: Dialect,
    pub request: &'a Arc<Request>,
}

impl NewReader<'_> {
    /// Takes the generation over; an earlier reader is closed.
    pub fn attach(&self, generation: &Arc<Generation>, state: &mut State, kept: usize) -> Reader {
        state.wake_reader();
        (state.reader, state.presence) = (state.reader + 1, Presence::Attached);
        let id = &generation.id;
        let reply = Reply {
            generation: id.text.to_string(),
            created: id.unix_time().as_secs(),
            request: Arc::clone(self.request),
        };
        Reader {
            gateway: Arc::clone(self.gateway),
            generation: Arc::clone(generation),
            number: state.reader,
            writer: Writer::new(self.dialect, reply, kept),
            stream: self.request.delivery.stream,
        }
    }
}

impl Reader {
    pub fn id(&self) -> &str {
        &self.generation.id.text
    }

    /// Ready once the response's status is known. A failure returned here counts as delivered.
    pub fn poll_verdict(&mut self, context: &mut Context) -> Poll<Result<(), Failure>> {
        let mut state = self.generation.state();
        let failure = match &state.answer.end {
            _ if !self.may_read(&state) => replaced(),
            Some(Err(failure)) if !self.stream || state.answer.blocks.is_empty() => {
                let failure = failure.clone();
                self.delivered(&mut state);
                failure
            }
            None if !(self.stream && state.accepted) => {
                state.waker = Some(context.waker().clone());
                return Poll::Pending;
            }
            _ => return Poll::Ready(Ok(())),
        };
        Poll::Ready(Err(failure))
    }

    /// Appends what is new, and asks to be woken when there is more.
    pub fn read(&mut self, context: &mut Context, out: &mut Vec<u8>) -> Progress {
        let mut state = self.generation.state();
        if !self.may_read(&state) {
            return self.writer.fail(&replaced(), out);
        }
        state.committed = true;
        // Under the lock: calls go to one client, whoever else is about to join.
        let progress = self.writer.catch_up(&state.answer, out);
        match progress {
            Progress::Open => state.waker = Some(context.waker().clone()),
            Progress::Ended | Progress::Broken => self.delivered(&mut state),
        }
        progress
    }

    pub fn heartbeat(&mut self, out: &mut Vec<u8>) {
        self.generation.state().record.heartbeats += 1;
        self.writer.heartbeat(out);
    }

    fn may_read(&self, state: &State) -> bool {
        state.reader == self.number && state.presence == Presence::Attached
    }

    fn delivered(&self, state: &mut State) {
        state.presence = Presence::Delivered;
        self.generation.stirred.notify_one();
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.generation.state();
        if !self.may_read(&state) {
            return;
        }
        let (now, window) = (Instant::now(), FLOWING.min(self.generation.setup.config.heartbeat));
        state.presence = Presence::Abandoned {
            at: now,
            text_flowed: state.last_words.is_some_and(|at| now - at <= window),
        };
        drop(state);
        self.gateway.generations.mark_left(&self.generation);
        self.generation.stirred.notify_one();
    }
}

/// A refusal, so that a client that is still there does not take the generation back.
fn replaced() -> Failure {
    Failure::new(
        FailureKind::Replaced,
        "this connection was closed: a retry of the same request has taken the answer over, or it went unread",
    )
}
