//! `export --all` and `import --all`.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, IsTerminal, Read},
};

use crate::{Document, ErrorKind, ImportOptions, Imported, ImportedLine, Mode};

use super::force;
use crate::cli::{
    args::{Import, StoreArgs},
    bulk::Bulk,
    consent::ask,
    failure::{Failure, Hints, Result, Status},
    render::{
        count,
        text::{Line, SafeJson, cut},
    },
    store::require_chats,
    tally::Tally,
    terminal,
};

const HINTS: Hints = &[
    (
        ErrorKind::Invalid,
        "--all reads a {chatId, messages} object on each line; `jq -c '.[]'` makes such lines of an \
         array, and --chat reads one chat's file",
    ),
    (ErrorKind::Conflict, "--force replaces the chats that differ"),
    (ErrorKind::Damaged, "--force replaces an unreadable object"),
];
const FATES: &[(Imported, &str)] = &[
    (Imported::Replaced, "replaced"),
    (Imported::Unchanged, "there already"),
    (Imported::LeftErased, "left erased"),
    (Imported::OtherTenant, "skipped, as not of this tenant"),
];
/// How many of the members that were not read are named.
const MOST_NAMES: usize = 10;

pub async fn export_all(store: &StoreArgs) -> Result {
    let (storage, selection) = (store.open_to_read()?, store.tenant_or_all());
    let mut bulk = Bulk::start("Exporting", storage.list(&selection), &[]).await?;
    let (mut exported, is_terminal) = (0, io::stdout().is_terminal());
    let write = |bulk: &mut Bulk, _: &_, document: Document| {
        exported += 1;
        let line = document.to_line();
        match is_terminal {
            true => bulk.write(SafeJson(&String::from_utf8_lossy(&line)).to_string().as_bytes()),
            false => bulk.write(&line),
        }
    };
    bulk.each(storage.export_all(&selection), write).await;
    if exported == 0 && !bulk.is_stopped() {
        require_chats(&storage, &selection).await?;
    }
    bulk.finish(&format!("Exported {}", count(exported, "chat")))
}

pub async fn import_all(store: &StoreArgs, args: &Import) -> Result {
    let storage = store.open()?;
    let input: Box<dyn Read + Send> = match args.file == *"-" {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(&args.file).map_err(|error| {
            Failure::new(Status::Usage, error.to_string()).about(&args.file.display().to_string())
        })?),
    };
    let mode = if args.consent.dry_run { Mode::DryRun } else { Mode::Apply };
    // A pipe can be read only once, so the question comes with no list.
    if args.force && mode == Mode::Apply && !args.consent.yes {
        let these = "each chat that differs from its line";
        ask(&format!("Replace {these}?"), &format!("replacing {these}"), "imported")?;
    }
    let options = ImportOptions { tenant: store.tenant.clone(), force: force(args.force), mode };
    let mut lines = storage.import_all(input, &options);
    let mut bulk = Bulk::open_ended("Importing", "line", HINTS);
    let (mut tally, mut unread) = (Tally::default(), BTreeSet::new());
    while let Some(ImportedLine { line, scope, left_out, result }) =
        bulk.next_of(&mut lines, |line| line.result.as_ref().err()).await
    {
        let imported = match result {
            Ok(imported) => imported,
            Err(error) => {
                bulk.report(&error, &format!("line {line}: {error}"));
                continue;
            }
        };
        tally.add(imported);
        let names = left_out.iter().map(|name| format!("{:?}", cut(name, 50)));
        unread.extend(names.take(MOST_NAMES - unread.len()));
        let action = match imported {
            Imported::Written if mode == Mode::DryRun => Some("add"),
            Imported::Replaced => Some("replace"),
            Imported::LeftErased => Some("erased"),
            _ => None,
        };
        if let Some((action, scope)) = action.zip(scope) {
            bulk.print(&format!("{action:7}  line {line}  {}", Line(&scope.chat_id)));
        }
        bulk.advance();
    }
    if !unread.is_empty() {
        let names = Vec::from_iter(unread).join(", ");
        terminal::warning(&format!("left out {names}; to keep a member, move it into `metadata`"));
    }
    let verb = if mode == Mode::Apply { "Imported" } else { "Would import" };
    let written = count(tally.of(Imported::Written), "chat");
    bulk.finish(&format!("{verb} {written}{}", tally.clauses("chat", FATES)))
}
