//! The `chatsnap` command.

fn main() -> std::process::ExitCode {
    chatsnap::cli::main(std::env::args_os().collect()).into()
}
