//! The command line, for `npx chatsnap`.

use std::io::{self, Write};

use napi_derive::napi;

/// Runs the command on the process's own standard streams, and returns its exit code. It blocks.
#[napi(catch_unwind)]
pub fn run_command(args: Vec<String>) -> u8 {
    let program = ["chatsnap".into()].into_iter();
    let code = chatsnap::cli::main(program.chain(args.into_iter().map(Into::into)).collect());
    // Only a Rust program flushes this as it ends.
    let _nowhere_to_report = io::stdout().flush();
    code
}
