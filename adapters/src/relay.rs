//! Requests that reach a server in the client's own words, such as embeddings and autocomplete.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::answer::{Answer, BlockKind};
use crate::json::{self, Json, put};
use crate::server::{Kind, Target};
use crate::{Dialect, Failure, FailureKind, Request};

/// Each relayed path, and the one that does its job on servers that lack it.
pub const PATHS: [(&str, &str); 6] = [
    ("/v1/completions", "/v1/chat/completions"),
    ("/v1/embeddings", "/v1/embeddings on another kind of server"),
    ("/v1/rerank", "/v1/rerank on another kind of server"),
    ("/infill", "/v1/completions"),
    ("/api/generate", "/v1/completions"),
    ("/api/embed", "/v1/embeddings"),
];

/// A body whose fields keep their bytes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Relayed {
    pub path: &'static str,
    fields: BTreeMap<String, Json>,
}

/// The dialect in which errors on this path are worded.
pub fn dialect(path: &str) -> Dialect {
    if path.starts_with("/api/") { Dialect::Ollama } else { Dialect::Chat }
}

impl Relayed {
    pub fn decode(path: &'static str, body: &[u8]) -> Result<Request, Failure> {
        let relayed = Self { path, fields: json::parse(body)? };
        let mut request = Request::default();
        request.settings.model = relayed.field("model").as_str().unwrap_or_default().into();
        request.delivery.stream =
            relayed.field("stream").as_bool().unwrap_or(path == "/api/generate");
        request.settings.relayed = Some(relayed);
        Ok(request)
    }

    pub(crate) fn size(&self) -> usize {
        self.fields.iter().map(|(name, value)| name.len() + value.as_str().len()).sum()
    }

    fn field(&self, name: &str) -> Value {
        self.fields.get(name).and_then(Json::value).unwrap_or_default()
    }

    pub(crate) fn path_on(&self, kind: Kind) -> Result<&'static str, Failure> {
        if kind.traits().relays.contains(&self.path) {
            return Ok(self.path);
        }
        let (path, kind) = (self.path, kind.traits().name);
        let message = match PATHS.iter().find(|(relayed, _)| *relayed == path) {
            Some((_, instead)) => {
                format!("this model runs on {kind}, which has no {path}; use {instead}")
            }
            None => format!(
                "on {kind}, {path} would shorten a long prompt in silence; use /api/chat, or leave out n and logprobs"
            ),
        };
        Err(Failure::new(FailureKind::NotSupported, message))
    }

    /// The same body under the server's name for the model, with Ollama told not to shorten it.
    pub(crate) fn encode(&self, target: Target) -> Vec<u8> {
        let mut changed = Map::from_iter([("model".into(), target.model.id.as_str().into())]);
        if dialect(self.path) == Dialect::Ollama {
            changed.insert("truncate".into(), false.into());
        }
        if self.path == "/api/generate" {
            // The same context and `shift` as in chat, or Ollama would reload the model.
            changed.extend([
                ("shift".into(), false.into()),
                ("options".into(), json!({ "num_ctx": target.model.context })),
            ]);
        }
        let own = ["truncate", "shift", "options"]
            .into_iter()
            .chain(target.overrides.into_iter().flat_map(Map::keys).map(|name| &**name));
        let own = own
            .map(|name| (name.to_owned(), self.field(name)))
            .filter(|(name, value)| !value.is_null() && name != "model");
        json::merge(&mut changed, &own.collect());
        target.overrides.inspect(|overrides| json::merge(&mut changed, overrides));

        let mut out = Vec::with_capacity(self.size() + 256);
        put!(&mut out, { changed });
        out.pop();
        for (name, value) in self.fields.iter().filter(|(name, _)| !changed.contains_key(*name)) {
            put!(&mut out, "," {name} ":" {value});
        }
        put!(&mut out, "}");
        out
    }

    pub(crate) fn response(&self, stream: bool) -> Verbatim {
        Verbatim { lines: dialect(self.path) == Dialect::Ollama, stream, held: Vec::new() }
    }
}

/// Copies a response into an answer in whole events, so that a heartbeat never lands inside one.
pub(crate) struct Verbatim {
    /// Each line is an event.
    lines: bool,
    stream: bool,
    held: Vec<u8>,
}

impl Verbatim {
    pub fn push(&mut self, bytes: &[u8], answer: &mut Answer) {
        let from = self.held.len();
        self.held.extend_from_slice(bytes);
        let mut line_ends =
            memchr::memrchr_iter(b'\n', bytes).map(|at| from + at + 1).filter(|_| self.stream);
        let ends_event = |&end: &usize| {
            self.lines
                || self.held[..end].ends_with(b"\n\n")
                || self.held[..end].ends_with(b"\n\r\n")
        };
        if let Some(end) = line_ends.find(ends_event) {
            answer.append(&BlockKind::Text, &String::from_utf8_lossy(&self.held[..end]));
            self.held.drain(..end);
        }
    }

    pub fn end(self, answer: &mut Answer) {
        answer.append(&BlockKind::Text, &String::from_utf8_lossy(&self.held));
    }
}
