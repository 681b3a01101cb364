//! The three-way merge of entries. It walks the stored chat, and applies my changes to it.

use super::pair::{invert, pair};
use crate::transcript::{
    Entry,
    outline::{Fingerprint, NO_ID, Outline, Outlined},
    shape::belongs_to_previous,
};

pub(super) struct Merged {
    pub entries: Vec<Entry>,
    pub fingerprints: Vec<Fingerprint>,
    /// The ids of my edits and removals that did not hold.
    pub gave_way: Vec<String>,
}

impl Merged {
    fn push(&mut self, from: &Outlined, at: usize) {
        self.entries.push(from.chat.entries()[at].clone());
        self.fingerprints.push(from.outline.entries[at]);
    }
}

pub(super) fn merge(
    base: &Outline,
    my_chat: &Outlined,
    stored_chat: &Outlined,
    may_replay: bool,
) -> Merged {
    let [base, mine, stored] = [base, &my_chat.outline, &stored_chat.outline].map(|o| &o.entries);
    let shared =
        (base.iter().zip(&**mine).zip(&**stored)).take_while(|((b, m), s)| b == m && b == s);
    // The last shared entry is walked too, since one of mine may belong right after it.
    let skip = shared.count().saturating_sub(1);
    let mut merged = Merged {
        entries: my_chat.chat.entries()[..skip].to_vec(),
        fingerprints: mine[..skip].to_vec(),
        gave_way: Vec::new(),
    };
    let (base, mine, stored) = (&base[skip..], &mine[skip..], &stored[skip..]);
    let (my_entries, their_entries) =
        (&my_chat.chat.entries()[skip..], &stored_chat.chat.entries()[skip..]);

    let stored_in_base = pair(stored, base, |_| true, |_| true);
    let is_seen = |s: usize| stored_in_base[s].is_some_and(|b| base[b].digest == stored[s].digest);
    let mut mine_in_base = pair(mine, base, |_| true, |_| true);
    let is_known: Vec<bool> = mine_in_base.iter().map(Option::is_some).collect();
    // An entry that I moved is removed and added again: `a b` to `b a` moves `a`.
    let (base_in_stored, mut furthest) = (invert(&stored_in_base, base.len()), 0);
    for in_base in &mut mine_in_base {
        furthest = furthest.max(in_base.unwrap_or(0));
        in_base.take_if(|b| *b < furthest && base_in_stored[*b].is_some_and(is_seen));
    }
    let base_in_mine = invert(&mine_in_base, base.len());
    let mut stored_in_mine = pair(stored, mine, |s| stored_in_base[s].is_none(), |m| !is_known[m]);
    for (in_mine, in_base) in stored_in_mine.iter_mut().zip(&stored_in_base) {
        *in_mine = in_base.map_or(*in_mine, |b| base_in_mine[b]);
    }
    let mine_in_stored = invert(&stored_in_mine, mine.len());
    let is_changed = |m: usize| mine_in_base[m].is_none_or(|b| base[b].digest != mine[m].digest);

    // An entry that only I hold is added if it is new or changed. Otherwise another has removed it.
    let mut is_due: Vec<bool> =
        (0..mine.len()).map(|m| mine_in_stored[m].is_none() && is_changed(m)).collect();
    let mut add = |merged: &mut Merged, run: std::ops::Range<usize>| {
        for m in run.filter(|&m| std::mem::take(&mut is_due[m])) {
            merged.push(my_chat, skip + m);
        }
    };
    let is_stored = |m: &usize| mine_in_stored[*m].is_some();
    let run_before = |end: usize| (0..end).rfind(is_stored).map_or(0, |m| m + 1)..end;
    let run_after = |m: usize| m + 1..(m + 1..mine.len()).find(is_stored).unwrap_or(mine.len());

    for (s, theirs) in their_entries.iter().enumerate() {
        let Some(m) = stored_in_mine[s] else {
            if !is_seen(s) {
                merged.push(stored_chat, skip + s);
                merged.gave_way.extend(stored_in_base[s].map(|_| theirs.id().to_owned()));
            }
            continue;
        };
        add(&mut merged, run_before(m));
        // A run that crashed in mid-answer saves `a1?` after another has finished `a1`. One whose
        // load failed saves `a1` as it was streamed, and the chat has `a1'`.
        let may_be_old = !my_entries[m].is_final || (may_replay && !is_known[m]);
        let is_stale = is_changed(m) && may_be_old && theirs.is_final && !is_seen(s);
        let is_equal = mine[m].digest == stored[s].digest;
        let is_mine = if is_equal { mine[m].identity != NO_ID } else { is_changed(m) && !is_stale };
        if is_mine {
            merged.push(my_chat, skip + m);
        } else {
            merged.push(stored_chat, skip + s);
            merged.gave_way.extend((is_stale && !is_equal).then(|| theirs.id().to_owned()));
        }
        // With `call x1` stored, my `call result` gives `call result x1`.
        let after = run_after(m);
        if !after.is_empty()
            && belongs_to_previous(&my_entries[m].message, &my_entries[after.start].message)
        {
            add(&mut merged, after);
        }
    }
    add(&mut merged, run_before(mine.len()));
    merged
}
