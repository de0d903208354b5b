use serde::Deserialize;
use serde_json::{Map, Value};

use super::tools::{self, DeclaredTool};
use crate::client::fields::{self, Role, required};
use crate::json::{self, Json, ListOrText, Text, TextOrJson};
use crate::request::{Content, Item, LastWord, Name, ToolResult};
use crate::{Failure, Request};

#[derive(Deserialize)]
struct Body {
    model: Option<String>,
    input: Option<ListOrText<Input>>,
    instructions: Option<Text>,
    tools: Option<Vec<DeclaredTool>>,
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<bool>,
    max_output_tokens: Option<u64>,
    reasoning: Option<Reasoning>,
    text: Option<TextOptions>,
    previous_response_id: Option<String>,
    store: Option<bool>,
    stream: Option<bool>,
    metadata: Option<Value>,
    background: Option<bool>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Reasoning {
    effort: Option<String>,
}

#[derive(Default, Deserialize)]
struct TextOptions {
    format: Option<Value>,
    verbosity: Option<String>,
}

#[derive(Default, Deserialize)]
struct Input {
    #[serde(rename = "type")]
    kind: Option<Name>,
    role: Option<Role>,
    content: Option<ListOrText<Part>>,
    output: Option<TextOrJson>,
    id: Option<String>,
    tools: Option<Vec<DeclaredTool>>,
    summary: Option<Vec<Part>>,
    call_id: Option<Name>,
    name: Option<Name>,
    namespace: Option<String>,
    arguments: Option<Json>,
    input: Option<Text>,
}

#[derive(Default, Deserialize)]
struct Part {
    #[serde(rename = "type", default)]
    kind: Name,
    text: Option<Text>,
    refusal: Option<Text>,
    image_url: Option<Text>,
}

impl From<Text> for Part {
    fn from(text: Text) -> Self {
        Self { text: Some(text), ..Self::default() }
    }
}

impl From<Text> for Input {
    fn from(text: Text) -> Self {
        Self {
            role: Some(Role::User),
            content: Some(ListOrText(vec![text.into()])),
            ..Self::default()
        }
    }
}

pub fn decode(body: &[u8]) -> Result<Request, Failure> {
    let body: Body = json::parse(body)?;
    let present = |field: &&str| body.rest.get(*field).is_some_and(|value| !value.is_null());
    let hosted = ["conversation", "prompt"].into_iter().find(present);
    if let Some(field) = hosted.or(body.background.and_then(|asked| asked.then_some("background")))
    {
        return Err(Failure::invalid(format!(
            "{field}: only OpenAI's own service has this; leave it out"
        )));
    }

    let mut request = Request::default();
    request.delivery.instructions = body.instructions.is_some();
    request.items.extend(body.instructions.map(Item::System));
    for input in body.input.into_iter().flat_map(|input| input.0) {
        add_input(input, &mut request)?;
    }
    for tool in body.tools.into_iter().flatten() {
        tools::add(tool, None, &mut request)?;
    }
    fields::tool_choice(body.tool_choice, &mut request)?;
    fields::reasoning_effort(body.reasoning.and_then(|reasoning| reasoning.effort), &mut request);
    fields::keep_sampling(body.rest, &mut request);

    let Request { settings, delivery, omitted, .. } = &mut request;
    let text = body.text.unwrap_or_default();
    omitted.extend(text.verbosity.map(|_| "text.verbosity".into()));
    settings.model = body.model.unwrap_or_default();
    settings.parallel_calls = body.parallel_tool_calls;
    settings.max_tokens = body.max_output_tokens;
    settings.format = fields::output_format("text.format", text.format)?;
    settings.last_word = LastWord::Finished;
    delivery.stream = body.stream.unwrap_or(false);
    delivery.store = body.store.unwrap_or(true);
    delivery.previous_response = body.previous_response_id;
    delivery.metadata = body.metadata;
    Ok(request)
}

fn add_input(input: Input, request: &mut Request) -> Result<(), Failure> {
    let mut parts = input.content.map(|content| content.0).unwrap_or_default();
    match input.kind.as_deref().unwrap_or(if input.role.is_none() && input.id.is_some() {
        "item_reference"
    } else {
        "message"
    }) {
        "message" => {
            let role = required(input.role, "input", "role")?;
            for part in parts {
                request.items.push(role.says(content(part)?));
            }
        }
        "reasoning" => {
            if parts.is_empty() {
                parts = input.summary.unwrap_or_default();
            }
            request
                .items
                .extend(parts.into_iter().filter_map(|part| part.text).map(Item::Reasoning));
        }
        kind @ ("function_call" | "custom_tool_call") => {
            let name =
                fields::flat_name(input.namespace.as_deref(), required(input.name, kind, "name")?);
            let arguments = input.input.as_ref().map(tools::wrap_input).or(input.arguments);
            request.items.push(fields::earlier_call(
                required(input.call_id, kind, "call_id")?,
                name,
                arguments,
            ));
        }
        kind @ ("function_call_output" | "custom_tool_call_output") => {
            let content = match required(input.output, kind, "output")? {
                TextOrJson::Text(text) => [Content::Text(text)].into(),
                TextOrJson::Json(parts) => serde_json::from_str::<Vec<Part>>(parts.as_str())
                    .map_err(|error| Failure::invalid(format!("output: {error}")))?
                    .into_iter()
                    .map(content)
                    .collect::<Result<_, _>>()?,
            };
            let call_id = input.call_id.unwrap_or_default();
            request.items.push(Item::Result(ToolResult {
                call_id,
                content,
                ..ToolResult::default()
            }));
        }
        "item_reference" => request
            .delivery
            .references
            .push((request.items.len(), required(input.id, "input", "id")?)),
        "additional_tools" => input
            .tools
            .into_iter()
            .flatten()
            .try_for_each(|tool| tools::add(tool, None, request))?,
        hosted => request.omit(format!("item {hosted}")),
    }
    Ok(())
}

fn content(part: Part) -> Result<Content, Failure> {
    let kind = match (part.text.or(part.refusal), part.image_url, &*part.kind) {
        (Some(text), ..) => return Ok(Content::Text(text)),
        (_, Some(url), _) => return Ok(Content::Image(url)),
        (.., "input_image") => "image",
        (.., "input_file") => "document",
        (.., "input_audio") => "audio",
        (.., "input_video") => "video",
        (.., other) => {
            return Err(Failure::invalid(format!(
                "input: a part of type {other:?} has no known content"
            )));
        }
    };
    Ok(Content::Attachment { kind: kind.into(), chat_part: None })
}
