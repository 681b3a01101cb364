//! A conversation that goes on after its chat was deleted or repaired.

use chatsnap::{Conversation, Force, Json, Message, Role, SnapshotStorage};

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
async fn a_new_message_with_no_id_is_kept_although_a_deleted_one_was_the_same() {
    let (_folder, storage) = folder();
    let [hi, yes] = ["hi", "yes"].map(|text| Message::new("", Role::User, text));
    let mut chat = saved(&storage, &[hi, yes.clone()]).await;
    storage.delete(chat.scope(), Force::No).await.unwrap();
    chat.append(yes.clone());
    chat.save().await.unwrap();
    assert_eq!(stored(&storage).await, (vec![yes], None));
}

#[tokio::test]
async fn a_summary_stays_out_when_its_messages_were_undone() {
    let (_folder, storage) = folder();
    let mut chat = saved(&storage, &["u1", "a1"].map(message)).await;
    storage.delete(chat.scope(), Force::No).await.unwrap();
    chat.undo();
    chat.append(message("u2"));
    chat.set_state(Json::parse(r#"["secret","more"]"#).unwrap());
    chat.save().await.unwrap();
    assert_eq!(stored(&storage).await, (vec![message("u2")], None));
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
