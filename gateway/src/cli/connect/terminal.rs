//! Terminal clients, which take all their settings from variables and flags.

use serde_json::json;

use super::{Client, Facts};
use crate::cli::KEY_VARIABLE;

/// Clients insist on a key even where the gateway checks none.
pub const ANY_KEY: &str = "stillhere";

pub struct Launch {
    pub program: &'static str,
    /// The variable that takes the gateway's key.
    pub key_variable: &'static str,
    pub variables: Vec<(&'static str, String)>,
    pub arguments: Vec<String>,
}

pub fn launch(client: Client, facts: &Facts) -> Option<Launch> {
    let Facts { url, model, context, patience_ms } = facts;
    let (program, key_variable, variables, arguments) = match client {
        Client::Claude => {
            let models = [
                "ANTHROPIC_MODEL",
                "ANTHROPIC_DEFAULT_OPUS_MODEL",
                "ANTHROPIC_DEFAULT_SONNET_MODEL",
                "ANTHROPIC_DEFAULT_HAIKU_MODEL",
            ];
            let mut variables = vec![
                ("ANTHROPIC_BASE_URL", url.clone()),
                ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", context.to_string()),
                ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", facts.output().to_string()),
                ("API_TIMEOUT_MS", patience_ms.to_string()),
                ("CLAUDE_STREAM_IDLE_TIMEOUT_MS", patience_ms.to_string()),
            ];
            variables.extend(models.map(|name| (name, model.clone())));
            ("claude", "ANTHROPIC_AUTH_TOKEN", variables, vec![])
        }
        Client::Codex => {
            let base_url = json!(facts.v1());
            let provider = format!(
                r#"model_providers.stillhere={{name="stillhere",base_url={base_url},wire_api="responses",env_key="{KEY_VARIABLE}",stream_idle_timeout_ms={patience_ms}}}"#
            );
            let settings = [
                provider,
                "model_provider=stillhere".into(),
                format!("model={}", json!(model)),
                format!("model_context_window={context}"),
            ];
            (
                "codex",
                KEY_VARIABLE,
                vec![],
                settings.into_iter().flat_map(|setting| ["-c".into(), setting]).collect(),
            )
        }
        Client::Opencode => {
            let options = json!({ "baseURL": facts.v1(), "apiKey": format!("{{env:{KEY_VARIABLE}}}"), "timeout": false, "chunkTimeout": patience_ms });
            let models =
                json!({ model: { "limit": { "context": context, "output": facts.output() } } });
            let provider =
                json!({ "npm": "@ai-sdk/openai-compatible", "options": options, "models": models });
            let name = format!("stillhere/{model}");
            let config = json!({ "model": name, "small_model": name, "provider": { "stillhere": provider } });
            (
                "opencode",
                KEY_VARIABLE,
                vec![("OPENCODE_CONFIG_CONTENT", config.to_string())],
                vec![],
            )
        }
        Client::Qwen => {
            let variables = vec![
                ("OPENAI_BASE_URL", facts.v1()),
                ("OPENAI_MODEL", model.clone()),
                ("QWEN_CODE_MAX_OUTPUT_TOKENS", facts.output().to_string()),
                ("QWEN_CODE_API_TIMEOUT_MS", patience_ms.to_string()),
                ("QWEN_STREAM_IDLE_TIMEOUT_MS", patience_ms.to_string()),
                // A total deadline, which the gateway does not have.
                ("QWEN_STREAM_MAX_LIFETIME_MS", "0".into()),
            ];
            ("qwen", "OPENAI_API_KEY", variables, vec!["--auth-type=openai".into()])
        }
        Client::Aider => {
            let arguments = vec![
                format!("--model=openai/{model}"),
                format!("--timeout={}", patience_ms / 1000),
            ];
            ("aider", "OPENAI_API_KEY", vec![("OPENAI_API_BASE", facts.v1())], arguments)
        }
        _ => return None,
    };
    Some(Launch { program, key_variable, variables, arguments })
}

impl Launch {
    /// One command for a POSIX shell.
    pub fn script(&self) -> String {
        let quoted =
            |word: &str| shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned();
        let key = format!("{}=\"${{{KEY_VARIABLE}:-{ANY_KEY}}}\"", self.key_variable);
        let variables =
            self.variables.iter().map(|(name, value)| format!("{name}={}", quoted(value)));
        let command: Vec<_> = std::iter::once(self.program.into())
            .chain(self.arguments.iter().map(|word| quoted(word)))
            .collect();
        std::iter::once(key)
            .chain(variables)
            .chain([command.join(" ")])
            .collect::<Vec<_>>()
            .join(" \\\n")
            + "\n"
    }
}
