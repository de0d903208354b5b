//! Remembers the bytes around a token, which most servers repeat in every event.
//!
//! An event that differs from a decoded one only inside its token's string means the same but for
//! that token, so only the string is read. Every other event is decoded in full.

use std::ops::Range;

use super::stream;
use crate::Failure;
use crate::calls::Fragment;
use crate::server::{Piece, Sink, Str};

/// A longer event is no single token, and not worth keeping.
const LONGEST_EVENT: usize = 1024;

#[derive(Default)]
pub struct Envelope {
    /// An event that held one token and nothing else.
    event: String,
    token: Option<Token>,
}

struct Token {
    /// Between its quotes.
    place: Range<usize>,
    field: Field,
}

#[derive(Clone, Copy)]
enum Field {
    Reasoning,
    Text,
    Arguments { index: Option<i64> },
}

impl Envelope {
    pub fn decode(&mut self, event: &str, sink: &mut impl Sink) -> Result<(), Failure> {
        if let Some((field, Str(text))) = self.token_in(event) {
            return sink(match field {
                Field::Reasoning => Piece::Reasoning(&text),
                Field::Text => Piece::Text(&text),
                Field::Arguments { index } => {
                    Piece::Call(Fragment { index, arguments: &text, ..Fragment::default() })
                }
            });
        }
        let (mut pieces, mut token) = (0, None);
        stream::decode(event, &mut |piece: Piece| {
            if piece != Piece::Empty {
                pieces += 1;
                token = (pieces == 1).then(|| Token::find(&piece, event)).flatten();
            }
            sink(piece)
        })?;
        if token.is_some() {
            event.clone_into(&mut self.event);
            self.token = token;
        }
        Ok(())
    }

    fn token_in<'a>(&self, event: &'a str) -> Option<(Field, Str<'a>)> {
        let Token { place, field } = self.token.as_ref()?;
        let (before, after) = (&self.event[..place.start], &self.event[place.end..]);
        let inside = event.strip_prefix(before)?.strip_suffix(after)?;
        let quoted = &event[before.len() - 1..=before.len() + inside.len()];
        // An empty string is no token.
        Some((*field, serde_json::from_str(quoted).ok().filter(|_| !inside.is_empty())?))
    }
}

impl Token {
    /// An event without escapes has the token verbatim, so if those bytes occur once, they are it.
    fn find(piece: &Piece, event: &str) -> Option<Self> {
        let (field, text) = match *piece {
            Piece::Reasoning(text) => (Field::Reasoning, text),
            Piece::Text(text) => (Field::Text, text),
            Piece::Call(Fragment { index, id: None, name: None, arguments }) => {
                (Field::Arguments { index }, arguments)
            }
            _ => return None,
        };
        if text.is_empty() || event.len() > LONGEST_EVENT || event.contains('\\') {
            return None;
        }
        let quoted = ["\"", text, "\""].concat();
        let start = event.find(&quoted).filter(|&at| !event[at + 1..].contains(&quoted))?;
        // Arguments may also come as bare JSON, and then the bytes found are something else's.
        let is_string = !matches!(field, Field::Arguments { .. })
            || event[..start].trim_end().ends_with("\"arguments\":");
        is_string.then_some(Self { place: start + 1..start + 1 + text.len(), field })
    }
}
