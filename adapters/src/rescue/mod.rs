//! Finds calls that a server left in text.
//!
//! Markup counts only where it ends the output, is not quoted as code, and names a declared tool.
//! Text is held back while that may still be so, and otherwise comes out byte for byte.

mod code;
mod formats;
mod parser;

use code::Code;
use formats::{FORMATS, UNMARKED};
use parser::{Miss, Parser};

use crate::Request;
use crate::calls::RawCall;

/// Up to this size held text is read again on every token; past it, when it has doubled.
const EAGER_BYTES: usize = 256;

#[derive(Default)]
pub struct Scanner {
    /// Starts where a call may.
    held: String,
    /// The size that `held` had when it was last read.
    read_at: usize,
    code: Code,
    /// Something other than white space has come out.
    begun: bool,
}

impl Scanner {
    /// Appends to `out` the text that can no longer be part of a call.
    pub fn push(&mut self, text: &str, request: &Request, out: &mut String) {
        self.held.push_str(text);
        if self.held.len() <= EAGER_BYTES || self.held.len() >= 2 * self.read_at {
            self.scan(request, false, out);
        }
    }

    /// The calls that end the output. Anything else that was held goes to `out`.
    pub fn end(&mut self, request: &Request, out: &mut String) -> Vec<RawCall> {
        self.scan(request, true, out)
    }

    /// Gives up what is held, as text.
    pub fn flush(&mut self, out: &mut String) {
        let held = std::mem::take(&mut self.held);
        self.release(&held, out);
        self.read_at = 0;
    }

    fn scan(&mut self, request: &Request, ended: bool, out: &mut String) -> Vec<RawCall> {
        let mut held = std::mem::take(&mut self.held);
        let (mut at, mut calls) = (0, Vec::new());
        while at < held.len() {
            let rest = &held[at..];
            let plain = rest
                .bytes()
                .position(|byte| matches!(byte, b'<' | b'[' | b'{'))
                .unwrap_or(rest.len());
            let length = match plain {
                0 if self.code.is_quoting() => 1,
                0 => match read_calls(Parser { rest, ended, request }, !self.begun) {
                    Found::Calls(found) => {
                        calls = found;
                        at = if ended { held.len() } else { at };
                        break;
                    }
                    Found::Text(length) => length.max(1),
                },
                _ => plain,
            };
            self.release(&rest[..length], out);
            at += length;
        }
        held.drain(..at);
        (self.read_at, self.held) = (held.len(), held);
        calls
    }

    fn release(&mut self, text: &str, out: &mut String) {
        self.begun = self.begun || !text.trim_start().is_empty();
        text.bytes().for_each(|byte| self.code.step(byte));
        out.push_str(text);
    }
}

/// What a text that starts like markup turns out to be.
enum Found {
    /// Nothing but calls so far, of which the last may be unfinished and is then left out.
    Calls(Vec<RawCall>),
    /// This many bytes are surely text.
    Text(usize),
}

/// `unmarked` is whether bare JSON may be a call here.
fn read_calls(mut parser: Parser, mut unmarked: bool) -> Found {
    let (text, mut calls) = (parser.rest, Vec::new());
    while !parser.rest.trim_start().is_empty() {
        let next = read_in_any_format(&mut parser, unmarked);
        let read = text.len() - parser.rest.len();
        match next {
            Ok(more) => calls.extend(more),
            Err(Miss::Unfinished) => break,
            Err(Miss::NoCall) => return Found::Text(read),
        }
        // Llama separates further calls with a semicolon alone.
        unmarked = unmarked || text[..read].ends_with(';');
    }
    Found::Calls(calls)
}

/// Moves past the first format that fits, or else as far as any has got.
fn read_in_any_format(parser: &mut Parser, unmarked: bool) -> Result<Vec<RawCall>, Miss> {
    let (start, mut miss) = (*parser, Miss::NoCall);
    let marked = if start.rest.trim_start().starts_with('{') { &[] } else { FORMATS };
    let bare = (unmarked && may_be_unmarked(start.rest)).then_some(&UNMARKED);
    for steps in marked.iter().chain(bare) {
        let mut trial = start;
        let outcome = trial.calls(steps);
        if outcome.is_ok() || trial.rest.len() < parser.rest.len() {
            *parser = trial;
        }
        match outcome {
            Ok(calls) => return Ok(calls),
            Err(Miss::Unfinished) => miss = Miss::Unfinished,
            Err(Miss::NoCall) => {}
        }
    }
    Err(miss)
}

/// Other JSON at the start of an answer streams without delay.
fn may_be_unmarked(text: &str) -> bool {
    let Some(keys) = text.trim_start().strip_prefix('{').map(str::trim_start) else { return false };
    ["\"name\"", "\"type\": \"function\""]
        .iter()
        .any(|key| keys.starts_with(key) || key.starts_with(keys))
}
