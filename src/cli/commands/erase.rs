//! `rm` and `prune`.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::{Erasure, ErrorKind, Outcome, Outcomes, Selection};

use super::{force, list::print_each};
use crate::cli::{
    args::{Consent, Prune, Rm, StoreArgs},
    bulk::{Bulk, Chats},
    consent::ask_to_erase,
    failure::{Failure, Hints, Result, Status},
    render::{chat_row, count, size, time},
    store::mention_tenants,
    terminal,
};

const HINTS: Hints = &[(
    ErrorKind::Damaged,
    "if an unreadable object is yours to erase, use `chatsnap rm ID --force`",
)];

pub async fn rm(store: &StoreArgs, args: &Rm) -> Result {
    let Some(id) = &args.id else { return rm_all(store, &args.consent).await };
    let erased = store.open_existing()?.delete(&store.scope(id), force(args.force)).await;
    if erased.map_err(|error| Failure::hinted(&error, HINTS))? == Erasure::Erased {
        terminal::note(format!("Erased {id:?}."));
        return Ok(());
    }
    // A request for erasure must not seem met because of a slip in the id or the tenant.
    let failure = Failure::new(
        Status::NotFound,
        format!("there is no chat {id:?} to erase; the id is marked as deleted"),
    );
    Err(failure.with_hint("unless it was erased before, check the id, --tenant and --url"))
}

async fn rm_all(store: &StoreArgs, consent: &Consent) -> Result {
    let Some(tenant) = &store.tenant else {
        return Err(Failure::new(Status::Usage, "--all needs --tenant"));
    };
    let (storage, selection) = (store.open_existing()?, Selection::Tenant(tenant.clone()));
    let plan = Plan { what: format!("of tenant {tenant:?}"), with_tenants: false };
    let found = plan.run(consent, || storage.erasable(&selection), storage.delete_tenant(tenant));
    match found.await? {
        0 => Err(Failure::new(Status::NotFound, format!("tenant {tenant:?} has no chats"))),
        _ => Ok(()),
    }
}

pub async fn prune(store: &StoreArgs, args: &Prune) -> Result {
    let selection = store.selection(args.all_tenants)?;
    let storage = store.open_existing()?;
    let cutoff = SystemTime::now().checked_sub(args.older_than).unwrap_or(UNIX_EPOCH);
    let what = format!("last saved before {}", time(cutoff));
    let plan = Plan { what, with_tenants: args.all_tenants };
    let chats = || storage.prunable(&selection, cutoff);
    if plan.run(&args.consent, chats, storage.prune(&selection, cutoff)).await? == 0 {
        mention_tenants(&storage, &selection).await?;
    }
    Ok(())
}

/// An erasure of many chats.
struct Plan {
    /// Which chats, in words.
    what: String,
    with_tenants: bool,
}

impl Plan {
    /// Returns how many chats it came upon. `erasure` does nothing until it is polled.
    async fn run<'a>(
        &self,
        consent: &Consent,
        chats: impl Fn() -> Chats<'a>,
        erasure: Outcomes<'_, Erasure>,
    ) -> Result<u64> {
        if !consent.yes {
            let mut bytes = 0;
            let listed = print_each(chats(), |chat| {
                bytes += chat.size;
                chat_row(chat, self.with_tenants)
            });
            let listed = listed.await?;
            let these = format!("{} ({}) {}", count(listed, "chat"), size(bytes), self.what);
            if listed == 0 || consent.dry_run {
                terminal::note(format!("Would erase {these}."));
                return Ok(listed);
            }
            ask_to_erase(&these)?;
        }
        self.erase(Bulk::start("Erasing", chats(), HINTS).await?, erasure).await
    }

    async fn erase(&self, mut bulk: Bulk, mut erasure: Outcomes<'_, Erasure>) -> Result<u64> {
        let (mut erased, mut kept, mut cleared) = (0, 0, 0);
        while let Some(Outcome { chat, result }) = bulk.next(&mut erasure).await {
            match result {
                Ok(Erasure::Erased) => {
                    erased += 1;
                    bulk.print(&chat_row(&chat, self.with_tenants));
                    bulk.advance();
                }
                Ok(Erasure::Kept) => {
                    kept += 1;
                    bulk.advance();
                }
                Ok(Erasure::TombstoneCleared) => cleared += 1,
                Ok(Erasure::Absent) => {}
                Err(error) => bulk.fail(&chat, &error),
            }
        }
        let mut summary = format!("Erased {} {}", count(erased, "chat"), self.what);
        if kept > 0 {
            summary = format!("{summary}; kept {} saved meanwhile", count(kept, "chat"));
        }
        if cleared > 0 {
            summary = format!("{summary}; cleared {}", count(cleared, "tombstone"));
        }
        bulk.finish(&summary).map(|()| erased + kept)
    }
}
