//! Picks the one call in a second answer that takes a bad call's place.
//!
//! Asked for one call again, a model often repeats the others too, which must not run twice.

use std::cmp::Reverse;

use super::RawCall;
use super::checkpoint::{Checked, Fault};
use crate::{Request, json};

const VALUES_COMPARED: usize = 32;

pub fn choose(
    offered: Vec<Checked>,
    calls: &[Checked],
    bad: usize,
    request: &Request,
) -> Option<Checked> {
    let original = &calls[bad];
    let declared = request.tool(&original.call.name).is_some();
    let siblings = || calls[..bad].iter().chain(&calls[bad + 1..]);
    offered
        .into_iter()
        // A call to another tool is a new plan, which the model can make in its next turn.
        .filter(|new| !declared || new.call.name == original.call.name)
        .filter(|new| improves(new, original))
        .filter(|new| !siblings().any(|sibling| copies(&new.call, sibling, &original.call)))
        .min_by_key(|new| (new.fault.is_some(), Reverse(percent_kept(&original.call, &new.call))))
}

fn improves(new: &Checked, original: &Checked) -> bool {
    matches!(
        (&new.fault, &original.fault),
        (None, _) | (Some(Fault::OffSchema(_)), Some(Fault::Malformed(_)))
    )
}

/// A sibling may come back as it was, with a parameter added or reworded, or corrected if it was bad.
fn copies(new: &RawCall, sibling: &Checked, original: &RawCall) -> bool {
    let kept = percent_kept(&sibling.call, new);
    let resembles = kept > percent_kept(original, new) && (kept >= 50 || sibling.fault.is_some());
    sibling.call.name == new.name
        && (resembles || json::same_value(&sibling.call.arguments, &new.arguments))
}

/// How many of `old`'s string values `new` has too.
fn percent_kept(old: &RawCall, new: &RawCall) -> usize {
    let values = string_values(&old.arguments);
    let kept = values.iter().filter(|value| new.arguments.contains(&format!("\"{value}\"")));
    100 * kept.count() / values.len().max(1)
}

/// The arguments need not parse: every second piece between quotes is a string, and a colon
/// after it makes it a key.
fn string_values(arguments: &str) -> Vec<&str> {
    let quote = arguments.chars().find(|letter| matches!(letter, '"' | '\'')).unwrap_or('"');
    let pieces: Vec<_> = arguments.split(quote).skip(1).chain([""]).collect();
    let (strings, _) = pieces.as_chunks();
    let values = strings.iter().filter(|[_, after]| !after.trim_start().starts_with(':'));
    values.map(|[value, _]| *value).take(VALUES_COMPARED).collect()
}
