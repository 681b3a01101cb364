//! Objects that were changed after they were sealed.

use chatsnap::Force;

use super::*;

const CHUNK: usize = 65_536 + 16;

fn payload_start(object: &[u8]) -> usize {
    memchr::memmem::find(object, b"\n--- ").unwrap() + 5 + 44 + 16
}

async fn assert_refused(folder: &Folder, key: &Key, object: &[u8], what: &str) {
    folder.put("c", object);
    let storage = folder.with(&[key]);
    assert_eq!(ids(&storage, "c").await, Err(ErrorKind::Damaged), "{what}");
    assert_eq!(newest(&storage, "c").await, Err(ErrorKind::Damaged), "{what}");
}

#[tokio::test]
async fn a_flipped_bit_or_a_cut_is_refused_wherever_it_is() {
    let (folder, key) = (Folder::new(), Key::generate());
    say(&folder.with(&[&key]), "c", "u1").await;
    let object = folder.get("c");
    for at in 0..object.len() {
        let mut flipped = object.clone();
        flipped[at] ^= 1 << (at % 8);
        assert_refused(&folder, &key, &flipped, &format!("flipped at {at}")).await;
        if at % 7 == 0 {
            assert_refused(&folder, &key, &object[..at], &format!("cut at {at}")).await;
        }
    }
}

#[tokio::test]
async fn a_long_object_that_is_cut_reordered_or_spliced_is_refused_by_a_page_too() {
    let (folder, key) = (Folder::new(), Key::generate());
    let mut chat = fill(&folder.with(&[&key]), "c", 900).await;
    let earlier = folder.get("c");
    chat.append(user("last"));
    chat.save().await.unwrap();
    let object = folder.get("c");
    let (head, payload) = object.split_at(payload_start(&object));
    let chunks: Vec<&[u8]> = payload.chunks(CHUNK).collect();
    let last = chunks.len() - 1;
    let of = |order: Vec<usize>| -> Vec<u8> {
        std::iter::once(head).chain(order.iter().map(|&at| chunks[at])).flatten().copied().collect()
    };
    let mut flipped = object.clone();
    flipped[object.len() - 3000] ^= 4;

    for (what, changed) in [
        ("the last chunk cut", of((0..last).collect())),
        ("the first chunk cut", of((1..=last).collect())),
        ("every chunk cut", head.to_vec()),
        ("two chunks swapped", of((0..last - 1).chain([last, last - 1]).collect())),
        ("a chunk repeated", of([0].into_iter().chain(0..=last).collect())),
        ("bytes added", [&object[..], b"more"].concat()),
        ("a bit flipped", flipped),
        ("another write's head", [&earlier[..payload_start(&earlier)], payload].concat()),
    ] {
        assert_refused(&folder, &key, &changed, what).await;
    }

    // A page checks the chunks that it uses.
    folder.put("c", of([1, 0].into_iter().chain(2..=last).collect()));
    let (storage, first) = (folder.with(&[&key]), Some("m1".into()));
    let first = PageOptions { before: first, ..PageOptions::newest(1) };
    assert_eq!(kind(storage.load_page(&"c".into(), &first).await), ErrorKind::Damaged);
    assert_eq!(ids(&storage, "c").await, Err(ErrorKind::Damaged));
}

#[tokio::test]
async fn another_chats_object_is_refused_and_erased_only_by_force() {
    let (folder, key) = (Folder::new(), Key::generate());
    say(&folder.with(&[&key]), "other", "u1").await;
    say(&folder.with(&[&key]), acme("c"), "u1").await;
    for name in ["other", "acme/c"] {
        assert_refused(&folder, &key, &folder.get(name), name).await;
        assert_eq!(kind(folder.with(&[]).delete(&"c".into(), Force::No).await), ErrorKind::Damaged);
    }
    folder.with(&[]).delete(&"c".into(), Force::Yes).await.unwrap();
}
