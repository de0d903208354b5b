//! OpenAI's Chat Completions.

pub mod events;
pub mod request;
