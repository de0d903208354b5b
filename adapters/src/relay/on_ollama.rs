//! OpenAI's completions and embeddings, asked of Ollama on its own paths.
//!
//! Ollama has both under `/v1` too, but there it cannot be told not to shorten the input, and it
//! reloads the model with its default context.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Path, Relayed};
use crate::Failure;
use crate::json::{list, put, put_object};
use crate::request::Omitted;
use crate::server::{Protocol, SAMPLING_OPTIONS, refusal, unreadable};

#[derive(Clone, Copy)]
pub enum Native {
    Generate,
    Embed,
}

impl Native {
    pub fn of(path: Path, protocol: Protocol) -> Option<Self> {
        match (path, protocol) {
            (Path::Completions, Protocol::Ollama) => Some(Self::Generate),
            (Path::Embeddings, Protocol::Ollama) => Some(Self::Embed),
            _ => None,
        }
    }

    pub fn path(self) -> Path {
        match self {
            Self::Generate => Path::Generate,
            Self::Embed => Path::Embed,
        }
    }

    pub fn request(self, asked: &Relayed, omitted: &mut Omitted) -> Relayed {
        let mut native = Relayed { path: self.path(), fields: Default::default() };
        let mut options = Map::new();
        for (name, value) in asked.fields.iter().filter(|(_, value)| value.as_str() != "null") {
            match &**name {
                "prompt" | "suffix" | "input" | "dimensions" | "keep_alive" | "truncate" => {
                    native.fields.insert(name.clone(), value.clone());
                }
                "max_tokens" => {
                    options.insert("num_predict".into(), asked.field(name));
                }
                "stop" => {
                    let stop = asked.field(name);
                    options
                        .insert(name.clone(), if stop.is_array() { stop } else { json!([stop]) });
                }
                sampling if SAMPLING_OPTIONS.contains(&sampling) => {
                    options.insert(name.clone(), asked.field(name));
                }
                "model" | "stream" | "stream_options" | "encoding_format" | "user" => {}
                _ => {
                    omitted.insert(name.clone());
                }
            }
        }
        native.fields.insert("options".into(), Value::from(options).into());
        native.fields.insert("stream".into(), Value::from(asked.streams()).into());
        native
    }
}

/// Rewrites Ollama's answer as OpenAI's.
pub struct Rewriter {
    native: Native,
    id: String,
    model: Value,
    stream: bool,
    usage_chunk: bool,
    base64: bool,
    /// The answer's last object has been read.
    pub done: bool,
}

/// An answer on either path, or one line of a streamed one.
#[derive(Deserialize)]
struct Object<'a> {
    #[serde(default, borrow)]
    embeddings: Vec<&'a RawValue>,
    #[serde(default)]
    response: String,
    created_at: Option<String>,
    done_reason: Option<String>,
    #[serde(default)]
    done: bool,
    #[serde(default)]
    prompt_eval_count: u64,
    #[serde(default)]
    eval_count: u64,
    error: Option<&'a RawValue>,
}

impl Rewriter {
    pub fn new(native: Native, asked: &Relayed, generation: &str) -> Self {
        Self {
            native,
            id: format!("cmpl-{generation}"),
            model: asked.field("model"),
            stream: asked.streams(),
            usage_chunk: asked.field("stream_options")["include_usage"] == true,
            base64: asked.field("encoding_format") == "base64",
            done: false,
        }
    }

    pub fn rewrite(&mut self, json: &str, out: &mut Vec<u8>) -> Result<(), Failure> {
        let object: Object = serde_json::from_str(json).map_err(unreadable)?;
        if object.error.is_some() {
            return Err(refusal::in_stream(json));
        }
        match self.native {
            Native::Embed => self.embeddings(&object, out)?,
            Native::Generate => self.completion(&object, out),
        }
        Ok(())
    }

    fn embeddings(&mut self, object: &Object, out: &mut Vec<u8>) -> Result<(), Failure> {
        let packed = |vector: &&RawValue| {
            let numbers: Vec<f32> = serde_json::from_str(vector.get()).map_err(unreadable)?;
            Ok(BASE64_STANDARD
                .encode(Vec::from_iter(numbers.into_iter().flat_map(f32::to_le_bytes))))
        };
        let wanted_packed = object.embeddings.iter().filter(|_| self.base64);
        let packed = wanted_packed.map(packed).collect::<Result<Vec<_>, Failure>>()?;
        put!(out, r#"{"object":"list","model":"# {self.model} r#","data":"#);
        list(out, object.embeddings.iter().enumerate(), |out, (index, vector)| {
            put!(out, r#"{"object":"embedding","index":"# {index} r#","embedding":"#);
            match packed.get(index) {
                Some(packed) => put!(out, { packed }),
                None => put_object(out, vector.get()),
            }
            put!(out, "}");
        });
        let tokens = object.prompt_eval_count;
        put!(out, r#","usage":{"prompt_tokens":"# {tokens} r#","total_tokens":"# {tokens} "}}");
        self.done = true;
        Ok(())
    }

    fn completion(&mut self, object: &Object, out: &mut Vec<u8>) {
        let created = object.created_at.as_ref().and_then(|at| at.parse::<Timestamp>().ok());
        let reason =
            if object.done_reason.as_deref() == Some("length") { "length" } else { "stop" };
        let choice = json!({ "index": 0, "text": object.response, "finish_reason": object.done.then_some(reason) });
        let (input, output) = (object.prompt_eval_count, object.eval_count);
        let usage = json!({ "prompt_tokens": input, "completion_tokens": output, "total_tokens": input.saturating_add(output) });
        let completion = |choices: Value, usage: Option<&Value>| {
            json!({
                "id": self.id, "object": "text_completion", "created": created.unwrap_or_default().as_second(),
                "model": self.model, "choices": choices, "usage": usage,
            })
        };
        self.done = object.done;
        if !self.stream {
            return put!(out, { completion(json!([choice]), Some(&usage)) });
        }
        put!(out, "data: " {completion(json!([choice]), None)} "\n\n");
        if object.done && self.usage_chunk {
            put!(out, "data: " {completion(json!([]), Some(&usage))} "\n\n");
        }
        if object.done {
            put!(out, "data: [DONE]\n\n");
        }
    }
}
