use crate::Result;

/// One finding of [`SnapshotStorage::diagnose`](crate::SnapshotStorage::diagnose).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// What was tried.
    pub name: &'static str,
    /// How it went.
    pub status: CheckStatus,
    /// What was found and, unless it passed, how to repair it.
    pub detail: String,
}

/// How a [`Check`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckStatus {
    /// It works.
    Passed,
    /// Saving and loading work, but something else is missing or will be costly.
    Warning,
    /// Chats cannot be saved or loaded until this is repaired.
    Failed,
}

impl Check {
    pub(super) fn warning(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, status: CheckStatus::Warning, detail: detail.into() }
    }

    /// Passes with the detail given, or fails with the error.
    pub(super) fn required(name: &'static str, outcome: Result<impl Into<String>>) -> Self {
        match outcome {
            Ok(detail) => Self { name, status: CheckStatus::Passed, detail: detail.into() },
            Err(error) => Self { name, status: CheckStatus::Failed, detail: error.to_string() },
        }
    }

    /// Passes with the detail given, or warns with the error.
    pub(super) fn optional(name: &'static str, outcome: Result<impl Into<String>>) -> Self {
        match outcome {
            Err(error) => Self::warning(name, error.to_string()),
            passed => Self::required(name, passed),
        }
    }
}
