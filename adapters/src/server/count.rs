//! Has a server count a prompt's tokens, in the form in which it would get that prompt.

use serde_json::{Value, json};

/// How a kind of server counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Counting {
    /// `/tokenize` takes a chat request.
    Messages,
    /// `/apply-template` makes the prompt, and `/tokenize` takes that.
    Template,
}

impl Counting {
    /// Where the encoded request goes.
    pub fn path(self) -> &'static str {
        match self {
            Self::Messages => "/tokenize",
            Self::Template => "/apply-template",
        }
    }

    /// The body for `/tokenize`, if the first answer calls for one.
    pub fn follow_up(self, answer: &Value) -> Option<Vec<u8>> {
        let prompt = answer.get("prompt").filter(|_| self == Self::Template)?;
        Some(json!({ "content": prompt, "add_special": true }).to_string().into())
    }

    pub fn read(answer: &Value) -> Option<u64> {
        answer["count"].as_u64().or_else(|| Some(answer["tokens"].as_array()?.len() as u64))
    }
}
