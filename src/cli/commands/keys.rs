//! `keygen` and `rekey`.

use std::{
    io::{self, Write},
    path::Path,
    time::SystemTime,
};

use futures_util::TryStreamExt;
use tempfile::NamedTempFile;

use crate::{
    cli::{
        args::{Consent, StoreArgs},
        bulk::Bulk,
        consent::ask_to_erase,
        failure::{Failure, Result, Status},
        render::count,
        terminal,
    },
    operations::{Outcome, Outcomes, Sealing, Selection},
    seal::Key,
    storage::SnapshotStorage,
};

pub fn keygen(file: &Path) -> Result {
    let key = Key::generate();
    write_private(file, &key).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => {
            Failure::new(Status::Conflict, format!("{file:?} exists, and was left as it is"))
        }
        _ => Failure::new(Status::Setup, format!("{file:?} could not be written: {error}")),
    })?;
    terminal::note(format!(
        "Wrote a new key to {file:?}. Keep a copy: without it, no chat sealed under it can be read."
    ));
    Ok(())
}

/// A temporary file is its owner's alone, and takes its name only once it is whole.
fn write_private(path: &Path, key: &Key) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    let now = humantime::format_rfc3339_seconds(SystemTime::now());
    writeln!(file, "# created: {now}\n# public key: {}\n{}", key.recipient(), key.expose_secret())?;
    file.as_file().sync_all()?;
    Ok(file.persist_noclobber(path).map(drop)?)
}

pub async fn rekey(store: &StoreArgs, consent: &Consent) -> Result {
    let (storage, selection) = (store.open_existing()?, store.tenant_or_all());
    if !storage.keyring.seals() {
        let failure = Failure::new(Status::Usage, "rekey needs --key-file or CHATSNAP_KEY_FILE");
        return Err(failure.with_hint("`chatsnap keygen FILE` makes a key"));
    }
    let run = Run { storage: &storage, selection: &selection };
    let changes = |before| u64::from(before != Sealing::CurrentKey);
    let (verb, outcomes) = match consent.dry_run {
        true => ("Would seal", storage.sealing(&selection)),
        false => ("Sealed", storage.rekey(&selection)),
    };
    let sealed = |sealed, chats| {
        format!("{verb} {sealed} of {} under the current key", count(chats, "chat"))
    };
    run.sum("Sealing", outcomes, changes, sealed).await?;

    let versions = |n| format!("{} not under the current key", count(n, "earlier version"));
    if !consent.yes {
        let found = |n, _| format!("Found {}", versions(n));
        let stale = run.sum("Looking", storage.stale_versions(&selection), |n| n as u64, found);
        match stale.await? {
            stale if stale == 0 || consent.dry_run => return Ok(()),
            stale => ask_to_erase(&versions(stale))?,
        }
    }
    let erased = |n, _| format!("Erased {}", versions(n));
    run.sum("Erasing", storage.erase_stale_versions(&selection), |n| n as u64, erased).await?;
    Ok(())
}

/// For `verify`, which reports the chats that it cannot read.
pub async fn mention_unsealed(storage: &SnapshotStorage, selection: &Selection) -> Result {
    if !storage.keyring.seals() {
        return Ok(());
    }
    let (mut outcomes, mut plain, mut older) = (storage.sealing(selection), 0, 0);
    while let Some(Outcome { result, .. }) = outcomes.try_next().await? {
        plain += u64::from(matches!(result, Ok(Sealing::Plain)));
        older += u64::from(matches!(result, Ok(Sealing::OlderKey)));
    }
    let chats = count(plain + older, "chat");
    terminal::note(format!(
        "Not under the current key: {chats} ({plain} plain, {older} under an older key)."
    ));
    if plain + older > 0 {
        terminal::hint("`chatsnap rekey` seals them");
    }
    Ok(())
}

struct Run<'a> {
    storage: &'a SnapshotStorage,
    selection: &'a Selection,
}

impl Run<'_> {
    /// Adds up the `amount` of each outcome. `summary` is given that sum and the number of chats.
    async fn sum<T>(
        &self,
        verb: &'static str,
        mut outcomes: Outcomes<'_, T>,
        amount: impl Fn(T) -> u64,
        summary: impl Fn(u64, u64) -> String,
    ) -> Result<u64> {
        let mut bulk = Bulk::start(verb, self.storage.list(self.selection), &[]).await?;
        let (mut sum, mut chats) = (0, 0);
        while let Some(Outcome { chat, result }) = bulk.next(&mut outcomes).await {
            chats += 1;
            match result {
                Ok(outcome) => {
                    sum += amount(outcome);
                    bulk.advance();
                }
                Err(error) => bulk.fail(&chat, &error),
            }
        }
        bulk.finish(&summary(sum, chats)).map(|()| sum)
    }
}
