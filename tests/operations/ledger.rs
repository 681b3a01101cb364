//! A repeated copy goes by the listings, and misses nothing.

use std::fs;

use chatsnap::{Copied, Force, Selection, SnapshotStorage};

use crate::{
    acme, folder, message_ids, proxied, results, say,
    support::{Server, on_servers},
};

async fn copy(from: &SnapshotStorage, to: &SnapshotStorage, force: Force) -> Vec<Copied> {
    let outcomes = results(from.copy_to(to, &Selection::All, force)).await;
    outcomes.into_iter().map(Result::unwrap).collect()
}

on_servers!(a_second_copy_reads_no_chat_and_misses_no_change);

async fn a_second_copy_reads_no_chat_and_misses_no_change(server: Server) {
    let (from, to) = (server.bucket().await, server.bucket().await);
    let ((source_proxy, source), (proxy, backup)) = (proxied(&from).await, proxied(&to).await);
    for scope in ["a".into(), "b".into(), acme("c")] {
        say(&source, scope, "m1").await;
    }
    copy(&source, &backup, Force::No).await;
    source.delete(&acme("c"), Force::No).await.unwrap();
    source.delete(&"never-copied".into(), Force::No).await.unwrap();
    let idle = [Copied::Unchanged, Copied::Unchanged, Copied::ErasedAtSource];
    assert_eq!(copy(&source, &backup, Force::No).await, idle);

    drop((source_proxy.take_requests(), proxy.take_requests()));
    assert_eq!(copy(&source, &backup, Force::No).await, idle);
    for request in source_proxy.requests().iter().chain(&proxy.requests()) {
        assert!(request.method == "GET" && !request.path().ends_with(".zst"), "{}", request.target);
    }

    say(&source, "a", "m2").await;
    to.delete("chats/b.json.zst").await;
    assert_eq!(copy(&source, &backup, Force::No).await[..2], [Copied::Written; 2]);
    assert_eq!(message_ids(&backup, "a").await, ["m1", "m2"]);
}

#[tokio::test]
async fn a_save_of_the_same_size_and_time_is_not_missed() {
    let ((from, source), (_to, backup)) = (folder(), folder());
    let path = from.path().join("a.json.zst");
    for id in ["m1", "m2"] {
        fs::write(&path, format!(r#"{{"version":1,"messages":[{{"id":"{id}"}}]}}"#)).unwrap();
        let file = fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(copy(&source, &backup, Force::No).await, [Copied::Written]);
        assert_eq!(message_ids(&backup, "a").await, [id]);
    }
}

#[tokio::test]
async fn a_damaged_ledger_costs_nothing_and_force_repairs_a_damaged_copy() {
    let ((_from, source), (to, backup)) = (folder(), folder());
    say(&source, "a", "m1").await;
    copy(&source, &backup, Force::No).await;
    let ledgers = fs::read_dir(to.path().join(".chatsnap-copies")).unwrap();
    let mut ledgers = ledgers.map(Result::unwrap).filter(|file| file.file_name().len() == 16);
    fs::write(ledgers.next().unwrap().path(), [0xFF; 30]).unwrap();
    assert_eq!(copy(&source, &backup, Force::No).await, [Copied::Unchanged]);

    let path = to.path().join("a.json.zst");
    let mut blob = fs::read(&path).unwrap();
    blob[20] ^= 1;
    fs::write(&path, blob).unwrap();
    assert!(backup.verify(&"a".into()).await.is_err());
    assert_eq!(copy(&source, &backup, Force::Yes).await, [Copied::Written]);
    assert_eq!(backup.verify(&"a".into()).await.unwrap(), 1);
}
