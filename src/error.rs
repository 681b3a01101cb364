use std::fmt;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in which chat, and what to do about it.
///
/// The text never holds message content or credentials, so it is safe to log.
#[derive(thiserror::Error)]
#[error("{}{cause}{}", ChatLabel(chat), kind.advice())]
pub struct Error {
    kind: ErrorKind,
    chat: Option<String>,
    cause: String,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

/// Without the source, which may hold content.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind)
    }
}

/// The kinds of [`Error`] that a caller would handle differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The URL, bucket, region or folder is missing or wrong.
    Config,
    /// Credentials are missing, rejected, or lack a permission.
    Denied,
    /// The server lacks a feature that the call needs.
    Unsupported,
    /// The server did not answer properly in time. Trying again is safe.
    Unavailable,
    /// Another writer got in the way.
    Conflict,
    /// The chat was deleted since this writer loaded or saved it, so its save was not stored.
    Deleted,
    /// The stored object is not a readable chat.
    Damaged,
    /// The chat is sealed under a key that was not given, or no key could be had to seal it with.
    NoKey,
    /// A later release wrote the stored object.
    NewerFormat,
    /// The chat is larger than the storage's limit.
    TooLarge,
    /// An argument is not acceptable.
    Invalid,
    /// The chat, message or version that the call names does not exist.
    NotFound,
    /// A storage of your own failed. See [`Error::other`].
    Other,
}

impl ErrorKind {
    /// A stable name for programs and logs, such as `CHATSNAP_DENIED`.
    pub fn code(self) -> &'static str {
        match self {
            Self::Config => "CHATSNAP_CONFIG",
            Self::Denied => "CHATSNAP_DENIED",
            Self::Unsupported => "CHATSNAP_UNSUPPORTED",
            Self::Unavailable => "CHATSNAP_UNAVAILABLE",
            Self::Conflict => "CHATSNAP_CONFLICT",
            Self::Deleted => "CHATSNAP_DELETED",
            Self::Damaged => "CHATSNAP_DAMAGED",
            Self::NoKey => "CHATSNAP_NO_KEY",
            Self::NewerFormat => "CHATSNAP_NEWER_FORMAT",
            Self::TooLarge => "CHATSNAP_TOO_LARGE",
            Self::Invalid => "CHATSNAP_INVALID",
            Self::NotFound => "CHATSNAP_NOT_FOUND",
            Self::Other => "CHATSNAP_OTHER",
        }
    }

    /// Advice that holds for the whole kind. The other kinds carry theirs in the cause.
    fn advice(self) -> &'static str {
        match self {
            Self::Unavailable => "; check the endpoint and the network, then try again",
            Self::Deleted => "; to begin a new chat of this id, open it again or clear it",
            Self::Damaged => "; it was left as it is: restore an earlier version or import a copy",
            Self::NewerFormat => "; upgrade chatsnap",
            _ => "",
        }
    }

    pub(crate) fn because(self, cause: impl Into<String>) -> Error {
        Error::new(self, cause)
    }
}

impl Error {
    /// An error of the given kind. Keep message content out of `cause`.
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, chat: None, cause: cause.into(), source: None }
    }

    /// Wraps the failure of a storage of your own. Its text may quote a message, as a database's
    /// often does, so it stays out of this error's, and is available as the `source`.
    pub fn other(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::new(ErrorKind::Other, "the storage failed; see this error's source").caused_by(source)
    }

    pub(crate) fn caused_by(
        self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The chat that the call was about, if there was one.
    pub fn chat_id(&self) -> Option<&str> {
        self.chat.as_deref()
    }

    /// Names the chat, unless one is named already.
    #[must_use]
    pub fn in_chat(mut self, chat_id: &str) -> Self {
        self.chat.get_or_insert_with(|| chat_id.to_owned());
        self
    }

    /// Puts the object or step that failed in front of the cause.
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.cause = format!("{place}: {}", self.cause);
        self
    }

    /// For text that is one line of a file, where "line 1" would mislead.
    pub(crate) fn within_line(self) -> Self {
        Self { cause: self.cause.replace(" at line 1 column ", " at column "), ..self }
    }

    /// The same error, without its source.
    pub(crate) fn again(&self) -> Self {
        Self { chat: self.chat.clone(), ..Self::new(self.kind, &self.cause) }
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn too_large(limit: usize) -> Self {
        ErrorKind::TooLarge.because(format!(
            "the chat is larger than the limit of {limit} bytes, uncompressed; \
             shorten the chat or raise the storage's size limit"
        ))
    }

    pub(crate) fn wrong_key() -> Self {
        ErrorKind::NoKey.because("it is sealed under a key that is not among those given")
    }

    /// serde quotes the offending value in data errors, so only their position is kept.
    pub(crate) fn json(kind: ErrorKind, error: &serde_json::Error) -> Self {
        kind.because(if error.is_data() {
            format!("unexpected kind of value at line {} column {}", error.line(), error.column())
        } else {
            format!("not valid JSON: {error}")
        })
    }
}

/// Chat ids come from browsers, so they are shown quoted, escaped and cut short.
struct ChatLabel<'a>(&'a Option<String>);

impl fmt::Display for ChatLabel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(id) = self.0 else { return Ok(()) };
        let shown = &id[..id.floor_char_boundary(200)];
        write!(f, "chat {shown:?}{}: ", if shown.len() < id.len() { "…" } else { "" })
    }
}
