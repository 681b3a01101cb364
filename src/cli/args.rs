//! The commands, their flags and their help.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint, builder::RangedU64ValueParser};

/// Find, read, move, erase and recover the chats in a bucket or a folder
#[derive(Parser)]
#[command(
    name = "chatsnap",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  export CHATSNAP_URL=s3://my-bucket/chats
  chatsnap doctor
  chatsnap ls --tenant acme
  chatsnap show chat-1 --limit 10

Credentials, region and endpoint come from the usual AWS variables and files.

Exit codes:
  0 done        1 failed          2 bad usage or input    3 not found
  4 conflict    5 unreadable      6 setup or permission   7 server unavailable"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub store: StoreArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Store")]
pub struct StoreArgs {
    /// s3://BUCKET/PREFIX, or a folder
    #[arg(long, global = true, env = "CHATSNAP_URL", hide_env_values = true)]
    #[arg(default_value = "./.chatsnap", value_hint = ValueHint::DirPath)]
    pub url: String,
    /// The tenant whose chats are meant
    #[arg(long, global = true)]
    pub tenant: Option<String>,
    /// Seal and open chats with the age keys in this file; the first seals [env: CHATSNAP_KEY_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// Have the server encrypt what is written with this KMS key
    #[arg(long, global = true, env = "CHATSNAP_KMS_KEY_ID", hide_env_values = true)]
    #[arg(value_name = "KEY")]
    pub kms_key_id: Option<String>,
    /// Ask for SSE-S3 (AES256) with each write, as some buckets' policies demand
    #[arg(long, global = true)]
    pub sse_s3: bool,
    /// The most that one chat may hold, uncompressed [default: 512MiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    pub size_limit: Option<usize>,
    /// How long a request waits for a silent or failing server [default: 10s]
    #[arg(long, global = true, value_name = "TIME", value_parser = time)]
    pub timeout: Option<Duration>,
    /// The most requests in flight at once [default: 64, or 16 in a folder]
    #[arg(long, global = true, value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=65_536))]
    pub concurrency: Option<usize>,
}

#[derive(Subcommand)]
pub enum Command {
    /// List chats with their size and last save
    #[command(after_help = "\
Examples:
  chatsnap ls --tenants
  chatsnap ls --tenant acme
  chatsnap ls --all-tenants --json | jq -r 'select(.size > 1e6).chatId'")]
    Ls(Ls),
    /// Read a conversation
    #[command(after_help = "\
Examples:
  chatsnap show chat-1 --limit 10
  chatsnap show chat-1 --limit 10 --before msg-31 --full")]
    Show(Show),
    /// Write a chat to standard output as JSON or Markdown
    #[command(after_help = "\
Examples:
  chatsnap export chat-1 > chat-1.json
  chatsnap export chat-1 --format markdown > chat-1.md")]
    Export(Export),
    /// Store a chat from a file
    #[command(after_help = "\
Reads a version 1 or 2 snapshot, the SDK's line format, a blob, or one chat's messages: an array,
an object with `messages`, or JSON Lines.

Examples:
  chatsnap import --chat chat-1 chat-1.json
  chatsnap export chat-1 | chatsnap import --tenant acme --chat chat-1 -")]
    Import(Import),
    /// Copy chats to another store; run it again to copy what has changed
    #[command(after_help = "\
Covers every tenant unless --tenant is given. Deletions are not copied. --kms-key-id applies to the
destination.

Examples:
  chatsnap copy --url ./.chatsnap --to s3://my-bucket/chats
  chatsnap copy --to s3://my-backup/chats --to-region eu-west-1")]
    Copy(CopyTo),
    /// Start a new chat from an old one
    #[command(after_help = "\
Cursors do not carry over, nor does state when messages are cut.

Examples:
  chatsnap fork chat-1 chat-1-retry --at msg-12")]
    Fork(Fork),
    /// List a chat's saves on a versioned bucket, newest first
    #[command(after_help = "Examples:\n  chatsnap history chat-1")]
    History(History),
    /// Make an earlier save the current one, as a new write
    #[command(after_help = "\
Examples:
  chatsnap history chat-1
  chatsnap restore chat-1 3HL4kqtJlcpXroDTDmJ")]
    Restore(Restore),
    /// Erase a chat, or all of a tenant's, earlier versions included
    #[command(after_help = "\
Examples:
  chatsnap rm chat-1
  chatsnap rm --all --tenant acme")]
    Rm(Rm),
    /// Erase the chats that have not been saved for a time
    #[command(after_help = "\
Examples:
  chatsnap prune --older-than 90d --dry-run
  chatsnap prune --older-than 90d --all-tenants --yes")]
    Prune(Prune),
    /// Read chats whole and list the damaged ones
    #[command(after_help = "\
Without an ID it covers every tenant, unless --tenant is given.

Examples:
  chatsnap verify
  chatsnap verify chat-1")]
    Verify {
        /// Only this chat
        id: Option<String>,
    },
    /// Write a new key to a file that only you can read
    #[command(after_help = "Examples:\n  chatsnap keygen chatsnap.key")]
    Keygen {
        /// The file, which must not exist
        file: PathBuf,
    },
    /// Seal every chat under the current key, then erase the versions that are not under it
    #[command(after_help = "\
Covers every tenant unless --tenant is given. It is safe beside live agents, and to run again.

Examples:
  chatsnap rekey --key-file chatsnap.key --dry-run
  chatsnap rekey --key-file chatsnap.key --yes")]
    Rekey(Consent),
    /// Check credentials, bucket, permissions, conditional writes and versioning
    #[command(after_help = "Examples:\n  chatsnap doctor --url s3://my-bucket/chats")]
    Doctor,
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  source <(chatsnap completions bash)
  chatsnap completions fish > ~/.config/fish/completions/chatsnap.fish")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Ls {
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    /// List the tenants, not the chats
    #[arg(long, conflicts_with = "all_tenants")]
    pub tenants: bool,
    /// List every chat, with a tenant or without
    #[arg(long)]
    pub all_tenants: bool,
}

