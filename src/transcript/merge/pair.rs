//! Which entry of one list is "the same message" as which of another.

use std::collections::{HashMap, VecDeque};

use crate::transcript::outline::{Fingerprint, NO_ID};

/// For each position in one list, that of its counterpart in another.
pub(super) type Pairs = Vec<Option<usize>>;

/// Pairs the entries of `left` and `right` that are free, each at most once and in order.
pub(super) fn pair(
    left: &[Fingerprint],
    right: &[Fingerprint],
    left_is_free: impl Fn(usize) -> bool,
    right_is_free: impl Fn(usize) -> bool,
) -> Pairs {
    type Key = fn(&Fingerprint) -> Option<(u64, u64)>;
    let equal: Key = |entry| Some((entry.identity, entry.content()));
    let id: Key = |entry| (entry.identity != NO_ID).then_some((entry.identity, 0));
    let content: Key = |entry| Some((0, entry.content()));
    let nameless: Key = |entry| (entry.identity == NO_ID).then_some((0, entry.content()));

    let mut lefts: Vec<usize> = (0..left.len()).filter(|&at| left_is_free(at)).collect();
    let mut rights: Vec<usize> = (0..right.len()).filter(|&at| right_is_free(at)).collect();
    let (mut pairs, mut is_taken) = (vec![None; left.len()], vec![false; right.len()]);
    // Equal messages go first: with `a1 a1'` stored, a writer that holds only `a1'` must not
    // overwrite `a1`. Last, an entry with no id is the one that has its text and was given an id.
    for (left_key, right_key) in
        [(equal, equal), (id, id), (nameless, content), (content, nameless)]
    {
        let mut waiting: HashMap<(u64, u64), VecDeque<usize>> = HashMap::new();
        for (key, &at) in rights.iter().filter_map(|at| Some((right_key(&right[*at])?, at))) {
            waiting.entry(key).or_default().push_back(at);
        }
        lefts.retain(|&at| {
            pairs[at] = left_key(&left[at]).and_then(|key| waiting.get_mut(&key)?.pop_front());
            pairs[at].inspect(|&taken| is_taken[taken] = true).is_none()
        });
        rights.retain(|&at| !is_taken[at]);
    }
    pairs
}

pub(super) fn invert(pairs: &Pairs, len: usize) -> Pairs {
    let mut inverse = vec![None; len];
    for (left, right) in pairs.iter().enumerate() {
        if let Some(right) = right {
            inverse[*right] = Some(left);
        }
    }
    inverse
}
