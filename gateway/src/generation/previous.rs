//! The turns that a later request may name as its `previous_response_id`.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use stillhere_adapters::answer::Block;
use stillhere_adapters::request::Item;
use stillhere_adapters::{Answer, Failure, FailureKind, Request};

use crate::http::Owner;

/// What a turn holds apart from its text.
const BYTES_PER_TURN: usize = 2048;

type Name = (Owner, Arc<str>);
type Turn = (Arc<Request>, Vec<Block>);

#[derive(Default)]
pub struct PreviousResponses(Mutex<Turns>);

#[derive(Default)]
struct Turns {
    by_name: HashMap<Name, Arc<Turn>>,
    oldest_first: VecDeque<(Name, usize)>,
    bytes: usize,
}

impl PreviousResponses {
    /// Past `limit` bytes the oldest turns go.
    pub(super) fn keep(&self, name: Name, request: &Arc<Request>, answer: &Answer, limit: usize) {
        let size = request.size() + answer.size() + BYTES_PER_TURN;
        let turn = Arc::new((Arc::clone(request), answer.blocks.clone()));
        let mut turns = self.0.lock();
        while turns.bytes + size > limit
            && let Some((oldest, size)) = turns.oldest_first.pop_front()
        {
            turns.by_name.remove(&oldest);
            turns.bytes -= size;
        }
        turns.bytes += size;
        turns.by_name.insert(name.clone(), turn);
        turns.oldest_first.push_back((name, size));
    }

    /// Puts in the stored items that `request` refers to, and in front the turn that it follows.
    pub(super) fn expand(&self, owner: Owner, request: &mut Request) -> Result<(), Failure> {
        let turn =
            |generation: &str| self.0.lock().by_name.get(&(owner, generation.into())).cloned();
        for (place, id) in std::mem::take(&mut request.delivery.references).into_iter().rev() {
            let stored = || {
                let [_, generation, number] = id.split('_').collect::<Vec<_>>()[..] else {
                    return None;
                };
                let (asked, answer) = &*turn(generation)?;
                answer
                    .get(number.parse::<usize>().ok()?.checked_sub(asked.items.len())?)
                    .map(Item::from)
            };
            request.items.insert(
                place,
                stored()
                    .ok_or_else(|| Failure::invalid(format!("Item with id '{id}' not found.")))?,
            );
        }
        let Some(id) = &request.delivery.previous_response else { return Ok(()) };
        let unknown = || {
            Failure::new(
                FailureKind::UnknownResponse,
                format!("Previous response with id '{id}' not found."),
            )
        };
        let (earlier, answer) = &*turn(id.trim_start_matches("resp_")).ok_or_else(unknown)?;
        request.follow(earlier, answer);
        Ok(())
    }
}
