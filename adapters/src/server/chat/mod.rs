//! Chat Completions, as local servers speak it.

pub mod envelope;
pub mod request;
pub mod stream;
