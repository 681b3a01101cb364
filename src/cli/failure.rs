//! Why a command failed, and the exit code that says so.

use std::io;

use crate::{Error, ErrorKind};

use crate::cli::terminal;

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// The exit codes. docs/cli.md and `--help` list them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    Failed = 1,
    Usage = 2,
    NotFound = 3,
    Conflict = 4,
    Unreadable = 5,
    Setup = 6,
    Unavailable = 7,
}

impl From<ErrorKind> for Status {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Invalid => Self::Usage,
            ErrorKind::NotFound => Self::NotFound,
            ErrorKind::Conflict => Self::Conflict,
            ErrorKind::Damaged
            | ErrorKind::NoKey
            | ErrorKind::NewerFormat
            | ErrorKind::TooLarge => Self::Unreadable,
            ErrorKind::Config | ErrorKind::Denied | ErrorKind::Unsupported => Self::Setup,
            ErrorKind::Unavailable => Self::Unavailable,
            _ => Self::Failed,
        }
    }
}

/// For each kind of error, the flag or command that gets past it.
pub type Hints = &'static [(ErrorKind, &'static str)];

const GENERAL_HINTS: Hints = &[
    (ErrorKind::TooLarge, "--size-limit raises the limit on a chat's bytes"),
    (ErrorKind::Damaged, "see `chatsnap history ID` and `restore`, or `import --force`"),
    (ErrorKind::NoKey, "--key-file or CHATSNAP_KEY_FILE names the file of keys"),
    (ErrorKind::Denied, "`chatsnap doctor` checks the credentials and each permission"),
];

/// The command's own hint for `kind`, or else the general one.
pub fn hint_for(kind: ErrorKind, hints: Hints) -> Option<&'static str> {
    hints.iter().chain(GENERAL_HINTS).find(|(of, _)| *of == kind).map(|(_, hint)| *hint)
}

pub struct Failure {
    status: Status,
    message: Option<String>,
    hint: Option<&'static str>,
}

impl Failure {
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: Some(message.into()), hint: None }
    }

    /// Ends the command when all has been said.
    pub fn silent(status: Status) -> Self {
        Self { status, message: None, hint: None }
    }

    pub fn hinted(error: &Error, hints: Hints) -> Self {
        let hint = hint_for(error.kind(), hints);
        Self { hint, ..Self::new(error.kind().into(), error.to_string()) }
    }

    pub fn is_harmless(&self) -> bool {
        self.status == Status::Done
    }

    pub fn with_hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    /// Names what the message is about.
    pub fn about(self, subject: &str) -> Self {
        Self { message: self.message.map(|message| format!("{subject}: {message}")), ..self }
    }

    pub fn report(self) -> Status {
        if let Some(message) = self.message {
            terminal::error(&message);
        }
        if let Some(hint) = self.hint {
            terminal::hint(hint);
        }
        self.status
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::hinted(&error, &[])
    }
}

/// For errors in writing the output.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::silent(Status::Done),
            _ => Self::new(Status::Failed, format!("the output could not be written: {error}")),
        }
    }
}
