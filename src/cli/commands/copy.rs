//! `copy` and `sync`.

use crate::{Copied, ErrorKind, Mode, Outcomes, Selection, SnapshotStorage};

use super::force;
use crate::cli::{
    args::{CopyTo, Route, StoreArgs, SyncTo},
    bulk::Bulk,
    consent::Pass,
    failure::{Failure, Hints, Result, Status},
    render::{chat_name, count},
    store::require_chats,
    tally::Tally,
    terminal,
};

const COPY_HINTS: Hints = &[
    (
        ErrorKind::Conflict,
        "`chatsnap sync` merges the two; --force replaces the destination's chats",
    ),
    (ErrorKind::Damaged, "repair an unreadable source; --force replaces an unreadable destination"),
];
const SYNC_HINTS: Hints = &[(
    ErrorKind::Damaged,
    "repair an unreadable source; `chatsnap copy ID --force` replaces an unreadable destination",
)];

const FATES: &[(Copied, &str)] = &[
    (Copied::Merged, "merged"),
    (Copied::Erased, "erased"),
    (Copied::TombstoneCarried, "marked as deleted"),
    (Copied::Unchanged, "there already"),
    (Copied::Superseded, "left alone"),
    (Copied::LeftErased, "left erased"),
    (Copied::ErasedAtSource, "kept that the source has erased"),
];

pub async fn copy(store: &StoreArgs, args: &CopyTo) -> Result {
    let stores = Stores::open(store, &args.route)?;
    let Stores { source, destination, selection } = &stores;
    let (mode, outcomes) = match args.dry_run {
        true => (Mode::DryRun, source.preview_copy_to(destination, selection, force(args.force))),
        false => (Mode::Apply, source.copy_to(destination, selection, force(args.force))),
    };
    let (tally, pass) = stores.run(outcomes, mode, false).await?;
    if tally.of(Copied::ErasedAtSource) > 0 {
        terminal::hint(
            "copy deletes nothing: --dry-run lists those chats, and `rm` or `sync` erases them",
        );
    }
    pass.outcome
}

pub async fn sync(store: &StoreArgs, args: &SyncTo) -> Result {
    let stores = Stores::open(store, &args.route)?;
    let Stores { source, destination, selection } = &stores;
    let pass = async |mode| {
        Ok(stores.run(source.sync_to(destination, selection, mode), mode, true).await?.1)
    };
    args.consent.guard(&format!("in {}", destination.url()), pass).await
}

struct Stores {
    source: SnapshotStorage,
    destination: SnapshotStorage,
    selection: Selection,
}

impl Stores {
    fn open(store: &StoreArgs, route: &Route) -> Result<Self> {
        let (source, destination) = (store.open_to_read()?, destination(store, route)?);
        // The inner store would be listed as a tenant of the outer one.
        let (from, to) = (source.url(), destination.url());
        if route.to_endpoint.is_none() && (to.starts_with(&from) || from.starts_with(&to)) {
            let message = "--to names the store itself, or a place inside or around it";
            return Err(Failure::new(Status::Usage, message));
        }
        Ok(Self { source, destination, selection: store.chat_or_all(route.id.as_deref()) })
    }

    async fn run(
        &self,
        outcomes: Outcomes<'_, Copied>,
        mode: Mode,
        is_sync: bool,
    ) -> Result<(Tally<Copied>, Pass)> {
        let hints = if is_sync { SYNC_HINTS } else { COPY_HINTS };
        let verb = if mode == Mode::Apply { "Copying" } else { "Comparing" };
        let mut bulk = Bulk::start(verb, self.source.list(&self.selection), hints).await?;
        let (mut tally, mut changes) = (Tally::default(), 0);
        let note = |bulk: &mut Bulk, chat: &_, copied| {
            tally.add(copied);
            let action = match copied {
                Copied::Written => "copy",
                Copied::Merged => "merge",
                Copied::Erased => "erase",
                Copied::TombstoneCarried => "mark",
                Copied::ErasedAtSource if is_sync => {
                    return bulk.warn(
                        chat,
                        "the source has erased this id, but the destination's chat is its own",
                    );
                }
                Copied::ErasedAtSource => "keep",
                Copied::Superseded => {
                    return bulk
                        .warn(chat, "the destination has saved to it since; --force replaces it");
                }
                Copied::LeftErased => {
                    return bulk.warn(chat, "the destination has erased it, so it stays erased");
                }
                Copied::Unchanged => return,
            };
            changes += 1;
            if mode == Mode::DryRun || matches!(copied, Copied::Merged | Copied::Erased) {
                bulk.print(&format!("{action:5}  {}", chat_name(chat, true)));
            }
        };
        bulk.each(outcomes, note).await;
        if tally.is_empty() && !bulk.is_stopped() && matches!(self.selection, Selection::Chat(_)) {
            require_chats(&self.source, &self.selection).await?;
        }
        let verb = if mode == Mode::Apply { "Copied" } else { "Would copy" };
        let summary = format!("{verb} {}", count(tally.of(Copied::Written), "chat"));
        let pass = Pass::of(bulk, changes, &(summary + &tally.clauses("chat", FATES)));
        Ok((tally, pass))
    }
}

fn destination(store: &StoreArgs, args: &Route) -> Result<SnapshotStorage> {
    let mut builder = store.writing(&args.to);
    if let Some(region) = &args.to_region {
        builder = builder.region(region);
    }
    if let Some(endpoint) = &args.to_endpoint {
        builder = builder.endpoint(endpoint);
    }
    if let Some(path) = &args.to_key_file {
        builder = builder.key_file(path);
    }
    if args.to_plain {
        builder = builder.unsealed();
    }
    StoreArgs::build(builder).map_err(|failure| failure.about("--to"))
}
