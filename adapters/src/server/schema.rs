//! Relaxes the server's copy of a tool's schema. Calls are still checked against the original.

use std::sync::{Arc, LazyLock};

use serde_json::{Map, Value, json};

use crate::json::{Json, Memo};

#[derive(Clone, Copy, PartialEq)]
pub enum Schemas {
    Any,
    /// llama.cpp compiles a grammar, and refuses or drops it over patterns and large counts.
    Grammar,
    /// Ollama keeps few keywords and no `$ref`, so references are written out.
    Inline,
}

/// llama.cpp's grammars repeat a rule at most 2,000 times; half of that leaves room for nesting.
const LARGEST_COUNT: u64 = 1000;
/// How many times its own size a schema may gain, since each reference can multiply the next.
const INLINE_GROWTH: usize = 16;
const INLINE_BYTES: usize = 1 << 20;
const INLINE_DEPTH: usize = 16;

static FOR_GRAMMARS: LazyLock<Memo<Option<Arc<Json>>>> = LazyLock::new(Memo::default);
static INLINED: LazyLock<Memo<Option<Arc<Json>>>> = LazyLock::new(Memo::default);

/// `None` if the server takes the schema as it is.
pub fn relaxed(schema: &Json, schemas: Schemas) -> Option<Arc<Json>> {
    let memo = match schemas {
        Schemas::Any => return None,
        Schemas::Grammar => &FOR_GRAMMARS,
        Schemas::Inline => &INLINED,
    };
    memo.get_or_make(schema, || {
        let root = schema.value()?;
        let mut copy = root.clone();
        let budget = (INLINE_GROWTH * schema.as_str().len()).min(INLINE_BYTES);
        Relaxer { root: &root, schemas, budget, inside: Vec::new() }.relax(&mut copy);
        (copy != root).then(|| Arc::new(copy.into()))
    })
}

struct Relaxer<'a> {
    root: &'a Value,
    schemas: Schemas,
    /// Bytes that references may still be written out to.
    budget: usize,
    /// The references being written out; one that recurs is left open.
    inside: Vec<String>,
}

impl Relaxer<'_> {
    fn relax(&mut self, schema: &mut Value) {
        if *schema == true {
            *schema = json!({});
        }
        let Value::Object(keywords) = schema else { return };
        let depth = self.inside.len();
        while self.follow_reference(keywords) {}
        keywords.retain(|keyword, value| match keyword.as_str() {
            "pattern" => false,
            "$defs" | "definitions" => self.schemas != Schemas::Inline,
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
            inner.into_iter().for_each(|schema| self.relax(schema));
        }
        self.inside.truncate(depth);
    }

    /// Whether it was written out. What it stood for may be another reference.
    fn follow_reference(&mut self, keywords: &mut Map<String, Value>) -> bool {
        let Some(reference) = keywords.get("$ref").and_then(Value::as_str).map(String::from) else {
            return false;
        };
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        if target.is_some() && self.schemas == Schemas::Grammar {
            return false;
        }
        keywords.shift_remove("$ref");
        let room = self.budget > 0
            && self.inside.len() < INLINE_DEPTH
            && !self.inside.contains(&reference);
        let Some(whole @ Value::Object(target)) = target.filter(|_| room) else { return false };
        self.budget = self.budget.saturating_sub(whole.to_string().len());
        self.inside.push(reference);
        for (keyword, value) in target {
            if keyword == "$ref" || !keyword.starts_with('$') {
                keywords.entry(keyword).or_insert_with(|| value.clone());
            }
        }
        true
    }
}
