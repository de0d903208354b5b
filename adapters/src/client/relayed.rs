//! Hands on a relayed response as it is, and adds only heartbeats and errors.

use serde_json::{Value, json};

use super::{Dialect, Encoder, Reply};
use crate::answer::{Block, Event, Finish};
use crate::json::put;
use crate::relay::Path;

pub struct RelayEncoder {
    path: Path,
    reply: Reply,
}

impl RelayEncoder {
    pub fn new(path: Path, reply: Reply) -> Self {
        Self { path, reply }
    }

    fn frame(&self, out: &mut Vec<u8>, json: impl FnOnce(&mut Vec<u8>)) {
        let (before, after) =
            if self.path.dialect() == Dialect::Ollama { ("", "\n") } else { ("data: ", "\n\n") };
        out.extend_from_slice(before.as_bytes());
        json(out);
        out.extend_from_slice(after.as_bytes());
    }
}

impl Encoder for RelayEncoder {
    fn start(&mut self, _: &mut Vec<u8>) {}

    fn event(&mut self, event: Event, out: &mut Vec<u8>) {
        match event {
            Event::Delta { text, .. } => out.extend_from_slice(text.as_bytes()),
            Event::Fail(failure) => self.frame(out, |out| {
                self.path.dialect().error(failure, Some(&self.reply.generation), out)
            }),
            Event::Open { .. } | Event::Close { .. } | Event::Finish { .. } => {}
        }
    }

    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        let Reply { generation, created, request } = &self.reply;
        let model = &request.settings.model;
        let chunk = |object: &str, choice: Value| json!({ "id": generation, "object": object, "created": created, "model": model, "choices": [choice] });
        let nothing = match self.path {
            Path::Generate | Path::Embed => {
                json!({ "model": model, "response": "", "done": false })
            }
            Path::Infill => json!({ "content": "", "stop": false }),
            Path::Completions => {
                chunk("text_completion", json!({ "index": 0, "text": "", "finish_reason": null }))
            }
            Path::Chat | Path::Embeddings | Path::Rerank => chunk(
                "chat.completion.chunk",
                json!({ "index": 0, "delta": {}, "finish_reason": null }),
            ),
        };
        self.frame(out, |out| put!(out, { nothing }));
    }

    fn whole(&mut self, blocks: &[Block], _: &Finish, out: &mut Vec<u8>) {
        blocks.iter().for_each(|block| out.extend_from_slice(block.text.as_bytes()));
    }
}
