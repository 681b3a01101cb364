//! `show` and `export`.

use std::io::{self, BufWriter, IsTerminal, Write};

use crate::{Document, Page, PageOptions, Scope, Snapshot, SnapshotStorage, TranscriptStorage};

use crate::cli::{
    args::{Export, Format, Show, StoreArgs},
    failure::Result,
    render::{
        conversation::Conversation,
        count, markdown,
        text::{SafeJson, shell_word},
    },
    terminal::{self, BOLD},
};

pub async fn show(store: &StoreArgs, args: Show) -> Result {
    let (storage, scope) = (store.open_to_read()?, store.scope(&args.id));
    let options = PageOptions { limit: args.limit, before: args.before };
    let (page, state, metadata) = if args.state || args.version.is_some() {
        let chat = document(&storage, &scope, args.version.as_deref()).await?.snapshot;
        (Page::of(&chat, &options), chat.state().cloned(), chat.metadata)
    } else {
        let (page, metadata) =
            tokio::try_join!(storage.load_page(&scope, &options), storage.metadata(&scope))?;
        // A load takes a missing chat for an empty one, and an export does not.
        if metadata.is_none() {
            storage.export(&scope).await?;
        }
        (page, None, metadata.unwrap_or_default())
    };

    let mut view = Conversation { out: terminal::out(), full: args.full, width: terminal::width() };
    if !metadata.is_empty() {
        writeln!(view.out, "{BOLD}metadata{BOLD:#}\n  {}\n", SafeJson(&metadata.to_json()))?;
    }
    page.entries.iter().try_for_each(|entry| view.entry(entry))?;
    if args.state {
        view.state(state.as_ref())?;
    }
    view.out.flush()?;

    match (page.next_cursor, options.before) {
        (Some(cursor), _) => {
            terminal::note(format!("For earlier messages: --before {}", shell_word(&cursor)))
        }
        _ if !page.entries.is_empty() => {}
        (None, None) => terminal::note("The chat has no messages."),
        (None, Some(before)) => terminal::note(format!(
            "No messages before {before:?}: it is the first, or not in this chat."
        )),
    }
    Ok(())
}

async fn document(
    storage: &SnapshotStorage,
    scope: &Scope,
    version: Option<&str>,
) -> Result<Document> {
    Ok(match version {
        Some(version) => storage.export_version(scope, version).await?,
        None => storage.export(scope).await?,
    })
}

pub async fn export(store: &StoreArgs, id: &str, args: &Export) -> Result {
    let document =
        document(&store.open_to_read()?, &store.scope(id), args.version.as_deref()).await?;
    let mut out = BufWriter::new(io::stdout().lock());
    match args.format {
        Format::V2 => write_json(&mut out, &document.to_v2())?,
        Format::V1 => {
            warn_of_losses(&document.snapshot);
            write_json(&mut out, &document.to_v1())?;
        }
        Format::Markdown => markdown::write(&mut out, id, document.snapshot.entries())?,
    }
    Ok(out.flush()?)
}

/// A file or a pipe gets the exact bytes.
fn write_json(out: &mut impl Write, json: &[u8]) -> io::Result<()> {
    if io::stdout().is_terminal() {
        writeln!(out, "{}", SafeJson(&String::from_utf8_lossy(json)))
    } else {
        out.write_all(json)
    }
}

fn warn_of_losses(chat: &Snapshot) {
    if chat.state().is_some() {
        terminal::warning("version 1 cannot hold the chat's state, so that is left out");
    }
    if let partials @ 1.. = chat.non_final_ids().len() {
        let partials = count(partials as u64, "partial answer");
        terminal::warning(&format!("version 1 has no marks, so {partials} will read as finished"));
    }
}
