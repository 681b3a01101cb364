//! One limit on a chat's size, the same on save and on load.

use std::{fs, io::Write};

use chatsnap::{DEFAULT_SIZE_LIMIT, ErrorKind, PageOptions, SnapshotStorage, TranscriptStorage};

use crate::{
    harness::{CHAT, Disk, KEY, Rig, Run, builder, bulk, load, noise},
    support::{Action, Server, on_servers},
};

on_servers!(an_object_that_is_too_long_is_refused_unread);

fn limited(disk: &Disk, limit: usize) -> SnapshotStorage {
    SnapshotStorage::builder().url(disk.storage.url()).size_limit(limit).build().unwrap()
}

async fn assert_too_large(storage: &SnapshotStorage) {
    let load = Run::blind(storage).load().await.map(drop);
    let page = storage.load_page(&CHAT.into(), &PageOptions::newest(1)).await.map(drop);
    let save = Run::blind(storage).try_save("u1").await;
    for error in [load, page, save].map(Result::unwrap_err) {
        assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}");
    }
}

#[test]
fn the_default_is_512_mib() {
    assert_eq!((Disk::new().storage.size_limit(), DEFAULT_SIZE_LIMIT), (512 << 20, 512 << 20));
}

#[tokio::test]
async fn saves_and_loads_draw_the_line_at_the_same_byte() {
    let save = async |storage: &SnapshotStorage| {
        Run::blind(storage).with_state("[1]").at(1).save_entries(bulk(20, 500)).await
    };
    let disk = Disk::new();
    save(&disk.storage).await.unwrap();
    let size = zstd::decode_all(&fs::read(disk.file()).unwrap()[..]).unwrap().len();
    assert_too_large(&limited(&disk, size - 1)).await;

    let disk = Disk::new();
    assert_eq!(save(&limited(&disk, size - 1)).await.unwrap_err().kind(), ErrorKind::TooLarge);
    assert!(!disk.file().exists());
    save(&limited(&disk, size)).await.unwrap();
    assert_eq!(load(&limited(&disk, size)).await.entries().len(), 20);
}

#[tokio::test]
async fn a_merge_over_the_limit_leaves_the_chat_and_its_writer_usable() {
    let disk = Disk::new();
    let (storage, entries) = (limited(&disk, 10_000), bulk(3, 4000));
    Run::blind(&storage).save_entries(entries[..1].to_vec()).await.unwrap();
    let mut run = Run::blind(&storage);
    let error = run.save_entries(entries[1..].to_vec()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    run.save_entries(entries[1..2].to_vec()).await.unwrap();
    assert_eq!(load(&storage).await.entries(), &entries[..2]);
}

/// Expanding any of these in full would take 64 GiB.
#[tokio::test]
async fn an_object_that_claims_or_expands_to_more_is_refused_before_it_is_expanded() {
    let spaces = vec![b' '; 16 << 20];
    let mut undeclared = zstd::Encoder::new(Vec::new(), 1).unwrap();
    undeclared.write_all(&spaces).unwrap();
    let declared = zstd::bulk::compress(&spaces, 1).unwrap();
    let mut claim = vec![0x28, 0xb5, 0x2f, 0xfd, 0xc0, 0x58];
    claim.extend((64_u64 << 30).to_le_bytes());
    claim.extend([1, 0, 0]);

    for object in [undeclared.finish().unwrap().repeat(4096), declared.repeat(4096), claim] {
        let disk = Disk::new();
        assert!(object.len() < 20 << 20);
        fs::write(disk.file(), &object).unwrap();
        assert_too_large(&limited(&disk, 20 << 20)).await;
        assert!(fs::read(disk.file()).unwrap() == object);
    }
}

async fn an_object_that_is_too_long_is_refused_unread(server: Server) {
    let rig = Rig::new(server).await;
    rig.bucket.put(KEY, noise(0, 1 << 20)).await;
    // Waiting for the body would end in another kind of error.
    rig.proxy.next("GET", usize::MAX, Action::StallBody);
    let storage = builder(&rig.bucket).client(rig.proxy.client()).size_limit(1000);
    assert_too_large(&storage.build().unwrap()).await;
}
