//! A conversation for a terminal. Content is indented, so it cannot pass for a heading.

use std::io::{self, Write};

use crate::{Entry, Json};

use super::{
    parts::{self, Part, Tool},
    size,
    text::{Block, Line, cut},
};
use crate::cli::terminal::{BOLD, CYAN, DIM, GREEN, YELLOW};

/// How much of a folded part is shown.
const PREVIEW_LEN: usize = 48;
/// A line longer than this is encoded data, not prose.
const LINE_LEN: usize = 10_000;

pub struct Conversation<W> {
    pub out: W,
    /// Unfold everything.
    pub full: bool,
}

impl<W: Write> Conversation<W> {
    pub fn entry(&mut self, entry: &Entry) -> io::Result<()> {
        let reading = parts::read(&entry.message);
        let style = match reading.role.as_str() {
            "user" => CYAN,
            "assistant" => GREEN,
            _ => BOLD,
        };
        write!(self.out, "{style}{}{style:#}", Line(&reading.role))?;
        if !entry.id().is_empty() {
            write!(self.out, "  {DIM}{}{DIM:#}", Line(&cut(entry.id(), LINE_LEN)))?;
        }
        if !entry.is_final {
            write!(self.out, "  {YELLOW}(partial){YELLOW:#}")?;
        }
        writeln!(self.out)?;
        reading.parts.iter().try_for_each(|part| self.part(part))?;
        writeln!(self.out)
    }

    pub fn state(&mut self, state: Option<&Json>) -> io::Result<()> {
        writeln!(self.out, "{BOLD}state{BOLD:#}")?;
        self.text("  ", state.map_or("null", Json::as_str))
    }

    fn part(&mut self, part: &Part<'_>) -> io::Result<()> {
        match part {
            Part::Text(text) => self.text("  ", text),
            Part::Reasoning(text) => self.foldable("reasoning", text),
            Part::Other { kind, json } => self.foldable(kind, json),
            Part::Attachment { kind, about } => self.summary(&format!("{kind}: {about}")),
            Part::Tool(tool) if self.full => self.unfolded_tool(tool),
            Part::Tool(tool) => {
                let result = match (&tool.error, tool.output) {
                    (Some(error), _) => format!("error: {}", cut(error, PREVIEW_LEN)),
                    (None, Some(output)) => size(output.len() as u64),
                    (None, None) => tool.state.clone().unwrap_or_else(|| "no output".into()),
                };
                let input = cut(tool.input.unwrap_or_default(), PREVIEW_LEN);
                self.summary(&format!("{}({input}) → {result}", tool.name))
            }
        }
    }

    fn unfolded_tool(&mut self, tool: &Tool<'_>) -> io::Result<()> {
        self.summary(format!("{} {}", tool.name, tool.state.as_deref().unwrap_or("")).trim_end())?;
        let sections =
            [("input", tool.input), ("output", tool.output), ("error", tool.error.as_deref())];
        for (name, text) in sections {
            let Some(text) = text else { continue };
            writeln!(self.out, "    {DIM}{name}{DIM:#}")?;
            self.text("      ", parts::string(text).as_deref().unwrap_or(text))?;
        }
        Ok(())
    }

    fn foldable(&mut self, label: &str, text: &str) -> io::Result<()> {
        if !self.full {
            return self.summary(&format!("{label}: {}", cut(text, PREVIEW_LEN)));
        }
        self.summary(label)?;
        self.text("    ", text)
    }

    fn summary(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "  {DIM}{} {}{DIM:#}", if self.full { '▾' } else { '▸' }, Line(text))
    }

    fn text(&mut self, indent: &str, text: &str) -> io::Result<()> {
        for line in text.lines() {
            match line.char_indices().nth(LINE_LEN).filter(|_| !self.full) {
                Some((end, _)) => {
                    let (shown, rest) = (Block(&line[..end]), size((line.len() - end) as u64));
                    writeln!(self.out, "{indent}{shown}{DIM}… {rest} more; see --full{DIM:#}")?;
                }
                None if line.is_empty() => writeln!(self.out)?,
                None => writeln!(self.out, "{indent}{}", Block(line))?,
            }
        }
        Ok(())
    }
}
