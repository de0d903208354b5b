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
            let text = match plain {
                0 if self.code.is_quoting() => 1,
                0 => match read_calls(rest, request, ended, !self.begun) {
                    Ok(found) => {
                        calls = found;
                        at = if ended { held.len() } else { at };
                        break;
                    }
                    Err(text) => text.max(1),
                },
                _ => plain,
            };
            self.release(&rest[..text], out);
            at += text;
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

/// The calls so far if nothing else is in `text`, or else how many of its bytes are surely text.
fn read_calls(
    text: &str,
    request: &Request,
    ended: bool,
    mut unmarked: bool,
) -> Result<Vec<RawCall>, usize> {
    let (mut rest, mut calls) = (text, Vec::new());
    while !rest.trim_start().is_empty() {
        let (mut unfinished, mut furthest, mut found) = (false, rest, None);
        let bare = (unmarked && may_be_unmarked(rest)).then_some(&UNMARKED);
        for steps in FORMATS.iter().filter(|_| !rest.trim_start().starts_with('{')).chain(bare) {
            let mut parser = Parser { rest, ended, request };
            let outcome = parser.calls(steps);
            if outcome.is_ok() || parser.rest.len() < furthest.len() {
                furthest = parser.rest;
            }
            match outcome {
                Ok(more) => {
                    found = Some(more);
                    break;
                }
                Err(miss) => unfinished |= miss == Miss::Unfinished,
            }
        }
        match found {
            Some(more) => calls.extend(more),
            None if unfinished => break,
            None => return Err(text.len() - furthest.len()),
        }
        // Llama separates further calls with a semicolon alone.
        unmarked = unmarked || text[..text.len() - furthest.len()].ends_with(';');
        rest = furthest;
    }
    Ok(calls)
}

/// Other JSON at the start of an answer streams without delay.
fn may_be_unmarked(text: &str) -> bool {
    let Some(keys) = text.trim_start().strip_prefix('{').map(str::trim_start) else { return false };
    ["\"name\"", "\"type\": \"function\""]
        .iter()
        .any(|key| keys.starts_with(key) || key.starts_with(keys))
}
