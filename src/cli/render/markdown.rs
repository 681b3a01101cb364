//! A conversation as Markdown. Content lies only in quotes, code blocks and code spans, which it
//! cannot leave.

use std::io::{self, Write};

use crate::Entry;
use pulldown_cmark::{Event, Options, Parser, Tag};

use super::{
    parts::{self, Part, Tool},
    text::{Block, Line},
};

pub fn write(out: &mut impl Write, chat_id: &str, entries: &[Entry]) -> io::Result<()> {
    writeln!(out, "# Chat {}", span(chat_id))?;
    for entry in entries {
        let reading = parts::read(&entry.message);
        let role = match reading.role.as_str() {
            "user" => "User".into(),
            "assistant" => "Assistant".into(),
            "system" => "System".into(),
            other => span(other),
        };
        writeln!(out, "\n## {role}{}", if entry.is_final { "" } else { " (partial)" })?;
        reading.parts.iter().try_for_each(|content| part(out, content))?;
    }
    Ok(())
}

fn part(out: &mut impl Write, part: &Part<'_>) -> io::Result<()> {
    match part {
        Part::Text(text) => prose(out, text),
        Part::Reasoning(text) => {
            writeln!(out, "\nReasoning:")?;
            prose(out, text)
        }
        Part::Attachment { kind, about } => writeln!(out, "\nAttached {kind}: {}", span(about)),
        Part::Other { kind, json } => {
            writeln!(out, "\nPart {}:", span(kind))?;
            fenced(out, "json", json)
        }
        Part::Tool(call) => tool(out, call),
    }
}

fn tool(out: &mut impl Write, tool: &Tool<'_>) -> io::Result<()> {
    let state = tool.state.as_deref().map(|state| format!(" ({})", span(state)));
    writeln!(out, "\nTool {}{}", span(&tool.name), state.unwrap_or_default())?;
    for (name, json) in [("Input", tool.input), ("Output", tool.output)] {
        let Some(json) = json else { continue };
        writeln!(out, "\n{name}:")?;
        match parts::string(json) {
            Some(text) => fenced(out, "text", &text)?,
            None => fenced(out, "json", json)?,
        }
    }
    let Some(error) = &tool.error else { return Ok(()) };
    writeln!(out, "\nError:")?;
    fenced(out, "text", error)
}

/// A model writes Markdown, and in a quote it renders as such: an open fence or list ends with the
/// quote. Raw HTML and link definitions would reach further, and an image would be fetched.
fn prose(out: &mut impl Write, text: &str) -> io::Result<()> {
    let quote = |line: &str| format!(">{}{line}\n", if line.is_empty() { "" } else { " " });
    let quoted: String = Block(text).to_string().lines().map(quote).collect();
    let reaches_out = |options| {
        let mut parser = Parser::new_ext(&quoted, options);
        parser.reference_definitions().iter().next().is_some()
            || parser.any(|event| {
                matches!(
                    event,
                    Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. })
                )
            })
    };
    // Renderers with tables and those without disagree on where a code span ends.
    if reaches_out(Options::empty()) || reaches_out(Options::ENABLE_TABLES) {
        return fenced(out, "text", text);
    }
    write!(out, "\n{quoted}")
}

fn fenced(out: &mut impl Write, language: &str, text: &str) -> io::Result<()> {
    let fence = backticks(text, 3);
    writeln!(out, "\n{fence}{language}\n{}\n{fence}", Block(text.trim_end_matches(['\r', '\n'])))
}

fn span(text: &str) -> String {
    let ticks = backticks(text, 1);
    let padding = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{ticks}{padding}{}{padding}{ticks}", Line(text))
}

/// More backticks than `text` has in a row.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}
