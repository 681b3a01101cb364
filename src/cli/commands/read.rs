//! `show` and `export`.

use std::io::{self, BufWriter, IsTerminal, Write};

use crate::{Page, PageOptions, Snapshot, TranscriptStorage};

use crate::cli::{
    args::{Export, Format, Show, StoreArgs},
    failure::Result,
    render::{
        conversation::Conversation,
        count, markdown,
        text::{SafeJson, shell_word},
    },
    terminal,
};

pub async fn show(store: &StoreArgs, args: Show) -> Result {
    let (storage, scope) = (store.open_to_read()?, store.scope(&args.id));
    let options = PageOptions { limit: args.limit, before: args.before };
    let (page, state) = if args.state {
        let chat = storage.export(&scope).await?.snapshot;
        (Page::of(&chat, &options), chat.state().cloned())
    } else {
        (storage.load_page(&scope, &options).await?, None)
    };
    // A load takes a missing chat for an empty one, and an export does not.
    if page.entries.is_empty() && !storage.exists(&scope).await? {
        storage.export(&scope).await?;
    }

    let mut view = Conversation { out: terminal::out(), full: args.full, width: terminal::width() };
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

pub async fn export(store: &StoreArgs, args: &Export) -> Result {
    let document = store.open_to_read()?.export(&store.scope(&args.id)).await?;
    let mut out = BufWriter::new(io::stdout().lock());
    match args.format {
        Format::V2 => write_json(&mut out, &document.to_v2())?,
        Format::V1 => {
            warn_of_losses(&document.snapshot);
            write_json(&mut out, &document.to_v1())?;
        }
        Format::Markdown => markdown::write(&mut out, &args.id, document.snapshot.entries())?,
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
