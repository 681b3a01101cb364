use chatsnap::{ErrorKind, Force, Mode, Restored, Selection};
use futures_util::TryStreamExt;

use crate::{
    acme, direct, folder, message_ids, next_second, results, say,
    support::{Server, on_servers},
};

on_servers!(each_chat_goes_back_and_erased_ones_stay_erased);

async fn each_chat_goes_back_and_erased_ones_stay_erased(server: Server) {
    let bucket = server.versioned_bucket().await;
    let storage = direct(&bucket);
    for scope in [acme("a"), "b-damaged".into(), "c-erased".into(), "d-again".into(), "e".into()] {
        say(&storage, scope, "good").await;
    }
    let before = next_second().await;
    next_second().await;
    say(&storage, acme("a"), "bad").await;
    bucket.put("chats/b-damaged.json.zst", "garbage").await;
    for id in ["c-erased", "d-again"] {
        storage.delete(&id.into(), Force::No).await.unwrap();
    }
    say(&storage, "d-again", "new").await;
    say(&storage, "f-new", "new").await;

    let restore = async |mode| results(storage.restore_at(&Selection::All, before, mode)).await;
    let planned = restore(Mode::DryRun).await;
    let Ok(Restored::To(version)) = &planned[0] else { panic!("{planned:?}") };
    let earlier = storage.export_version(&acme("a"), &version.id).await.unwrap();
    assert_eq!(earlier.snapshot.entries().len(), 1);
    assert_eq!(message_ids(&storage, acme("a")).await, ["good", "bad"]);

    assert_eq!(restore(Mode::Apply).await, planned);
    let rest = [Restored::LeftErased, Restored::TooNew, Restored::Unchanged, Restored::TooNew];
    assert_eq!(planned[2..], rest.map(Ok));
    assert_eq!(message_ids(&storage, acme("a")).await, ["good"]);
    assert_eq!(message_ids(&storage, "b-damaged").await, ["good"]);
    assert_eq!(message_ids(&storage, "d-again").await, ["new"]);
    assert_eq!(restore(Mode::Apply).await[..2], [Ok(Restored::Unchanged), Ok(Restored::Unchanged)]);
    assert_eq!(storage.history(&acme("a")).await.unwrap().len(), 3);
}

#[tokio::test]
async fn a_store_without_versions_says_so() {
    let (_folder, storage) = folder();
    let mut outcomes = storage.restore_at(&Selection::All, std::time::UNIX_EPOCH, Mode::Apply);
    assert_eq!(outcomes.try_next().await.unwrap_err().kind(), ErrorKind::Unsupported);
}
