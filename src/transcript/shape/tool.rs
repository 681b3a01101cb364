//! Tool calls and their results.

use std::borrow::Cow;

use super::{object::Object, part::Content};
use crate::transcript::json::{self, Fields};

/// A call, a result, or both. `input`, `output` and `error` are JSON.
pub(crate) struct Tool<'a> {
    pub step: Step,
    /// What pairs a call with its result.
    pub id: Option<Cow<'a, str>>,
    pub name: Option<Cow<'a, str>>,
    pub state: Option<Cow<'a, str>>,
    pub input: Option<&'a str>,
    pub output: Option<&'a str>,
    pub error: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// A call whose result is another part or message.
    Call,
    /// That result.
    Result,
    /// A call that will hold its own result, as in a UI message, and has none yet.
    Running,
    /// A call that needs nothing more of the agent: it holds its result, or awaits an approval.
    Settled,
}

const CALL_IDS: &[&str] = &["toolCallId", "tool_call_id", "tool_use_id", "call_id", "callId"];
const INPUTS: &[&str] =
    &["input", "args", "arguments", "action", "actions", "operation", "queries", "code"];
const OUTPUTS: &[&str] =
    &["output", "result", "response", "content", "results", "outputs", "tools"];

impl<'a> Tool<'a> {
    /// `name` stands in if the object has none.
    pub(super) fn read(step: Step, name: Option<&str>, object: &mut Object<'a>) -> Content<'a> {
        object.drop_empty(&["error", "status"]);
        let (output, is_error) = object.take(OUTPUTS).map(unwrapped).unzip();
        let failed = object.take_flag(&["is_error", "isError"]) || is_error == Some(true);
        let (output, error) = match object.take(&["errorText", "error"]) {
            None if failed => (None, output.or(Some(r#""""#))),
            error => (output, error),
        };
        Content::Tool(Self {
            step,
            id: object.take_label(CALL_IDS).or_else(|| object.take_label(&["id"])),
            name: (object.take_label(&["toolName", "name"]))
                .or_else(|| name.map(|name| name.to_owned().into())),
            state: object.take_label(&["state", "status", "outcome"]),
            input: object.take(INPUTS),
            output,
            error,
        })
    }
}

/// The tool's part of that `type`, if it is one.
pub(super) fn typed<'a>(kind: &str, object: &mut Object<'a>) -> Option<Content<'a>> {
    // A UI message's tool may be named `call` or `result`, so its state is looked for first.
    if let Some(name) = kind.strip_prefix("tool-").filter(|_| object.get("state").is_some()) {
        return Some(invocation(Some(name), object));
    }
    let step = match kind {
        "dynamic-tool" => return Some(invocation(None, object)),
        "tool-invocation" if object.enter(&["toolInvocation"]) => {
            return Some(invocation(None, object));
        }
        "tool-approval-request" => return Some(Tool::read(Step::Settled, Some(kind), object)),
        "tool-approval-response" | "mcp_approval_response" => {
            return Some(Tool::read(Step::Result, Some(kind), object));
        }
        "tool-call" | "function_call" => Step::Call,
        _ if kind.ends_with("tool_use") => Step::Call,
        _ if is_result(kind) => return Some(Tool::read(Step::Result, None, object)),
        _ if !is_call_item(kind) => return None,
        _ if CALL_IDS.iter().any(|name| object.get(name).is_some()) => Step::Call,
        // With no call id it is OpenAI's own, such as a web search, and holds its result.
        _ => match object.get("status") {
            None | Some(r#""completed""# | r#""failed""#) => Step::Settled,
            Some(_) => Step::Running,
        },
    };
    Some(Tool::read(step, Some(kind), object))
}

/// A call in a UI message, whose state says how far it has come.
pub(super) fn invocation<'a>(name: Option<&str>, object: &mut Object<'a>) -> Content<'a> {
    let step = match object.get("state").and_then(json::unquote).as_deref() {
        Some("input-streaming" | "input-available" | "partial-call" | "call") => Step::Running,
        _ => Step::Settled,
    };
    Tool::read(step, name, object)
}

/// Whether a Responses item of that `type` is a call.
pub(super) fn is_call_item(kind: &str) -> bool {
    kind.ends_with("_call") || matches!(kind, "program" | "mcp_approval_request")
}

/// Whether a part or an item of that `type` answers a call. Anthropic's `search_result` does not.
pub(super) fn is_result(kind: &str) -> bool {
    ["tool_result", "_call_output", "_call_result"].iter().any(|end| kind.ends_with(end))
        || matches!(
            kind,
            "tool-result" | "tool_search_output" | "program_output" | "mcp_approval_response"
        )
}

/// An output less a wrapper that adds nothing to it, such as `[{"type":"text","text":…}]`, and
/// whether that wrapper calls it an error.
fn unwrapped(output: &str) -> (&str, bool) {
    let inner = || {
        let only = match json::items(output) {
            Some(mut items) => items.next().filter(|_| items.rest().is_empty())?,
            None => output,
        };
        let fields = Fields::of(only).filter(|fields| fields.0.len() == 2)?;
        let value = fields.get("value").or_else(|| fields.get("text"))?;
        match &*fields.string("type")? {
            "text" | "input_text" | "json" => Some((value, false)),
            "error-text" | "error-json" => Some((value, true)),
            _ => None,
        }
    };
    inner().unwrap_or((output, false))
}
