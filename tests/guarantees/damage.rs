//! An object that is not a whole chat is an error that names its key, and no save overwrites it.

use std::fs;

use chatsnap::{Error, ErrorKind, Page, PageOptions, TranscriptStorage};

use crate::{
    harness::{CHAT, Disk, KEY, Rig, Run, load},
    support::{Server, on_servers},
};

on_servers!(an_unreadable_object_is_named_and_left_as_it_is);

#[track_caller]
fn assert_names(error: &Error, key: &str) {
    assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
    assert!(error.to_string().contains(key) && !error.to_string().contains("private"), "{error}");
}

async fn an_unreadable_object_is_named_and_left_as_it_is(server: Server) {
    let rig = Rig::with(server, "private1 private2").await;
    let blob = rig.bucket.get(KEY).await.unwrap();
    let mut flipped = blob.clone();
    flipped[blob.len() / 3] ^= 1;
    Run { scope: "other".into(), ..Run::blind(&rig.storage) }.save("private").await;
    let misplaced = rig.bucket.get("chats/other.json.zst").await.unwrap();
    let mut informed = Run::open(&rig.storage).await;

    for object in [
        Vec::new(),
        blob[..blob.len() / 2].to_vec(),
        blob[..blob.len() - 1].to_vec(),
        flipped,
        misplaced,
        b"\x89PNG\r\n\x1a\n private".to_vec(),
        b"<html>private</html>".to_vec(),
        br#"{"private":[]}"#.to_vec(),
        b"null".to_vec(),
        zstd::encode_all(&b"private"[..], 3).unwrap(),
    ] {
        rig.bucket.put(KEY, &object).await;
        assert_names(&Run::blind(&rig.storage).load().await.unwrap_err(), KEY);
        let page = rig.storage.load_page(&CHAT.into(), &PageOptions::newest(5)).await;
        assert_names(&page.unwrap_err(), KEY);
        for run in [&mut Run::blind(&rig.storage), &mut informed] {
            assert_names(&run.try_save("u1").await.unwrap_err(), KEY);
            assert_names(&run.try_save("u1 a1").await.unwrap_err(), KEY);
        }
        assert_eq!(rig.bucket.get(KEY).await.unwrap(), object);
    }
}

#[tokio::test]
async fn a_blob_cut_at_any_length_or_with_any_bit_flipped_is_an_error_or_the_right_data() {
    let disk = Disk::new();
    Run::blind(&disk.storage).with_state(r#"{"s":"private"}"#).at(7).save("u1 a1 u2 a2?").await;
    let (blob, chat) = (fs::read(disk.file()).unwrap(), load(&disk.storage).await);
    let options = PageOptions::newest(3);

    let cuts = (0..blob.len()).map(|len| blob[..len].to_vec());
    let flips = (0..8 * blob.len()).map(|bit| {
        let mut flipped = blob.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        flipped
    });
    for (n, object) in cuts.chain(flips).enumerate() {
        // Writing over a file in place makes some file systems flush it.
        fs::remove_file(disk.file()).unwrap();
        fs::write(disk.file(), &object).unwrap();
        match disk.storage.load_page(&CHAT.into(), &options).await {
            Ok(page) => assert_eq!(page, Page::of(&chat, &options)),
            Err(error) => assert_names(&error, "chat.json.zst"),
        }
        match Run::blind(&disk.storage).load().await {
            Ok(loaded) => assert_eq!(loaded, chat),
            Err(error) => {
                assert_names(&error, "chat.json.zst");
                // A save syncs the disk, so only a sample is tried.
                if n % 50 == 0 {
                    Run::blind(&disk.storage).try_save("u3").await.unwrap_err();
                    assert_eq!(fs::read(disk.file()).unwrap(), object);
                }
            }
        }
    }
}

#[tokio::test]
async fn a_newer_format_is_not_called_damaged_and_is_not_overwritten() {
    let disk = Disk::new();
    let newer = r#"{"version":3,"messages":[]}"#;
    fs::write(disk.file(), newer).unwrap();
    let error = Run::blind(&disk.storage).try_save("u1").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NewerFormat);
    assert_eq!(fs::read_to_string(disk.file()).unwrap(), newer);
}
