//! Checks arguments against a tool's schema, with compiled schemas cached and their cost bounded.

use std::sync::{Arc, LazyLock};

use jsonschema::{PatternOptions, Validator};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde_json::Value;

use crate::json::{self, Json};

const SCHEMA_BYTES: usize = 256 << 10;
const CACHED_SCHEMA_BYTES: u64 = 4 << 20;
/// Nodes in a schema with its references written out: they can multiply without growing the text.
const SCHEMA_NODES: usize = 50_000;
/// Alternatives of a recursive schema multiply with each level of the value.
const RECURSIVE_VALUE_DEPTH: usize = 8;
const REFERENCE_DEPTH: usize = 256;
const PATTERN_BYTES: usize = 1 << 20;
const FAULTS_TOLD: usize = 5;

pub struct Schema {
    pub value: Value,
    validator: Validator,
    recursive: bool,
}

pub enum Verdict {
    Fits,
    Unchecked,
    /// What is wrong, in words for the model.
    Faulty(String),
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Option<Arc<Schema>>> for BySize {
    fn weight(&self, text: &String, _: &Option<Arc<Schema>>) -> u64 {
        text.len() as u64 + 256
    }
}

static COMPILED: LazyLock<Cache<String, Option<Arc<Schema>>, BySize>> =
    LazyLock::new(|| Cache::with_weighter(256, CACHED_SCHEMA_BYTES, BySize));

impl Schema {
    /// `None` if the schema does not compile or costs too much.
    pub fn of(text: &Json) -> Option<Arc<Self>> {
        if text.as_str().len() > SCHEMA_BYTES {
            return None;
        }
        let compile = || Ok::<_, ()>(Self::compile(text).map(Arc::new));
        COMPILED.get_or_insert_with(text.as_str(), compile).ok()?
    }

    fn compile(text: &Json) -> Option<Self> {
        let value = text.value()?;
        let mut cost = Cost { root: &value, following: Vec::new(), nodes: 0, recursive: false };
        cost.add(&value, 0)?;
        let recursive = cost.recursive;
        // The `regex` engine runs in linear time; a pattern that needs look-around goes unchecked.
        let options = jsonschema::options().offline().should_validate_formats(false);
        let validator = options
            .with_pattern_options(PatternOptions::regex().size_limit(PATTERN_BYTES))
            .build(&value)
            .ok()?;
        Some(Self { value, validator, recursive })
    }

    pub fn check(&self, arguments: &str) -> Verdict {
        let value = serde_json::from_str::<Value>(&json::mend_surrogates(arguments));
        let Some(value) =
            value.ok().filter(|value| !self.recursive || depth(value) <= RECURSIVE_VALUE_DEPTH)
        else {
            return Verdict::Unchecked;
        };
        if self.validator.is_valid(&value) {
            return Verdict::Fits;
        }
        let faults = self.validator.iter_errors(&value).take(FAULTS_TOLD);
        let faults: Vec<_> = faults
            .map(|fault| format!("arguments{}: {}", fault.instance_path(), fault.masked()))
            .collect();
        Verdict::Faulty(faults.join("; "))
    }
}

struct Cost<'a> {
    root: &'a Value,
    following: Vec<&'a str>,
    nodes: usize,
    recursive: bool,
}

impl<'a> Cost<'a> {
    fn add(&mut self, node: &'a Value, depth: usize) -> Option<()> {
        self.nodes += 1;
        if self.nodes > SCHEMA_NODES || depth > REFERENCE_DEPTH || node.get("$dynamicRef").is_some()
        {
            return None;
        }
        match node["$ref"].as_str() {
            Some(path) if self.following.contains(&path) => self.recursive = true,
            Some(path) => {
                self.following.push(path);
                self.add(self.root.pointer(path.strip_prefix('#')?)?, depth + 1)?;
                self.following.pop();
            }
            None => {}
        }
        children(node).try_for_each(|child| self.add(child, depth + 1))
    }
}

fn children(node: &Value) -> impl Iterator<Item = &Value> {
    node.as_array()
        .into_iter()
        .flatten()
        .chain(node.as_object().into_iter().flat_map(|members| members.values()))
}

fn depth(value: &Value) -> usize {
    children(value).map(|child| depth(child) + 1).max().unwrap_or(0)
}
