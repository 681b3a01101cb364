use serde::{Deserialize, Serialize};

use crate::{Json, Message};

/// Which chat a call is about. A plain chat id converts into one.
///
/// ```
/// let scope = chatsnap::Scope::new("chat-1").with_tenant("acme");
/// assert_eq!(scope.tenant.as_deref(), Some("acme"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    /// Any text of 1 to 1,024 bytes.
    pub chat_id: String,
    /// Chats of different tenants are different chats. Any text of 1 to 1,024 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// Whatever the application passes along, for a storage of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_data: Option<Json>,
}

impl Scope {
    /// A chat that has no tenant.
    pub fn new(chat_id: impl Into<String>) -> Self {
        Self { chat_id: chat_id.into(), tenant: None, client_data: None }
    }

    /// The chat of that id that belongs to `tenant`.
    #[must_use]
    pub fn with_tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// Adds the application's data.
    #[must_use]
    pub fn with_client_data(self, client_data: Json) -> Self {
        Self { client_data: Some(client_data), ..self }
    }
}

impl From<&str> for Scope {
    fn from(chat_id: &str) -> Self {
        Self::new(chat_id)
    }
}

impl From<String> for Scope {
    fn from(chat_id: String) -> Self {
        Self::new(chat_id)
    }
}

/// What started a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Trigger {
    /// The user sent a message.
    #[default]
    SubmitMessage,
    /// The user asked for the answer again.
    RegenerateMessage,
    /// An edit outside a turn, such as an undo.
    Action,
    /// A turn that an action asked for.
    ActionTurn,
}

/// The chat and the run that a save belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", from = "FlatContext")]
#[non_exhaustive]
pub struct SaveContext {
    /// The chat.
    #[serde(flatten)]
    pub scope: Scope,
    /// The run's turn, from 0.
    pub turn: u64,
    /// What started the turn.
    pub trigger: Trigger,
    /// The run.
    pub run_id: String,
}

impl SaveContext {
    /// The first turn of a new run with a random id.
    pub fn new(scope: impl Into<Scope>) -> Self {
        let run_id = format!("run_{}", uuid::Uuid::new_v4().simple());
        Self { scope: scope.into(), turn: 0, trigger: Trigger::default(), run_id }
    }
}

/// serde buffers flattened fields as values, which raw JSON does not survive.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FlatContext {
    chat_id: String,
    tenant: Option<String>,
    client_data: Option<Json>,
    turn: u64,
    trigger: Trigger,
    run_id: String,
}

impl From<FlatContext> for SaveContext {
    fn from(
        FlatContext { chat_id, tenant, client_data, turn, trigger, run_id }: FlatContext,
    ) -> Self {
        Self { scope: Scope { chat_id, tenant, client_data }, turn, trigger, run_id }
    }
}

/// What [`load_context`](crate::TranscriptStorage::load_context) is told about the turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ContextEvent {
    /// The run's turn, from 0.
    pub turn: u64,
    /// What started the turn.
    pub trigger: Trigger,
    /// The user's messages that are waiting for an answer.
    pub incoming_messages: Vec<Message>,
    /// The transcript before them.
    pub previous_messages: Vec<Message>,
    /// Whether this run continues a chat that an earlier one began.
    pub continuation: bool,
}
