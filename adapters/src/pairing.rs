//! Matches a turn's calls with the results that follow it.

use std::collections::HashMap;

use crate::request::{Call, Few, Item, ToolResult};

/// For each call its result and that result's place: by id, or where there is none by name or order.
pub fn pair<'a>(calls: &[&Call], run: &'a [Item]) -> Few<Option<(usize, &'a ToolResult)>> {
    let in_order = calls.iter().zip(run).enumerate().map_while(|(at, (call, item))| match item {
        Item::Result(result) if !call.id.is_empty() && result.call_id == call.id => {
            Some(Some((at, result)))
        }
        _ => None,
    });
    if in_order.clone().count() == calls.len() {
        return in_order.collect();
    }
    let no_ids = calls.iter().all(|call| call.id.is_empty());
    let mut waiting: HashMap<(&str, &str), Vec<_>> = HashMap::new();
    for (at, item) in run.iter().enumerate().rev() {
        if let Item::Result(result) = item {
            let key = if result.call_id.is_empty() || no_ids {
                ("", &*result.name)
            } else {
                (&*result.call_id, "")
            };
            waiting.entry(key).or_default().push((at, result));
        }
    }
    let mut take = |key| waiting.get_mut(&key)?.pop();
    let mut pairs = Few::with_capacity(calls.len());
    for call in calls {
        let found = if call.id.is_empty() { None } else { take((&*call.id, "")) };
        pairs.push(found.or_else(|| take(("", &*call.name))).or_else(|| take(("", ""))));
    }
    pairs
}
