//! A conversation that goes on after its chat was deleted or repaired.

use chatsnap::{Conversation, ErrorKind, Force, Json, Message, Metadata, Role, SnapshotStorage};

use crate::{folder, message};

async fn saved(storage: &SnapshotStorage, messages: &[Message]) -> Conversation {
    let mut chat = Conversation::open_in(storage.clone(), "chat").await.unwrap();
    messages.iter().for_each(|message| chat.append(message.clone()));
    chat.set_state(Json::parse(r#"["secret"]"#).unwrap());
    chat.save().await.unwrap();
    chat
}

async fn stored(storage: &SnapshotStorage) -> (Vec<Message>, Option<Json>) {
    let chat = Conversation::open_in(storage.clone(), "chat").await.unwrap();
    (chat.messages().cloned().collect(), chat.state())
}

#[tokio::test]
async fn after_a_clear_everything_is_new_however_alike_it_looks() {
    let (_folder, storage) = folder();
    let mut chat = saved(&storage, &["system", "u1"].map(message)).await;
    storage.delete(chat.scope(), Force::No).await.unwrap();
    chat.clear();
    let again = vec![message("system"), Message::new("u1", Role::User, "new")];
    again.iter().for_each(|message| chat.append(message.clone()));
    chat.set_state(Json::parse("1").unwrap());
    chat.save().await.unwrap();
    assert_eq!(stored(&storage).await, (again, chat.state()));
}

#[tokio::test]
async fn a_clear_that_was_saved_does_not_get_past_a_later_deletion() {
    let (_folder, storage) = folder();
    let mut chat = saved(&storage, &[message("u1")]).await;
    chat.clear();
    chat.save().await.unwrap();
    storage.delete(chat.scope(), Force::No).await.unwrap();
    chat.append(message("u2"));
    assert_eq!(chat.save().await.unwrap_err().kind(), ErrorKind::Deleted);
}

#[tokio::test]
async fn a_title_neither_revives_the_chat_nor_reaches_the_next_one() {
    let (_folder, storage) = folder();
    let mut chat = Conversation::open_in(storage.clone(), "chat").await.unwrap();
    storage.delete(chat.scope(), Force::No).await.unwrap();
    chat.set_metadata(&Metadata::parse(r#"{"title":"secret"}"#).unwrap()).unwrap();
    assert_eq!(chat.save().await.unwrap_err().kind(), ErrorKind::Deleted);
    chat.clear();
    chat.append(message("u1"));
    chat.save().await.unwrap();
    assert!(storage.export(chat.scope()).await.unwrap().snapshot.metadata.is_empty());
}

#[tokio::test]
async fn repairing_a_damaged_chat_is_no_deletion() {
    let (folder, storage) = folder();
    let mut chat = saved(&storage, &[message("u1")]).await;
    let backup = storage.export(chat.scope()).await.unwrap();
    chat.append(message("a1"));
    chat.save().await.unwrap();
    std::fs::write(folder.path().join("chat.json.zst"), "damaged").unwrap();
    storage.import(chat.scope(), &backup.snapshot, Force::Yes).await.unwrap();

    chat.edit(Message::new("a1", Role::Assistant, "edited")).unwrap();
    chat.set_state(Json::parse("2").unwrap());
    chat.save().await.unwrap();
    assert_eq!(stored(&storage).await, (chat.messages().cloned().collect(), chat.state()));
}

#[tokio::test]
async fn what_was_held_at_the_deletion_does_not_pass_with_a_clear() {
    for holds_a_title in [false, true] {
        let (_folder, storage) = folder();
        let mut chat = saved(&storage, &[message("u1")]).await;
        chat.clear();
        chat.append(message("u2"));
        chat.set_metadata(&Metadata::parse(r#"{"title":"secret"}"#).unwrap()).unwrap();
        storage.delete(chat.scope(), Force::No).await.unwrap();
        if holds_a_title {
            chat.clear();
        }
        assert_eq!(chat.save().await.unwrap_err().kind(), ErrorKind::Deleted);
    }
}
