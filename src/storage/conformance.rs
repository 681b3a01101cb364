//! The contract of [`TranscriptStorage`], as checks to run against a storage of your own.
//!
//! ```
//! # #[tokio::main] async fn main() {
//! let storage = chatsnap::MemoryStorage::new();
//! chatsnap::conformance::run(&storage).await.unwrap();
//! # }
//! ```

use std::{fmt, sync::Arc};

use crate::{
    Change, Changeset, Cursors, Entry, Error, Json, Message, Page, PageOptions, Reason, Role,
    SaveContext, Scope, Snapshot, Transcript, TranscriptStorage, Writer, reduce,
};

/// The checks that a storage failed.
#[derive(thiserror::Error)]
#[error("the storage is not conformant:{}", .0.iter().map(|f| format!("\n- {}: {}", f.check, f.cause)).collect::<String>())]
pub struct Failures(pub Vec<Failure>);

impl fmt::Debug for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One failed check.
#[derive(Debug)]
pub struct Failure {
    /// The check's name, which states the behaviour.
    pub check: &'static str,
    /// What the storage did instead.
    pub cause: String,
}

/// Runs every check, each on new chats whose ids begin with `conformance-`. They are left in place.
pub async fn run(storage: &dyn TranscriptStorage) -> Result<(), Failures> {
    let mut failures = Vec::new();
    macro_rules! check {
        ($($name:ident),* $(,)?) => {$(
            let scope = Scope::new(format!("conformance-{}", uuid::Uuid::new_v4()));
            if let Err(Cause(cause)) = $name(Chat::new(storage, scope)).await {
                failures.push(Failure { check: stringify!($name), cause });
            }
        )*};
    }
    check!(
        an_unknown_chat_is_empty,
        a_put_appends_or_replaces_in_place,
        a_remove_goes_by_id,
        a_truncate_drops_what_follows,
        state_lasts_until_it_is_cleared,
        the_latest_cursors_are_kept,
        a_partial_stays_partial_until_it_is_finished,
        a_repeated_save_changes_nothing,
        pages_run_from_the_newest_back,
        messages_come_back_byte_for_byte,
        a_new_writer_continues_the_chat,
        chats_and_tenants_are_kept_apart,
    );
    if failures.is_empty() { Ok(()) } else { Err(Failures(failures)) }
}

async fn an_unknown_chat_is_empty(chat: Chat<'_>) -> Verdict {
    chat.verify().await?;
    expect("the page", chat.page(PageOptions::newest(5)).await?, Page::default())
}

async fn a_put_appends_or_replaces_in_place(mut chat: Chat<'_>) -> Verdict {
    chat.save(puts(["u1", "a1", "u2"])).await?;
    chat.save(vec![Entry::finished(Message::new("a1", Role::Assistant, "edited")).into()]).await
}

async fn a_remove_goes_by_id(mut chat: Chat<'_>) -> Verdict {
    chat.save(puts(["u1", "a1", "u2"])).await?;
    chat.save(vec![remove("a1"), remove("unknown")]).await?;
    chat.save(puts(["a1"])).await?;
    chat.save(vec![remove("u1"), remove("u2"), remove("a1")]).await
}

async fn a_truncate_drops_what_follows(mut chat: Chat<'_>) -> Verdict {
    chat.save(puts(["u1", "a1", "u2", "a2"])).await?;
    chat.save(vec![truncate_after("unknown")]).await?;
    chat.save([vec![truncate_after("u2")], puts(["a2b"])].concat()).await?;
    chat.save(vec![truncate_after("a1")]).await
}

