//! `restore`.

use std::time::SystemTime;

use crate::{ErrorKind, Mode, Restored, Selection, SnapshotStorage};

use crate::cli::{
    args::{Restore, StoreArgs},
    bulk::Bulk,
    consent::Pass,
    failure::{Failure, Hints, Result, Status},
    render::{chat_name, count, row, text::Line, time},
    store::require_chats,
    tally::Tally,
    terminal,
};

const HINTS: Hints = &[(ErrorKind::Damaged, "choose another version from `chatsnap history ID`")];
const UNCHANGED: &str = "unchanged since";
const TOO_NEW: &str = "with no save that old";
const ERASED: &str = "left erased";

pub async fn restore(store: &StoreArgs, args: &Restore) -> Result {
    let storage = store.open_existing()?;
    match (&args.id, &args.version, args.at) {
        (Some(id), Some(version), _) => {
            let restored = storage.restore(&store.scope(id), version).await;
            restored.map_err(|error| Failure::hinted(&error, HINTS))?;
            terminal::note(format!("Restored {id:?} to version {version:?}."));
            Ok(())
        }
        (id, _, Some(at)) => {
            let selection = store.chat_or_all(id.as_deref());
            let pass = async |mode| restore_at(&storage, &selection, at, mode).await;
            args.consent.guard(&format!("back to {}", time(at)), pass).await
        }
        _ => Err(Failure::new(Status::Usage, "give a version, or --at")),
    }
}

async fn restore_at(
    storage: &SnapshotStorage,
    selection: &Selection,
    at: SystemTime,
    mode: Mode,
) -> Result<Pass> {
    let verb = if mode == Mode::Apply { "Restoring" } else { "Comparing" };
    let mut bulk = Bulk::start(verb, storage.list(selection), HINTS).await?;
    let (mut tally, mut restored) = (Tally::default(), 0);
    let note = |bulk: &mut Bulk, chat: &_, outcome| match outcome {
        Restored::To(version) => {
            restored += 1;
            let name = format!("{}  {}", Line(&version.id), chat_name(chat, true));
            bulk.print(&row(version.saved_at, version.size, &name));
        }
        Restored::Unchanged => tally.add(UNCHANGED),
        Restored::TooNew => tally.add(TOO_NEW),
        Restored::LeftErased => tally.add(ERASED),
    };
    bulk.each(storage.restore_at(selection, at, mode), note).await;
    if restored + tally.of(UNCHANGED) == 0 && !bulk.is_stopped() {
        require_chats(storage, selection).await?;
        if matches!(selection, Selection::Chat(_)) && tally.of(TOO_NEW) > 0 {
            let message = format!("it has no save from {} or before; see its history", time(at));
            return Err(Failure::new(Status::NotFound, message));
        }
    }
    let verb = if mode == Mode::Apply { "Restored" } else { "Would restore" };
    let others = tally.clauses("chat", &[UNCHANGED, TOO_NEW, ERASED].map(|fate| (fate, fate)));
    let summary = format!("{verb} {} to {}{others}", count(restored, "chat"), time(at));
    Ok(Pass::of(bulk, restored, &summary))
}
