//! Makes users' text safe for a terminal. Ids, tenants and servers' words are users' text too.

use std::fmt::{self, Display, Formatter};

/// Controls, the characters that reorder what follows them, and Unicode's own line breaks.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text on one line, with unsafe characters spelled out.
pub struct Line<'a>(pub &'a str);

impl Display for Line<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        escape(f, self.0, |f, c| write!(f, "{}", c.escape_default()))
    }
}

/// Text that keeps its line ends and tabs.
pub struct Block<'a>(pub &'a str);

impl Display for Block<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.split("\r\n").enumerate().try_for_each(|(at, piece)| {
            f.write_str(if at == 0 { "" } else { "\n" })?;
            escape(f, piece, |f, c| match c {
                '\n' | '\t' => write!(f, "{c}"),
                _ => write!(f, "{}", c.escape_default()),
            })
        })
    }
}

/// JSON with the same meaning. Raw tabs and line ends can only lie between its tokens, and the
/// other unsafe characters only in its strings.
pub struct SafeJson<'a>(pub &'a str);

impl Display for SafeJson<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        escape(f, self.0, |f, c| match c {
            '\n' => f.write_str("\n"),
            '\r' | '\t' => f.write_str(" "),
            _ => write!(f, "\\u{:04x}", u32::from(c)),
        })
    }
}

/// At most `len` characters of `text`, and a mark if there were more.
pub fn cut(text: &str, len: usize) -> String {
    match text.char_indices().nth(len) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `text` as one word of a command that may be pasted into a shell.
pub fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", Line(text).to_string().replace('\'', r"'\''"))
}

fn escape(
    f: &mut Formatter<'_>,
    mut text: &str,
    spell: impl Fn(&mut Formatter<'_>, char) -> fmt::Result,
) -> fmt::Result {
    while let Some((at, c)) = text.char_indices().find(|&(_, c)| is_unsafe(c)) {
        f.write_str(&text[..at])?;
        spell(f, c)?;
        text = &text[at + c.len_utf8()..];
    }
    f.write_str(text)
}
