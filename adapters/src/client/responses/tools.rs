//! Codex's namespaces and free-form tools, as the plain functions that local servers know.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::fields::{flat_name, required};
use crate::json::{Json, Text};
use crate::request::{FREE_FORM_INPUT, Tool};
use crate::{Failure, Request};

/// Each of a namespace's tools repeats its name.
const LONGEST_NAMESPACE: usize = 256;

#[derive(Deserialize)]
pub struct DeclaredTool {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    description: Option<Text>,
    parameters: Option<Json>,
    strict: Option<bool>,
    format: Option<Value>,
    tools: Option<Vec<DeclaredTool>>,
}

pub fn add(
    declared: DeclaredTool,
    namespace: Option<&str>,
    request: &mut Request,
) -> Result<(), Failure> {
    let schema = match &*declared.kind {
        "function" => declared.parameters,
        "custom" => Some(free_form_schema(declared.format)),
        "namespace" => {
            let namespace = required(declared.name, "tools", "name")?;
            if namespace.len() > LONGEST_NAMESPACE {
                let message =
                    format!("tools: a namespace's name is over {LONGEST_NAMESPACE} bytes");
                return Err(Failure::invalid(message));
            }
            // The namespace's description has no other place than its first tool's.
            let mut about =
                declared.description.map(|about| Text::concat(&[&about, &Text::new("\n\n")]));
            return declared.tools.into_iter().flatten().try_for_each(|mut tool| {
                if let Some(about) = about.take() {
                    tool.description =
                        Some(Text::concat(&[&about, &tool.description.unwrap_or_default()]));
                }
                add(tool, Some(&namespace), request)
            });
        }
        hosted => {
            request.omit(format!("tool {hosted}"));
            return Ok(());
        }
    };
    let name = required(declared.name, "tools", "name")?;
    request.settings.tools.push(Tool {
        nested: namespace.map(|namespace| (namespace.to_owned(), name.clone())),
        free_form: declared.kind == "custom",
        ..Tool::function(flat_name(namespace, name), declared.description, schema, declared.strict)
    });
    Ok(())
}

fn free_form_schema(format: Option<Value>) -> Json {
    let description = match format.as_ref().and_then(|format| format["definition"].as_str()) {
        Some(grammar) => {
            format!("The tool's whole input, as plain text that follows this grammar:\n{grammar}")
        }
        None => "The tool's whole input, as plain text.".into(),
    };
    let input = json!({ "type": "string", "description": description });
    json!({ "type": "object", "properties": { FREE_FORM_INPUT: input }, "required": [FREE_FORM_INPUT] }).into()
}

pub fn wrap_input(input: &Text) -> Json {
    json!({ FREE_FORM_INPUT: input }).into()
}

/// Arguments without the wrapper go to the client as they are, for its own error message.
pub fn unwrap_input(arguments: &str) -> String {
    let input = |arguments: Value| Some(arguments[FREE_FORM_INPUT].as_str()?.to_owned());
    serde_json::from_str(arguments).ok().and_then(input).unwrap_or_else(|| arguments.into())
}
