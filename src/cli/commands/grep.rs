//! `grep`.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use serde_json::json;

use crate::{ChatInfo, Found, Search};

use super::list::json_line;
use crate::cli::{
    args::{Grep, StoreArgs},
    bulk::Bulk,
    failure::{Failure, Result, Status},
    render::{
        chat_name, count,
        text::{Line, cut},
    },
    store::require_chats,
    terminal::DIM,
};

/// How many characters of a long line are shown on each side of the text.
const CONTEXT: usize = 100;

pub async fn grep(store: &StoreArgs, args: &Grep) -> Result {
    let search = Search::new(&args.text)?;
    let search = if args.ignore_case { search.ignoring_case() } else { search };
    let (storage, selection) = (store.open_to_read()?, store.chat_or_all(args.id.as_deref()));
    let mut bulk = Bulk::start("Searching", storage.list(&selection), &[]).await?;
    let (mut searched, mut chats, mut lines) = (0, 0, 0);
    let colour: ColorChoice = AutoStream::choice(&io::stdout());
    let print = |bulk: &mut Bulk, chat: &ChatInfo, found: Vec<Found>| {
        searched += 1;
        if found.is_empty() {
            return;
        }
        (chats, lines) = (chats + 1, lines + found.len() as u64);
        let mut rows = AutoStream::new(Vec::new(), colour);
        for found in &found {
            let _infallible = writeln!(rows, "{}", row(chat, found, args, store.tenant.is_none()));
        }
        bulk.write(&rows.into_inner());
    };
    bulk.each(storage.grep(&selection, &search), print).await;
    if searched == 0 && !bulk.is_stopped() {
        require_chats(&storage, &selection).await?;
    }
    let (found, searched) = (count(lines, "line"), count(searched, "chat"));
    bulk.finish(&format!("Found {found} in {chats} of {searched}"))?;
    if lines == 0 { Err(Failure::silent(Status::NotFound)) } else { Ok(()) }
}

fn row(chat: &ChatInfo, found: &Found, args: &Grep, with_tenant: bool) -> String {
    let Found { message_id, position, line, column } = found;
    if args.json {
        return json_line(&json!({
            "chatId": chat.chat_id,
            "tenant": chat.tenant,
            "messageId": message_id,
            "position": position,
            "line": line,
        }));
    }
    let skipped = column.saturating_sub(CONTEXT);
    let start = line.char_indices().nth(skipped).map_or(0, |(at, _)| at);
    let part = cut(&line[start..], column - skipped + args.text.chars().count() + CONTEXT);
    let message = if message_id.is_empty() { &format!("#{position}") } else { message_id };
    let (name, mark) = (chat_name(chat, with_tenant), if skipped > 0 { "…" } else { "" });
    format!("{name}  {DIM}{}{DIM:#}  {mark}{}", Line(message), Line(&part))
}
