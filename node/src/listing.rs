//! A listing that JavaScript pulls from, a batch at a time.

use std::time::{SystemTime, UNIX_EPOCH};

use chatsnap::{ChatInfo, Selection, SnapshotStorage};
use futures_util::StreamExt;
use napi::{
    bindgen_prelude::spawn,
    tokio::sync::{Mutex, mpsc},
};
use napi_derive::napi;

use crate::error::to_js;

const BATCH_LEN: usize = 256;

#[napi]
pub struct Listing {
    chats: Mutex<mpsc::Receiver<chatsnap::Result<ChatInfo>>>,
}

#[napi(object, object_from_js = false)]
pub struct Listed {
    pub chat_id: String,
    pub size: f64,
    pub saved_at: f64,
}

#[napi]
impl Listing {
    /// The stream borrows its storage, so a task owns both. It ends when the listing is closed.
    pub(crate) fn start(storage: SnapshotStorage, selection: Selection) -> Self {
        let (sender, receiver) = mpsc::channel(BATCH_LEN);
        spawn(async move {
            let mut chats = storage.list(&selection);
            while let Some(chat) = chats.next().await
                && sender.send(chat).await.is_ok()
            {}
        });
        Self { chats: Mutex::new(receiver) }
    }

    /// The next chats: none once the listing is over.
    #[napi]
    pub async fn next_batch(&self) -> napi::Result<Vec<Listed>> {
        let mut batch = Vec::new();
        self.chats.lock().await.recv_many(&mut batch, BATCH_LEN).await;
        let listed = |chat: ChatInfo| Listed {
            chat_id: chat.chat_id,
            size: chat.size as f64,
            saved_at: millis(chat.saved_at),
        };
        batch.into_iter().map(|chat| chat.map(listed).map_err(to_js)).collect()
    }

    #[napi]
    pub async fn close(&self) {
        self.chats.lock().await.close();
    }
}

pub fn millis(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as f64
}
