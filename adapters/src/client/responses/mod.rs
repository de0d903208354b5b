//! OpenAI's Responses.

pub mod events;
mod objects;
pub mod request;
mod tools;
