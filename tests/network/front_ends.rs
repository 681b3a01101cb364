//! Caches and reverse proxies between the storage and its server.

use chatsnap::{ErrorKind, PageOptions, TranscriptStorage};

use crate::{
    assert_fails, rig, say,
    support::{Action, Head},
    through,
    vendors::assert_works,
};

fn weaken(head: &mut Head) {
    if let Some(etag) = head.get("etag") {
        head.set("etag", &format!("W/{etag}"));
    }
}

fn unquote(head: &mut Head) {
    if let Some(etag) = head.get("etag") {
        head.set("etag", &etag.replace('"', ""));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_read_whose_etag_is_weak_or_unquoted_can_be_saved_over() {
    for edit in [weaken, unquote] {
        let (bucket, proxy) = rig().await;
        proxy.next("GET", usize::MAX, Action::EditReply(edit));
        let storage = through(&bucket, proxy.endpoint());
        assert_works(&storage).await;
        say(&through(&bucket, bucket.endpoint()), "b", "one").await.unwrap();
        say(&storage, "b", "two").await.unwrap();
        assert!(proxy.requests().iter().all(|it| it.is_probe() || it.status != Some(412)));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn reads_and_objects_forbid_caching() {
    let (bucket, proxy) = rig().await;
    assert_works(&through(&bucket, proxy.endpoint())).await;
    for read in proxy.requests().iter().filter(|request| request.method == "GET") {
        assert_eq!(read.header("cache-control"), Some("no-cache, no-store"), "{}", read.target);
    }
    let object = bucket.client().head_object().bucket(bucket.name()).key("chats/a.json.zst");
    assert_eq!(object.send().await.unwrap().cache_control(), Some("no-store"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_proxy_that_drops_range_still_serves_pages() {
    let (bucket, proxy) = rig().await;
    proxy.always(Action::EditRequest(|head| _ = head.remove("range")));
    let storage = through(&bucket, proxy.endpoint());
    say(&storage, "a", "one").await.unwrap();
    let page = storage.load_page(&"a".into(), &PageOptions::newest(5)).await.unwrap();
    assert_eq!(page.entries.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_proxy_that_changes_host_is_named() {
    let (bucket, proxy) = rig().await;
    proxy.always(Action::EditRequest(|head| head.set("host", "upstream:9000")));
    let saved = say(&through(&bucket, proxy.endpoint()), "a", "one").await;
    assert_fails(saved, ErrorKind::Denied, "pass on Host");
}
