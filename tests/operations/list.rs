use chatsnap::{Force, Scope, Selection};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    acme, chat_ids, direct, folder, proxied, say,
    support::{Server, on_servers},
};

on_servers!(a_listing_reads_no_ordinary_chat_and_skips_what_is_not_one);
async fn a_listing_reads_no_ordinary_chat_and_skips_what_is_not_one(server: Server) {
    let bucket = server.bucket().await;
    let (proxy, storage) = proxied(&bucket).await;
    for scope in [Scope::new("a"), Scope::new("../é b"), acme("c"), Scope::new("gone")] {
        say(&storage, scope, "m1").await;
    }
    storage.delete(&"gone".into(), Force::No).await.unwrap();
    for key in ["chats/notes.txt", "chats/acme/deeper/x.json.zst", "chats-2/y.json.zst"] {
        bucket.put(key, "not ours").await;
    }
    proxy.take_requests();

    assert_eq!(chat_ids(&storage, Selection::All).await, ["../é b", "a", "c"]);
    let requests = proxy.take_requests();
    let reads: Vec<_> =
        requests.iter().filter(|request| request.path().ends_with(".zst")).collect();
    assert_eq!((requests.len(), reads.len()), (3, 1), "two listings and the tombstone");
    assert_eq!(chat_ids(&storage, Selection::NoTenant).await, ["../é b", "a"]);
    assert_eq!(chat_ids(&storage, Selection::Tenant("acme".into())).await, ["c"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_listing_goes_past_its_first_page() {
    let bucket = &Server::Minio.bucket().await;
    let put = |n| async move { bucket.put(&format!("chats/{n}.json.zst"), "x").await };
    stream::iter(0..1001).for_each_concurrent(8, put).await;
    say(&direct(bucket), acme("last"), "m1").await;
    assert_eq!(chat_ids(&direct(bucket), Selection::All).await.len(), 1002);
}

#[tokio::test]
async fn names_too_long_for_a_key_are_listed_in_full() {
    let (_folder, storage) = folder();
    let (id, tenant) = ("é".repeat(400), "T".repeat(900));
    say(&storage, Scope::new(&id).with_tenant(&tenant), "m1").await;
    assert_eq!(chat_ids(&storage, Selection::All).await, [id]);
    assert_eq!(storage.tenants().try_collect::<Vec<_>>().await.unwrap(), [tenant]);
}

#[tokio::test]
async fn a_tenant_whose_chats_are_all_erased_is_not_listed() {
    let (_folder, storage) = folder();
    say(&storage, acme("a"), "m1").await;
    say(&storage, Scope::new("a").with_tenant("other"), "m1").await;
    storage.delete(&acme("a"), Force::No).await.unwrap();
    assert_eq!(storage.tenants().try_collect::<Vec<_>>().await.unwrap(), ["other"]);
}
