//! A stream that JavaScript pulls from, a batch at a time.

use std::time::{SystemTime, UNIX_EPOCH};

use chatsnap::SnapshotStorage;
use futures_util::{StreamExt, stream::BoxStream};
use napi::{
    bindgen_prelude::spawn,
    tokio::sync::{Mutex, mpsc},
};
use napi_derive::napi;

use crate::error::to_js;

/// Each item is a JSON text.
pub(crate) type Items<'a> = BoxStream<'a, chatsnap::Result<String>>;

#[napi]
pub struct Feed {
    items: Mutex<mpsc::Receiver<chatsnap::Result<String>>>,
    batch_len: usize,
}

#[napi]
impl Feed {
    /// The stream borrows its storage, so a task owns both. It ends when the feed is closed.
    pub(crate) fn start(
        storage: SnapshotStorage,
        batch_len: usize,
        open: impl FnOnce(&SnapshotStorage) -> Items<'_> + Send + 'static,
    ) -> Self {
        let (sender, receiver) = mpsc::channel(batch_len);
        spawn(async move {
            let mut items = open(&storage);
            while let Some(item) = items.next().await
                && sender.send(item).await.is_ok()
            {}
        });
        Self { items: Mutex::new(receiver), batch_len }
    }

    /// The next items: none once the stream is over.
    #[napi]
    pub async fn next_batch(&self) -> napi::Result<Vec<String>> {
        let mut batch = Vec::new();
        self.items.lock().await.recv_many(&mut batch, self.batch_len).await;
        batch.into_iter().map(|item| item.map_err(to_js)).collect()
    }

    #[napi]
    pub async fn close(&self) {
        self.items.lock().await.close();
    }
}

pub fn millis(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as f64
}
