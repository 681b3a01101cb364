//! Standard output for data, standard error for messages, and the question before an erasure.

use std::io::{self, BufWriter, IsTerminal, Write};

use anstyle::{AnsiColor, Style};

use crate::cli::render::text::{Block, Line};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const CYAN: Style = AnsiColor::Cyan.on_default().bold();

/// Standard output, which drops styles unless they are wanted. Flush it to learn of errors.
pub fn out() -> impl Write {
    BufWriter::with_capacity(64 << 10, anstream::stdout())
}

/// The columns of standard output if it is a terminal, or else those that `COLUMNS` asks for.
pub fn width() -> Option<usize> {
    match terminal_size::terminal_size_of(io::stdout()) {
        Some((width, _)) => Some(width.0.into()),
        None => std::env::var("COLUMNS").ok()?.parse().ok().filter(|&columns| columns > 0),
    }
}

pub fn note(message: impl AsRef<str>) {
    say(format!("{}\n", Block(message.as_ref())));
}

pub fn warning(message: &str) {
    labelled(YELLOW, "warning", message);
}

pub fn error(message: &str) {
    labelled(RED, "error", message);
}

pub fn hint(message: &str) {
    labelled(CYAN, "hint", message);
}

/// `None` if there is nobody to ask.
pub fn confirm(question: &str) -> Option<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return None;
    }
    say(format!("{BOLD}{}{BOLD:#} [y/N] ", Line(question)));
    let mut answer = String::new();
    let answered = io::stdin().read_line(&mut answer).is_ok();
    Some(answered && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn labelled(style: Style, label: &str, message: &str) {
    say(format!("{style}{label}:{style:#} {}\n", Line(message)));
}

fn say(text: String) {
    let _nowhere_to_report = anstream::stderr().write_all(text.as_bytes());
}
