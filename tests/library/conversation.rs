//! What a Rust agent holds, on the row-style storage and on the snapshot storage.

use std::sync::{Arc, Mutex};

use chatsnap::{
    Change, Changeset, ContextEvent, Conversation, Cursors, Entry, Error, ErrorKind, Json,
    MemoryStorage, Message, Page, PageOptions, Reason, Result, Role, SaveContext, Scope, Snapshot,
    TranscriptStorage, Trigger, Writer, async_trait,
};

use crate::{folder, ids, message};

type Storage = Arc<dyn TranscriptStorage>;

/// Runs `test` on a chat of `u1 a1 u2 a2` in each kind of storage.
async fn on_both(test: impl AsyncFn(Conversation, Storage)) {
    let (_folder, snapshots) = folder();
    for storage in [Arc::new(MemoryStorage::new()) as Storage, Arc::new(snapshots)] {
        let mut chat = Conversation::open_in(storage.clone(), "chat").await.unwrap();
        for id in ["u1", "a1", "u2", "a2"] {
            chat.append(message(id));
        }
        test(restart(chat, &storage).await, storage).await;
    }
}

async fn restart(mut chat: Conversation, storage: &Storage) -> Conversation {
    chat.save().await.unwrap();
    let reopened = Conversation::open_in(storage.clone(), "chat").await.unwrap();
    assert_eq!(reopened.entries(), chat.entries());
    reopened
}

