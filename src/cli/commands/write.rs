//! `import`, `update` and `fork`.

use std::{fs::File, io, path::Path};

use crate::{Document, ErrorKind, Metadata};

use super::force;
use crate::cli::{
    args::{Fork, Import, StoreArgs, Update},
    failure::{Failure, Hints, Result, Status},
    render::{count, text::cut},
    terminal,
};

const FILE_HINTS: Hints = &[(
    ErrorKind::Invalid,
    "import reads a version 1 or 2 snapshot, the SDK's line format, a blob, or one chat's messages: \
     an array, {\"messages\":[…]} or JSON Lines; for lines of {chatId, messages}, use --all",
)];
const IMPORT_HINTS: Hints = &[
    (ErrorKind::Conflict, "--force replaces it"),
    (ErrorKind::Damaged, "--force replaces the unreadable object"),
];
const FORK_HINTS: Hints =
    &[(ErrorKind::Conflict, "choose another id, or erase that chat with `chatsnap rm`")];

pub async fn import(store: &StoreArgs, id: &str, args: &Import) -> Result {
    let storage = store.open()?;
    let mut left_out = Vec::new();
    let chat = read(&args.file, storage.size_limit(), &mut left_out)?.snapshot;
    let imported = storage.import(&store.scope(id), &chat, force(args.force)).await;
    imported.map_err(|error| Failure::hinted(&error, IMPORT_HINTS))?;

    let messages = count(chat.entries().len() as u64, "message");
    terminal::note(format!("Imported {messages} as {id:?}."));
    if !left_out.is_empty() {
        let names: Vec<_> = left_out.iter().map(|name| format!("{:?}", cut(name, 50))).collect();
        terminal::warning(&format!("only the messages were read, and not {}", names.join(", ")));
    }
    Ok(())
}

fn read(path: &Path, size_limit: usize, left_out: &mut Vec<String>) -> Result<Document> {
    let (name, document) = if path == "-" {
        (
            "standard input".into(),
            Document::read_noting(io::stdin().lock(), None, size_limit, left_out),
        )
    } else {
        let name = path.display().to_string();
        let file = File::open(path)
            .map_err(|error| Failure::new(Status::Usage, error.to_string()).about(&name))?;
        let len = file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
        (name, Document::read_noting(file, len, size_limit, left_out))
    };
    document.map_err(|error| Failure::hinted(&error, FILE_HINTS).about(&name))
}

pub async fn fork(store: &StoreArgs, args: &Fork) -> Result {
    let (from, to) = (store.scope(&args.id), store.scope(&args.new));
    let forked = store.open_existing()?.fork(&from, &to, args.at.as_deref()).await;
    let kept = forked.map_err(|error| Failure::hinted(&error, FORK_HINTS))?;
    let messages = count(kept as u64, "message");
    terminal::note(format!("Forked {messages} of {:?} as {:?}.", args.id, args.new));
    Ok(())
}

pub async fn update(store: &StoreArgs, args: &Update) -> Result {
    let change = Metadata::parse(&args.change)?;
    if !store.open_existing()?.update(&store.scope(&args.id), &change).await? {
        return Err(Failure::new(Status::NotFound, format!("there is no chat {:?}", args.id)));
    }
    terminal::note(format!("Updated {:?}.", args.id));
    Ok(())
}
