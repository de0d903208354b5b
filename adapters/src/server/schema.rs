//! Relaxes the server's copy of a tool's schema. Calls are still checked against the original.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::{Map, Value, json};

use crate::json::Json;

#[derive(Clone, Copy, PartialEq)]
pub enum Schemas {
    Any,
    /// llama.cpp compiles a grammar, and refuses or drops it over patterns and large counts.
    Grammar,
    /// Ollama keeps few keywords and no `$ref`, so references are written out.
    Inline,
}

/// llama.cpp's grammars repeat a rule at most 2,000 times.
const LARGEST_COUNT: u64 = 1000;
/// References written out per schema; recursion and repetition end here.
const INLINE_BUDGET: usize = 64;
const INLINE_DEPTH: usize = 16;

/// A schema with none of these words is fine as it stands, and is not even parsed.
static SUSPECTS: LazyLock<[Finder; 6]> = LazyLock::new(|| {
    ["\"pattern\"", "Length\"", "Items\"", "$ref", "true", "\"null\""].map(Finder::new)
});

pub fn relaxed(schema: &Json, schemas: Schemas) -> Cow<'_, Json> {
    let suspect = || SUSPECTS.iter().any(|word| word.find(schema.as_str().as_bytes()).is_some());
    let Some(root) = (schemas != Schemas::Any && suspect()).then(|| schema.value()).flatten()
    else {
        return Cow::Borrowed(schema);
    };
    let mut copy = root.clone();
    Relaxer { root: &root, schemas, budget: INLINE_BUDGET }.relax(&mut copy, 0);
    if copy == root { Cow::Borrowed(schema) } else { Cow::Owned(copy.into()) }
}

struct Relaxer<'a> {
    root: &'a Value,
    schemas: Schemas,
    budget: usize,
}

impl Relaxer<'_> {
    fn relax(&mut self, schema: &mut Value, depth: usize) {
        if *schema == true {
            *schema = json!({});
        }
        let Value::Object(keywords) = schema else { return };
        self.follow_reference(keywords, depth);
        keywords.retain(|keyword, value| match keyword.as_str() {
            "pattern" => false,
            "minLength" | "maxLength" | "minItems" | "maxItems" => {
                value.as_u64() <= Some(LARGEST_COUNT)
            }
            _ => true,
        });
        for (keyword, value) in keywords {
            let inner: Vec<&mut Value> = match (keyword.as_str(), value) {
                // Templates apply string filters to a type, and fail on a list.
                ("type", kinds @ Value::Array(_)) => {
                    let mut others =
                        kinds.as_array().into_iter().flatten().filter(|kind| *kind != "null");
                    if let (Some(only), None) = (others.next(), others.next()) {
                        *kinds = only.clone();
                    }
                    continue;
                }
                ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                    named.values_mut().collect()
                }
                ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(all)) => {
                    all.iter_mut().collect()
                }
                ("items", one) | ("additionalProperties", one @ Value::Object(_)) => vec![one],
                _ => continue,
            };
            inner.into_iter().for_each(|schema| self.relax(schema, depth + 1));
        }
    }

    fn follow_reference(&mut self, keywords: &mut Map<String, Value>, depth: usize) {
        let Some(reference) = keywords.get("$ref").and_then(Value::as_str) else { return };
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        if target.is_some() && self.schemas == Schemas::Grammar {
            return;
        }
        keywords.shift_remove("$ref");
        if let Some(Value::Object(target)) =
            target.filter(|_| self.budget > 0 && depth < INLINE_DEPTH)
        {
            self.budget -= 1;
            for (keyword, value) in target.iter().filter(|(keyword, _)| !keyword.starts_with('$')) {
                keywords.entry(keyword).or_insert_with(|| value.clone());
            }
        }
    }
}
