//! Ollama's native API, which alone can be told not to shorten a prompt.

pub mod request;
pub mod stream;
