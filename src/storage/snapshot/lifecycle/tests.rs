use super::*;
use crate::format::{Synced, WriteId};

fn after(state: State<'_>, operation: Operation<'_>) -> Header {
    let mut header = next(state, operation).unwrap().unwrap();
    if !header.copied {
        header.lineage = header.lineage.then(WriteId { writer: random_id(), attempt: 1 });
    }
    header
}

const SAVE: Operation<'_> = Operation::Save { is_migrating: false };

fn new_chat() -> Header {
    after(State::Missing, SAVE)
}

fn saved(header: &Header) -> Header {
    after(State::of(Some(header)), SAVE)
}

fn saved_by_many(header: &Header) -> Header {
    (0..20).fold(header.clone(), |header, _| saved(&header))
}

fn deleted(header: &Header) -> Header {
    after(State::of(Some(header)), Operation::Delete(Force::No))
}

fn synced(ours: &Header, theirs: Option<&Header>) -> Header {
    let header = after(State::of(theirs), Operation::Sync { ours, source: 1 });
    let synced = Synced::of(ours, 1, Default::default()).filter(|_| !header.deleted);
    Header { synced, ..header }
}

fn name(next: Result<Option<Header>>) -> &'static str {
    match next {
        Err(_) => "error",
        Ok(None) => "stays",
        Ok(Some(header)) if header.deleted => "tombstone",
        Ok(Some(header)) if header.copied => "copy",
        Ok(Some(_)) => "write",
    }
}

#[test]
fn each_operation_on_each_state() {
    use {Force::*, Operation::*};
    let chat = new_chat();
    let (later, gone) = (saved(&chat), deleted(&chat));
    let awaiting = Header { migration: Migration::AwaitsHistory, ..chat.clone() };
    let (sync, sync_deletion) = (Sync { ours: &later, source: 1 }, Sync { ours: &gone, source: 1 });
    #[rustfmt::skip]
    let table = [
        //                   missing      live         awaiting     deleted      damaged
        (SAVE,              ["write",     "write",     "write",     "write",     "error"]),
        (Import(No),        ["write",     "error",     "error",     "write",     "error"]),
        (Import(Yes),       ["write",     "write",     "write",     "write",     "write"]),
        (ImportLine(No),    ["write",     "error",     "error",     "stays",     "error"]),
        (ImportLine(Yes),   ["write",     "write",     "write",     "stays",     "write"]),
        (Restore(&chat),    ["write",     "write",     "write",     "error",     "write"]),
        (Copy(&later, No),  ["copy",      "copy",      "copy",      "stays",     "error"]),
        (Copy(&later, Yes), ["copy",      "copy",      "copy",      "stays",     "copy"]),
        (sync,              ["copy",      "copy",      "copy",      "stays",     "error"]),
        (sync_deletion,     ["tombstone", "tombstone", "tombstone", "stays",     "error"]),
        (Delete(No),        ["tombstone", "tombstone", "tombstone", "tombstone", "error"]),
        (Delete(Yes),       ["tombstone", "tombstone", "tombstone", "tombstone", "tombstone"]),
        (Prune,             ["stays",     "tombstone", "tombstone", "stays",     "error"]),
    ];
    for (row, (operation, expected)) in table.into_iter().enumerate() {
        let states = [
            State::Missing,
            State::Live(&chat),
            State::Live(&awaiting),
            State::Deleted(&gone),
            State::Damaged(ErrorKind::Damaged.because("")),
        ];
        assert_eq!(states.map(|state| name(next(state, operation))), expected, "row {row}");
        let newer = State::Damaged(ErrorKind::NewerFormat.because(""));
        assert_eq!(name(next(newer, operation)), "error", "row {row}");
    }
}

