//! The `chatsnap` command. The library does each operation; this only presents it.

mod args;
mod bulk;
mod commands;
mod consent;
mod failure;
mod render;
mod store;
mod tally;
mod terminal;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, error::ErrorKind};

use args::Cli;
use failure::{Failure, Status};

/// Runs the command that `arguments` give, after the program's name, and returns its exit code.
pub fn main(arguments: Vec<OsString>) -> u8 {
    run(arguments)
}

// Two workers carry the connections; compression has the blocking pool.
#[tokio::main(worker_threads = 2)]
async fn run(arguments: Vec<OsString>) -> u8 {
    let outcome = match Cli::try_parse_from(&arguments) {
        Ok(cli) => commands::run(cli).await,
        Err(error) => Err(usage(&error, &arguments)),
    };
    outcome.map_or_else(Failure::report, |()| Status::Done) as u8
}

/// Prints help, the version or a usage error.
fn usage(error: &clap::Error, arguments: &[OsString]) -> Failure {
    // clap repeats a wrong argument as it is.
    let is_unsafe = |arg: &OsString| arg.to_string_lossy().contains(render::text::is_unsafe);
    if error.kind() == ErrorKind::MissingSubcommand {
        // clap itself gives the help only while none of the variables is set.
        terminal::note(Cli::command().render_help().to_string().trim_end());
    } else if error.use_stderr() && arguments.iter().any(is_unsafe) {
        terminal::note(format!("{}", error.render()).trim_end());
    } else {
        let _nowhere_to_report = error.print();
    }
    Failure::silent(if error.use_stderr() { Status::Usage } else { Status::Done })
}
