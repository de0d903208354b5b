use serde::Deserialize;
use serde_json::{Map, Value};

use crate::client::fields::{self, Role, required};
use crate::json::{self, Json, ListOrText, Text, TextOrJson, TextOrList};
use crate::request::{Content, Few, Item, LastWord, Name, Tool, ToolChoice, ToolResult};
use crate::{Failure, Request};

/// Claude Code opens its system prompt with a line that varies and would empty the server's cache.
const BILLING_LINE: &str = "x-anthropic-billing-header:";

#[derive(Deserialize)]
struct Body {
    model: Option<String>,
    messages: Vec<Message>,
    system: Option<TextOrList<Block>>,
    tools: Option<Vec<DeclaredTool>>,
    tool_choice: Option<Choice>,
    max_tokens: Option<u64>,
    stop_sequences: Option<Vec<String>>,
    thinking: Option<Value>,
    output_config: Option<OutputConfig>,
    output_format: Option<Value>,
    stream: Option<bool>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Message {
    role: Role,
    content: ListOrText<Block>,
}

#[derive(Default, Deserialize)]
struct Block {
    #[serde(rename = "type")]
    kind: Name,
    text: Option<Text>,
    thinking: Option<Text>,
    id: Option<Name>,
    tool_use_id: Option<Name>,
    name: Option<Name>,
    tool_name: Option<String>,
    title: Option<Text>,
    context: Option<Text>,
    input: Option<Json>,
    source: Option<Json>,
    content: Option<TextOrJson>,
    is_error: Option<bool>,
}

impl From<Text> for Block {
    fn from(text: Text) -> Self {
        Self { kind: "text".into(), text: Some(text), ..Self::default() }
    }
}

#[derive(Deserialize)]
struct Source {
    #[serde(rename = "type")]
    kind: String,
    media_type: Option<String>,
    #[serde(alias = "url")]
    data: Option<Text>,
    content: Option<TextOrJson>,
}

#[derive(Deserialize)]
struct DeclaredTool {
    #[serde(rename = "type")]
    kind: Option<String>,
    name: Option<String>,
    description: Option<Text>,
    input_schema: Option<Json>,
    strict: Option<bool>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    disable_parallel_tool_use: Option<bool>,
}

#[derive(Default, Deserialize)]
struct OutputConfig {
    effort: Option<String>,
    format: Option<Value>,
}

pub fn decode(body: &[u8]) -> Result<Request, Failure> {
    let body: Body = json::parse(body)?;
    let mut request = Request::default();
    let system = body.system.into_iter().flat_map(|blocks| blocks.0).filter_map(|block| block.text);
    request.items.extend(system.filter_map(without_billing_line).map(Item::System));
    for message in body.messages {
        for block in message.content.0 {
            add_block(message.role, block, &mut request)?;
        }
    }
    for tool in body.tools.into_iter().flatten() {
        match tool.kind.as_deref() {
            None | Some("custom") => {
                let name = required(tool.name, "tools", "name")?;
                request.settings.tools.push(Tool::function(
                    name,
                    tool.description,
                    tool.input_schema,
                    tool.strict,
                ));
            }
            Some(hosted) => request.omit(format!("tool {hosted}")),
        }
    }
    fields::keep_sampling(body.rest, &mut request);

    let settings = &mut request.settings;
    if let Some(choice) = body.tool_choice {
        settings.parallel_calls = choice.disable_parallel_tool_use.map(|disabled| !disabled);
        settings.tool_choice = match &*choice.kind {
            "auto" => ToolChoice::Auto,
            "none" => ToolChoice::None,
            "any" => ToolChoice::Required,
            "tool" => ToolChoice::Named(required(choice.name, "tool_choice", "name")?),
            other => return Err(Failure::invalid(format!("tool_choice: unknown type {other:?}"))),
        };
    }
    let output = body.output_config.unwrap_or_default();
    settings.model = body.model.unwrap_or_default();
    settings.max_tokens = body.max_tokens;
    settings.stop = body.stop_sequences.unwrap_or_default();
    settings.format =
        fields::output_format("output_config.format", output.format.or(body.output_format))?;
    settings.effort = output.effort;
    settings.thinking = body.thinking.and_then(|thinking| match thinking["type"].as_str()? {
        "enabled" => Some(true),
        "disabled" => Some(false),
        _ => None,
    });
    settings.last_word = LastWord::Prefill;
    request.delivery.stream = body.stream.unwrap_or(false);
    Ok(request)
}

fn without_billing_line(text: Text) -> Option<Text> {
    if !text.escaped().starts_with(BILLING_LINE) {
        return Some(text);
    }
    text.plain().split_once('\n').map(|(_, rest)| Text::new(rest))
}

fn add_block(role: Role, block: Block, request: &mut Request) -> Result<(), Failure> {
    let item = match &*block.kind {
        "thinking" => Item::Reasoning(required(block.thinking, "thinking", "thinking")?),
        "tool_use" => {
            let (id, name) =
                (required(block.id, "tool_use", "id")?, required(block.name, "tool_use", "name")?);
            fields::earlier_call(id, name, block.input)
        }
        "tool_result" => Item::Result(ToolResult {
            call_id: required(block.tool_use_id, "tool_result", "tool_use_id")?,
            content: inner_content(block.content, request)?,
            failed: block.is_error.unwrap_or(false),
            name: Name::default(),
        }),
        _ => {
            let parts = content(block, request)?;
            request.items.extend(parts.into_iter().map(|part| role.says(part)));
            return Ok(());
        }
    };
    request.items.push(item);
    Ok(())
}

fn inner_content(
    inner: Option<TextOrJson>,
    request: &mut Request,
) -> Result<Few<Content>, Failure> {
    let blocks = match inner {
        None => return Ok(Few::new()),
        Some(TextOrJson::Text(text)) => return Ok([Content::Text(text)].into()),
        Some(TextOrJson::Json(blocks)) => serde_json::from_str::<Vec<Block>>(blocks.as_str()),
    };
    let blocks =
        blocks.map_err(|error| Failure::invalid(format!("content of a block: {error}")))?;
    let mut parts = Few::new();
    for block in blocks {
        parts.extend(content(block, request)?);
    }
    Ok(parts)
}

fn content(block: Block, request: &mut Request) -> Result<Few<Content>, Failure> {
    let source = || {
        let source = required(block.source.as_ref(), &block.kind, "source")?;
        serde_json::from_str::<Source>(source.as_str())
            .map_err(|error| Failure::invalid(format!("source: {error}")))
    };
    let only = match &*block.kind {
        "text" => Content::Text(required(block.text, "text", "text")?),
        "image" => match source()? {
            Source { media_type: Some(media_type), data: Some(data), .. } => {
                Content::Image(fields::data_url(&media_type, &data))
            }
            Source { data: Some(url), .. } => Content::Image(url),
            Source { data: None, .. } => {
                Content::Attachment { kind: "image".into(), chat_part: None }
            }
        },
        "document" => match source()? {
            Source { kind, data: Some(text), .. } if kind == "text" => {
                return Ok(headed([block.title, block.context], [Content::Text(text)].into()));
            }
            Source { content: inner @ Some(_), .. } => {
                return Ok(headed([block.title, block.context], inner_content(inner, request)?));
            }
            _ => Content::Attachment { kind: "document".into(), chat_part: None },
        },
        "search_result" => {
            let found_at =
                block.source.and_then(|source| serde_json::from_str(source.as_str()).ok());
            return Ok(headed([block.title, found_at], inner_content(block.content, request)?));
        }
        "tool_reference" => Content::Text(Text::new(&format!(
            "The tool {} is available.",
            block.tool_name.unwrap_or_default()
        ))),
        other => {
            request.omit(format!("block {other}"));
            return Ok(Few::new());
        }
    };
    Ok([only].into())
}

/// All the text as one, and then the images.
fn headed(headings: [Option<Text>; 2], body: Few<Content>) -> Few<Content> {
    let paragraphs = headings.iter().flatten().chain(body.iter().filter_map(Content::text));
    let text = Text::new(&paragraphs.map(Text::plain).collect::<Vec<_>>().join("\n\n"));
    let others = body.into_iter().filter(|part| part.text().is_none());
    std::iter::once(Content::Text(text)).chain(others).collect()
}