fn answer(parts: &str) -> Message {
    Message::parse(&format!(r#"{{"id":"a3","role":"assistant","parts":[{parts}]}}"#)).unwrap()
}

#[tokio::test]
async fn undo_regenerate_and_clear_last() {
    on_both(async |mut chat, storage| {
        assert!(chat.regenerate());
        chat.append(message("a2b"));
        let mut chat = restart(chat, &storage).await;
        assert_eq!(ids(chat.messages()), "u1 a1 u2 a2b");
        assert!(chat.undo());
        let mut chat = restart(chat, &storage).await;
        assert_eq!(ids(chat.messages()), "u1 a1");
        chat.set_state(Json::parse("1").unwrap());
        chat.clear();
        let mut chat = restart(chat, &storage).await;
        assert_eq!((chat.entries().len(), chat.state()), (0, None));
        assert!(!chat.undo() && !chat.regenerate());
    })
    .await;
}

#[tokio::test]
async fn an_edit_keeps_its_place_and_steering_goes_before_the_answer() {
    on_both(async |mut chat, storage| {
        chat.edit(Message::new("u1", Role::User, "edited")).unwrap();
        chat.steer(message("s1"));
        assert_eq!(chat.edit(message("unknown")).unwrap_err().kind(), ErrorKind::NotFound);
        let chat = restart(chat, &storage).await;
        assert_eq!(ids(chat.messages()), "u1 a1 u2 s1 a2");
        assert_eq!(chat.entries()[0].message.text(), "edited");
    })
    .await;
}

#[tokio::test]
async fn a_partial_stays_partial_across_restarts_until_it_changes() {
    on_both(async |mut chat, storage| {
        let partial = answer(r#"{"type":"text","text":"par"}"#);
        chat.append_partial(partial.clone());
        let mut chat = restart(chat, &storage).await;
        chat.append(message("u4"));
        chat.edit(partial.clone()).unwrap();
        let mut chat = restart(chat, &storage).await;
        assert_eq!(chat.entries()[4], Entry::partial(partial));
        chat.append(message("a3"));
        let chat = restart(chat, &storage).await;
        assert_eq!(chat.entries()[4..], [message("a3"), message("u4")].map(Entry::finished));
    })
    .await;
}

#[tokio::test]
async fn a_partial_loses_its_open_tool_calls_and_nothing_else() {
    on_both(async |mut chat, storage| {
        let kept = r#"{"type":"text","text":"cut \ud83d"},{"type":"tool-a","state":"output-available","output":1.10}"#;
        let open = r#"{"type":"tool-b","state":"input-available"},{"type":"dynamic-tool","state":"input-streaming"}"#;
        chat.append_partial(answer(&format!("{kept},{open}")));
        assert_eq!(restart(chat, &storage).await.entries()[4], Entry::partial(answer(kept)));
    })
    .await;
}

#[tokio::test]
async fn an_empty_answer_is_not_saved() {
    on_both(async |mut chat, storage| {
        chat.append(answer(""));
        chat.append(Message::assistant(""));
        chat.append_partial(answer(
            r#"{"type":"step-start"},{"type":"tool-b","state":"input-available"}"#,
        ));
        assert_eq!(ids(restart(chat, &storage).await.messages()), "u1 a1 u2 a2");
    })
    .await;
}

#[tokio::test]
async fn state_goes_when_a_rollback_crosses_the_id_that_it_covers() {
    on_both(async |mut chat, storage| {
        let summary = Json::parse(r#"{"summary":1.10}"#).unwrap();
        chat.set_state_through(summary.clone(), "a1").unwrap();
        let mut chat = restart(chat, &storage).await;
        chat.undo();
        let mut chat = restart(chat, &storage).await;
        assert_eq!((chat.state(), chat.state_through().as_deref()), (Some(summary), Some("a1")));
        chat.regenerate();
        chat.append(message("a1"));
        assert_eq!(restart(chat, &storage).await.state(), None);
    })
    .await;
}

#[tokio::test]
async fn a_cursor_that_is_not_given_stays() {
    on_both(async |mut chat, storage| {
        chat.set_cursors(Cursors {
            last_out_event_id: Some("1".into()),
            last_in_event_id: Some("2".into()),
        });
        let mut chat = restart(chat, &storage).await;
        chat.set_cursors(Cursors { last_out_event_id: Some("3".into()), last_in_event_id: None });
        let expected =
            Cursors { last_out_event_id: Some("3".into()), last_in_event_id: Some("2".into()) };
        assert_eq!(*restart(chat, &storage).await.cursors(), expected);
    })
    .await;
}

#[tokio::test]
async fn each_save_says_why_and_in_which_turn() {
    let storage = Arc::new(MemoryStorage::new());
    let mut chat = Conversation::open_in(storage.clone(), "chat").await.unwrap();
    let edits: [fn(&mut Conversation); 6] = [
        |chat| chat.append(message("u1")),
        |chat| chat.append(message("a1")),
        |_| {},
        |chat| {
            chat.regenerate();
            chat.append_partial(message("a1b"));
        },
        |chat| chat.set_state(Json::parse("1").unwrap()),
        |chat| assert!(chat.undo()),
    ];
    for edit in edits {
        edit(&mut chat);
        chat.save().await.unwrap();
    }
    let saves: Vec<_> =
        storage.saves().into_iter().map(|(at, save)| (at.turn, at.trigger, save.reason)).collect();
    assert_eq!(
        saves,
        [
            (0, Trigger::SubmitMessage, Reason::TurnStart),
            (0, Trigger::SubmitMessage, Reason::TurnComplete),
            (1, Trigger::RegenerateMessage, Reason::TurnError),
            (2, Trigger::SubmitMessage, Reason::Compaction),
            (2, Trigger::Action, Reason::Action),
        ]
    );
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Outage {
    #[default]
    None,
    Down,
    RepliesAreLost,
}

/// Shows the model the last two messages, and fails on request.
#[derive(Default)]
struct Custom {
    rows: MemoryStorage,
    outage: Mutex<Outage>,
}

impl Custom {
    fn fail_during(&self, outage: Outage) -> Result<()> {
        if *self.outage.lock().unwrap() == outage {
            Err(Error::other("it is down"))
        } else {
            Ok(())
        }
    }
}

#[async_trait]
impl TranscriptStorage for Custom {
    async fn load(&self, scope: &Scope, writer: &mut Writer) -> Result<Snapshot> {
        self.fail_during(Outage::Down)?;
        self.rows.load(scope, writer).await
    }

    async fn load_page(&self, scope: &Scope, options: &PageOptions) -> Result<Page> {
        self.rows.load_page(scope, options).await
    }

    async fn save(
        &self,
        context: &SaveContext,
        changeset: &Changeset,
        writer: &mut Writer,
    ) -> Result<()> {
        self.fail_during(Outage::Down)?;
        self.rows.save(context, changeset, writer).await?;
        self.fail_during(Outage::RepliesAreLost)
    }

    async fn load_context(&self, _: &Scope, event: &ContextEvent) -> Result<Option<Vec<Message>>> {
        Ok(Some(
            event
                .previous_messages
                .last()
                .into_iter()
                .chain(&event.incoming_messages)
                .cloned()
                .collect(),
        ))
    }
}

#[tokio::test]
async fn a_failed_load_is_an_error_that_names_the_chat() {
    let storage = Custom { outage: Mutex::new(Outage::Down), ..Custom::default() };
    let error = Conversation::open_in(storage, "c\n1").await.unwrap_err();
    assert_eq!(error.to_string(), r#"chat "c\n1": the storage failed; see this error's source"#);
}

#[tokio::test]
async fn a_failed_save_folds_into_the_next() {
    let storage = Arc::new(Custom::default());
    let mut chat = Conversation::open_in(storage.clone(), "chat").await.unwrap();
    for (id, outage) in [("u1", Outage::Down), ("a1", Outage::None), ("u2", Outage::RepliesAreLost)]
    {
        *storage.outage.lock().unwrap() = outage;
        chat.append(message(id));
        assert_eq!(chat.save().await.is_ok(), outage == Outage::None);
    }
    assert_eq!(
        storage.rows.saves()[0].1.changes,
        ["u1", "a1"].map(|id| Change::from(Entry::finished(message(id))))
    );

    *storage.outage.lock().unwrap() = Outage::None;
    chat.undo();
    assert_eq!(ids(restart(chat, &(storage as Storage)).await.messages()), "u1 a1");
}

#[tokio::test]
async fn the_context_is_the_storages_if_it_has_one_and_else_the_transcript() {
    for (storage, expected) in [
        (Arc::new(Custom::default()) as Storage, "a1 u2"),
        (Arc::new(MemoryStorage::new()), "u1 a1 u2"),
    ] {
        let mut chat = Conversation::open_in(storage, "chat").await.unwrap();
        for id in ["u1", "a1", "u2"] {
            chat.append(message(id));
        }
        assert_eq!(ids(&chat.context().await.unwrap()), expected);
    }
}

#[tokio::test]
async fn a_partial_replaces_a_finished_answer_only_by_going_on_from_it() {
    on_both(async |mut chat, storage| {
        chat.append_partial(Message::new("a2", Role::Assistant, "a"));
        assert_eq!(chat.entries()[3..], [Entry::finished(message("a2"))]);
        let longer = Message::new("a2", Role::Assistant, "a2, and then");
        chat.append_partial(longer.clone());
        assert_eq!(restart(chat, &storage).await.entries()[3..], [Entry::partial(longer)]);
    })
    .await;
}

#[tokio::test]
async fn state_goes_with_the_last_of_a_repeated_id() {
    let (_folder, storage) = folder();
    let mut chat = Conversation::open_in(storage, "chat").await.unwrap();
    for id in ["u1", "a", "u2", "a"] {
        chat.append(message(id));
    }
    chat.set_state_through(Json::parse("1").unwrap(), "a").unwrap();
    chat.undo();
    assert_eq!((ids(chat.messages()).as_str(), chat.state()), ("u1 a", None));
}

#[tokio::test]
async fn a_row_store_refuses_a_repeated_id_and_keeps_what_it_has() {
    let storage = Arc::new(MemoryStorage::new());
    let mut chat = Conversation::open_in(storage.clone(), "chat").await.unwrap();
    chat.append(message("u1"));
    chat.save().await.unwrap();
    chat.append(Message::new("u1", Role::User, "another"));
    assert_eq!(chat.save().await.unwrap_err().kind(), ErrorKind::Invalid);
    let stored = Conversation::open_in(storage, "chat").await.unwrap();
    assert_eq!(stored.entries(), [Entry::finished(message("u1"))]);
}

#[tokio::test]
async fn reopening_shows_other_writers_and_stops_at_a_deletion() -> chatsnap::Result<()> {
    let storage = chatsnap::SnapshotStorage::open("memory://")?;
    let first = Conversation::open_in(storage.clone(), "reopened").await?;
    let mut other = first.reopen().await?;
    other.append(Message::user("Hello"));
    other.save().await?;
    let seen = first.reopen().await?;
    assert_eq!(seen.entries(), other.entries());

    storage.delete(first.scope(), chatsnap::Force::No).await?;
    for chat in [first, other, seen] {
        assert_eq!(chat.reopen().await.unwrap_err().kind(), ErrorKind::Deleted);
    }
    Ok(())
}
