//! What a Rust agent holds.

mod state;
mod working;

use std::{collections::HashSet, fmt, sync::Arc};

use self::working::Working;
use crate::{
    Change, Changeset, ContextEvent, Cursors, Entry, Error, ErrorKind, Json, Message, Reason,
    Result, Role, SaveContext, Scope, Shadow, SnapshotStorage, Transcript, TranscriptStorage,
    Trigger, Writer,
    transcript::shape::{self, continues, is_blank_answer, settle_partial},
};

/// One chat, as an agent holds it. Edits happen in memory; [`save`](Self::save) makes them durable.
///
/// ```
/// use chatsnap::{Conversation, Message, SnapshotStorage};
///
/// # #[tokio::main] async fn main() -> chatsnap::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let storage = SnapshotStorage::open(folder.path().to_str().unwrap())?;
/// let mut chat = Conversation::open_in(storage.clone(), "chat-1").await?;
/// chat.append(Message::user("Hello"));
/// chat.append(Message::assistant("Hello to you"));
/// chat.save().await?;
///
/// let later = Conversation::open_in(storage, "chat-1").await?;
/// assert_eq!(later.entries(), chat.entries());
/// # Ok(()) }
/// ```
pub struct Conversation {
    storage: Arc<dyn TranscriptStorage>,
    context: SaveContext,
    continuation: bool,
    transcript: Working,
    /// The ids that a partial may have, which spares an append from searching the chat.
    partial_ids: HashSet<String>,
    cursors: Cursors,
    shadow: Shadow,
    writer: Writer,
    /// Whether there may be anything that the storage does not have.
    unsaved: bool,
}

impl Conversation {
    /// Opens a chat in the [`SnapshotStorage`] that `CHATSNAP_URL` names. To hold many chats, share
    /// one storage through [`open_in`](Self::open_in).
    pub async fn open(scope: impl Into<Scope>) -> Result<Self> {
        Self::open_in(SnapshotStorage::from_env()?, scope).await
    }

    /// Opens a chat in any storage, or in an `Arc` of one. A new chat is empty; a failed load is an
    /// error.
    pub async fn open_in(
        storage: impl TranscriptStorage + 'static,
        scope: impl Into<Scope>,
    ) -> Result<Self> {
        let context = SaveContext::new(scope);
        let mut writer = Writer::new();
        let loaded = storage.load(&context.scope, &mut writer).await;
        let loaded = loaded.map_err(|error| error.in_chat(&context.scope.chat_id))?;
        let mut chat = Self {
            storage: Arc::new(storage),
            context,
            continuation: !loaded.is_empty(),
            partial_ids: loaded
                .non_final_ids()
                .into_iter()
                .filter(|id| !id.is_empty())
                .map(Into::into)
                .collect(),
            shadow: Shadow::new(Arc::clone(&loaded.transcript)),
            transcript: Working::new(loaded.transcript),
            cursors: loaded.cursors,
            writer,
            unsaved: false,
        };
        // A merge can keep a state and remove the messages that it covers.
        chat.discard_state_beyond(chat.entries().len());
        Ok(chat)
    }

    /// Which chat this is.
    pub fn scope(&self) -> &Scope {
        &self.context.scope
    }

