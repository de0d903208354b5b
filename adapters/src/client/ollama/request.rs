use serde::Deserialize;
use serde_json::{Map, Value};

use crate::client::fields::{self, FunctionCall, FunctionTool, Role};
use crate::json::{self, Text};
use crate::request::{Content, Format, Item, Name, ToolResult};
use crate::{Failure, Request};

#[derive(Deserialize)]
struct Body {
    model: Option<String>,
    messages: Option<Vec<Message>>,
    tools: Option<Vec<FunctionTool>>,
    format: Option<Value>,
    options: Option<Options>,
    keep_alive: Option<Value>,
    think: Option<Value>,
    stream: Option<bool>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
struct Options {
    num_predict: Option<f64>,
    stop: Option<Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Message {
    role: Role,
    content: Option<Text>,
    thinking: Option<Text>,
    images: Option<Vec<Text>>,
    tool_calls: Option<Vec<FunctionCall>>,
    tool_call_id: Option<Name>,
    tool_name: Option<Name>,
}

pub fn decode(body: &[u8]) -> Result<Request, Failure> {
    let body: Body = json::parse(body)?;
    let mut request = Request::default();
    for message in body.messages.into_iter().flatten() {
        add_message(message, &mut request.items);
    }
    fields::function_tools(body.tools, &mut request)?;
    fields::keep_sampling(body.rest, &mut request);

    let (settings, options) = (&mut request.settings, body.options.unwrap_or_default());
    settings.model = body.model.unwrap_or_default();
    settings.max_tokens = fields::token_limit(options.num_predict);
    settings.stop = fields::stop_sequences(options.stop)?;
    settings.ollama_options = options.rest.into_iter().filter(fields::shapes_the_answer).collect();
    settings.options.extend(body.keep_alive.map(|time| ("keep_alive".into(), time)));
    settings.format = match body.format {
        Some(schema @ Value::Object(_)) => {
            Some(Format::Schema { name: None, schema, strict: None })
        }
        Some(format) if format == "json" => Some(Format::AnyObject),
        Some(format) if format != "" => {
            return Err(Failure::invalid(r#"format: expected "json" or a schema"#));
        }
        _ => None,
    };
    (settings.thinking, settings.effort) = match body.think {
        Some(Value::Bool(think)) => (Some(think), None),
        Some(Value::String(effort)) => (Some(true), Some(effort)),
        Some(_) => return Err(Failure::invalid("think: expected true, false or a level")),
        None => (None, None),
    };
    request.delivery.stream = body.stream.unwrap_or(true);
    Ok(request)
}

fn add_message(message: Message, items: &mut Vec<Item>) {
    let images = message.images.into_iter().flatten();
    let images = images.map(|image| Content::Image(fields::data_url(media_type(&image), &image)));
    let content = message.content.map(Content::Text).into_iter().chain(images);
    if message.role == Role::Tool {
        return items.push(Item::Result(ToolResult {
            call_id: message.tool_call_id.unwrap_or_default(),
            name: message.tool_name.unwrap_or_default(),
            content: content.collect(),
            failed: false,
        }));
    }
    items.extend(message.thinking.map(Item::Reasoning));
    items.extend(content.map(|content| message.role.says(content)));
    items.extend(message.tool_calls.into_iter().flatten().map(Item::from));
}

/// Ollama sends bare base64, so the type comes from the file's signature.
fn media_type(base64: &Text) -> &'static str {
    let signatures = [("iVBOR", "image/png"), ("R0lGO", "image/gif"), ("UklGR", "image/webp")];
    let known = signatures.into_iter().find(|(start, _)| base64.escaped().starts_with(start));
    known.map_or("image/jpeg", |(_, media_type)| media_type)
}
