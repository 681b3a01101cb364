//! `copy`.

use crate::{Copied, ErrorKind, Outcome, SnapshotStorage};

use super::force;
use crate::cli::{
    args::{CopyTo, StoreArgs},
    bulk::Bulk,
    failure::{Failure, Hints, Result, Status},
    render::count,
};

const HINTS: Hints = &[
    (ErrorKind::Conflict, "--force replaces the destination's chats"),
    (ErrorKind::Damaged, "repair an unreadable source; --force replaces an unreadable destination"),
];

pub async fn copy(store: &StoreArgs, args: &CopyTo) -> Result {
    let (source, destination) = (store.open_to_read()?, destination(store, args)?);
    // The inner store would be listed as a tenant of the outer one.
    let (from, to) = (source.url(), destination.url());
    if args.to_endpoint.is_none() && (to.starts_with(&from) || from.starts_with(&to)) {
        return Err(Failure::new(
            Status::Usage,
            "--to names the store itself, or a place inside or around it",
        ));
    }
    let selection = store.tenant_or_all();
    let mut bulk = Bulk::start("Copying", source.list(&selection), HINTS).await?;
    let mut outcomes = source.copy_to(&destination, &selection, force(args.force));
    let (mut written, mut unchanged, mut superseded) = (0, 0, 0);
    while let Some(Outcome { chat, result }) = bulk.next(&mut outcomes).await {
        match result {
            Ok(Copied::Written) => written += 1,
            Ok(Copied::Unchanged) => unchanged += 1,
            Ok(Copied::Superseded) => {
                superseded += 1;
                bulk.warn(
                    &chat,
                    "the destination has saved or deleted it since; --force replaces it",
                );
            }
            Err(error) => {
                bulk.fail(&chat, &error);
                continue;
            }
        }
        bulk.advance();
    }
    let mut summary = format!("Copied {}", count(written, "chat"));
    for (chats, fate) in [(unchanged, "there already"), (superseded, "left alone")] {
        if chats > 0 {
            summary = format!("{summary}; {} {fate}", count(chats, "chat"));
        }
    }
    bulk.finish(&summary)
}

fn destination(store: &StoreArgs, args: &CopyTo) -> Result<SnapshotStorage> {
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
