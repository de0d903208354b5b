//! Ollama's `/api/chat`.

pub mod events;
pub mod request;
