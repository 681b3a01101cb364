//! The `keys` option, and the operations on keys.

use std::sync::Arc;

use chatsnap::{Builder, Error, Key, Outcome, Outcomes, Sealing, Selection};
use futures_util::TryStreamExt;
use napi::{
    Result, Status,
    bindgen_prelude::{Either, Promise},
    threadsafe_function::ThreadsafeFunction,
};
use napi_derive::napi;

use crate::{error::to_js, storage::Storage};

/// Resolves to the text of a tenant's keys, one a line. It is weak, so that a store does not keep
/// the process alive.
#[napi]
pub type AskKeys =
    ThreadsafeFunction<Option<String>, Promise<String>, Option<String>, Status, false, true>;

#[napi(object, object_from_js = false)]
pub struct Rekeyed {
    pub sealed: u32,
    pub stale_versions: u32,
}

/// A new key.
#[napi]
pub fn generate_key() -> String {
    Key::generate().expose_secret()
}

fn bad_option(error: Error) -> napi::Error {
    to_js(Error::new(error.kind(), format!("the option keys: {error}")))
}

pub fn with_keys(builder: Builder, keys: Either<String, AskKeys>) -> Result<Builder> {
    let ask = match keys {
        Either::A(text) => return Ok(builder.keys(Key::parse_all(&text).map_err(bad_option)?)),
        Either::B(ask) => Arc::new(ask),
    };
    Ok(builder.keys_by_tenant(move |tenant| {
        let ask = Arc::clone(&ask);
        async move {
            let text = ask.call_async(tenant).await?.await?;
            if text.is_empty() { Ok(Vec::new()) } else { Key::parse_all(&text).map_err(to_js) }
        }
    }))
}

/// A failure does not stop the other chats, and is reported at the end.
async fn sum<T>(mut outcomes: Outcomes<'_, T>, amount: impl Fn(T) -> u32) -> Result<u32> {
    let mut sum = Ok(0);
    while let Some(Outcome { result, .. }) = outcomes.try_next().await.map_err(to_js)? {
        sum = sum.and_then(|sum| Ok(sum + amount(result?)));
    }
    sum.map_err(to_js)
}

#[napi]
impl Storage {
    #[napi]
    pub async fn rekey(&self, tenant: Option<String>, erases: bool) -> Result<Rekeyed> {
        let (storage, selection) = (&self.inner, Selection::from(tenant));
        let sealed =
            sum(storage.rekey(&selection), |was| (was != Sealing::CurrentKey).into()).await?;
        let stale = match erases {
            true => storage.erase_stale_versions(&selection),
            false => storage.stale_versions(&selection),
        };
        Ok(Rekeyed { sealed, stale_versions: sum(stale, |count| count as u32).await? })
    }
}
