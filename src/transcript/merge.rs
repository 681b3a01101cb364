//! The conflict rule, which docs/guarantees.md states as a table.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use super::{Cursors, Entry, Snapshot, Transcript};

/// What makes two entries "the same message": the id or, for want of one, the content.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Identity<'a> {
    Id(&'a str),
    Content(&'a str),
}

impl<'a> Identity<'a> {
    pub fn of(entry: &'a Entry) -> Self {
        match entry.id() {
            "" => Self::Content(entry.message.as_str()),
            id => Self::Id(id),
        }
    }
}

/// What to store when a writer that last loaded or saved `base` saves `mine` and finds `stored`.
pub(crate) fn merge(base: &Snapshot, mine: &Snapshot, stored: &Snapshot) -> Snapshot {
    if base == stored {
        let cursors = mine.cursors.clone().or(&stored.cursors);
        return Snapshot { transcript: Arc::clone(&mine.transcript), cursors };
    }
    let entries = merge_entries(base.entries(), mine.entries(), stored.entries());
    let all_mine = entries == mine.entries();

    // My state describes my entries only. Nor does a state that I left alone replace another
    // writer's, as long as the entries that theirs describes still stand.
    let untouched = mine.state() == base.state() && entries.starts_with(stored.entries());
    let state = if all_mine && !untouched { mine.state() } else { stored.state() };

    // A save is late if the stored chat contains it already, and has either outgrown it or had the
    // same news from another writer first.
    let has_news = || !base.entries().is_empty() && base.entries() != mine.entries();
    let late = entries == stored.entries() && (!all_mine || has_news());
    let pick = |cursor: fn(&Cursors) -> &Option<String>| {
        let [base, mine, stored] = [base, mine, stored].map(|snapshot| cursor(&snapshot.cursors));
        let moved = |cursor: &Option<String>| cursor.is_some() && cursor != base;
        if moved(mine) && !(late && moved(stored)) { mine.clone() } else { stored.clone() }
    };
    let cursors = Cursors {
        last_out_event_id: pick(|cursors| &cursors.last_out_event_id),
        last_in_event_id: pick(|cursors| &cursors.last_in_event_id),
    };
    if all_mine && state == mine.state() {
        return Snapshot { transcript: Arc::clone(&mine.transcript), cursors };
    }
    Snapshot::new(Transcript { entries, state: state.cloned() }, cursors)
}

fn merge_entries(base: &[Entry], mine: &[Entry], stored: &[Entry]) -> Vec<Entry> {
    let shared = (base.iter().zip(mine).zip(stored)).take_while(|((b, m), s)| b == m && b == s);
    let shared = shared.count();
    let mut merged = Vec::with_capacity(stored.len().max(mine.len()));
    merged.extend_from_slice(&mine[..shared]);
    let (base, mine, stored) = (&base[shared..], &mine[shared..], &stored[shared..]);

    let mine_in_base = pair(mine, base, |_| true, |_| true);
    let stored_in_base = pair(stored, base, |_| true, |_| true);
    let base_in_mine = invert(&mine_in_base, base.len());
    let mut stored_in_mine =
        pair(stored, mine, |s| stored_in_base[s].is_none(), |m| mine_in_base[m].is_none());
    for (in_mine, in_base) in stored_in_mine.iter_mut().zip(&stored_in_base) {
        *in_mine = in_base.map_or(*in_mine, |b| base_in_mine[b]);
    }
    let mine_in_stored = invert(&stored_in_mine, mine.len());
    let changed = |m: usize| mine_in_base[m].is_none_or(|b| base[b] != mine[m]);
    // The run of my entries that ends at `end` and that the stored chat lacks.
    let additions = |end: usize| {
        let start = mine_in_stored[..end].iter().rposition(Option::is_some).map_or(0, |m| m + 1);
        (start..end).filter(|&m| changed(m)).map(|m| mine[m].clone())
    };

    for (s, theirs) in stored.iter().enumerate() {
        let seen = stored_in_base[s].is_some_and(|b| base[b] == *theirs);
        match stored_in_mine[s] {
            None if seen => {}
            None => merged.push(theirs.clone()),
            Some(m) => {
                merged.extend(additions(m));
                let stale_partial = !mine[m].is_final && theirs.is_final && !seen;
                let take_mine = (changed(m) && !stale_partial) || mine[m] == *theirs;
                merged.push(if take_mine { &mine[m] } else { theirs }.clone());
            }
        }
    }
    merged.extend(additions(mine.len()));
    merged
}

/// For each eligible entry of `left`, the position of its counterpart among those of `right`.
fn pair(
    left: &[Entry],
    right: &[Entry],
    left_is_eligible: impl Fn(usize) -> bool,
    right_is_eligible: impl Fn(usize) -> bool,
) -> Vec<Option<usize>> {
    let mut groups: HashMap<Identity<'_>, [Vec<usize>; 2]> = HashMap::new();
    for r in (0..right.len()).filter(|&r| right_is_eligible(r)) {
        groups.entry(Identity::of(&right[r])).or_default()[1].push(r);
    }
    for l in (0..left.len()).filter(|&l| left_is_eligible(l)) {
        groups.entry(Identity::of(&left[l])).and_modify(|group| group[0].push(l));
    }
    let mut pairs = vec![None; left.len()];
    for [mut lefts, mut rights] in groups.into_values() {
        // Under a repeated id, equal messages pair up first. Going by occurrence alone, a writer
        // that holds only the second would overwrite the first.
        if lefts.len() > 1 || rights.len() > 1 {
            let mut by_content: HashMap<&str, VecDeque<usize>> = HashMap::new();
            for r in rights.drain(..) {
                by_content.entry(right[r].message.as_str()).or_default().push_back(r);
            }
            lefts.retain(|&l| {
                pairs[l] =
                    by_content.get_mut(left[l].message.as_str()).and_then(VecDeque::pop_front);
                pairs[l].is_none()
            });
            rights.extend(by_content.into_values().flatten());
            rights.sort_unstable();
        }
        for (l, r) in lefts.into_iter().zip(rights) {
            pairs[l] = Some(r);
        }
    }
    pairs
}

fn invert(pairs: &[Option<usize>], len: usize) -> Vec<Option<usize>> {
    let mut inverse = vec![None; len];
    for (left, right) in pairs.iter().enumerate() {
        if let Some(right) = right {
            inverse[*right] = Some(left);
        }
    }
    inverse
}

#[cfg(test)]
mod tests {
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
            ("a repeated id is a second entry", "a", "a a'", "a b", "a b a'"),
            ("a repeated id pairs by content first", "", "a' c", "a b a'", "a b a' c"),
            ("removing the first of a repeated id", "a b a'", "b a'", "a b a' c", "b a' c"),
            ("entries with no id never replace others", "", "_2", "_1", "_1 _2"),
            ("entries with no id are not doubled", "", "_1 _2", "_1", "_1 _2"),
        ] {
            let merged = merge(&chat(base), &chat(mine), &chat(stored));
            let words: Vec<_> = merged.messages().map(Message::text).collect();
            assert_eq!(words.join(" "), expected, "{rule}");
        }
    }

    #[test]
    fn state_is_mine_only_when_the_entries_are() {
        let base = with("a", "1", "");
        let state =
            |mine, stored| merge(&base, &mine, &stored).state().map(|s| s.as_str().to_owned());
        assert_eq!(state(with("a b", "2", ""), with("a c", "3", "")).unwrap(), "3");
        assert_eq!(state(with("a b", "2", ""), with("a", "3", "")).unwrap(), "2");
        assert_eq!(state(with("a b", "1", ""), with("a", "3", "")).unwrap(), "3");
        assert_eq!(state(with("b", "1", ""), with("a", "3", "")).unwrap(), "1");
    }

    #[test]
    fn a_cursor_is_mine_when_it_moved_and_the_save_is_not_late() {
        let base = with("a", "null", "1");
        let stored = with("a b c", "null", "9");
        let cursor = |mine| merge(&base, &mine, &stored).cursors.last_out_event_id.unwrap();
        assert_eq!(cursor(with("a d", "null", "2")), "2");
        assert_eq!(cursor(with("a d", "null", "1")), "9");
        assert_eq!(cursor(with("a d", "null", "")), "9");
        assert_eq!(cursor(with("a b", "null", "2")), "9");
        assert_eq!(cursor(with("a b c", "null", "2")), "9");
    }
}
