//! `verify` and `doctor`.

use std::io::Write;

use crate::{CheckStatus, ErrorKind, Outcome};

use crate::cli::{
    args::StoreArgs,
    bulk::Bulk,
    failure::{Failure, Result, Status},
    render::{chat_row, count, text::Line},
    terminal::{self, GREEN, RED, YELLOW},
};

pub async fn verify(store: &StoreArgs, id: &str) -> Result {
    let entries = store.open_to_read()?.verify(&store.scope(id)).await?;
    terminal::note(format!("Verified {id:?}: {}.", count(entries as u64, "message")));
    Ok(())
}

pub async fn verify_all(store: &StoreArgs) -> Result {
    let (storage, selection) = (store.open_to_read()?, store.tenant_or_all());
    let mut bulk = Bulk::start("Verifying", storage.list(&selection), &[]).await?;
    let mut outcomes = storage.verify_all(&selection);
    let (mut chats, mut messages) = (0, 0);
    while let Some(Outcome { chat, result }) = bulk.next(&mut outcomes).await {
        match result {
            Ok(entries) => {
                (chats, messages) = (chats + 1, messages + entries as u64);
                bulk.advance();
            }
            Err(error) => {
                if error.kind() == ErrorKind::Damaged {
                    bulk.print(&chat_row(&chat, true));
                }
                bulk.fail(&chat, &error);
            }
        }
    }
    let summary = format!("Verified {} with {}", count(chats, "chat"), count(messages, "message"));
    let verdict = bulk.finish(&summary);
    verdict.and(super::keys::mention_unsealed(&storage, &selection).await)
}

pub async fn doctor(store: &StoreArgs) -> Result {
    let storage = store.open()?;
    terminal::note(format!("Checking {}", Line(&storage.url())));
    let checks = storage.diagnose().await;
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    let mut out = terminal::out();
    let printed = checks.iter().try_for_each(|check| {
        let (style, word) = match check.status {
            CheckStatus::Passed => (GREEN, "ok"),
            CheckStatus::Warning => (YELLOW, "warn"),
            CheckStatus::Failed => (RED, "FAIL"),
        };
        writeln!(out, "{style}{word:4}{style:#}  {:width$}  {}", check.name, Line(&check.detail))
    });
    let printed = printed.and_then(|()| out.flush());
    // The verdict stands although nobody read the report.
    match checks.iter().filter(|check| check.status == CheckStatus::Failed).count() {
        0 => Ok(printed?),
        failed => {
            Err(Failure::new(Status::Setup, format!("{} failed", count(failed as u64, "check"))))
        }
    }
}
