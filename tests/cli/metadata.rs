//! `recent`, `update`, and the metadata in `show`.

use serde_json::json;

use crate::store::Store;

#[test]
fn chats_are_listed_by_their_last_message_with_their_metadata() {
    let store = Store::folder();
    for id in ["a", "b", "c"] {
        store.add(&format!("{id} --tenant acme"));
    }
    store.run(r#"update a {"title":"Soup\u001b[2J","pinned":true} --tenant acme"#).exits(0);
    store.run("show a --tenant acme").exits(0).prints(r#"{"pinned":true,"title":"Soup\u001b[2J"}"#);

    let first =
        store.run("recent --tenant acme -n 2 --json").exits(0).says("--cursor").json_lines();
    assert_eq!([&first[0]["chatId"], &first[1]["chatId"]], ["c", "b"]);
    let cursor = first[1]["nextCursor"].as_str().unwrap();
    let rest =
        store.run(&format!("recent --tenant acme --cursor {cursor}")).exits(0).prints("Soup");
    assert_eq!(rest.out.lines().count(), 1);

    store.run(r#"update a {"title":null} --tenant acme"#).exits(0);
    let pinned = store.run(r#"recent --tenant acme --filter {"pinned":true} --json"#).json_lines();
    assert_eq!((pinned.len(), &pinned[0]["metadata"]), (1, &json!({"pinned": true})));
    store.run("recent").exits(0).says("--tenant");
}

#[test]
fn an_update_creates_nothing_and_takes_only_an_object() {
    let store = Store::folder();
    store.add("a");
    store.run(r#"update b {"title":"Soup"}"#).exits(3);
    store.run("update a title=Soup").exits(2).says("JSON object");
    store.run("recent --cursor nonsense").exits(2);
    assert_eq!(store.chats(""), ["/a"]);
}
