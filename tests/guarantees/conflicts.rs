//! Two writers on one chat, and one writer that does not know what became of its write.

use chatsnap::{ErrorKind, PageOptions, TranscriptStorage};

use crate::{
    harness::{CHAT, Disk, Rig, Run, builder, bulk, cursors, entries, load, stored_state, words},
    support::{Action, Gate, Server, on_servers},
};

on_servers!(
    a_writer_that_never_loaded_keeps_the_history_at_the_cost_of_one_conflict,
    a_writer_whose_load_failed_keeps_the_history_over_many_saves,
    a_used_writer_whose_reload_failed_removes_nothing,
    an_evicted_writers_undo_lasts_for_one_get,
    a_replayed_answer_does_not_replace_an_edit_of_it,
    a_late_write_rolls_back_neither_messages_nor_cursors,
    a_lost_reply_duplicates_nothing_and_an_undo_after_it_lasts,
    a_lost_reply_is_recognised_under_another_writers_save,
    a_cancelled_save_that_landed_duplicates_nothing_and_can_be_undone,
    a_cancelled_save_that_lands_later_can_be_undone,
    a_cancelled_save_cannot_land_over_the_next_one,
    a_large_write_that_is_refused_is_merged,
);

async fn a_writer_that_never_loaded_keeps_the_history_at_the_cost_of_one_conflict(server: Server) {
    let rig = Rig::new(server).await;
    Run::blind(&rig.direct()).with_state(r#""summary""#).at(3).save("u1 a1").await;
    Run::blind(&rig.storage).in_chat("past-the-probe").save("u1").await;
    rig.methods();

    let mut run = Run::blind(&rig.storage);
    run.with_state(r#""knows only u2""#).save("u2").await;
    assert_eq!(rig.methods(), "PUT GET PUT");
    for mine in ["u2 a2", "u2 a2 u3", "u2 a2 u3 a3", "u2 a2", ""] {
        run.save(mine).await;
        assert_eq!(rig.methods(), "PUT");
        assert_eq!(rig.stored().await, format!("u1 a1 {mine}").trim_end());
        assert_eq!(stored_state(&rig.direct()).await, r#""summary""#);
        assert_eq!(load(&rig.direct()).await.cursors, cursors(3));
    }
}

async fn a_writer_whose_load_failed_keeps_the_history_over_many_saves(server: Server) {
    let rig = Rig::new(server).await;
    Run::blind(&rig.storage).with_state("[1]").at(3).save("u1 a1 u2 a2 u3 a3").await;
    let mut run = Run::blind(&rig.storage);
    rig.proxy.next("GET", 1, Action::Error(403, "AccessDenied"));
    run.load().await.unwrap_err();

    let mut mine = "a3".to_owned();
    for turn in 4..24 {
        mine += &format!(" u{turn} a{turn}");
        run.at(turn).save(&mine).await;
    }
    let chat = load(&rig.storage).await;
    assert_eq!(words(chat.entries()), format!("u1 a1 u2 a2 u3 {mine}"));
    assert_eq!((chat.state().unwrap().as_str(), &chat.cursors), ("[1]", &cursors(23)));
}

async fn a_used_writer_whose_reload_failed_removes_nothing(server: Server) {
    let rig = Rig::with(server, "u1 a1").await;
    let mut run = Run::open(&rig.storage).await;
    rig.proxy.next("GET", 1, Action::Error(403, "AccessDenied"));
    run.load().await.unwrap_err();
    run.save("u2").await;
    assert_eq!(rig.stored().await, "u1 a1 u2");
}

#[tokio::test]
async fn reads_in_the_same_process_do_not_inform_a_writer() {
    let disk = Disk::with("u1 a1").await;
    let mut run = Run::blind(&disk.storage);
    for mine in ["u2", "u2 a2"] {
        disk.storage.load_page(&CHAT.into(), &PageOptions::default()).await.unwrap();
        Run::open(&disk.storage).await;
        run.save(mine).await;
        assert_eq!(disk.stored().await, format!("u1 a1 {mine}"));
    }
}

#[tokio::test]
async fn a_writer_knows_nothing_of_one_chat_from_having_loaded_another() {
    let (first, second) = (Disk::with("u1 a1").await, Disk::with("u1 a1").await);
    let mut run = Run::open(&first.storage).await;
    run.storage = second.storage.clone();
    run.save("u2").await;
    assert_eq!(second.stored().await, "u1 a1 u2");
}

async fn an_evicted_writers_undo_lasts_for_one_get(server: Server) {
    let rig = Rig::with(server, "u1 a1 u2").await;
    let storage = builder(&rig.bucket).client(rig.proxy.client()).memory_budget(0).build().unwrap();
    let mut run = Run::open(&storage).await;
    run.writer.shrink();
    Run::blind(&storage).in_chat("other").save("x1").await;
    rig.methods();
    run.save("u1 a1 u3").await;
    assert_eq!((rig.methods().as_str(), rig.stored().await.as_str()), ("GET PUT", "u1 a1 u3"));
}

async fn a_replayed_answer_does_not_replace_an_edit_of_it(server: Server) {
    let rig = Rig::with(server, "u1 a1'").await;
    let mut run = Run::blind(&rig.storage);
    rig.proxy.next("GET", 1, Action::Error(403, "AccessDenied"));
    run.load().await.unwrap_err();
    run.save("a1 u2").await;
    assert_eq!(run.writer.report().edits_gave_way, ["a1"]);
    run.save("a1 u2 a2").await;
    assert_eq!(rig.stored().await, "u1 a1' u2 a2");
}

#[tokio::test]
async fn a_writer_that_has_shrunk_spares_anothers_edit_and_makes_its_own() {
    let disk = Disk::with("u1 a1 u2").await;
    let mut run = Run::open(&disk.storage).await;
    run.writer.shrink();
    Run::open(&disk.storage).await.save("u1 a1' u2").await;
    for (mine, expected) in [("u1 a1 u2'", "u1 a1' u2'"), ("u1 a1 u2' a2", "u1 a1' u2' a2")] {
        run.save(mine).await;
        assert_eq!(disk.stored().await, expected);
    }
}

async fn a_late_write_rolls_back_neither_messages_nor_cursors(server: Server) {
    let rig = Rig::with(server, "u1 a1").await;
    let mut previous = Run::open(&rig.storage).await;
    let gate = Gate::new();
    rig.proxy.next("PUT", 1, Action::HoldRequest(gate.clone()));
    let successor = async {
        gate.reached().await;
        let mut successor = Run::open(&rig.direct()).await;
        successor.with_state("[2]").at(9).save("u1 a1 u2 a2 u3 a3").await;
        gate.release();
    };
    tokio::join!(previous.with_state("[1]").at(2).save("u1 a1 u2"), successor);

    let chat = load(&rig.storage).await;
    assert_eq!(words(chat.entries()), "u1 a1 u2 a2 u3 a3");
    assert_eq!((chat.state().unwrap().as_str(), &chat.cursors), ("[2]", &cursors(9)));
}

#[tokio::test]
async fn of_two_saves_of_the_same_messages_the_first_keeps_its_cursors_until_the_next_save() {
    let disk = Disk::with("u1 a1").await;
    let (mut first, mut second) = (Run::open(&disk.storage).await, Run::open(&disk.storage).await);
    first.at(3).save("u1 a1 u2").await;
    second.at(2).save("u1 a1 u2").await;
    assert_eq!(load(&disk.storage).await.cursors, cursors(3));
    // Going on shows that the second is the live one.
    second.save("u1 a1 u2 a2").await;
    assert_eq!(load(&disk.storage).await.cursors, cursors(2));
}

#[tokio::test]
async fn a_stale_partial_never_replaces_a_finished_answer() {
    let disk = Disk::with("u1").await;
    let mut stale = Run::open(&disk.storage).await;
    Run::open(&disk.storage).await.save("u1 a1").await;
    for mine in ["u1 a1?", "u1 a1'?", "u1"] {
        stale.save(mine).await;
        assert_eq!(disk.stored().await, "u1 a1", "after {mine}");
    }
}

async fn a_lost_reply_duplicates_nothing_and_an_undo_after_it_lasts(server: Server) {
    let rig = Rig::with(server, "u1 a1").await;
    let mut run = Run::open(&rig.storage).await;
    rig.methods();
    rig.proxy.next("PUT", 1, Action::DropReply);
    run.save("u1 a1 u2 a2").await;
    assert_eq!(rig.methods(), "PUT PUT GET");
    assert_eq!(rig.stored().await, "u1 a1 u2 a2");
    run.save("u1 a1").await;
    assert_eq!(rig.methods(), "PUT");
    assert_eq!(rig.stored().await, "u1 a1");
}

async fn a_lost_reply_is_recognised_under_another_writers_save(server: Server) {
    let rig = Rig::with(server, "u1").await;
    let mut run = Run::open(&rig.storage).await;
    let mut fates = [Action::DropReply, Action::Error(403, "InvalidAccessKeyId")].into_iter();
    rig.proxy.set_rule(move |_| fates.next().unwrap_or(Action::Pass));
    assert_eq!(run.try_save("u1 u2").await.unwrap_err().kind(), ErrorKind::Denied);
    Run::open(&rig.direct()).await.save("u1 u2 x1").await;
    run.save("u1").await;
    assert_eq!(rig.stored().await, "u1 x1");
}

/// Drops a save when its PUT has come to a gate.
pub async fn cancel(rig: &Rig, run: &mut Run, words: &str, hold: fn(Gate) -> Action) -> Gate {
    let gate = Gate::new();
    rig.proxy.next("PUT", 1, hold(gate.clone()));
    tokio::select! {
        () = run.save(words) => unreachable!("the gate is shut"),
        () = gate.reached() => gate,
    }
}

/// Lets a held request through, and waits for the server's answer to it.
async fn let_land(rig: &Rig, gate: &Gate) {
    gate.release();
    while rig.proxy.requests().iter().any(|request| request.status.is_none()) {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
}

async fn a_cancelled_save_that_landed_duplicates_nothing_and_can_be_undone(server: Server) {
    let rig = Rig::with(server, "u1").await;
    let mut run = Run::open(&rig.storage).await;
    cancel(&rig, &mut run, "u1 a1", Action::HoldReply).await;
    run.save("u1 a1 u2").await;
    assert_eq!(rig.stored().await, "u1 a1 u2");

    cancel(&rig, &mut run, "u1 a1 u2 a2", Action::HoldReply).await;
    assert_eq!(rig.stored().await, "u1 a1 u2 a2");
    run.save("u1 a1").await;
    assert_eq!(rig.stored().await, "u1 a1");
}

async fn a_cancelled_save_that_lands_later_can_be_undone(server: Server) {
    let rig = Rig::with(server, "u1").await;
    let mut run = Run::open(&rig.storage).await;
    let gate = cancel(&rig, &mut run, "u1 a1", Action::HoldRequest).await;
    let_land(&rig, &gate).await;
    assert_eq!(rig.stored().await, "u1 a1");
    run.save("u1").await;
    assert_eq!(rig.stored().await, "u1");
}

async fn a_cancelled_save_cannot_land_over_the_next_one(server: Server) {
    let rig = Rig::with(server, "u1").await;
    let mut run = Run::open(&rig.storage).await;
    let gate = cancel(&rig, &mut run, "u1 a1", Action::HoldRequest).await;
    run.save("u1").await;
    let_land(&rig, &gate).await;
    assert_eq!(rig.stored().await, "u1");
}

/// A server may refuse such a write, and hang up, while it is still being sent.
async fn a_large_write_that_is_refused_is_merged(server: Server) {
    let rig = Rig::with(server, "u1").await;
    let large = bulk(12, 1 << 20);
    Run::blind(&rig.direct()).save_entries(large.clone()).await.unwrap();
    assert_eq!(load(&rig.direct()).await.entries(), [entries("u1"), large].concat());
}
