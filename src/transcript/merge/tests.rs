use super::*;
use crate::{Json, Message, Role};

/// `a` is a message, `a'` an edit of it, `a?` a partial, `_1` a message with an empty id.
fn chat(words: &str) -> Snapshot {
    let entry = |word: &str| {
        let id = if word.starts_with('_') { "" } else { word.trim_end_matches(['\'', '?']) };
        Entry { is_final: !word.ends_with('?'), message: Message::new(id, Role::User, word) }
    };
    let entries = words.split_whitespace().map(entry).collect();
    Snapshot::new(Transcript { entries, state: None }, Cursors::default())
}

fn reported(base: &Snapshot, mine: &Snapshot, stored: &Snapshot) -> (Snapshot, SaveReport) {
    let [base, mine, stored] = [base, mine, stored].map(|chat| Outlined::new(chat.clone()));
    let (merged, report) = merge(&base.outline, &mine, &stored, false);
    assert_eq!(merged.outline, Outlined::new(merged.chat.clone()).outline);
    (merged.chat, report)
}

fn merged(base: &Snapshot, mine: &Snapshot, stored: &Snapshot) -> Snapshot {
    reported(base, mine, stored).0
}

fn with(words: &str, state: &str, cursor: &str) -> Snapshot {
    let state = Json::parse(state).unwrap().non_null();
    let last_out_event_id = (!cursor.is_empty()).then(|| cursor.to_owned());
    let entries = chat(words).entries().to_vec();
    Snapshot::new(
        Transcript { entries, state },
        Cursors { last_out_event_id, ..Default::default() },
    )
}

#[test]
fn entries_follow_the_table() {
    for (rule, base, mine, stored, expected) in [
        ("unseen entries stay in place", "a", "a c", "a b", "a b c"),
        ("a writer that never loaded", "", "b c", "a b", "a b c"),
        ("my removal holds", "a b", "a", "a b c", "a c"),
        ("my removal spares their edit", "a b", "a", "a b'", "a b'"),
        ("their edit holds", "a", "a b", "a'", "a' b"),
        ("my edit wins", "a", "a'", "a'' b", "a' b"),
        ("a stale partial loses", "a", "a b?", "a b", "a b"),
        ("a partial replaces a final that I saw", "a", "a?", "a b", "a? b"),
        ("their removal holds", "a b", "a b c", "a", "a c"),
        ("my edit outlives their removal", "a b", "a b'", "a", "a b'"),
        ("an insertion keeps its place", "a b", "a s t b", "a x b y", "a x s t b y"),
        ("my reordering holds", "a b c", "c a b", "a b c x", "c x a b"),
        ("a repeated id is a second entry", "a", "a a'", "a b", "a b a'"),
        ("a repeated id pairs by content first", "", "a' c", "a b a'", "a b a' c"),
        ("removing the first of a repeated id", "a b a'", "b a'", "a b a' c", "b a' c"),
        ("entries with no id never replace others", "", "_2", "_1", "_1 _2"),
        ("entries with no id are not doubled", "", "_1 _2", "_1", "_1 _2"),
    ] {
        let chat = merged(&chat(base), &chat(mine), &chat(stored));
        let words: Vec<_> = chat.messages().map(Message::text).collect();
        assert_eq!(words.join(" "), expected, "{rule}");
    }
}

#[test]
fn a_changed_state_is_kept_when_my_entries_begin_the_merged_ones() {
    let base = with("a", "1", "");
    for (rule, mine, stored, expected, gave_way) in [
        ("a summary after their append", ("a", "2"), ("a b", "1"), "2", false),
        ("the later of two summaries", ("a", "2"), ("a b", "3"), "2", false),
        ("their message is among mine", ("a b", "2"), ("a c", "3"), "3", true),
        ("their edit is of what I summarise", ("a", "2"), ("a'", "1"), "1", true),
        ("my turn after their summary", ("a b", "2"), ("a", "3"), "2", false),
        ("my save is late", ("a b", "2"), ("a b c", "3"), "3", true),
        ("I left it alone", ("a b", "1"), ("a", "3"), "3", false),
        ("my undo leaves theirs", ("b", "1"), ("a", "3"), "3", false),
        ("I cleared it", ("a b", "null"), ("a c", "1"), "null", false),
    ] {
        let [mine, stored] = [mine, stored].map(|(words, state)| with(words, state, ""));
        let (chat, report) = reported(&base, &mine, &stored);
        let state = chat.state().map_or("null", Json::as_str);
        assert_eq!((state, report.state_gave_way), (expected, gave_way), "{rule}");
    }
}

#[test]
fn their_summary_goes_when_i_change_what_it_covers() {
    let ours = r#"{"chatsnapState":"s","throughId":"b"}"#;
    let runtime = r#"{"v":1,"channelBinding":7,"compaction":{"throughId":"b"}}"#;
    for (summary, rest) in [(ours, "null"), (runtime, r#"{"v":1,"channelBinding":7}"#)] {
        for (mine, expected) in [("a' b c", rest), ("a", rest), ("a b c'", summary)] {
            let chat = merged(&chat("a b c"), &chat(mine), &with("a b c x", summary, ""));
            assert_eq!(chat.state().map_or("null", Json::as_str), expected, "{mine}");
        }
    }
}

#[test]
fn the_report_names_the_edits_and_removals_that_gave_way() {
    let (_, report) = reported(&chat("a b"), &chat("a c?"), &chat("a b' c"));
    assert!(report.merged && report.edits_gave_way == ["b", "c"], "{report:?}");
    assert_eq!(reported(&chat("a"), &chat("b"), &chat("a")).1, SaveReport::default());
}

#[test]
fn a_cursor_is_mine_when_it_moved_and_the_save_is_not_late() {
    let base = with("a", "null", "1");
    let stored = with("a b c", "null", "9");
    let cursor = |mine| merged(&base, &mine, &stored).cursors.last_out_event_id.unwrap();
    assert_eq!(cursor(with("a d", "null", "2")), "2");
    assert_eq!(cursor(with("a d", "null", "1")), "9");
    assert_eq!(cursor(with("a d", "null", "")), "9");
    assert_eq!(cursor(with("a b", "null", "2")), "9");
    assert_eq!(cursor(with("a b c", "null", "2")), "9");
}
