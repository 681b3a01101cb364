//! What each call costs on the wire.

use chatsnap::{
    Conversation, Cursors, Force, Message, PageOptions, Role, Scope, Snapshot, TranscriptStorage,
};

use crate::{
    prose,
    support::{Server, on_servers},
    through,
};

on_servers!(a_turn_is_one_put_and_a_load_one_get, a_page_is_a_few_small_gets);

async fn a_turn_is_one_put_and_a_load_one_get(server: Server) {
    let bucket = server.bucket().await;
    let proxy = bucket.proxy().await;
    let storage = through(&bucket, proxy.endpoint());
    // A storage's first save also checks the server's conditional writes.
    let mut other = Conversation::open_in(storage.clone(), "other").await.unwrap();
    other.append(Message::user("Hello"));
    other.save().await.unwrap();

    let mut chat = Conversation::open_in(storage.clone(), "chat").await.unwrap();
    proxy.take_requests();
    for turn in 0..100 {
        chat.append(Message::user(&prose(turn, 100)));
        chat.append(Message::assistant(&prose(turn + 100, 2000)));
        chat.save().await.unwrap();
    }
    assert_eq!(proxy.count("PUT"), 100);
    for (turn, put) in proxy.take_requests().iter().enumerate() {
        assert_eq!((put.method.as_str(), put.status), ("PUT", Some(200)));
        assert!(put.path().ends_with("/chats/chat.json.zst"));
        assert!(put.header(if turn == 0 { "if-none-match" } else { "if-match" }).is_some());
        assert_eq!(put.header("content-encoding"), None);
    }

    assert_eq!(Conversation::open_in(storage, "chat").await.unwrap().entries(), chat.entries());
    assert_eq!((proxy.count("GET"), proxy.requests().len()), (1, 1));
}

async fn a_page_is_a_few_small_gets(server: Server) {
    let bucket = server.bucket().await;
    let proxy = bucket.proxy().await;
    let (storage, scope) = (through(&bucket, proxy.endpoint()), Scope::new("chat"));
    let message = |at| Message::new(&format!("m{at}"), Role::User, &prose(at, 600));
    let chat = Snapshot::new((0..10_000).map(message).collect(), Cursors::default());
    storage.import(&scope, &chat, Force::No).await.unwrap();

    for (end, gets) in [(10_000, 1), (9_950, 1), (5_000, 2), (50, 2)] {
        proxy.take_requests();
        let options =
            PageOptions { limit: Some(50), before: (end < 10_000).then(|| format!("m{end}")) };
        let page = storage.load_page(&scope, &options).await.unwrap();
        assert_eq!(page.entries, chat.entries()[end - 50..end]);
        assert_eq!(page.next_cursor, (end > 50).then(|| format!("m{}", end - 50)));
        let requests = proxy.requests();
        assert_eq!(requests.len(), gets, "before {end}");
        assert!(
            requests.iter().all(|get| get.status == Some(206) && get.response_len <= 512 << 10)
        );
    }
}
