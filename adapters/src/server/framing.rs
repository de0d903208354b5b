//! Cuts a response body into events.
//!
//! `eventsource-stream` reads the SSE fields, but only behind this guard: alone it has no size
//! limit, is quadratic on long lines, panics on a byte order mark, and hides comments, bare JSON
//! and llama.cpp's `error:` field.

use std::convert::Infallible;

use eventsource_stream::Eventsource;
use futures_util::{FutureExt, StreamExt, stream};

use super::Protocol;
use crate::{Failure, FailureKind};

pub enum Frame<'a> {
    Data(&'a str),
    Error(&'a str),
    Comment(&'a str),
}

pub trait FrameSink: FnMut(Frame) -> Result<(), Failure> {}
impl<F: FnMut(Frame) -> Result<(), Failure>> FrameSink for F {}

pub struct Framing {
    protocol: Protocol,
    limit: usize,
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    /// The last line ended with CR, so an LF may still belong to it.
    after_return: bool,
    /// The lines since the last blank one, each ending in LF.
    event: String,
}

/// Buffers that one huge event has grown are given back.
const KEPT_CAPACITY: usize = 4096;

impl Framing {
    pub fn new(protocol: Protocol, limit: usize) -> Self {
        Self { protocol, limit, partial: Vec::new(), after_return: false, event: String::new() }
    }

    pub fn push(&mut self, mut bytes: &[u8], sink: &mut impl FrameSink) -> Result<(), Failure> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            let line = &bytes[..end.unwrap_or(bytes.len())];
            if self.event.len() + self.partial.len() + line.len() > self.limit {
                let message = format!(
                    "the server sent an event over {} bytes; raise limits.event",
                    self.limit
                );
                return Err(Failure::new(FailureKind::OutputTooLarge, message));
            }
            let Some(end) = end else {
                self.partial.extend_from_slice(line);
                break;
            };
            self.after_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
            if self.partial.is_empty() {
                self.line(line, sink)?;
            } else {
                let mut whole = std::mem::take(&mut self.partial);
                whole.extend_from_slice(line);
                self.line(&whole, sink)?;
            }
        }
        Ok(())
    }

    pub fn end(&mut self, sink: &mut impl FrameSink) -> Result<(), Failure> {
        let last = std::mem::take(&mut self.partial);
        self.line(&last, sink)?;
        self.line(b"", sink)
    }

    fn line(&mut self, line: &[u8], sink: &mut impl FrameSink) -> Result<(), Failure> {
        let line = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into);
        let line = line.trim_start_matches('\u{feff}');
        if line.is_empty() {
            let result = self.dispatch(sink);
            self.event.clear();
            self.event.shrink_to(KEPT_CAPACITY);
            result
        } else if self.protocol == Protocol::Ollama {
            sink(Frame::Data(line))
        } else if let Some(comment) = line.strip_prefix(':') {
            sink(Frame::Comment(comment))
        } else if let Some(error) = line.strip_prefix("error:") {
            sink(Frame::Error(error))
        } else {
            self.event.extend([line, "\n"]);
            Ok(())
        }
    }

    fn dispatch(&mut self, sink: &mut impl FrameSink) -> Result<(), Failure> {
        if self.event.is_empty() {
            return Ok(());
        }
        if self.event.trim_start().starts_with('{') {
            return sink(Frame::Data(&self.event));
        }
        self.event.push('\n');
        // It copies what is left after each line, so a long event goes in line by line.
        let short = self.event.len() <= KEPT_CAPACITY;
        let pieces = short
            .then_some(&*self.event)
            .into_iter()
            .chain(self.event.split_inclusive('\n').take_while(|_| !short));
        // All of the event is at hand, so the stream never has to wait.
        match stream::iter(pieces.map(Ok::<_, Infallible>)).eventsource().next().now_or_never() {
            Some(Some(Ok(event))) if event.event == "error" => sink(Frame::Error(&event.data)),
            Some(Some(Ok(event))) if event.event == "message" || event.data.starts_with('{') => {
                sink(Frame::Data(&event.data))
            }
            _ => sink(Frame::Comment("")),
        }
    }
}
