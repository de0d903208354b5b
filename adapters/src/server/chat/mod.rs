//! Chat Completions, as local servers speak it.

pub mod request;
pub mod stream;
