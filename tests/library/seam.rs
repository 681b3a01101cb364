//! The seam's JSON, the reducer and the diff.

use std::sync::Arc;

use chatsnap::{
    Change, Changeset, Entry, Json, Message, Role, SaveContext, Shadow, Transcript, diff, reduce,
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde::{Deserialize, Serialize};

use crate::message;

fn transcript(ids: &str) -> Transcript {
    ids.split_whitespace().map(message).collect()
}

fn put(id: &str) -> Change {
    Entry::finished(message(id)).into()
}

#[test]
fn a_changeset_has_the_sdks_json() {
    let json = concat!(
        r#"{"reason":"turn-complete","changes":[{"op":"put","message":{"id":"u1","n":1.10}},"#,
        r#"{"op":"put","message":{"id":"a1"},"final":false},{"op":"remove","id":"x"},"#,
        r#"{"op":"truncateAfter","afterId":"a1"},{"op":"state","value":{"b":1,"a":2}},"#,
        r#"{"op":"state","value":null}],"transcript":{"entries":[{"id":"a1","final":false,"#,
        r#""message":{"id":"a1"}}],"state":null},"cursors":{"lastOutEventId":"7","lastInEventId":"3"}}"#,
    );
    let changeset: Changeset = serde_json::from_str(json).unwrap();
    assert_eq!(
        changeset.transcript.entries,
        [Entry::partial(Message::parse(r#"{"id":"a1"}"#).unwrap())]
    );
    assert_eq!(serde_json::to_string(&changeset).unwrap(), json);
}

#[test]
fn a_save_context_has_the_sdks_json() {
    let json = r#"{"chatId":"c","clientData":{"n":1.10},"turn":2,"trigger":"regenerate-message","runId":"r"}"#;
    let context: SaveContext = serde_json::from_str(json).unwrap();
    assert_eq!(context.scope.chat_id, "c");
    assert_eq!(serde_json::to_string(&context).unwrap(), json);
}

#[test]
fn a_message_converts_to_and_from_a_type_of_the_users() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Mine {
        id: String,
        role: Role,
        tokens: u32,
    }
    let mine = Mine { id: "a1".into(), role: Role::Assistant, tokens: 7 };
    let message = Message::from_value(&mine).unwrap();
    assert_eq!(message.as_str(), r#"{"id":"a1","role":"assistant","tokens":7}"#);
    assert_eq!(message.to_value::<Mine>().unwrap(), mine);
}

#[test]
fn the_usual_edits_have_the_shortest_diffs() {
    let from = transcript("u1 a1 u2 a2");
    let truncate = |id: &str| Change::TruncateAfter { after_id: id.into() };
    assert_eq!(diff(&from, &from), []);
    assert_eq!(diff(&from, &transcript("u1 a1 u2 a2 u3 a3")), [put("u3"), put("a3")]);
    assert_eq!(diff(&from, &transcript("u1 a1")), [truncate("a1")]);
    assert_eq!(diff(&from, &transcript("u1 a1 u2 a2b")), [truncate("u2"), put("a2b")]);
}

#[test]
fn the_shadow_advances_only_on_success() {
    let mut shadow = Shadow::default();
    assert_eq!(shadow.begin(&Arc::new(transcript("u1"))), [put("u1")]);
    assert_eq!(shadow.begin(&Arc::new(transcript("u1 a1"))), [put("u1"), put("a1")]);
    shadow.confirm();
    assert_eq!(shadow.begin(&Arc::new(transcript("u1 a1 u2"))), [put("u2")]);
}

fn any_transcript() -> impl Strategy<Value = Transcript> {
    let ids = proptest::sample::subsequence((0..8).collect::<Vec<u8>>(), 0..=8);
    let ids = prop_oneof![ids.clone(), ids.prop_shuffle()];
    (ids, any::<[(bool, bool); 8]>(), proptest::option::of(0..2)).prop_map(|(ids, kinds, state)| {
        let entry = |(id, (edited, is_final)): (u8, (bool, bool))| Entry {
            is_final,
            message: Message::new(&id.to_string(), Role::User, &edited.to_string()),
        };
        let state = state.map(|state| Json::from_value(&state).unwrap());
        Transcript { entries: ids.into_iter().zip(kinds).map(entry).collect(), state }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn reducing_a_diff_once_or_twice_gives_its_target(from in any_transcript(), to in any_transcript()) {
        let changes = diff(&from, &to);
        let once = reduce(from, &changes);
        prop_assert_eq!(&once, &to);
        prop_assert_eq!(reduce(once, &changes), to);
    }

    #[test]
    fn a_row_store_converges_whichever_failed_saves_it_applied(
        saved in any_transcript(),
        failed in proptest::collection::vec((any_transcript(), any::<bool>()), 0..4),
        last in any_transcript(),
    ) {
        let mut shadow = Shadow::new(Arc::new(saved.clone()));
        let mut stored = saved;
        for (transcript, applied) in failed {
            let changes = shadow.begin(&Arc::new(transcript));
            if applied {
                stored = reduce(stored, &changes);
            }
        }
        prop_assert_eq!(reduce(stored, &shadow.begin(&Arc::new(last.clone()))), last);
    }
}
