use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::client::fields::{self, CalledFunction, FunctionCall, FunctionTool, Role};
use crate::json::{self, Json, Text, TextOrList};
use crate::relay::{Path, Relayed};
use crate::request::{Content, Item, Name, ToolResult};
use crate::{Failure, Request};

#[derive(Deserialize)]
struct Body {
    model: Option<String>,
    messages: Vec<Message>,
    tools: Option<Vec<FunctionTool>>,
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<bool>,
    max_tokens: Option<f64>,
    max_completion_tokens: Option<f64>,
    stop: Option<Value>,
    response_format: Option<Value>,
    reasoning_effort: Option<String>,
    stream: Option<bool>,
    stream_options: Option<Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Message {
    role: Role,
    content: Option<TextOrList<Part>>,
    reasoning_content: Option<Text>,
    reasoning: Option<Text>,
    tool_calls: Option<Vec<FunctionCall>>,
    function_call: Option<CalledFunction>,
    refusal: Option<Text>,
    tool_call_id: Option<Name>,
    name: Option<Name>,
}

#[derive(Default, Deserialize)]
struct Part {
    #[serde(rename = "type", default)]
    kind: Name,
    text: Option<Text>,
    refusal: Option<Text>,
    thinking: Option<Text>,
    image_url: Option<Json>,
    input_audio: Option<Value>,
    audio_url: Option<Value>,
    video_url: Option<Value>,
}

impl From<Text> for Part {
    fn from(text: Text) -> Self {
        Self { text: Some(text), ..Self::default() }
    }
}

pub fn decode(bytes: &[u8]) -> Result<Request, Failure> {
    let body: Body = json::parse(bytes)?;
    // No neutral event holds several choices, log probabilities, or the old `functions` field's answer.
    let field = |name| body.rest.get(name).unwrap_or(&Value::Null);
    if field("n").as_u64() > Some(1) || field("logprobs") == true || field("functions").is_array() {
        return Relayed::decode(Path::Chat, bytes);
    }
    let mut request = Request::default();
    for message in body.messages {
        add_message(message, &mut request)?;
    }
    fields::function_tools(body.tools, &mut request)?;
    fields::tool_choice(body.tool_choice, &mut request)?;
    fields::reasoning_effort(body.reasoning_effort, &mut request);

    let Request { settings, delivery, .. } = &mut request;
    settings.model = body.model.unwrap_or_default();
    settings.parallel_calls = body.parallel_tool_calls;
    settings.max_tokens = fields::token_limit(body.max_completion_tokens.or(body.max_tokens));
    settings.stop = fields::stop_sequences(body.stop)?;
    settings.format = fields::output_format("response_format", body.response_format)?;
    settings.options = body.rest.into_iter().filter(fields::shapes_the_answer).collect();
    delivery.stream = body.stream.unwrap_or(false);
    delivery.usage_chunk =
        body.stream_options.is_some_and(|options| options["include_usage"] == true);
    Ok(request)
}

fn add_message(message: Message, request: &mut Request) -> Result<(), Failure> {
    let parts = message
        .content
        .into_iter()
        .flat_map(|parts| parts.0)
        .chain(message.refusal.map(Part::from));
    if message.role == Role::Tool {
        request.items.push(Item::Result(ToolResult {
            call_id: message.tool_call_id.unwrap_or_default(),
            name: message.name.unwrap_or_default(),
            content: parts.map(content).collect::<Result<_, _>>()?,
            failed: false,
        }));
        return Ok(());
    }
    if message.name.is_some() {
        request.omit("message name");
    }
    request.items.extend(message.reasoning_content.or(message.reasoning).map(Item::Reasoning));
    for part in parts {
        request.items.push(match part.thinking {
            Some(thinking) => Item::Reasoning(thinking),
            None => message.role.says(content(part)?),
        });
    }
    let calls =
        message.tool_calls.into_iter().flatten().chain(message.function_call.map(Into::into));
    request.items.extend(calls.map(Item::from));
    Ok(())
}

fn content(part: Part) -> Result<Content, Failure> {
    #[derive(Deserialize)]
    struct Image {
        url: Text,
    }

    if let Some(text) = part.text.or(part.refusal) {
        return Ok(Content::Text(text));
    }
    if let Some(image) = part.image_url {
        let url = serde_json::from_str(image.as_str()).map(|image: Image| image.url);
        let url = url.or_else(|_| serde_json::from_str(image.as_str())).ok();
        return fields::required(url, "image_url", "url").map(Content::Image);
    }
    let kind = match &*part.kind {
        "input_audio" | "audio_url" => "audio",
        "video_url" => "video",
        "file" => "document",
        other => {
            return Err(Failure::invalid(format!(
                "messages: a part of type {other:?} has no known content"
            )));
        }
    };
    let media = part.input_audio.or(part.audio_url).or(part.video_url);
    let chat_part = media.map(|media| json!({ "type": part.kind, &*part.kind: media }).into());
    Ok(Content::Attachment { kind: kind.into(), chat_part })
}