#[test]
fn a_sync_of_each_pair_of_histories() {
    let chat = new_chat();
    let copy = synced(&chat, None);
    let gone = deleted(&chat);
    let (reborn, carried) = (saved(&gone), synced(&gone, Some(&copy)));
    let unrelated = new_chat();
    let merged = synced(&chat, Some(&unrelated));
    let of_nothing = after(State::Missing, Operation::Delete(Force::No));
    let format_1 = |header: &Header| Header { ended: Vec::new(), reborn_at: 0, ..header.clone() };
    #[rustfmt::skip]
    let table = [
        ("nothing new",                  &chat,                         &copy,                      "stays"),
        ("the source saved",             &saved(&chat),                 &copy,                      "copy"),
        ("many saved to the source",     &saved_by_many(&chat),         &copy,                      "copy"),
        ("the destination saved",        &chat,                         &saved(&copy),              "stays"),
        ("many saved to it",             &chat,                         &saved_by_many(&copy),      "stays"),
        ("both saved",                   &saved(&chat),                 &saved(&copy),              "write"),
        ("both began it",                &chat,                         &unrelated,                 "write"),
        ("merged before",                &chat,                         &saved_by_many(&merged),    "stays"),
        ("merged, and back",             &merged,                       &chat,                      "copy"),
        ("the source erased",            &gone,                         &saved_by_many(&copy),      "tombstone"),
        ("it erased twice",              &deleted(&gone),               &copy,                      "tombstone"),
        ("it erased what was merged",    &gone,                         &merged,                    "tombstone"),
        ("a merge erased, and back",     &deleted(&merged),             &chat,                      "tombstone"),
        ("it erased another chat",       &gone,                         &unrelated,                 "stays"),
        ("it erased a damaged chat",     &of_nothing,                   &saved(&copy),              "tombstone"),
        ("and began that again",         &saved(&of_nothing),           &saved(&copy),              "tombstone"),
        ("it erased nothing",            &of_nothing,                   &unrelated,                 "stays"),
        ("it erased and began again",    &saved_by_many(&reborn),       &saved(&copy),              "tombstone"),
        ("it began after a carry",       &saved_by_many(&reborn),       &carried,                   "copy"),
        ("it erased twice and began",    &saved(&deleted(&gone)),       &carried,                   "copy"),
        ("a deletion carried before",    &gone,                         &carried,                   "stays"),
        ("begun since the carry",        &deleted(&gone),               &saved(&carried),           "stays"),
        ("both began since",             &reborn,                       &saved(&carried),           "write"),
        ("erased again since the carry", &reborn,                       &deleted(&carried),         "stays"),
        ("the destination erased",       &saved(&chat),                 &deleted(&copy),            "stays"),
        ("it erased and began again",    &saved(&chat),                 &saved(&deleted(&copy)),    "stays"),
        ("it erased before any copy",    &chat,                         &saved(&of_nothing),        "stays"),
        ("each erased, and it began",    &gone,                         &saved(&deleted(&copy)),    "stays"),
        ("an old backup",                &copy,                         &carried,                   "stays"),
        ("an old backup of a rebirth",   &reborn,                       &synced(&deleted(&reborn), None), "stays"),
        ("format 1 erased",              &format_1(&gone),              &saved(&copy),              "tombstone"),
        ("format 1 began again",         &format_1(&reborn),            &copy,                      "tombstone"),
        ("format 1, and back",           &format_1(&gone),              &format_1(&reborn),         "stays"),
    ];
    for (case, ours, theirs, expected) in table {
        let sync = Operation::Sync { ours, source: 1 };
        assert_eq!(name(next(State::of(Some(theirs)), sync)), expected, "{case}");
        let mut settled = theirs.clone();
        for _step in 0..2 {
            if name(next(State::of(Some(&settled)), sync)) != "stays" {
                settled = synced(ours, Some(&settled));
            }
        }
        assert_eq!(name(next(State::of(Some(&settled)), sync)), "stays", "{case}, again");
        if expected == "tombstone" {
            assert!(!Life::of(Some(theirs)).admits(Some(&settled)), "{case} fences");
            assert_eq!(settled.deleted, ours.deleted, "{case}");
        }
    }
}

#[test]
fn no_copy_brings_an_erased_chat_back_over_its_successor() {
    let chat = new_chat();
    let reborn = saved(&deleted(&chat));
    let damaged = State::Damaged(ErrorKind::Damaged.because(""));
    let repaired = after(damaged, Operation::Import(Force::Yes));
    let carried = synced(&reborn, None);
    for (ours, theirs) in [(&chat, &reborn), (&chat, &carried), (&repaired, &reborn)] {
        assert!(!may_copy_over(ours, theirs, Force::Yes).unwrap());
    }
}

#[test]
fn a_tombstone_takes_the_later_cursors_and_the_migration_mark() {
    let at =
        |cursor: &str| Cursors { last_out_event_id: Some(cursor.into()), ..Cursors::default() };
    let chat = Header { cursors: at("1"), ..new_chat() };
    let gone = Header { migration: Migration::HidesOldCopy, ..deleted(&chat) };
    let carried = synced(&gone, Some(&synced(&chat, None)));
    assert_eq!((&carried.cursors, carried.migration), (&at("1"), Migration::HidesOldCopy));
    let moved = Header { cursors: at("2"), saved_at: carried.saved_at + 1, ..gone };
    assert_eq!(synced(&moved, Some(&carried)).cursors, at("2"));
}

#[test]
fn the_fullest_tombstone_has_its_fixed_length_and_keeps_a_write() {
    use crate::format::{Frames, TOMBSTONE_LEN, decode, encode};
    let cursor = || Some((0..64).map(|_| fastrand::alphanumeric()).collect());
    let lives = (0..9).fold(new_chat(), |chat, _| saved(&deleted(&chat)));
    let fullest = Header {
        cursors: Cursors { last_out_event_id: cursor(), last_in_event_id: cursor() },
        migration: Migration::HidesOldCopy,
        probed: Some(u64::MAX),
        copied: true,
        ..deleted(&lives)
    };
    let frames = Frames::default().draft(&Default::default()).compress().unwrap();
    let blob = encode(&frames, fullest.clone(), usize::MAX).unwrap();
    let stored = decode(&blob, usize::MAX).unwrap().header;
    assert_eq!((blob.len(), &stored.ended), (TOMBSTONE_LEN, &fullest.ended));
    assert!(stored.lineage.includes(&fullest.lineage));
}
