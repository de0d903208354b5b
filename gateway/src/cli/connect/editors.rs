//! Editors and SDKs, whose settings go into a file, a form or a program.

use serde_json::json;

use super::terminal::ANY_KEY;
use super::{Client, Facts};
use crate::cli::KEY_VARIABLE;
use crate::cli::text::printable;

pub fn settings(client: Client, facts: &Facts) -> String {
    let Facts { context, patience_ms, .. } = facts;
    let (output, seconds) = (facts.output(), patience_ms / 1000);
    // A JSON string is also a string in YAML and in Python.
    let (url, v1, model) = (json!(facts.url), json!(facts.v1()), json!(facts.model));
    let key = format!("os.environ.get(\"{KEY_VARIABLE}\", \"{ANY_KEY}\")");
    let python = |module: &str, client: String| {
        format!(
            "import os\n\nimport {module}\n\nclient = {module}.{client}\nmodel = {model}  # its context is {context} tokens\n"
        )
    };
    match client {
        Client::Zed => {
            let models = json!([{ "name": facts.model, "max_tokens": context, "max_output_tokens": output }]);
            let provider = json!({ "stillhere": { "api_url": v1, "available_models": models } });
            let settings = json!({ "language_models": { "openai_compatible": provider } });
            format!(
                "// In Zed's settings.json. The agent panel asks for a key: any will do unless auth.keys is set.\n{settings:#}\n"
            )
        }
        Client::Continue => format!(
            "# In ~/.continue/config.yaml\nmodels:\n  - name: {model}\n    provider: openai\n    model: {model}\n    apiBase: {v1}\n    apiKey: {ANY_KEY}\n    \
             capabilities: [tool_use]\n    defaultCompletionOptions:\n      contextLength: {context}\n      maxTokens: {output}\n"
        ),
        Client::Cline => format!(
            "In Cline's settings:\n  API Provider:         OpenAI Compatible\n  Base URL:             {}\n  API Key:              {ANY_KEY}\n  \
             Model ID:             {}\n  Context Window Size:  {context}\n  Max Output Tokens:    {output}\n",
            facts.v1(),
            printable(&facts.model),
        ),
        Client::Copilot => {
            let settings = json!({ "github.copilot.chat.byok.ollamaEndpoint": url });
            format!(
                "// In VS Code's settings.json. Then pick {model} under Manage Models, Ollama; its context of {context} tokens is reported.\n{settings:#}\n"
            )
        }
        Client::Anthropic => python(
            "anthropic",
            format!("Anthropic(base_url={url}, api_key={key}, timeout={seconds})"),
        ),
        Client::Ollama => python(
            "ollama",
            format!("Client({url}, headers={{\"authorization\": \"Bearer \" + {key}}})"),
        ),
        _ => python("openai", format!("OpenAI(base_url={v1}, api_key={key}, timeout={seconds})")),
    }
}
