//! Requests that reach a server in the client's own words, such as embeddings and autocomplete.

mod on_ollama;
mod path;
mod response;

use std::collections::BTreeMap;

pub use path::Path;
pub(crate) use response::Response;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::json::{self, Json, put};
use crate::request::Omitted;
use crate::server::{Kind, Target};
use crate::{Dialect, Failure, FailureKind, Request};
use on_ollama::Native;

/// A body whose fields keep their bytes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Relayed {
    pub path: Path,
    fields: BTreeMap<String, Json>,
}

impl Relayed {
    pub fn decode(path: Path, body: &[u8]) -> Result<Request, Failure> {
        let relayed = Self { path, fields: json::parse_fields(body)? };
        let mut request = Request::default();
        request.settings.model = relayed.field("model").as_str().unwrap_or_default().into();
        request.delivery.stream = relayed.streams();
        request.settings.relayed = Some(relayed);
        Ok(request)
    }

    pub(crate) fn size(&self) -> usize {
        self.fields.iter().map(|(name, value)| name.len() + value.as_str().len()).sum()
    }

    pub(crate) fn pieces(&self) -> usize {
        self.fields.len()
    }

    fn field(&self, name: &str) -> Value {
        self.fields.get(name).and_then(Json::value).unwrap_or_default()
    }

    fn streams(&self) -> bool {
        self.field("stream").as_bool().unwrap_or(self.path == Path::Generate)
    }

    pub(crate) fn path_on(&self, kind: Kind) -> Result<&'static str, Failure> {
        let traits = kind.traits();
        let path = Native::of(self.path, traits.protocol).map_or(self.path, Native::path);
        if traits.relays.contains(&path) {
            return Ok(path.as_str());
        }
        let message = format!(
            "this model runs on {}, to which {} cannot be relayed; {}",
            traits.name,
            path.as_str(),
            path.advice()
        );
        Err(Failure::new(FailureKind::NotSupported, message))
    }

    pub(crate) fn encode(&self, target: Target, omitted: &mut Omitted) -> Vec<u8> {
        match Native::of(self.path, target.kind.traits().protocol) {
            Some(native) => native.request(self, omitted).write(target),
            None => self.write(target),
        }
    }

    /// The client's fields win over the gateway's defaults, and an alias's over both.
    fn write(&self, target: Target) -> Vec<u8> {
        let (no_overrides, mut changed) = (Map::new(), self.defaults(target));
        let overrides = target.overrides.unwrap_or(&no_overrides);
        let own = (changed.keys().chain(overrides.keys()))
            .map(|name| (name.clone(), self.field(name)))
            .filter(|(_, value)| !value.is_null())
            .collect();
        json::merge(&mut changed, &own);
        changed.insert("model".into(), target.model.id.as_str().into());
        json::merge(&mut changed, overrides);

        let (mut out, mut separator) = (Vec::with_capacity(self.size() + 256), b'{');
        let mut member = |name: &String, value: &Json| {
            out.push(std::mem::replace(&mut separator, b','));
            put!(&mut out, {name} ":" {value});
        };
        for (name, value) in self.fields.iter().filter(|(name, _)| !changed.contains_key(*name)) {
            member(name, value);
        }
        for (name, value) in changed {
            member(&name, &value.into());
        }
        out.push(b'}');
        out
    }

    /// Unless it is told not to, Ollama shortens a long input and answers 200.
    fn defaults(&self, target: Target) -> Map<String, Value> {
        let mut defaults = Map::new();
        if self.path.dialect() == Dialect::Ollama {
            defaults.insert("truncate".into(), false.into());
            // The same context and `shift` as in chat, or Ollama would reload the model.
            defaults.insert("options".into(), json!({ "num_ctx": target.model.context }));
        }
        if self.path == Path::Generate {
            defaults.insert("shift".into(), false.into());
        }
        defaults
    }
}
