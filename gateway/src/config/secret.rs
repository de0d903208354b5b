//! Keys, and the places that they are read from.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::bail;
use serde::Deserialize;

use super::values::{read_text, resolve};

/// A key, or where to find some.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a key, { env = \"NAME\" } or { file = \"PATH\" }"
)]
pub enum Secret {
    Key(String),
    Env { env: String },
    File { file: PathBuf },
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("(secret)")
    }
}

impl Secret {
    /// `None` if it has not been read.
    pub fn key(&self) -> Option<&str> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    /// The keys that it stands for: one a line, with `#` lines left out of files.
    pub(super) fn read(&self, folder: &Path) -> anyhow::Result<Vec<Self>> {
        let (text, source) = match self {
            Self::Key(key)
                if key
                    .strip_prefix('$')
                    .is_some_and(|name| is_variable(name.trim_matches(['{', '}']))) =>
            {
                bail!("variables are not expanded; write {{ env = \"NAME\" }}")
            }
            Self::Key(key) => (key.clone(), "a key in the config".into()),
            Self::Env { env } => match std::env::var(env) {
                Ok(text) => (text, format!("the variable {env}")),
                Err(_) if is_variable(env) => bail!("the variable {env} is not set"),
                // It may be the key itself, so it is not repeated.
                Err(_) => bail!(
                    "no variable of that name is set; give a variable's name, without $, and not the key"
                ),
            },
            Self::File { file } => {
                (read_text(&resolve(file, folder)?)?, file.display().to_string())
            }
        };
        let mut keys = Vec::new();
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if line.is_empty() || (line.starts_with('#') && matches!(self, Self::File { .. })) {
                continue;
            }
            if !line.bytes().all(|byte| byte.is_ascii_graphic()) {
                bail!(
                    "{source} has a space or a character that cannot be sent in a header, in its line {number}"
                );
            }
            keys.push(Self::Key(line.into()));
        }
        if keys.is_empty() {
            bail!("{source} is empty");
        }
        Ok(keys)
    }
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|letter: char| letter.is_ascii_uppercase())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}
