//! One piece of a message: what the SDKs call a part, a block or an item.

use std::borrow::Cow;

use super::{
    attachment::Attachment,
    object::Object,
    tool::{self, Step, Tool},
};
use crate::transcript::json::Member;

pub(crate) struct Part<'a> {
    pub content: Content<'a>,
    /// The members that `content` does not account for.
    pub rest: Vec<Member<'a>>,
}

/// Texts are still JSON strings, so that a reader decodes only those that it needs.
pub(crate) enum Content<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    Tool(Tool<'a>),
    Attachment(Attachment<'a>),
    /// The start of another step of the model's.
    Boundary,
    Other {
        kind: Cow<'a, str>,
        json: &'a str,
    },
}

impl<'a> From<Content<'a>> for Part<'a> {
    fn from(content: Content<'a>) -> Self {
        Self { content, rest: Vec::new() }
    }
}

impl<'a> Part<'a> {
    /// An item of `parts` or `content`.
    pub(super) fn of(json: &'a str) -> Self {
        if json.starts_with('"') {
            return Content::Text(json).into();
        }
        Self::read(json, |kind, object| match kind {
            Some(kind) => typed(kind, object),
            None => untyped(object),
        })
    }

    /// What `read` makes of an object and its `type`, or else the JSON as it is.
    pub(super) fn read(
        json: &'a str,
        read: impl FnOnce(Option<&str>, &mut Object<'a>) -> Option<Content<'a>>,
    ) -> Self {
        let Some(mut object) = Object::of(json) else { return Self::other(None, json) };
        let kind = object.take_label(&["type"]);
        match read(kind.as_deref(), &mut object) {
            Some(content) => Self { content, rest: object.rest() },
            None => Self::other(kind, json),
        }
    }

    pub(super) fn other(kind: Option<Cow<'a, str>>, json: &'a str) -> Self {
        Content::Other { kind: kind.unwrap_or("JSON".into()), json }.into()
    }

    pub(super) fn tool(&self) -> Option<&Tool<'a>> {
        match &self.content {
            Content::Tool(tool) => Some(tool),
            _ => None,
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        matches!(
            self.content,
            Content::Boundary | Content::Text(r#""""#) | Content::Reasoning(r#""""#)
        )
    }
}

fn typed<'a>(kind: &str, object: &mut Object<'a>) -> Option<Content<'a>> {
    match kind {
        "text" | "input_text" | "output_text" | "refusal" => text(object).map(Content::Text),
        "reasoning" | "thinking" | "summary_text" | "reasoning_text" => {
            text(object).map(Content::Reasoning)
        }
        "step-start" => Some(Content::Boundary),
        "image" | "image_url" | "input_image" => Some(Attachment::read("image", object)),
        "audio" | "input_audio" => Some(Attachment::read("audio", object)),
        "file" | "input_file" | "document" | "reasoning-file" => {
            Some(Attachment::read("file", object))
        }
        "source" | "source-url" | "source-document" => Some(Attachment::read("source", object)),
        _ => tool::typed(kind, object),
    }
}

/// Gemini's parts have no `type`: a member's name says what they are. Python spells it in snake case.
fn untyped<'a>(object: &mut Object<'a>) -> Option<Content<'a>> {
    const TOOLS: [([&str; 2], Step); 6] = [
        (["functionCall", "function_call"], Step::Call),
        (["functionResponse", "function_response"], Step::Result),
        (["toolCall", "tool_call"], Step::Settled),
        (["toolResponse", "tool_response"], Step::Settled),
        (["executableCode", "executable_code"], Step::Settled),
        (["codeExecutionResult", "code_execution_result"], Step::Settled),
    ];
    if let Some((names, step)) = TOOLS.into_iter().find(|(names, _)| object.enter(names)) {
        return Some(Tool::read(step, (step == Step::Settled).then_some(names[0]), object));
    }
    if object.enter(&["inlineData", "inline_data", "fileData", "file_data"]) {
        return Some(Attachment::read("file", object));
    }
    let text = object.take_string(&["text"])?;
    Some(if object.take_flag(&["thought"]) {
        Content::Reasoning(text)
    } else {
        Content::Text(text)
    })
}

fn text<'a>(object: &mut Object<'a>) -> Option<&'a str> {
    object.take_if(&["state"], |state| matches!(state, r#""done""# | r#""streaming""#));
    object.drop_empty(&["annotations", "citations", "logprobs"]);
    object.take_string(&["text", "thinking", "reasoning", "refusal"])
}
