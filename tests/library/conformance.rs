//! The conformance suite passes on every storage here, and fails storages that are broken.

use chatsnap::{
    Change, Changeset, Cursors, MemoryStorage, Message, Page, PageOptions, Result, SaveContext,
    Scope, Snapshot, TranscriptStorage, Writer, async_trait, conformance,
};

use crate::support::{Server, on_servers};

on_servers!(a_bucket_is_conformant);

async fn a_bucket_is_conformant(server: Server) {
    let bucket = server.bucket().await;
    conformance::run(&crate::through(&bucket, bucket.endpoint())).await.unwrap();
}

#[tokio::test]
async fn memory_is_conformant() {
    conformance::run(&MemoryStorage::new()).await.unwrap();
}

#[tokio::test]
async fn a_folder_is_conformant() {
    let (_folder, storage) = crate::folder();
    conformance::run(&storage).await.unwrap();
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    MovesEditsToTheEnd,
    IgnoresRemove,
    IgnoresTruncate,
    NeverClearsState,
    DropsCursors,
    DropsFinalFlags,
    IgnoresBefore,
    RewritesNumbers,
    IgnoresTenants,
    FoldsCase,
}

struct Broken(MemoryStorage, Flaw);

impl Broken {
    fn scope(&self, scope: &Scope) -> Scope {
        match self.1 {
            Flaw::IgnoresTenants => Scope::new(&scope.chat_id),
            Flaw::FoldsCase => Scope { chat_id: scope.chat_id.to_lowercase(), ..scope.clone() },
            _ => scope.clone(),
        }
    }

    fn changes(&self, change: Change) -> Vec<Change> {
        match (self.1, change) {
            (Flaw::IgnoresRemove, Change::Remove { .. })
            | (Flaw::IgnoresTruncate, Change::TruncateAfter { .. })
            | (Flaw::NeverClearsState, Change::State { value: None }) => vec![],
            (Flaw::MovesEditsToTheEnd, Change::Put { message, is_final }) => {
                vec![Change::Remove { id: message.id().into() }, Change::Put { message, is_final }]
            }
            (Flaw::DropsFinalFlags, Change::Put { message, .. }) => {
                vec![Change::Put { message, is_final: true }]
            }
            (Flaw::RewritesNumbers, Change::Put { message, is_final }) => {
                let message = Message::parse(&message.as_str().replace("1.10", "1.1")).unwrap();
                vec![Change::Put { message, is_final }]
            }
            (_, change) => vec![change],
        }
    }
}

#[async_trait]
impl TranscriptStorage for Broken {
    async fn load(&self, scope: &Scope, writer: &mut Writer) -> Result<Snapshot> {
        self.0.load(&self.scope(scope), writer).await
    }

    async fn load_page(&self, scope: &Scope, options: &PageOptions) -> Result<Page> {
        let before = options.before.clone().filter(|_| self.1 != Flaw::IgnoresBefore);
        self.0.load_page(&self.scope(scope), &PageOptions { before, ..*options }).await
    }

    async fn save(
        &self,
        context: &SaveContext,
        changeset: &Changeset,
        writer: &mut Writer,
    ) -> Result<()> {
        let mut changeset = changeset.clone();
        changeset.changes =
            changeset.changes.into_iter().flat_map(|change| self.changes(change)).collect();
        if self.1 == Flaw::DropsCursors {
            changeset.cursors = Cursors::default();
        }
        self.0.save(&SaveContext::new(self.scope(&context.scope)), &changeset, writer).await
    }
}

#[tokio::test]
async fn each_flaw_fails_the_check_that_is_about_it() {
    for (flaw, check) in [
        (Flaw::MovesEditsToTheEnd, "a_put_appends_or_replaces_in_place"),
        (Flaw::IgnoresRemove, "a_remove_goes_by_id"),
        (Flaw::IgnoresTruncate, "a_truncate_drops_what_follows"),
        (Flaw::NeverClearsState, "state_lasts_until_it_is_cleared"),
        (Flaw::DropsCursors, "the_latest_cursors_are_kept"),
        (Flaw::DropsFinalFlags, "a_partial_stays_partial_until_it_is_finished"),
        (Flaw::IgnoresBefore, "pages_run_from_the_newest_back"),
        (Flaw::RewritesNumbers, "messages_come_back_byte_for_byte"),
        (Flaw::IgnoresTenants, "chats_and_tenants_are_kept_apart"),
        (Flaw::FoldsCase, "chats_and_tenants_are_kept_apart"),
    ] {
        let failures = conformance::run(&Broken(MemoryStorage::new(), flaw)).await.unwrap_err();
        assert!(failures.0.iter().any(|failure| failure.check == check), "{flaw:?}: {failures}");
    }
}
