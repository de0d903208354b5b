//! The turns that a later request may name as its `previous_response_id`.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use stillhere_adapters::answer::Block;
use stillhere_adapters::{Answer, Failure, FailureKind, Request};

use crate::http::Owner;

/// Past either limit the oldest turns go.
const MOST_BYTES: usize = 128 << 20;
const MOST_TURNS: usize = 4096;

type Name = (Owner, Arc<str>);

#[derive(Default)]
pub struct PreviousResponses(Mutex<Turns>);

#[derive(Default)]
struct Turns {
    by_name: HashMap<Name, Arc<(Arc<Request>, Vec<Block>)>>,
    oldest_first: VecDeque<(Name, usize)>,
    bytes: usize,
}

impl PreviousResponses {
    pub(super) fn keep(&self, name: Name, request: &Arc<Request>, answer: &Answer) {
        let size = request.size() + answer.size();
        let turn = Arc::new((Arc::clone(request), answer.blocks.clone()));
        let mut turns = self.0.lock();
        while (turns.bytes + size > MOST_BYTES || turns.oldest_first.len() >= MOST_TURNS)
            && let Some((oldest, size)) = turns.oldest_first.pop_front()
        {
            turns.by_name.remove(&oldest);
            turns.bytes -= size;
        }
        turns.bytes += size;
        turns.by_name.insert(name.clone(), turn);
        turns.oldest_first.push_back((name, size));
    }

    /// Puts the turn that `request` names, if it names one, in front of its own items.
    pub(super) fn expand(&self, owner: Owner, request: &mut Request) -> Result<(), Failure> {
        let Some(id) = &request.delivery.previous_response else { return Ok(()) };
        let turn =
            self.0.lock().by_name.get(&(owner, id.trim_start_matches("resp_").into())).cloned();
        let unknown = || {
            Failure::new(
                FailureKind::UnknownResponse,
                format!("Previous response with id '{id}' not found."),
            )
        };
        let (earlier, answer) = &*turn.ok_or_else(unknown)?;
        request.follow(earlier, answer);
        Ok(())
    }
}
