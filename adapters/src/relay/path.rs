//! The paths that are relayed, and what each one means.

use serde::{Serialize, Serializer};

use crate::Dialect;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
pub enum Path {
    /// Only with fields that no neutral event can answer, such as `n`.
    Chat,
    Completions,
    Embeddings,
    Rerank,
    Infill,
    Generate,
    Embed,
}

impl Path {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Chat => Dialect::Chat.path(),
            Self::Completions => "/v1/completions",
            Self::Embeddings => "/v1/embeddings",
            Self::Rerank => "/v1/rerank",
            Self::Infill => "/infill",
            Self::Generate => "/api/generate",
            Self::Embed => "/api/embed",
        }
    }

    /// The dialect in which its streams are framed and its errors worded.
    pub fn dialect(self) -> Dialect {
        match self {
            Self::Generate | Self::Embed => Dialect::Ollama,
            Self::Chat | Self::Completions | Self::Embeddings | Self::Rerank | Self::Infill => {
                Dialect::Chat
            }
        }
    }

    /// Vectors and scores from two models cannot be compared, so no other model may stand in.
    pub fn needs_the_named_model(self) -> bool {
        match self {
            Self::Embeddings | Self::Embed | Self::Rerank => true,
            Self::Chat | Self::Completions | Self::Infill | Self::Generate => false,
        }
    }

    /// What to do where the server lacks it.
    pub(super) fn advice(self) -> &'static str {
        match self {
            Self::Chat => "leave out n, logprobs and functions",
            Self::Completions => "use /v1/chat/completions",
            Self::Embeddings | Self::Rerank => "use another kind of server",
            Self::Infill | Self::Generate => "use /v1/completions",
            Self::Embed => "use /v1/embeddings",
        }
    }
}

impl Serialize for Path {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_str().serialize(serializer)
    }
}
