//! A deletion fences off the chat's writers.

use chatsnap::{Cursors, Erasure, ErrorKind, Force, Selection, SnapshotStorage};
use futures_util::StreamExt;

use crate::{
    conflicts::cancel,
    harness::{CHAT, Disk, KEY, Rig, Run, cursors, load, stored_state},
    support::{Action, Gate, Server, on_servers},
};

on_servers!(
    a_refused_save_leaves_its_cursors_and_no_content,
    an_unconfirmed_first_save_stays_deleted,
    a_first_save_that_is_sent_again_after_the_deletion_stays_deleted,
    a_first_save_that_a_deletion_overtakes_is_refused,
    a_writer_whose_load_failed_brings_nothing_back,
);

async fn delete(storage: &SnapshotStorage) {
    assert_eq!(storage.delete(&CHAT.into(), Force::No).await.unwrap(), Erasure::Erased);
}

pub async fn assert_refused(run: &mut Run, words: &str) {
    assert_eq!(run.try_save(words).await.unwrap_err().kind(), ErrorKind::Deleted, "{words}");
}

/// A writer that has saved `words` with a summary, in a chat that was then deleted.
async fn bereft(words: &str) -> (Disk, Run) {
    let disk = Disk::new();
    let mut run = Run::blind(&disk.storage);
    run.with_state(r#""secret""#).save(words).await;
    delete(&disk.storage).await;
    (disk, run)
}

async fn a_refused_save_leaves_its_cursors_and_no_content(server: Server) {
    let rig = Rig::new(server).await;
    let mut run = Run::blind(&rig.storage);
    run.with_state(r#""secret summary""#).at(1).save("secret1 secret2").await;
    delete(&rig.direct()).await;
    assert_eq!(load(&rig.direct()).await.cursors, cursors(1));
    assert!(rig.bucket.versions(KEY).await.len() <= 1);

    assert_refused(run.at(2), "secret1 secret2 secret3").await;
    let (chat, blob) = (load(&rig.direct()).await, rig.bucket.get(KEY).await.unwrap());
    assert_eq!((chat.entries().len(), chat.state(), &chat.cursors), (0, None, &cursors(2)));
    let document = zstd::decode_all(&blob[..]).unwrap();
    assert!(!String::from_utf8_lossy(&[blob, document].concat()).contains("secret"));
    assert_eq!(rig.storage.list(&Selection::All).count().await, 0);
}

#[tokio::test]
async fn nothing_that_a_writer_goes_on_to_write_is_stored() {
    let (disk, mut run) = bereft("u1 a1?").await;
    for mine in ["u1 a1", "u1' a1 u2", "u2", ""] {
        assert_refused(&mut run, mine).await;
        assert!(!disk.storage.exists(&CHAT.into()).await.unwrap());
    }
}

#[tokio::test]
async fn a_writer_that_had_no_state_stores_no_summary() {
    let disk = Disk::with("u1 a1").await;
    let mut run = Run::open(&disk.storage).await;
    delete(&disk.storage).await;
    assert_refused(run.with_state(r#""summary""#), "u1 a1").await;
    assert_eq!(stored_state(&disk.storage).await, "null");
}

#[tokio::test]
async fn a_writer_that_never_meets_the_tombstone_is_refused() {
    let (disk, mut run) = bereft("u1 a1?").await;
    run.writer.shrink();
    Run::open(&disk.storage).await.at(5).save("x1").await;
    assert_refused(run.at(2), "u1 a1 u2").await;
    assert_eq!(
        (disk.stored().await.as_str(), load(&disk.storage).await.cursors),
        ("x1", cursors(5))
    );
}

#[tokio::test]
async fn a_writer_that_opened_no_chat_is_refused_after_a_deletion() {
    let disk = Disk::new();
    // First a missing key, then a tombstone.
    for _ in 0..2 {
        let mut run = Run::open(&disk.storage).await;
        disk.storage.delete(&CHAT.into(), Force::No).await.unwrap();
        assert_refused(&mut run, "u1 a1").await;
    }
}

#[tokio::test]
async fn a_writer_starts_over_by_loading_or_by_saving_nothing() {
    for loads in [false, true] {
        let (disk, mut run) = bereft("u1 a1").await;
        assert_refused(&mut run, "u1 a1 u2").await;
        if loads {
            run.load().await.unwrap();
        } else {
            run.with_state("null").save("").await;
        }
        assert!(!disk.storage.exists(&CHAT.into()).await.unwrap());
        run.with_state(r#""fresh""#).save("u1' a1'").await;
        assert_eq!(disk.stored().await, "u1' a1'");
        assert_eq!(stored_state(&disk.storage).await, r#""fresh""#);
    }
}

#[tokio::test]
async fn a_new_writer_begins_a_new_chat_at_the_deleted_ones_cursors() {
    let disk = Disk::new();
    Run::blind(&disk.storage).at(3).save("u1 a1").await;
    delete(&disk.storage).await;
    Run::blind(&disk.storage).save("x1").await;
    assert_eq!(
        (disk.stored().await.as_str(), load(&disk.storage).await.cursors),
        ("x1", cursors(3))
    );
}

#[tokio::test]
async fn a_tombstone_has_one_length_whatever_its_cursors_and_however_many_have_written() {
    for len in [0, 64, 65, 5000] {
        let disk = Disk::new();
        let cursor = Some("9".repeat(len));
        for writer in 0..20 {
            let mut run = Run::blind(&disk.storage);
            run.cursors =
                Cursors { last_out_event_id: cursor.clone(), last_in_event_id: cursor.clone() };
            run.save(&format!("u{writer}")).await;
        }
        delete(&disk.storage).await;
        assert_eq!(disk.file().metadata().unwrap().len(), 400);
        assert_eq!(
            load(&disk.storage).await.cursors.last_in_event_id,
            cursor.filter(|_| len <= 64)
        );
    }
}

async fn an_unconfirmed_first_save_stays_deleted(server: Server) {
    let rig = Rig::with(server, "u1").await;
    let mut run = Run::blind(&rig.storage);
    cancel(&rig, &mut run, "u2", Action::HoldReply).await;
    run.writer.shrink();
    delete(&rig.storage).await;
    assert_refused(&mut run, "u2 a2").await;
}

async fn a_first_save_that_is_sent_again_after_the_deletion_stays_deleted(server: Server) {
    let rig = Rig::with(server, "u1").await;
    let gate = Gate::new();
    let mut fates = [Action::DropReply, Action::HoldRequest(gate.clone())].into_iter();
    rig.proxy.set_rule(move |_| fates.next().unwrap_or(Action::Pass));
    let deleting = async {
        gate.reached().await;
        delete(&rig.direct()).await;
        gate.release();
    };
    let mut run = Run::blind(&rig.storage);
    tokio::join!(run.save("u2"), deleting);
    assert_refused(&mut run, "u2 a2").await;
    assert_eq!(rig.stored().await, "");
}

async fn a_writer_whose_load_failed_brings_nothing_back(server: Server) {
    for expected in ["", "x1"] {
        let rig = Rig::with(server, "u1 a1").await;
        let mut run = Run::blind(&rig.storage);
        rig.proxy.next("GET", 1, Action::Error(403, "AccessDenied"));
        run.load().await.unwrap_err();
        delete(&rig.storage).await;
        Run::open(&rig.storage).await.save(expected).await;
        assert_refused(&mut run, "a1 u2").await;
        assert_eq!(rig.stored().await, expected);
    }
}

async fn a_first_save_that_a_deletion_overtakes_is_refused(server: Server) {
    let rig = Rig::with(server, "u1").await;
    let gate = Gate::new();
    rig.proxy.next("PUT", 1, Action::HoldRequest(gate.clone()));
    let deleting = async {
        gate.reached().await;
        delete(&rig.direct()).await;
        gate.release();
    };
    let mut run = Run::blind(&rig.storage);
    tokio::join!(assert_refused(&mut run, "u2"), deleting);
    assert_refused(&mut run, "u2 a2").await;
}
