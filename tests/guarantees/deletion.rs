//! A live writer brings nothing of a deleted chat back.

use chatsnap::{Erasure, Force, SnapshotStorage};

use crate::{
    conflicts::cancel,
    harness::{CHAT, Disk, KEY, Rig, Run, load, stored_state},
    support::{Action, Server, on_servers},
};

on_servers!(
    a_deleted_chat_leaves_no_content_and_its_writer_adds_only_what_is_new,
    an_unconfirmed_save_stays_deleted_although_its_writer_has_shrunk,
);

async fn delete(storage: &SnapshotStorage) {
    assert_eq!(storage.delete(&CHAT.into(), Force::No).await.unwrap(), Erasure::Erased);
}

/// A writer that has saved `words` with a summary, in a chat that was then deleted.
async fn bereft(words: &str) -> (Disk, Run) {
    let disk = Disk::new();
    let mut run = Run::blind(&disk.storage);
    run.with_state(r#""secret""#).save(words).await;
    delete(&disk.storage).await;
    (disk, run)
}

async fn a_deleted_chat_leaves_no_content_and_its_writer_adds_only_what_is_new(server: Server) {
    let rig = Rig::new(server).await;
    let mut run = Run::blind(&rig.storage);
    run.with_state(r#""secret summary""#).at(1).save("secret1 secret2").await;
    delete(&rig.storage).await;
    assert!(load(&rig.storage).await.is_empty());

    let holds_secret = async || {
        let blob = rig.bucket.get(KEY).await.unwrap();
        let document = zstd::decode_all(&blob[..]).unwrap();
        String::from_utf8_lossy(&[blob, document].concat()).contains("secret")
    };
    assert!(!holds_secret().await);
    assert!(rig.bucket.versions(KEY).await.len() <= 1);
    for (new, state) in [("u2", r#""secret summary""#), ("u2 a2", r#""secret, and more""#)] {
        run.with_state(state).save(&format!("secret1 secret2 {new}")).await;
        assert_eq!(rig.stored().await, new);
        assert!(!holds_secret().await);
    }
}

#[tokio::test]
async fn neither_an_edit_nor_a_partial_that_finishes_returns() {
    let (disk, mut run) = bereft("u0 u1 a1?").await;
    for (mine, expected) in
        [("u0 u1' a1 u2", "u2"), ("u1' a1 u2", "u2"), ("u1'' a1' u2 a2", "u2 a2")]
    {
        run.save(mine).await;
        assert_eq!(
            (disk.stored().await.as_str(), stored_state(&disk.storage).await.as_str()),
            (expected, "null")
        );
    }
}

#[tokio::test]
async fn a_writer_that_never_meets_the_tombstone_brings_nothing_back() {
    let (disk, mut run) = bereft("u1 a1?").await;
    Run::open(&disk.storage).await.save("x1").await;
    run.save("u1 a1 u2").await;
    assert_eq!(disk.stored().await, "x1 u2");
}

#[tokio::test]
async fn a_summary_stays_out_after_the_messages_that_it_tells_of_are_dropped() {
    let (disk, mut run) = bereft("u1 a1").await;
    run.save("u1 a1 u2").await;
    run.with_state(r#""secret, and u2""#).save("u2 a2").await;
    assert_eq!(stored_state(&disk.storage).await, "null");

    run.with_state("null").save("u2 a2 u3").await;
    run.with_state(r#""fresh""#).save("u2 a2 u3 a3").await;
    assert_eq!(stored_state(&disk.storage).await, r#""fresh""#);
}

#[tokio::test]
async fn a_writer_that_starts_over_may_use_the_same_ids() {
    let (disk, mut run) = bereft("u1 a1").await;
    run.with_state("null").save("u1'").await;
    run.with_state(r#""fresh""#).save("u1' a1'").await;
    assert_eq!(disk.stored().await, "u1' a1'");
    assert_eq!(stored_state(&disk.storage).await, r#""fresh""#);
}

#[tokio::test]
async fn a_shrunk_writer_does_not_put_a_deleted_message_over_a_new_one_with_its_id() {
    let (disk, mut run) = bereft("u1 a1").await;
    run.writer.shrink();
    Run::open(&disk.storage).await.save("u1'").await;
    run.save("u1 a1 u2").await;
    assert_eq!(disk.stored().await, "u1' u2");
}

#[tokio::test]
async fn a_writer_goes_on_as_before_in_a_chat_that_was_deleted_and_put_back() {
    let disk = Disk::new();
    let mut run = Run::blind(&disk.storage);
    run.with_state("[1]").save("u1 a1").await;
    let backup = load(&disk.storage).await;
    delete(&disk.storage).await;
    disk.storage.import(&CHAT.into(), &backup, Force::No).await.unwrap();
    run.with_state("[1,2]").save("u1' a1 u2").await;
    assert_eq!(disk.stored().await, "u1' a1 u2");
    assert_eq!(stored_state(&disk.storage).await, "[1,2]");
}

async fn an_unconfirmed_save_stays_deleted_although_its_writer_has_shrunk(server: Server) {
    let rig = Rig::with(server, "u1").await;
    let mut run = Run::open(&rig.storage).await;
    cancel(&rig, &mut run, "u1 a1", Action::HoldReply).await;
    run.writer.shrink();
    delete(&rig.storage).await;
    run.save("u1 a1 u2").await;
    assert_eq!(rig.stored().await, "u2");
}
