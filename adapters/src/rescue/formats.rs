//! How each model family writes a call, after its chat template or its server's parser tests.

use Step::{BareEnvelope, Between, Envelope, Maybe, Name, Object, Pairs, Quoted, Word};

/// White space may stand before any step.
pub enum Step {
    Word(&'static str),
    Maybe(&'static str),
    /// The name of a declared tool.
    Name,
    /// An id of the model's own between a marker and the next step, if that marker is there.
    Between(&'static str),
    /// The arguments as JSON.
    Object,
    /// JSON that holds both name and arguments, or a list of such.
    Envelope,
    /// The same with no marker before it.
    BareEnvelope,
    Pairs(Tags),
    /// Gemma's arguments: JSON with bare keys, and this marker in place of quotes.
    Quoted(&'static str),
}

/// The tags around one argument: `open KEY after_key … before_value VALUE close`.
pub struct Tags {
    pub open: &'static str,
    pub after_key: &'static str,
    /// One of these comes before the value, and says whether that is JSON.
    pub before_value: &'static [(&'static str, Spelling)],
    pub close: &'static str,
    /// The template puts a line break on each side of the value.
    pub padded: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    Text,
    Json,
    /// Strings are bare and all else is JSON, so only the schema can tell.
    BySchema,
}

/// Llama 3.1 answers with this alone, unmarked, so it counts only where it is the whole answer.
pub const UNMARKED: &[Step] = &[BareEnvelope, Maybe(";")];

pub const FORMATS: &[&[Step]] = &[
    // Hermes, Qwen up to 3, and Granite, which has no closing tag.
    &[Word("<tool_call>"), Envelope, Maybe("</tool_call>")],
    &[Word("<|tool_call|>"), Envelope],
    // Nemotron Nano 2.
    &[Word("<TOOLCALL>"), Envelope, Word("</TOOLCALL>")],
    // Qwen3-Coder and later, and Seed-OSS.
    &[
        Maybe("<tool_call>"),
        Maybe("<seed:tool_call>"),
        Word("<function="),
        Name,
        Word(">"),
        Pairs(QWEN),
        Word("</function>"),
        Maybe("</tool_call>"),
        Maybe("</seed:tool_call>"),
    ],
    // MiniMax M2.
    &[
        Maybe("<minimax:tool_call>"),
        Word("<invoke name=\""),
        Name,
        Word("\">"),
        Pairs(MINIMAX),
        Word("</invoke>"),
        Maybe("</minimax:tool_call>"),
    ],
    // GLM.
    &[Word("<tool_call>"), Name, Pairs(GLM), Word("</tool_call>")],
    // Mistral, before and since its tokenizer 11.
    &[Word("[TOOL_CALLS]"), Envelope],
    &[Word("[TOOL_CALLS]"), Name, Between("[CALL_ID]"), Maybe("[ARGS]"), Object],
    // Llama 3.
    &[Word("<|python_tag|>"), Envelope, Maybe(";"), Maybe("<|eom_id|>")],
    &[Word("<function="), Name, Word(">"), Object, Word("</function>")],
    // DeepSeek 3 and R1, 3.1, and the DSML of 3.2 and 4.
    &[
        Maybe("<｜tool▁calls▁begin｜>"),
        Word("<｜tool▁call▁begin｜>"),
        Word("function<｜tool▁sep｜>"),
        Name,
        Word("```json"),
        Object,
        Word("```"),
        Word("<｜tool▁call▁end｜>"),
        Maybe("<｜tool▁calls▁end｜>"),
    ],
    &[
        Maybe("<｜tool▁calls▁begin｜>"),
        Word("<｜tool▁call▁begin｜>"),
        Name,
        Word("<｜tool▁sep｜>"),
        Object,
        Word("<｜tool▁call▁end｜>"),
        Maybe("<｜tool▁calls▁end｜>"),
    ],
    &[
        Maybe("<｜DSML｜function_calls>"),
        Maybe("<｜DSML｜tool_calls>"),
        Word("<｜DSML｜invoke name=\""),
        Name,
        Word("\">"),
        Pairs(DSML),
        Word("</｜DSML｜invoke>"),
        Maybe("</｜DSML｜function_calls>"),
        Maybe("</｜DSML｜tool_calls>"),
    ],
    // DeepSeek 4.1 has a space in each tag.
    &[
        Maybe("<｜DSML｜ calls>"),
        Word("<｜DSML｜ invoke name=\""),
        Name,
        Word("\">"),
        Pairs(SPACED_DSML),
        Word("</｜DSML｜ invoke>"),
        Maybe("</｜DSML｜ calls>"),
    ],
    // Kimi K2.
    &[
        Maybe("<|tool_calls_section_begin|>"),
        Word("<|tool_call_begin|>"),
        Name,
        Between(":"),
        Word("<|tool_call_argument_begin|>"),
        Object,
        Word("<|tool_call_end|>"),
        Maybe("<|tool_calls_section_end|>"),
    ],
    // Gemma 4 and FunctionGemma.
    &[Word("<|tool_call>call:"), Name, Quoted("<|\"|>"), Word("<tool_call|>")],
    &[Word("<start_function_call>call:"), Name, Quoted("<escape>"), Word("<end_function_call>")],
    // Harmony, with the recipient after the channel or before it.
    &[
        Maybe("<|start|>assistant"),
        Word("<|channel|>"),
        Maybe("commentary"),
        Maybe("analysis"),
        Word("to="),
        Name,
        Maybe("<|constrain|>"),
        Maybe("json"),
        Maybe("code"),
        Word("<|message|>"),
        Object,
        Maybe("<|call|>"),
    ],
    &[
        Word("<|start|>assistant"),
        Word("to="),
        Name,
        Word("<|channel|>"),
        Maybe("commentary"),
        Maybe("analysis"),
        Maybe("<|constrain|>"),
        Maybe("json"),
        Maybe("code"),
        Word("<|message|>"),
        Object,
        Maybe("<|call|>"),
    ],
];

const QWEN: Tags = Tags {
    open: "<parameter=",
    after_key: ">",
    before_value: &[],
    close: "</parameter>",
    padded: true,
};

const GLM: Tags = Tags {
    open: "<arg_key>",
    after_key: "</arg_key>",
    before_value: &[("<arg_value>", Spelling::BySchema)],
    close: "</arg_value>",
    padded: false,
};

const DSML: Tags = Tags {
    open: "<｜DSML｜parameter name=\"",
    after_key: "\"",
    before_value: &[("string=\"true\">", Spelling::Text), ("string=\"false\">", Spelling::Json)],
    close: "</｜DSML｜parameter>",
    padded: false,
};

const SPACED_DSML: Tags =
    Tags { open: "<｜DSML｜ parameter name=\"", close: "</｜DSML｜ parameter>", ..DSML };

const MINIMAX: Tags = Tags { open: "<parameter name=\"", after_key: "\">", padded: false, ..QWEN };
