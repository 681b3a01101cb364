//! The flags of the commands that change nothing.

use clap::{Args, ValueEnum, builder::RangedU64ValueParser};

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
    /// A version from its history, and not the current one
    #[arg(long, allow_hyphen_values = true)]
    pub version: Option<String>,
}

#[derive(Args)]
pub struct Export {
    /// The chat
    #[arg(required_unless_present = "all")]
    pub id: Option<String>,
    /// Every chat, as a version 2 snapshot on each line
    #[arg(long, conflicts_with_all = ["id", "version", "format"])]
    pub all: bool,
    /// A version from its history, and not the current one
    #[arg(long, allow_hyphen_values = true)]
    pub version: Option<String>,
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
pub struct History {
    /// The chat
    pub id: String,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Recent {
    /// How many chats
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub limit: usize,
    /// The page after the one that gave this cursor
    #[arg(long)]
    pub cursor: Option<String>,
    /// Only the chats whose metadata has the values of this JSON object
    #[arg(long, value_name = "JSON")]
    pub filter: Option<String>,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Grep {
    /// The text to find, which is no pattern
    pub text: String,
    /// Only in this chat
    pub id: Option<String>,
    /// Take capital and small letters for the same
    #[arg(long, short)]
    pub ignore_case: bool,
    /// Print one JSON object a line, and cut no line short
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Du {
    /// How many of the largest chats to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub top: usize,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
}
