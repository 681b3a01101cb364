//! A conversation as Markdown, in which text stays text.
//!
//! All content is in indented code blocks. A fence or a quote can be left by text that a renderer
//! parses otherwise than we do; an indented block ends only at a line with no indent, and no content
//! has one. Names are in code spans, less the characters that would matter outside one.

use std::io::{self, Write};

use super::{
    labels::{self, MOST_PARTS, label, value},
    text::{Block, Line},
};
use crate::transcript::{
    Entry,
    json::Member,
    shape::{Content, Reading, Step, Tool},
};

pub fn write(out: &mut impl Write, chat_id: &str, entries: &[Entry]) -> io::Result<()> {
    writeln!(out, "# Chat {}", span(chat_id))?;
    for entry in entries {
        let reading = Reading::of(entry.message.as_str());
        let role = match labels::role(&reading).as_str() {
            "user" => "User".into(),
            "assistant" | "model" => "Assistant".into(),
            "system" => "System".into(),
            "tool" => "Tool".into(),
            other => span(other),
        };
        writeln!(out, "\n## {role}{}", if entry.is_final { "" } else { " (partial)" })?;
        let mut is_first = true;
        for part in reading.parts_up_to(MOST_PARTS) {
            content(out, &part.content, is_first)?;
            is_first &= matches!(part.content, Content::Boundary) && part.rest.is_empty();
            part.rest.into_iter().try_for_each(|member| field(out, "Its field", member))?;
        }
        reading.rest(MOST_PARTS).try_for_each(|member| field(out, "Field", member))?;
    }
    Ok(())
}

fn content(out: &mut impl Write, content: &Content<'_>, is_first: bool) -> io::Result<()> {
    match content {
        Content::Boundary => Ok(()),
        Content::Text(text) if is_first => block(out, &value(text)),
        // With nothing between them, two blocks would read as one.
        Content::Text(text) => titled(out, "Text", &value(text)),
        Content::Reasoning(text) => titled(out, "Reasoning", &value(text)),
        Content::Attachment(file) => {
            titled(out, &format!("Attached {}", file.kind), &labels::attachment(file))
        }
        Content::Other { kind, json } => titled(out, &format!("Part {}", span(&label(kind))), json),
        Content::Tool(call) => tool(out, call),
    }
}

fn tool(out: &mut impl Write, tool: &Tool<'_>) -> io::Result<()> {
    let title = if tool.step == Step::Result { "Result of" } else { "Tool" };
    write!(out, "\n{title} {}", span(&labels::tool_name(tool)))?;
    labels::tool_details(tool).try_for_each(|detail| write!(out, " ({})", span(&detail)))?;
    writeln!(out)?;
    for (name, json) in [("Input", tool.input), ("Output", tool.output), ("Error", tool.error)] {
        let Some(json) = json else { continue };
        titled(out, name, &value(json))?;
    }
    Ok(())
}

fn field(out: &mut impl Write, title: &str, (key, json): Member<'_>) -> io::Result<()> {
    titled(out, &format!("{title} {}", span(&label(&value(key)))), &value(json))
}

fn titled(out: &mut impl Write, title: &str, text: &str) -> io::Result<()> {
    writeln!(out, "\n{title}:")?;
    block(out, text)
}

/// `Block` spells out every other character that a renderer might take for a line's end.
fn block(out: &mut impl Write, text: &str) -> io::Result<()> {
    if !text.is_empty() {
        writeln!(out)?;
    }
    text.lines().try_for_each(|line| match line {
        "" => writeln!(out),
        _ => writeln!(out, "    {}", Block(line)),
    })
}

/// Without a backtick it cannot end early, and without `<` or `[` it holds no HTML, link or image.
fn span(text: &str) -> String {
    let spell = |text: String, c: char| text.replace(c, &c.escape_unicode().to_string());
    let text = ['`', '<', '['].into_iter().fold(Line(text).to_string(), spell);
    format!("`{}`", if text.is_empty() { " " } else { &text })
}