    /// The entries, oldest first. Other writers' messages show when the chat is next opened.
    pub fn entries(&self) -> &[Entry] {
        &self.transcript.entries
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> + ExactSizeIterator {
        self.entries().iter().map(|entry| &entry.message)
    }

    /// Adds a finished message. It takes the place of a partial answer with the same id. An answer
    /// that holds nothing is not kept.
    pub fn append(&mut self, message: Message) {
        if !is_blank_answer(&message) {
            self.put(Entry::finished(message));
        }
    }

    /// Adds or updates an answer that was cut short, less its tool calls that have no result. If
    /// that leaves nothing, it is not kept. It stays partial until it is appended or edited.
    /// It replaces a finished answer only if it goes on from it.
    pub fn append_partial(&mut self, answer: Message) {
        if let Some(answer) = settle_partial(answer) {
            self.put(Entry::partial(answer));
        }
    }

    /// Replaces the newest message that has the same id, in place.
    pub fn edit(&mut self, message: Message) -> Result<()> {
        let at = self.position(message.id())?;
        if self.entries()[at].message != message {
            self.transcript_mut().entries[at] = Entry::finished(message);
        }
        Ok(())
    }

    /// Adds a message that arrived during the newest answer, before that answer. It never comes
    /// between a tool call and its result.
    pub fn steer(&mut self, message: Message) {
        let at = shape::answer_start(self.entries());
        self.transcript_mut().entries.insert(at, Entry::finished(message));
    }

    /// Removes the last turn: the newest message that a person wrote, and all that follows. False
    /// if there is none.
    pub fn undo(&mut self) -> bool {
        self.last_question().inspect(|&at| self.roll_back(at, Trigger::Action)).is_some()
    }

    /// Removes the newest answer, to make way for another. False if there is no user message.
    pub fn regenerate(&mut self) -> bool {
        self.last_question()
            .inspect(|&at| self.roll_back(at + 1, Trigger::RegenerateMessage))
            .is_some()
    }

    /// Removes everything after the message `id`.
    pub fn truncate_after(&mut self, id: &str) -> Result<()> {
        self.position(id).map(|at| self.roll_back(at + 1, Trigger::Action))
    }

    /// Removes every message and the state. The cursors stay.
    pub fn clear(&mut self) {
        self.clear_state();
        self.roll_back(0, Trigger::Action);
        self.writer.start_over();
    }

    /// The model's private context, as it was set.
    pub fn state(&self) -> Option<Json> {
        let stored = self.transcript.state.as_ref()?;
        Some(state::unwrap(stored).map_or_else(|| stored.clone(), |(_, state)| state))
    }

    /// The last message that the state covers, if it was set with one.
    pub fn state_through(&self) -> Option<String> {
        state::unwrap(self.transcript.state.as_ref()?).map(|(id, _)| id)
    }

    /// Sets a state that no undo affects.
    pub fn set_state(&mut self, state: Json) {
        self.transcript_mut().state = state.non_null();
    }

    /// Sets a state, such as a summary, that covers the messages up to and including `id`. It is
    /// discarded when that message is rolled back.
    pub fn set_state_through(&mut self, state: Json, id: &str) -> Result<()> {
        self.position(id).map(|_| self.set_state(state::wrap(&state, id)))
    }

    /// Removes the state.
    pub fn clear_state(&mut self) {
        self.transcript_mut().state = None;
    }

    /// The stream positions that the transcript accounts for.
    pub fn cursors(&self) -> &Cursors {
        &self.cursors
    }

    /// Moves the cursors. One that is `None` stays where it is.
    pub fn set_cursors(&mut self, cursors: Cursors) {
        self.cursors = cursors.or(&self.cursors);
        self.unsaved = true;
    }

    /// The messages that the model should see: what the storage's
    /// [`load_context`](TranscriptStorage::load_context) returns, or else the transcript.
    pub async fn context(&self) -> Result<Vec<Message>> {
        let mut previous_messages = shape::without_stranded_reasoning(self.messages());
        let is_question = |message: &&Message| message.role() == Some(Role::User);
        let waiting = previous_messages.iter().rev().take_while(is_question).count();
        let incoming_messages = previous_messages.split_off(previous_messages.len() - waiting);
        let SaveContext { turn, trigger, .. } = self.context;
        let mut event = ContextEvent {
            turn,
            trigger,
            incoming_messages,
            previous_messages,
            continuation: self.continuation,
        };
        let decided = self
            .storage
            .load_context(self.scope(), &event)
            .await
            .map_err(|error| self.named(error))?;
        Ok(decided.unwrap_or_else(|| {
            event.previous_messages.append(&mut event.incoming_messages);
            event.previous_messages
        }))
    }

    /// Stores what has changed, if anything has. After a failure, or if this future is dropped,
    /// nothing is lost: the changes fold into the next save.
    pub async fn save(&mut self) -> Result<()> {
        if !self.unsaved {
            return Ok(());
        }
        let changes = self.shadow.begin(&self.transcript);
        let reason = reason(&changes, self.entries());
        let (transcript, cursors) = (Arc::clone(&self.transcript), self.cursors.clone());
        let changeset = Changeset { reason, changes, transcript, cursors };
        if reason == Reason::Action {
            self.context.trigger = Trigger::Action;
        }
        let saved = self.storage.save(&self.context, &changeset, &mut self.writer).await;
        saved.map_err(|error| self.named(error))?;
        self.shadow.confirm();
        self.transcript.release();
        self.unsaved = false;
        self.context.turn += u64::from(matches!(reason, Reason::TurnComplete | Reason::TurnError));
        self.context.trigger = Trigger::SubmitMessage;
        Ok(())
    }

    fn transcript_mut(&mut self) -> &mut Transcript {
        self.unsaved = true;
        self.transcript.make_mut()
    }

    fn put(&mut self, entry: Entry) {
        let is_same = |old: &Entry| {
            old.id() == entry.id() && shape::is_same_kind(&old.message, &entry.message)
        };
        let partial = self
            .partial_ids
            .contains(entry.id())
            .then(|| self.entries().iter().rposition(|old| !old.is_final && is_same(old)));
        let mut replaced = partial.flatten();
        if !entry.is_final && !entry.id().is_empty() {
            if let Some(newest) = self.entries().last().filter(|old| old.is_final && is_same(old)) {
                if !continues(&newest.message, &entry.message) {
                    return;
                }
                replaced = Some(self.entries().len() - 1);
            }
            self.partial_ids.insert(entry.id().to_owned());
        }
        match replaced {
            Some(at) => self.transcript_mut().entries[at] = entry,
            None => self.transcript_mut().entries.push(entry),
        }
        if self.context.trigger == Trigger::Action {
            self.context.trigger = Trigger::SubmitMessage;
        }
    }

    fn roll_back(&mut self, len: usize, trigger: Trigger) {
        self.discard_state_beyond(len);
        self.transcript_mut().entries.truncate(len);
        self.context.trigger = trigger;
    }

    /// Discards a state that covers more than the first `len` entries.
    fn discard_state_beyond(&mut self, len: usize) {
        if self.state_through().is_some_and(|id| !self.position(&id).is_ok_and(|at| at < len)) {
            self.clear_state();
        }
    }

    fn last_question(&self) -> Option<usize> {
        self.messages().rposition(|message| message.role() == Some(Role::User))
    }

    fn position(&self, id: &str) -> Result<usize> {
        let found = self.entries().iter().rposition(|entry| !id.is_empty() && entry.id() == id);
        found.ok_or_else(|| {
            self.named(ErrorKind::NotFound.because(format!("it has no message {id:?}")))
        })
    }

    fn named(&self, error: Error) -> Error {
        error.in_chat(&self.scope().chat_id)
    }
}

/// Tells a turn from an edit by whether the save ends in a new message.
fn reason(changes: &[Change], entries: &[Entry]) -> Reason {
    let is_put = |last: &&Entry| {
        changes
            .iter()
            .any(|change| matches!(change, Change::Put { message, .. } if *message == last.message))
    };
    match (entries.last().filter(is_put), changes) {
        (Some(last), _) if !last.is_final => Reason::TurnError,
        (Some(last), _) if last.message.role() == Some(Role::User) => Reason::TurnStart,
        (Some(_), _) => Reason::TurnComplete,
        (None, [Change::State { value: Some(_) }]) => Reason::Compaction,
        (None, _) => Reason::Action,
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut chat = f.debug_struct("Conversation");
        chat.field("scope", self.scope())
            .field("entries", &self.entries().len())
            .finish_non_exhaustive()
    }
}
