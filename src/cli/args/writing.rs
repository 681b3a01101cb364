//! The flags of the commands that write or erase.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use clap::{Args, ValueHint};

use super::values::{age, moment};

#[derive(Args)]
pub struct Import {
    /// The id to store it under
    #[arg(long, value_name = "ID", required_unless_present = "all")]
    #[arg(conflicts_with_all = ["all", "dry_run"])]
    pub chat: Option<String>,
    /// Store a chat for each line
    #[arg(long)]
    pub all: bool,
    /// The file, or - for standard input
    pub file: PathBuf,
    /// Replace a chat that exists
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Route {
    /// Only this chat
    pub id: Option<String>,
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
}

#[derive(Args)]
pub struct CopyTo {
    #[command(flatten)]
    pub route: Route,
    /// Also replace chats that the destination has changed, or that are damaged there
    #[arg(long)]
    pub force: bool,
    /// Only list what would be written
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct SyncTo {
    #[command(flatten)]
    pub route: Route,
    #[command(flatten)]
    pub consent: Consent,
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
pub struct Restore {
    /// The chat
    #[arg(required_unless_present = "all")]
    pub id: Option<String>,
    /// A version from its history
    #[arg(allow_hyphen_values = true, required_unless_present = "at")]
    #[arg(conflicts_with_all = ["at", "dry_run"])]
    pub version: Option<String>,
    /// Every chat
    #[arg(long, conflicts_with = "id", requires = "at")]
    pub all: bool,
    /// The last save at or before this time: 2027-01-04T09:30:00Z, or '2h ago'
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub at: Option<SystemTime>,
    #[command(flatten)]
    pub consent: Consent,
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
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
    /// Only list what would change
    #[arg(long, conflicts_with = "yes")]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Update {
    /// The chat
    pub id: String,
    /// A JSON object of the keys to set; null removes a key
    #[arg(value_name = "JSON")]
    pub change: String,
}
