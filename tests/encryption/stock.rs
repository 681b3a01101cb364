//! Both ways with the `age` command.

use std::process::Command;

use chatsnap::{Erasure, Force, Sealing, Selection};

use super::*;
use crate::support::results;

/// Runs a pipeline in the folder, and returns its output.
fn shell(folder: &Folder, line: &str) -> Vec<u8> {
    let mut command = Command::new("bash");
    let output = command.args(["-eo", "pipefail", "-c", line]).current_dir(&folder.0).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn stock_key(folder: &Folder) -> Key {
    shell(folder, "age-keygen -o key.txt");
    Key::read_file(folder.0.path().join("key.txt")).unwrap().remove(0)
}

#[tokio::test]
#[ignore = "needs age-keygen and zstd: run scripts/test.sh"]
async fn the_stock_tools_give_the_document() {
    let folder = Folder::new();
    let key = stock_key(&folder);
    assert_eq!(shell(&folder, "age-keygen -y key.txt").trim_ascii(), key.recipient().as_bytes());
    let storage = folder.with(&[&key]);
    fill(&storage, "c", 300).await;
    say(&storage, "c", "last").await;

    let json = |bytes: &[u8]| serde_json::from_slice::<serde_json::Value>(bytes).unwrap();
    let document = json(&shell(&folder, "age -d -i key.txt c.json.zst | zstd -d"));
    assert_eq!(document["messages"].as_array().unwrap().len(), 301);
    assert!(document == json(&storage.export(&"c".into()).await.unwrap().to_v2()));
}

#[tokio::test]
#[ignore = "needs age-keygen and zstd: run scripts/test.sh"]
async fn what_the_stock_tools_seal_is_a_chat() {
    let folder = Folder::new();
    let (key, other) = (stock_key(&folder), Key::generate());
    fill(&folder.with(&[]), "c", 700).await;
    shell(&folder, "mv c.json.zst blob");
    let seal =
        format!("age -r {} -r {} > c.json.zst", Key::generate().recipient(), key.recipient());

    for source in ["cat blob", "zstd -dc blob", "zstd -dc blob | zstd"] {
        let (storage, keyless) = (folder.with(&[&other, &key]), folder.with(&[]));
        shell(&folder, &format!("{source} | {seal}"));
        assert_eq!(newest(&storage, "c").await.unwrap(), "m698 m699");
        assert_eq!(storage.verify(&"c".into()).await.unwrap(), 700);
        assert_eq!(newest(&folder.with(&[&other]), "c").await, Err(ErrorKind::NoKey));
        assert_eq!(results(storage.rekey(&Selection::All)).await, [Ok(Sealing::OlderKey)]);
        assert_eq!(newest(&folder.with(&[&other]), "c").await.unwrap(), "m698 m699");

        shell(&folder, &format!("{source} | {seal}"));
        let mut writer = open(&storage, "c").await.unwrap();
        assert_eq!(keyless.delete(&"c".into(), Force::No).await.unwrap(), Erasure::Erased);
        writer.append(user("late"));
        assert_eq!(kind(writer.save().await), ErrorKind::Deleted);
    }

    // A tombstone names no chat, and the blob names another.
    let storage = folder.with(&[&key]);
    for source in ["c.json.zst", "blob"] {
        shell(&folder, &format!("age -r {} {source} > d.json.zst", key.recipient()));
        assert_eq!(ids(&storage, "d").await, Err(ErrorKind::Damaged));
        assert_eq!(newest(&storage, "d").await, Err(ErrorKind::Damaged));
    }
}