async fn state_lasts_until_it_is_cleared(mut chat: Chat<'_>) -> Verdict {
    chat.save([puts(["u1"]), vec![state(r#"{"v":1,"summary":"so far"}"#)?]].concat()).await?;
    chat.save(puts(["u2"])).await?;
    chat.save(vec![Change::State { value: None }]).await
}

async fn the_latest_cursors_are_kept(mut chat: Chat<'_>) -> Verdict {
    let at = |out: &str, into: &str| Cursors {
        last_out_event_id: Some(out.into()),
        last_in_event_id: Some(into.into()),
    };
    chat.save_at(puts(["u1"]), at("10", "2")).await?;
    chat.save_at(Vec::new(), at("20", "4")).await?;
    chat.save(puts(["u2"])).await?;
    expect("the page's cursors", chat.page(PageOptions::newest(1)).await?.cursors, at("20", "4"))
}

async fn a_partial_stays_partial_until_it_is_finished(mut chat: Chat<'_>) -> Verdict {
    chat.save(vec![Entry::partial(Message::new("a1", Role::Assistant, "par")).into()]).await?;
    chat.save(puts(["u2"])).await?;
    expect(
        "the page's partials",
        chat.page(PageOptions::newest(2)).await?.non_final_ids(),
        vec!["a1"],
    )?;
    chat.save(puts(["a1"])).await
}

async fn a_repeated_save_changes_nothing(mut chat: Chat<'_>) -> Verdict {
    let changes = [puts(["u1", "a1"]), vec![state(r#"{"v":1}"#)?]].concat();
    chat.save(changes.clone()).await?;
    chat.save(changes).await
}

async fn pages_run_from_the_newest_back(mut chat: Chat<'_>) -> Verdict {
    chat.save(puts(["m1", "m2", "m3", "m4", "m5"])).await?;
    for (limit, before, ids, next) in [
        (Some(2), None, "m4 m5", Some("m4")),
        (Some(2), Some("m4"), "m2 m3", Some("m2")),
        (Some(2), Some("m2"), "m1", None),
        (Some(2), Some("m3"), "m1 m2", None),
        (Some(2), Some("unknown"), "", None),
        (Some(0), None, "m1 m2 m3 m4 m5", None),
        (None, Some("m4"), "m1 m2 m3", None),
    ] {
        let options = PageOptions { limit, before: before.map(Into::into) };
        let page = chat.page(options.clone()).await?;
        let found = page.messages().map(Message::id).collect::<Vec<_>>().join(" ");
        expect(
            &format!("{options:?}"),
            (found.as_str(), page.next_cursor.as_deref()),
            (ids, next),
        )?;
    }
    Ok(())
}

async fn messages_come_back_byte_for_byte(mut chat: Chat<'_>) -> Verdict {
    let odd = r#"{"z":"cut \ud83d","id":"odd","n":[1.10,18446744073709551616],"a":"a\u0000b é"}"#;
    chat.save(vec![Entry::finished(Message::parse(odd)?).into(), state(odd)?]).await
}

async fn a_new_writer_continues_the_chat(mut chat: Chat<'_>) -> Verdict {
    chat.save(puts(["u1", "a1", "u2", "a2"])).await?;
    chat.writer = Writer::new();
    chat.context = SaveContext::new(chat.context.scope);
    chat.storage.load(&chat.context.scope, &mut chat.writer).await?;
    chat.save(vec![truncate_after("a1")]).await?;
    chat.save(puts(["u3"])).await
}

async fn chats_and_tenants_are_kept_apart(chat: Chat<'_>) -> Verdict {
    let scope = chat.context.scope.clone();
    let others = [
        Scope::new(scope.chat_id.to_uppercase()),
        scope.clone().with_tenant("a"),
        scope.with_tenant("b"),
    ];
    let mut chats = Vec::from(others.map(|scope| Chat::new(chat.storage, scope)));
    chats.push(chat);
    for (at, chat) in chats.iter_mut().enumerate() {
        chat.save(vec![Entry::finished(Message::new("u1", Role::User, &at.to_string())).into()])
            .await?;
    }
    for chat in &chats {
        chat.verify().await?;
    }
    Ok(())
}

/// A chat under test, and what the storage should hold of it.
struct Chat<'a> {
    storage: &'a dyn TranscriptStorage,
    context: SaveContext,
    writer: Writer,
    expected: Snapshot,
}

impl<'a> Chat<'a> {
    fn new(storage: &'a dyn TranscriptStorage, scope: Scope) -> Self {
        Self {
            storage,
            context: SaveContext::new(scope),
            writer: Writer::new(),
            expected: Snapshot::default(),
        }
    }

    async fn save(&mut self, changes: Vec<Change>) -> Verdict {
        self.save_at(changes, Cursors::default()).await
    }

    /// Saves, then checks that a load gives what the reducer does.
    async fn save_at(&mut self, changes: Vec<Change>, cursors: Cursors) -> Verdict {
        let transcript = reduce(Transcript::clone(&self.expected.transcript), &changes);
        self.expected = Snapshot::new(transcript, cursors.clone().or(&self.expected.cursors));
        let transcript = Arc::clone(&self.expected.transcript);
        let changeset =
            Changeset::new(Reason::TurnComplete, changes, transcript).with_cursors(cursors);
        self.storage.save(&self.context, &changeset, &mut self.writer).await?;
        self.context.turn += 1;
        self.verify().await
    }

    async fn verify(&self) -> Verdict {
        fn texts(chat: &Snapshot) -> Vec<&str> {
            chat.messages().map(Message::as_str).collect()
        }
        let (loaded, expected) =
            (self.storage.load(&self.context.scope, &mut Writer::new()).await?, &self.expected);
        expect("the messages", texts(&loaded), texts(expected))?;
        expect("the partials", loaded.non_final_ids(), expected.non_final_ids())?;
        expect("the state", loaded.state().map(Json::as_str), expected.state().map(Json::as_str))?;
        expect("the cursors", &loaded.cursors, &expected.cursors)
    }

    async fn page(&self, options: PageOptions) -> crate::Result<Page> {
        self.storage.load_page(&self.context.scope, &options).await
    }
}

type Verdict = Result<(), Cause>;

struct Cause(String);

impl From<Error> for Cause {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

fn expect<T: PartialEq + fmt::Debug>(what: &str, found: T, expected: T) -> Verdict {
    if found == expected {
        Ok(())
    } else {
        Err(Cause(format!("{what}: found {found:?}, expected {expected:?}")))
    }
}

fn puts<const N: usize>(ids: [&str; N]) -> Vec<Change> {
    ids.map(|id| Entry::finished(Message::new(id, Role::User, id)).into()).into()
}

fn remove(id: &str) -> Change {
    Change::Remove { id: id.into() }
}

fn truncate_after(id: &str) -> Change {
    Change::TruncateAfter { after_id: id.into() }
}

fn state(json: &str) -> crate::Result<Change> {
    Ok(Change::State { value: Some(Json::parse(json)?) })
}