#[derive(Args)]
pub struct Show {
    /// The chat
    pub id: String,
    /// Only the newest N messages
    #[arg(long, short = 'n', value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub limit: Option<usize>,
    /// Only messages before this one
    #[arg(long, value_name = "MESSAGE", allow_hyphen_values = true)]
    pub before: Option<String>,
    /// Unfold tool calls and reasoning, and cut nothing short
    #[arg(long)]
    pub full: bool,
    /// Also print the state, which is the model's private context
    #[arg(long)]
    pub state: bool,
}

#[derive(Args)]
pub struct Export {
    /// The chat
    pub id: String,
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::V2)]
    pub format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// The version 2 snapshot, which holds everything
    V2,
    /// For older SDKs: no state, and no marks on partial answers
    V1,
    /// For people: no state
    #[value(alias = "md")]
    Markdown,
}

#[derive(Args)]
pub struct Import {
    /// The id to store it under
    #[arg(long, value_name = "ID")]
    pub chat: String,
    /// The file, or - for standard input
    pub file: PathBuf,
    /// Replace the chat if it exists
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct CopyTo {
    /// The destination: s3://BUCKET/PREFIX, or a folder
    #[arg(long, value_name = "URL", value_hint = ValueHint::DirPath)]
    pub to: String,
    /// The destination's region, if it is another
    #[arg(long, value_name = "REGION")]
    pub to_region: Option<String>,
    /// The destination's server, if it is another
    #[arg(long, value_name = "ENDPOINT")]
    pub to_endpoint: Option<String>,
    /// The destination's keys, if they are others
    #[arg(long, value_name = "FILE")]
    pub to_key_file: Option<PathBuf>,
    /// Write the destination in plain, even the chats that are sealed
    #[arg(long, conflicts_with = "to_key_file")]
    pub to_plain: bool,
    /// Also replace chats that the destination has changed or deleted, or cannot read
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct Fork {
    /// The chat to start from
    pub id: String,
    /// The new chat's id
    pub new: String,
    /// The last message to keep
    #[arg(long, value_name = "MESSAGE", allow_hyphen_values = true)]
    pub at: Option<String>,
}

#[derive(Args)]
pub struct History {
    /// The chat
    pub id: String,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Restore {
    /// The chat
    pub id: String,
    /// A version from its history
    #[arg(allow_hyphen_values = true)]
    pub version: String,
}

#[derive(Args)]
pub struct Rm {
    /// The chat
    #[arg(required_unless_present = "all", conflicts_with_all = ["all", "dry_run"])]
    pub id: Option<String>,
    /// Every chat of the tenant that --tenant names
    #[arg(long)]
    pub all: bool,
    /// Erase the chat's object even if it is unreadable
    #[arg(long, conflicts_with = "all")]
    pub force: bool,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Prune {
    /// Time since the last save, such as 90d, 12h or 1year
    #[arg(long, value_name = "AGE", value_parser = age)]
    pub older_than: Duration,
    /// Cover every chat, with a tenant or without
    #[arg(long)]
    pub all_tenants: bool,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Consent {
    /// Erase without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Only list what would be erased
    #[arg(long, conflicts_with = "yes")]
    pub dry_run: bool,
}

fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_size::parse_size(text).ok().and_then(|bytes| usize::try_from(bytes).ok());
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a size such as 64MiB or 2GB")
}

/// A bare number is seconds.
fn time(text: &str) -> Result<Duration, &'static str> {
    let time =
        humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&format!("{text}s")));
    time.ok().filter(|time| !time.is_zero()).ok_or("expected a time such as 30s or 2min")
}

/// Read as minutes, `6m` would erase nearly everything that six months were meant to keep.
fn age(text: &str) -> Result<Duration, String> {
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit.eq_ignore_ascii_case("m")) {
        return Err("m is ambiguous: write min or months".into());
    }
    humantime::parse_duration(text).map_err(|_| "expected an age such as 90d or 12h".into())
}
