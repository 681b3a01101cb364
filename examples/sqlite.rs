//! Bring your own storage: one SQLite row for each message, checked by the conformance suite.
//!
//!     cargo run --example sqlite

use std::sync::{Arc, Mutex, PoisonError};

use chatsnap::{
    Change, Changeset, Conversation, Cursors, Entry, Error, Json, Message, Page, PageOptions,
    Result, SaveContext, Scope, Snapshot, Transcript, TranscriptStorage, Writer, async_trait,
    conformance,
};
use rusqlite::{Connection, OptionalExtension, Transaction, params};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS chats (
        chat INTEGER PRIMARY KEY, tenant TEXT NOT NULL, chat_id TEXT NOT NULL,
        state TEXT, last_out TEXT, last_in TEXT, UNIQUE (tenant, chat_id));
    CREATE TABLE IF NOT EXISTS messages (
        position INTEGER PRIMARY KEY AUTOINCREMENT, chat INTEGER NOT NULL REFERENCES chats,
        id TEXT NOT NULL, final INTEGER NOT NULL, json TEXT NOT NULL, UNIQUE (chat, id));
    CREATE INDEX IF NOT EXISTS messages_in_order ON messages (chat, position);";

type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone)]
struct SqliteStorage(Arc<Mutex<Connection>>);

impl SqliteStorage {
    fn new(connection: Connection) -> Result<Self> {
        connection.execute_batch(SCHEMA).map_err(Error::other)?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    /// Runs `work` as one transaction, off the async threads.
    async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let connection = Arc::clone(&self.0);
        let task = tokio::task::spawn_blocking(move || -> Outcome<T> {
            let mut connection = connection.lock().unwrap_or_else(PoisonError::into_inner);
            let transaction = connection.transaction()?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        });
        task.await.map_err(Error::other)?.map_err(Error::other)
    }
}

#[async_trait]
impl TranscriptStorage for SqliteStorage {
    async fn load(&self, scope: &Scope, _: &mut Writer) -> Result<Snapshot> {
        let scope = scope.clone();
        self.transact(move |db| {
            let Some((chat, state, cursors)) = find_chat(db, &scope)? else {
                return Ok(Snapshot::default());
            };
            let state = state.as_deref().map(Json::parse).transpose()?;
            Ok(Snapshot::new(Transcript { entries: newest(db, chat, None, None)?, state }, cursors))
        })
        .await
    }

    async fn load_page(&self, scope: &Scope, options: &PageOptions) -> Result<Page> {
        let (scope, before) = (scope.clone(), options.before.clone());
        let limit = options.limit.filter(|&limit| limit > 0);
        self.transact(move |db| {
            let Some((chat, _, cursors)) = find_chat(db, &scope)? else {
                return Ok(Page::default());
            };
            // One row more than the page shows whether there is an earlier page.
            let mut entries = newest(db, chat, before, limit.map(|limit| limit.saturating_add(1)))?;
            let next_cursor = limit.filter(|&limit| entries.len() > limit).map(|_| {
                entries.remove(0);
                entries[0].id().to_owned()
            });
            Ok(Page { entries, cursors, next_cursor })
        })
        .await
    }

    async fn save(
        &self,
        context: &SaveContext,
        changeset: &Changeset,
        _: &mut Writer,
    ) -> Result<()> {
        changeset.transcript.check_distinct_ids()?;
        let (scope, Changeset { changes, cursors, .. }) =
            (context.scope.clone(), changeset.clone());
        self.transact(move |db| {
            let chat = db.query_row(
                "INSERT INTO chats (tenant, chat_id, last_out, last_in) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT DO UPDATE SET last_out = coalesce(?3, last_out), last_in = coalesce(?4, last_in)
                 RETURNING chat",
                params![tenant(&scope), scope.chat_id, cursors.last_out_event_id, cursors.last_in_event_id],
                |row| row.get(0),
            )?;
            for change in &changes {
                apply(db, chat, change)?;
            }
            Ok(())
        })
        .await
    }
}

fn apply(db: &Transaction<'_>, chat: i64, change: &Change) -> rusqlite::Result<usize> {
    match change {
        // The position is set once, so a replaced message keeps its place.
        Change::Put { message, is_final } => db.execute(
            "INSERT INTO messages (chat, id, final, json) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT DO UPDATE SET final = ?3, json = ?4",
            params![chat, message.id(), is_final, message.as_str()],
        ),
        Change::Remove { id } => {
            db.execute("DELETE FROM messages WHERE chat = ?1 AND id = ?2", params![chat, id])
        }
        Change::TruncateAfter { after_id } => db.execute(
            "DELETE FROM messages WHERE chat = ?1
             AND position > (SELECT position FROM messages WHERE chat = ?1 AND id = ?2)",
            params![chat, after_id],
        ),
        Change::State { value } => db.execute(
            "UPDATE chats SET state = ?2 WHERE chat = ?1",
            params![chat, value.as_ref().map(Json::as_str)],
        ),
    }
}

fn find_chat(
    db: &Transaction<'_>,
    scope: &Scope,
) -> rusqlite::Result<Option<(i64, Option<String>, Cursors)>> {
    db.query_row(
        "SELECT chat, state, last_out, last_in FROM chats WHERE tenant = ?1 AND chat_id = ?2",
        params![tenant(scope), scope.chat_id],
        |row| {
            Ok((
                row.get(0)?,
                row.get(1)?,
                Cursors { last_out_event_id: row.get(2)?, last_in_event_id: row.get(3)? },
            ))
        },
    )
    .optional()
}

/// The newest `limit` entries before the message `before`, oldest first.
fn newest(
    db: &Transaction<'_>,
    chat: i64,
    before: Option<String>,
    limit: Option<usize>,
) -> Outcome<Vec<Entry>> {
    let mut query = db.prepare(
        "SELECT final, json, id FROM messages WHERE chat = ?1
         AND (?2 IS NULL OR position < (SELECT position FROM messages WHERE chat = ?1 AND id = ?2))
         ORDER BY position DESC LIMIT ?3",
    )?;
    let limit = limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1);
    let rows = query.query_and_then(params![chat, before, limit], |row| -> Outcome<Entry> {
        // A message whose JSON has no id was given one, which only the row has.
        let message = Message::parse(row.get_ref(1)?.as_str()?)?.with_id(row.get_ref(2)?.as_str()?);
        Ok(Entry { is_final: row.get(0)?, message })
    })?;
    let mut entries = rows.collect::<Outcome<Vec<_>>>()?;
    entries.reverse();
    Ok(entries)
}

fn tenant(scope: &Scope) -> &str {
    scope.tenant.as_deref().unwrap_or_default()
}

#[tokio::main]
async fn main() -> Outcome<()> {
    let storage = SqliteStorage::new(Connection::open_in_memory()?)?;
    conformance::run(&storage).await?;
    println!("The SQLite storage passes the conformance suite.");

    let mut chat = Conversation::open_in(storage.clone(), "demo").await?;
    chat.append(Message::user("Hello"));
    chat.save().await?;
    assert_eq!(Conversation::open_in(storage, "demo").await?.entries(), chat.entries());
    println!("A conversation runs on it.");
    Ok(())
}

#[test]
fn the_sqlite_storage_is_conformant() {
    main().unwrap();
}
