//! The dialects that clients speak: one request decoder and one event encoder for each.

mod chat;
mod fields;
mod messages;
mod ollama;
mod relayed;
mod responses;
mod writer;

use std::sync::Arc;

pub use writer::{Progress, Writer};

use crate::answer::{Block, Event, Finish};
use crate::json::put;
use crate::{Failure, FailureKind, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Dialect {
    Chat,
    Messages,
    Responses,
    Ollama,
}

/// What an encoder says about the generation, apart from its events.
#[derive(Clone, Debug)]
pub struct Reply {
    /// Letters and digits; every id that the client sees is made from it.
    pub generation: String,
    /// Seconds since the Unix epoch.
    pub created: u64,
    pub request: Arc<Request>,
}

trait Encoder: Send {
    fn start(&mut self, out: &mut Vec<u8>);
    fn event(&mut self, event: Event, out: &mut Vec<u8>);
    /// A valid event that changes nothing. Assistants do not count comments or pings for long.
    fn heartbeat(&mut self, out: &mut Vec<u8>);
    /// The answer for a client that asked for no stream.
    fn whole(&mut self, blocks: &[Block], finish: &Finish, out: &mut Vec<u8>);
}

impl Dialect {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Messages => "/v1/messages",
            Self::Responses => "/v1/responses",
            Self::Ollama => "/api/chat",
        }
    }

    pub fn decode(self, body: &[u8]) -> Result<Request, Failure> {
        let mut request = match self {
            Self::Chat => chat::request::decode(body),
            Self::Messages => messages::request::decode(body),
            Self::Responses => responses::request::decode(body),
            Self::Ollama => ollama::request::decode(body),
        }?;
        // It is held for as long as its generation runs.
        request.items.shrink_to_fit();
        request.settings.tools.shrink_to_fit();
        Ok(request)
    }

    fn encoder(self, reply: Reply) -> Box<dyn Encoder> {
        if let Some(path) = reply.request.settings.relayed.as_ref().map(|relayed| relayed.path) {
            return Box::new(relayed::RelayEncoder::new(path, reply));
        }
        match self {
            Self::Chat => Box::new(chat::events::ChatEncoder::new(reply)),
            Self::Messages => Box::new(messages::events::MessagesEncoder::new(reply)),
            Self::Responses => Box::new(responses::events::ResponsesEncoder::new(reply)),
            Self::Ollama => Box::new(ollama::events::OllamaEncoder::new(reply)),
        }
    }

    pub fn content_type(self, stream: bool) -> &'static str {
        match self {
            _ if !stream => "application/json",
            Self::Ollama => "application/x-ndjson",
            Self::Chat | Self::Messages | Self::Responses => "text/event-stream",
        }
    }

    /// Writes the body of an error response.
    pub fn error(self, failure: &Failure, generation: Option<&str>, out: &mut Vec<u8>) {
        let message = failure.describe(generation);
        let (kind, code) = (error_type(failure), error_code(failure));
        match self {
            Self::Ollama => put!(out, r#"{"error":"# {message} "}"),
            Self::Messages => {
                let kind = messages::events::error_type(failure);
                put!(out, r#"{"type":"error","error":{"type":"# {kind} r#","code":"# {code});
                put!(out, r#","message":"# {message} "}}");
            }
            Self::Chat | Self::Responses => {
                put!(out, r#"{"error":{"type":"# {kind} r#","code":"# {code});
                put!(out, r#","param":null,"message":"# {message} "}}");
            }
        }
    }
}

fn error_type(failure: &Failure) -> &'static str {
    if failure.is_refusal() { "invalid_request_error" } else { "server_error" }
}

/// The vendors' own code where clients act on one, and otherwise the failure's kind.
fn error_code(failure: &Failure) -> &'static str {
    match failure.kind {
        FailureKind::ContextOverflow => "context_length_exceeded",
        FailureKind::UnknownResponse => "previous_response_not_found",
        FailureKind::UnknownModel => "model_not_found",
        FailureKind::Unauthorized => "invalid_api_key",
        other => other.name(),
    }
}

/// Opens a named SSE event and its JSON object, which [`close_event`] ends.
fn open_event(out: &mut Vec<u8>, name: &'static str) {
    for piece in ["event: ", name, "\ndata: {\"type\":\"", name, "\""] {
        out.extend_from_slice(piece.as_bytes());
    }
}

fn close_event(out: &mut Vec<u8>) {
    put!(out, "}\n\n");
}
