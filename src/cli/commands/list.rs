//! `ls`, `recent` and `history`.

use std::io::Write;

use futures_util::{StreamExt, stream::BoxStream};
use serde_json::{Value, json};

use crate::{Metadata, RecentOptions};

use crate::cli::{
    args::{History, Ls, Recent, StoreArgs},
    failure::Result,
    render::{
        chat_row, row,
        text::{Line, SafeJson, shell_word},
        time,
    },
    store::mention_tenants,
    terminal::{self, DIM, GREEN},
};

pub async fn ls(store: &StoreArgs, args: &Ls) -> Result {
    let storage = store.open_to_read()?;
    if args.tenants {
        store.refuse_tenant("--tenants")?;
        let line = |tenant: &String| match args.json {
            true => json_line(&json!({ "tenant": tenant })),
            false => Line(tenant).to_string(),
        };
        if print_each(storage.tenants(), line).await? == 0 {
            terminal::note(format!("No tenants in {}", Line(&storage.url())));
        }
        return Ok(());
    }
    let selection = store.selection(args.all_tenants)?;
    let listed = print_each(storage.list(&selection), |chat| match args.json {
        true => json_line(&json!({
            "chatId": chat.chat_id,
            "tenant": chat.tenant,
            "size": chat.size,
            "savedAt": time(chat.saved_at),
        })),
        false => chat_row(chat, args.all_tenants),
    });
    if listed.await? == 0 {
        terminal::note(format!("No chats listed in {}", Line(&storage.url())));
        mention_tenants(&storage, &selection).await?;
    }
    Ok(())
}

pub async fn recent(store: &StoreArgs, args: &Recent) -> Result {
    let filter = args.filter.as_deref().map(Metadata::parse).transpose()?.unwrap_or_default();
    let mut options = RecentOptions::newest(args.limit).matching(filter);
    options.cursor.clone_from(&args.cursor);
    let storage = store.open_to_read()?;
    let page = storage.recent(store.tenant.as_deref(), &options).await?;
    let mut out = terminal::out();
    for (at, chat) in page.chats.iter().enumerate() {
        let (metadata, updated_at) = (chat.metadata.to_json(), time(chat.updated_at));
        if args.json {
            let next = page.next_cursor.as_ref().filter(|_| at + 1 == page.chats.len());
            let line = format!(
                r#"{{"chatId":{},"createdAt":"{}","updatedAt":"{updated_at}","metadata":{metadata},"nextCursor":{}}}"#,
                json!(chat.chat_id),
                time(chat.created_at),
                json!(next),
            );
            writeln!(out, "{}", SafeJson(&line))?;
        } else {
            let metadata =
                if chat.metadata.is_empty() { String::new() } else { format!("  {metadata}") };
            writeln!(
                out,
                "{DIM}{updated_at}{DIM:#}  {}{}",
                Line(&chat.chat_id),
                SafeJson(&metadata)
            )?;
        }
    }
    out.flush()?;
    if let Some(cursor) = &page.next_cursor {
        terminal::note(format!("For earlier chats: --cursor {}", shell_word(cursor)));
    } else if page.chats.is_empty() {
        terminal::note("No chats.");
        if store.tenant.is_none() && storage.tenants().next().await.transpose()?.is_some() {
            terminal::hint("tenants' chats were left out: pass --tenant NAME");
        }
    }
    Ok(())
}

pub async fn history(store: &StoreArgs, args: &History) -> Result {
    let mut out = terminal::out();
    for version in store.open_to_read()?.history(&store.scope(&args.id)).await? {
        let line = if args.json {
            json_line(&json!({
                "version": version.id,
                "size": version.size,
                "savedAt": time(version.saved_at),
                "current": version.is_latest,
            }))
        } else {
            let row = row(version.saved_at, version.size, &Line(&version.id).to_string());
            if version.is_latest { format!("{row}  {GREEN}current{GREEN:#}") } else { row }
        };
        writeln!(out, "{line}")?;
    }
    Ok(out.flush()?)
}

/// Prints items as they arrive, and returns their number.
pub async fn print_each<T>(
    items: BoxStream<'_, crate::Result<T>>,
    mut line: impl FnMut(&T) -> String,
) -> Result<u64> {
    let (mut out, mut batches, mut printed) = (terminal::out(), items.ready_chunks(256), 0);
    while let Some(batch) = batches.next().await {
        for item in batch {
            writeln!(out, "{}", line(&item?))?;
            printed += 1;
        }
        out.flush()?;
    }
    Ok(printed)
}

pub fn json_line(object: &Value) -> String {
    SafeJson(&object.to_string()).to_string()
}
