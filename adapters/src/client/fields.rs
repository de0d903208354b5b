//! Request fields that several dialects spell alike.

use std::collections::HashSet;
use std::fmt::Display;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Failure;
use crate::json::{Json, Text};
use crate::request::{Call, Content, Format, Item, Name, Request, Tool, ToolChoice};

/// Fields that describe the caller or a vendor's billing, and never shape the answer.
const METADATA: &[&str] = &[
    "cache_control",
    "client_metadata",
    "include",
    "metadata",
    "prompt_cache_key",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "stream_options",
    "user",
];

/// Sampling that keeps its name and meaning on every server that has it.
const SAMPLING: &[&str] = &[
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "chat_template_kwargs",
];

const EXPECTED_CHOICE: &str =
    "tool_choice: expected auto, none, required, or a function with its name";

pub fn shapes_the_answer((name, value): &(String, Value)) -> bool {
    !value.is_null() && !METADATA.contains(&name.as_str())
}

/// Keeps the sampling among a dialect's remaining fields, and notes the others as omitted.
pub fn keep_sampling(rest: Map<String, Value>, request: &mut Request) {
    for (name, value) in rest.into_iter().filter(shapes_the_answer) {
        if SAMPLING.contains(&name.as_str()) {
            request.settings.options.insert(name, value);
        } else {
            request.omit(name);
        }
    }
}

pub fn stop_sequences(stop: Option<Value>) -> Result<Vec<String>, Failure> {
    match stop {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::String(one)) => Ok(vec![one]),
        Some(many) => {
            serde_json::from_value(many).map_err(|error| Failure::invalid(format!("stop: {error}")))
        }
    }
}

/// Servers take a negative limit to mean none, and some clients write a whole number as a float.
pub fn token_limit(limit: Option<f64>) -> Option<u64> {
    limit.filter(|&limit| limit >= 0.0).map(|limit| limit as u64)
}

/// OpenAI's `tool_choice`, in its Chat or its Responses spelling.
pub fn tool_choice(choice: Option<Value>, request: &mut Request) -> Result<(), Failure> {
    let Some(choice) = choice else { return Ok(()) };
    // Chat nests what Responses has at the top.
    let subset = choice.get("allowed_tools").unwrap_or(&choice);
    if let Some(allowed) = subset["tools"].as_array() {
        let allowed: HashSet<_> = allowed.iter().filter_map(named_tool).collect();
        request.settings.tools.retain(|tool| allowed.contains(&tool.name));
    }
    request.settings.tool_choice = if let Some(mode) = subset.get("mode").unwrap_or(subset).as_str()
    {
        match mode {
            "auto" => ToolChoice::Auto,
            "none" => ToolChoice::None,
            "required" => ToolChoice::Required,
            _ => return Err(Failure::invalid(EXPECTED_CHOICE)),
        }
    } else if let Some(name) = named_tool(&choice) {
        ToolChoice::Named(name)
    } else {
        match choice["type"].as_str() {
            None | Some("function") => return Err(Failure::invalid(EXPECTED_CHOICE)),
            Some("allowed_tools") => {}
            Some(_hosted) => request.omit("tool_choice"),
        }
        ToolChoice::Auto
    };
    Ok(())
}

fn named_tool(choice: &Value) -> Option<String> {
    let bare = choice.get("function").unwrap_or(choice)["name"].as_str()?;
    Some(flat_name(choice["namespace"].as_str(), bare.into()))
}

/// The one name by which the model knows a tool inside a namespace.
pub fn flat_name<S: Display + From<String>>(namespace: Option<&str>, name: S) -> S {
    match namespace {
        Some(namespace) => format!("{}__{name}", namespace.trim_end_matches('_')).into(),
        None => name,
    }
}

/// Structured output, with the schema beside `type` or under `json_schema`.
pub fn output_format(field: &str, format: Option<Value>) -> Result<Option<Format>, Failure> {
    let Some(format) = format else { return Ok(None) };
    let spec = format.get("json_schema").unwrap_or(&format);
    match (format["type"].as_str(), spec.get("schema").filter(|schema| !schema.is_null())) {
        (Some("text") | None, None) => Ok(None),
        (_, Some(schema)) => Ok(Some(Format::Schema {
            name: spec["name"].as_str().map(Into::into),
            schema: schema.clone(),
            strict: spec["strict"].as_bool(),
        })),
        (Some("json_object"), None) => Ok(Some(Format::AnyObject)),
        (Some(other), None) => {
            Err(Failure::invalid(format!("{field}: type {other:?} needs a schema")))
        }
    }
}

pub fn reasoning_effort(effort: Option<String>, request: &mut Request) {
    match effort.as_deref() {
        Some("none") => request.settings.thinking = Some(false),
        _ => request.settings.effort = effort,
    }
}

/// Who speaks in a message of plain content.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    #[serde(alias = "function")]
    Tool,
}

impl Role {
    pub fn says(self, content: Content) -> Item {
        match (self, content) {
            (Self::System, Content::Text(text)) => Item::System(text),
            (Self::Assistant, Content::Text(text)) => Item::Assistant(text),
            (_, content) => Item::User(content),
        }
    }
}

/// A tool as Chat and Ollama declare it.
#[derive(Deserialize)]
pub struct FunctionTool {
    #[serde(rename = "type")]
    kind: Option<String>,
    function: Option<Function>,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    description: Option<Text>,
    parameters: Option<Json>,
    strict: Option<bool>,
}

pub fn function_tools(
    tools: Option<Vec<FunctionTool>>,
    request: &mut Request,
) -> Result<(), Failure> {
    for tool in tools.into_iter().flatten() {
        match (tool.function, tool.kind.as_deref()) {
            (Some(Function { name, description, parameters, strict }), _) => {
                request.settings.tools.push(Tool::function(name, description, parameters, strict));
            }
            (None, None | Some("function")) => {
                return Err(Failure::invalid("tools: missing field `function`"));
            }
            (None, Some(kind)) => request.omit(format!("tool {kind}")),
        }
    }
    Ok(())
}

/// An earlier call as Chat and Ollama send it back.
#[derive(Deserialize)]
pub struct FunctionCall {
    id: Option<Name>,
    #[serde(alias = "custom")]
    function: CalledFunction,
}

#[derive(Deserialize)]
pub struct CalledFunction {
    name: Name,
    #[serde(alias = "input")]
    arguments: Option<Json>,
}

impl From<CalledFunction> for FunctionCall {
    fn from(function: CalledFunction) -> Self {
        Self { id: None, function }
    }
}

impl From<FunctionCall> for Item {
    fn from(FunctionCall { id, function }: FunctionCall) -> Self {
        earlier_call(id.unwrap_or_default(), function.name, function.arguments)
    }
}

/// `arguments` is an object, or a string that holds one.
pub fn earlier_call(id: Name, name: Name, arguments: Option<Json>) -> Item {
    Item::Call(match arguments {
        Some(arguments) if arguments.as_str().starts_with('{') => Call { id, name, arguments },
        other => {
            let raw = other.as_ref().map_or("", Json::as_str);
            Call::new(id, name, serde_json::from_str::<String>(raw).as_deref().unwrap_or(raw))
        }
    })
}

pub fn data_url(media_type: &str, base64: &Text) -> Text {
    Text::concat(&[&Text::new(&format!("data:{media_type};base64,")), base64])
}

/// A field that this type of block must have.
pub fn required<T>(value: Option<T>, block: &str, field: &str) -> Result<T, Failure> {
    value.ok_or_else(|| Failure::invalid(format!("{block}: missing field `{field}`")))
}
