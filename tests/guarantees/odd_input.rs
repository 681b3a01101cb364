//! Any JSON comes back byte for byte, and any name gets an object of its own.

use std::collections::HashSet;

use chatsnap::{
    Entry, ErrorKind, Json, Message, PageOptions, Scope, SnapshotStorage, TranscriptStorage,
};

use crate::{
    harness::{CHAT, Disk, Rig, Run, builder, entries, load, noise, words},
    support::{Server, on_servers},
};

on_servers!(
    a_20_mb_data_url_comes_back,
    odd_names_get_objects_of_their_own_in_a_bucket,
    an_empty_prefix_and_a_trailing_slash_work,
);

/// As a message, inside one, and as the state; after a plain save, and after a merge.
async fn assert_comes_back(storage: &SnapshotStorage, value: &str) {
    let texts = [format!(r#"{{"parts":[{value}],"id":"m"}}"#), value.to_owned()];
    let odd = texts.iter().map(|text| Entry::finished(Message::parse(text).unwrap()));
    let mut run = Run::blind(storage);
    run.state = Some(Json::parse(value).unwrap());
    run.save_entries(odd.collect()).await.unwrap();
    for extra in 0..2 {
        let chat = load(storage).await;
        let page = storage.load_page(&CHAT.into(), &PageOptions::newest(9)).await.unwrap();
        assert_eq!((chat.entries(), page.entries.len()), (&page.entries[..], 2 + extra));
        assert!(chat.messages().map(Message::as_str).take(2).eq(&texts), "{value:.80}");
        assert!(chat.state().unwrap().as_str() == value, "{value:.80}");
        Run::blind(storage).save("u1").await;
    }
}

#[tokio::test]
async fn odd_json_comes_back_byte_for_byte() {
    for value in [
        r#""cut \ud83d""#,
        r#"{"\udc00":"\ude00\ud83d"}"#,
        r#""a\u0000b""#,
        "18446744073709551616",
        "1.10",
        "[-0,1E400,1e-7]",
        r#"{"z":1,"a":2,"2":3,"1":4,"a":5}"#,
        r#"{"type":"x-unknown","providerMetadata":{"__proto__":{}},"extra":null}"#,
        "\"\u{2028}\u{feff}é😀\\/\\u00e9\"",
        "{\r\n\t\"pretty\" : [ 1 ,\n2 ]\n}",
        r#"{"id":"x","final":false,"message":{}}"#,
        &format!("{}{}", "[".repeat(1000), "]".repeat(1000)),
        &format!("{}\n1{}", r#"{"a":"#.repeat(1000), "}".repeat(1000)),
    ] {
        assert_comes_back(&Disk::new().storage, value).await;
    }
}

async fn a_20_mb_data_url_comes_back(server: Server) {
    let storage = Rig::new(server).await.direct();
    let part = format!(
        r#"{{"type":"file","url":"data:image/png;base64,{}"}}"#,
        noise(0, 1 << 20).repeat(20)
    );
    assert_comes_back(&storage, &part).await;
}

#[tokio::test]
async fn entries_with_repeated_or_no_ids_survive_a_merge() {
    let odd =
        [r#"{"id":"a","n":1}"#, r#"{"id":"a","n":2}"#, r#"{"id":""}"#, "{}", "{}", r#"{"id":7}"#];
    let odd: Vec<_> =
        odd.iter().map(|text| Entry::finished(Message::parse(text).unwrap())).collect();
    let disk = Disk::new();
    let mut run = Run::blind(&disk.storage);
    run.save_entries(odd[..4].to_vec()).await.unwrap();
    Run::blind(&disk.storage).save("x1").await;
    run.save_entries(odd.clone()).await.unwrap();
    assert_eq!(
        load(&disk.storage).await.entries(),
        [&odd[..4], &entries("x1"), &odd[4..]].concat()
    );
}

fn odd_scopes() -> Vec<Scope> {
    let short = [
        ".",
        "..",
        "../x",
        "a/../b",
        "/",
        "a",
        "A",
        "+a",
        "a/b",
        "a//b",
        "a%2Fb",
        "a%2fb",
        "%",
        "a\\b",
        "a b",
        "a+b",
        "a?b#c",
        "\0",
        "a\n",
        "é",
        "e\u{301}",
        "会话",
        "😀",
        "~",
        "a.json.zst",
        ".lock",
        ".staging",
        ".chatsnap-probe",
        "xl.meta",
    ];
    let long = [
        "x".repeat(246),
        "x".repeat(247),
        "x".repeat(1024),
        "x".repeat(1023) + "y",
        "/".repeat(1024),
        "😀".repeat(256),
    ];
    let names = short.map(str::to_owned).into_iter().chain(long);
    let scopes = |name: String| {
        [
            Scope::new(&name),
            Scope::new("b").with_tenant(&name),
            Scope::new(format!("{name:.250}!")).with_tenant(&name),
        ]
    };
    names.flat_map(scopes).collect::<Vec<_>>().into_iter().fold(Vec::new(), |mut unique, scope| {
        if !unique.contains(&scope) {
            unique.push(scope);
        }
        unique
    })
}

/// Returns how many chats it stored.
async fn assert_kept_apart(storage: &SnapshotStorage) -> usize {
    let run = |scope| Run { scope, ..Run::blind(storage) };
    for (n, scope) in odd_scopes().into_iter().enumerate() {
        run(scope).save(&format!("u{n}")).await;
    }
    for (n, scope) in odd_scopes().into_iter().enumerate() {
        assert_eq!(words(run(scope).load().await.unwrap().entries()), format!("u{n}"));
    }
    odd_scopes().len()
}

async fn odd_names_get_objects_of_their_own_in_a_bucket(server: Server) {
    let rig = Rig::new(server).await;
    let chats = assert_kept_apart(&rig.direct()).await;
    let keys = rig.bucket.keys().await;
    assert!(keys.iter().all(|key| key.starts_with("chats/") && key.split('/').count() <= 3));
    assert_eq!(keys.iter().filter(|key| key.ends_with(".json.zst")).count(), chats);
}

#[tokio::test]
async fn odd_names_get_files_of_their_own_even_on_a_disk_that_folds_case() {
    let outer = tempfile::tempdir().unwrap();
    let root = outer.path().join("chats");
    let chats = assert_kept_apart(&SnapshotStorage::open(root.to_str().unwrap()).unwrap()).await;
    let within = |folder: &std::path::Path| {
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>()
    };
    assert_eq!(within(outer.path()), std::slice::from_ref(&root));

    let paths = within(&root)
        .into_iter()
        .flat_map(|path| if path.is_dir() { within(&path) } else { vec![path] });
    let folded = paths.map(|path| path.to_str().unwrap().to_lowercase());
    assert_eq!(
        folded.filter(|path| path.ends_with(".json.zst")).collect::<HashSet<_>>().len(),
        chats
    );
}

#[tokio::test]
async fn an_empty_or_overlong_id_or_tenant_is_refused() {
    let disk = Disk::new();
    for name in [String::new(), "x".repeat(1025)] {
        for scope in [Scope::new(&name), Scope::new(CHAT).with_tenant(&name)] {
            let mut run = Run { scope, ..Run::blind(&disk.storage) };
            assert_eq!(run.load().await.unwrap_err().kind(), ErrorKind::Invalid);
            assert_eq!(run.try_save("u1").await.unwrap_err().kind(), ErrorKind::Invalid);
        }
    }
    assert_eq!(std::fs::read_dir(disk.folder.path()).unwrap().count(), 0);
}

async fn an_empty_prefix_and_a_trailing_slash_work(server: Server) {
    let bucket = server.bucket().await;
    let bare = format!("s3://{}", bucket.name());
    for (url, word) in [
        (bare, "u1"),
        (bucket.url(""), "u2"),
        (bucket.url("a/b"), "u3"),
        (bucket.url("a/b/"), "u4"),
    ] {
        Run::blind(&builder(&bucket).url(url).client(bucket.client()).build().unwrap())
            .save(word)
            .await;
    }
    let mut keys = bucket.keys().await;
    keys.retain(|key| !key.contains(".chatsnap-probes/"));
    assert_eq!(keys, ["a/b/chat.json.zst", "chat.json.zst"]);
    for (prefix, expected) in [("", "u1 u2"), ("a/b", "u3 u4")] {
        let storage =
            builder(&bucket).url(bucket.url(prefix)).client(bucket.client()).build().unwrap();
        assert_eq!(words(load(&storage).await.entries()), expected);
    }
}
