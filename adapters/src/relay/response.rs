//! Copies a relayed response into an answer in whole events, so that no heartbeat lands inside one.

use super::Relayed;
use super::on_ollama::{Native, Rewriter};
use crate::Failure;
use crate::answer::{Answer, BlockKind};
use crate::server::Protocol;

pub struct Response {
    /// Ollama's events are lines; the others' end with a blank line.
    protocol: Protocol,
    stream: bool,
    rewriter: Option<Box<Rewriter>>,
    held: Vec<u8>,
}

impl Response {
    pub fn new(asked: &Relayed, protocol: Protocol, generation: &str) -> Self {
        let rewriter = Native::of(asked.path, protocol)
            .map(|native| Box::new(Rewriter::new(native, asked, generation)));
        Self { protocol, stream: asked.streams(), rewriter, held: Vec::new() }
    }

    /// Returns how many events with data it has passed on.
    pub fn push(&mut self, bytes: &[u8], answer: &mut Answer) -> Result<u64, Failure> {
        let from = self.held.len();
        self.held.extend_from_slice(bytes);
        let mut line_ends = memchr::memrchr_iter(b'\n', bytes).map(|at| from + at + 1);
        let ends_event = |&end: &usize| {
            self.protocol == Protocol::Ollama
                || self.held[..end].ends_with(b"\n\n")
                || self.held[..end].ends_with(b"\n\r\n")
        };
        match self.stream.then(|| line_ends.find(ends_event)).flatten() {
            Some(end) => self.pass_on(end, answer),
            None => Ok(0),
        }
    }

    pub fn end(mut self, answer: &mut Answer) -> Result<(), Failure> {
        self.pass_on(self.held.len(), answer)?;
        if self.rewriter.is_some_and(|rewriter| !rewriter.done) {
            return Err(Failure::truncated());
        }
        Ok(())
    }

    fn pass_on(&mut self, end: usize, answer: &mut Answer) -> Result<u64, Failure> {
        let text = String::from_utf8_lossy(&self.held[..end]);
        let data = text.lines().filter(|line| !line.is_empty() && !line.starts_with(':'));
        match &mut self.rewriter {
            None => answer.append(&BlockKind::Text, &text),
            Some(rewriter) => {
                for object in data.clone() {
                    let mut out = Vec::new();
                    rewriter.rewrite(object, &mut out)?;
                    answer.append(&BlockKind::Text, &String::from_utf8_lossy(&out));
                }
            }
        }
        let events = data.count() as u64;
        self.held.drain(..end);
        Ok(events)
    }
}
