//! Words a mistake in the config file for the person who typed it.

use anyhow::anyhow;

const UPSTREAM: &str = "write [[upstream]], with two brackets, and url = \"...\" under it";

/// Names the line and its key, but never shows the value, which may be a secret.
pub fn explain(error: &toml::de::Error, text: &str) -> anyhow::Error {
    let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
    let number = before.split('\n').count();
    let line = text.lines().nth(number - 1).unwrap_or_default().trim();
    let bare =
        |key: &&str| key.bytes().all(|byte| byte.is_ascii_lowercase() || b"_.".contains(&byte));
    let key = line.split_once('=').map(|(key, _)| key.trim()).filter(bare).unwrap_or_default();
    let message = plainly(line, key, error.message()).unwrap_or(without_value(error.message()));
    anyhow!("line {number}{}{key}: {message}", if key.is_empty() { "" } else { ", " })
}

fn without_value(message: &str) -> &str {
    let quotes_it = message.starts_with("invalid type: ");
    message.rfind("expected ").filter(|_| quotes_it).map_or(message, |at| &message[at..])
}

/// For the slips where the parser's own words do not help.
fn plainly(line: &str, key: &str, message: &str) -> Option<&'static str> {
    let name = key.rsplit('.').next().unwrap_or(key);
    let wrong_type = message.starts_with("invalid type");
    Some(match name {
        _ if line.contains(['“', '”', '‘', '’']) => {
            "it has curly quotes; type straight ones (\")"
        }
        _ if line.contains(['\u{a0}', '\u{200b}']) => {
            "it has a no-break or invisible space; retype the line"
        }
        _ if line.starts_with("```") => {
            "this is a Markdown fence; remove it and the one at the end"
        }
        _ if line.contains('\\') && (message.contains("escape") || message.contains("unicode")) => {
            "put a path with backslashes in single quotes"
        }
        _ if line.starts_with("[upstream]") => UPSTREAM,
        _ if line.starts_with('[') && message == "duplicate key" => {
            "this table is there twice; merge the two"
        }
        "upstream" if wrong_type && !line.contains('{') => UPSTREAM,
        "url" if message.starts_with("unknown field") => UPSTREAM,
        "keys" | "admin_keys" | "origins" | "hosts" if wrong_type => {
            "expected a list, as in [\"one\", \"two\"]"
        }
        "context" | "max_concurrent" if !message.contains("field") && !message.contains("key") => {
            "expected a whole number above 0, without quotes or a unit"
        }
        "reask" | "queue" | "per_minute" if message.starts_with("invalid") => {
            "expected a whole number, without quotes"
        }
        _ => return None,
    })
}
