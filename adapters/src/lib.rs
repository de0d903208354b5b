#![doc = include_str!("../README.md")]

pub mod answer;
pub mod calls;
pub mod client;
pub mod failure;
pub mod json;
pub mod meaning;
pub mod relay;
pub mod request;
mod rescue;
pub mod server;
pub mod tool_results;
pub mod turn;

pub use answer::{Answer, Event};
pub use client::Dialect;
pub use failure::{Failure, FailureKind};
pub use request::Request;
pub use turn::Turn;
