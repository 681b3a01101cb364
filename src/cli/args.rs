//! The commands, their flags and their help.

mod reading;
mod values;
mod writing;

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueHint, builder::RangedU64ValueParser};

pub use reading::{Du, Export, Format, Grep, History, Ls, Recent, Show};
use values::{size, time};
pub use writing::{Consent, CopyTo, Fork, Import, Prune, Restore, Rm, Route, SyncTo, Update};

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
    /// The most requests in flight, and chats in hand [default: 64 requests, 16 chats]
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
    /// List chats by their last message, with their metadata
    #[command(after_help = "\
Examples:
  chatsnap recent --tenant acme --limit 30
  chatsnap recent --filter '{\"pinned\":true}' --json")]
    Recent(Recent),
    /// Find the messages that hold a text
    #[command(after_help = "\
Without an ID it covers every tenant, unless --tenant is given.

Examples:
  chatsnap grep 'order 4711' --tenant acme
  chatsnap grep -i zürich --json")]
    Grep(Grep),
    /// Show the bytes of each tenant and of the largest chats, earlier versions included
    #[command(after_help = "Examples:\n  chatsnap du\n  chatsnap du --tenant acme --top 20")]
    Du(Du),
    /// Read a conversation
    #[command(after_help = "\
Examples:
  chatsnap show chat-1 --limit 10
  chatsnap show chat-1 --limit 10 --before msg-31 --full")]
    Show(Show),
    /// Write a chat to standard output as JSON or Markdown, or all chats as JSON Lines
    #[command(after_help = "\
--all covers every tenant, unless --tenant is given.

Examples:
  chatsnap export --all --tenant acme > acme.jsonl
  chatsnap export chat-1 > chat-1.json
  chatsnap export chat-1 --format markdown > chat-1.md")]
    Export(Export),
    /// Store a chat from a file, or a chat for each of its lines
    #[command(after_help = "\
--chat reads a version 1 or 2 snapshot, the SDK's line format, a blob, or one chat's messages: an
array, an object with `messages`, or JSON Lines. --all reads the lines of `export --all`, and lines
of {chatId, messages}.

Examples:
  chatsnap import --all chats.jsonl
  chatsnap import --chat chat-1 chat-1.json
  chatsnap export chat-1 | chatsnap import --tenant acme --chat chat-1 -")]
    Import(Import),
    /// Set keys of a chat's metadata
    #[command(
        after_help = "Examples:\n  chatsnap update chat-1 '{\"title\":\"Soup\",\"pinned\":null}'"
    )]
    Update(Update),
    /// Back chats up to another store; run it again to copy what has changed
    #[command(after_help = "\
Covers every tenant unless --tenant is given. Deletions are not copied. --kms-key-id applies to the
destination.

Examples:
  chatsnap copy --url ./.chatsnap --to s3://my-bucket/chats
  chatsnap copy --to s3://my-backup/chats --to-region eu-west-1")]
    Copy(CopyTo),
    /// Move chats to another store while agents run: merge them, and carry deletions
    #[command(after_help = "\
Covers every tenant unless --tenant is given. It never writes to the source. Sync, point the agents
at the destination, and sync again.

Examples:
  chatsnap sync --to s3://new-bucket/chats --dry-run
  chatsnap sync --to s3://new-bucket/chats --yes")]
    Sync(SyncTo),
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
--all covers every tenant, unless --tenant is given. Erased chats stay erased.

Examples:
  chatsnap restore chat-1 3HL4kqtJlcpXroDTDmJ
  chatsnap restore --all --at 2027-01-04T09:30:00Z --dry-run")]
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
