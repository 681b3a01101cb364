//! One function for each command.

mod copy;
mod erase;
mod grep;
mod inspect;
mod keys;
mod lines;
mod list;
mod read;
mod restore;
mod sizes;
mod write;

use std::io::{self, Write};

use crate::Force;
use clap::CommandFactory;

use crate::cli::{
    args::{Cli, Command},
    failure::Result,
};

pub async fn run(Cli { command, store }: Cli) -> Result {
    match command {
        Command::Ls(args) => list::ls(&store, &args).await,
        Command::History(args) => list::history(&store, &args).await,
        Command::Show(args) => read::show(&store, args).await,
        Command::Recent(args) => list::recent(&store, &args).await,
        Command::Grep(args) => grep::grep(&store, &args).await,
        Command::Du(args) => sizes::du(&store, &args).await,
        Command::Export(args) => match &args.id {
            Some(id) => read::export(&store, id, &args).await,
            None => lines::export_all(&store).await,
        },
        Command::Import(args) => match &args.chat {
            Some(id) => write::import(&store, id, &args).await,
            None => lines::import_all(&store, &args).await,
        },
        Command::Update(args) => write::update(&store, &args).await,
        Command::Sync(args) => copy::sync(&store, &args).await,
        Command::Fork(args) => write::fork(&store, &args).await,
        Command::Restore(args) => restore::restore(&store, &args).await,
        Command::Copy(args) => copy::copy(&store, &args).await,
        Command::Rm(args) => erase::rm(&store, &args).await,
        Command::Prune(args) => erase::prune(&store, &args).await,
        Command::Verify { id: Some(id) } => inspect::verify(&store, &id).await,
        Command::Verify { id: None } => inspect::verify_all(&store).await,
        Command::Keygen { file } => keys::keygen(&file),
        Command::Rekey(consent) => keys::rekey(&store, &consent).await,
        Command::Doctor => inspect::doctor(&store).await,
        Command::Completions { shell } => {
            // The generator panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "chatsnap", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

fn force(flag: bool) -> Force {
    if flag { Force::Yes } else { Force::No }
}
