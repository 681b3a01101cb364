//! The keys of a storage: which one seals a chat, and whether one that is known may still be read.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::future::BoxFuture;
use lru::LruCache;
use tokio::{sync::OnceCell, time::Instant};

use super::SnapshotStorage;
use crate::{
    error::{Error, ErrorKind, Result},
    format::{Header, KeyId},
    seal::Key,
    storage::key::Name,
};

pub(super) type KeyFunction =
    Arc<dyn Fn(Option<String>) -> BoxFuture<'static, Result<Vec<Key>>> + Send + Sync>;

/// The current key first. Never empty.
type Keys = Arc<[Key]>;

#[derive(Clone, Default)]
pub(crate) enum Keyring {
    #[default]
    None,
    /// No keys, and told to keep even a copy of a sealed chat in plain.
    Unsealed,
    Fixed(Keys),
    ByTenant(Arc<Answers>),
}

/// A key function's answers, each for its `lifetime` from when it was asked for.
pub(crate) struct Answers {
    function: KeyFunction,
    lifetime: Duration,
    /// In the order of asking. Calls that come together share one answer.
    by_tenant: Mutex<LruCache<Option<String>, Answer>>,
}

type Answer = (Instant, Arc<OnceCell<Keys>>);

impl Keyring {
    pub(super) fn by_tenant(function: KeyFunction, lifetime: Duration) -> Self {
        let by_tenant = Mutex::new(LruCache::unbounded());
        Self::ByTenant(Arc::new(Answers { function, lifetime, by_tenant }))
    }

    pub fn seals(&self) -> bool {
        matches!(self, Self::Fixed(_) | Self::ByTenant(_))
    }

    /// Has the next call for each tenant ask the function.
    pub fn forget(&self) {
        if let Self::ByTenant(answers) = self {
            answers.lock().clear();
        }
    }
}

impl Answers {
    /// An answer that lacks `wanted` is asked for again: another process may have rotated first.
    async fn get(&self, tenant: Option<&str>, wanted: Option<KeyId>) -> Result<Keys> {
        let tenant = tenant.map(str::to_owned);
        let answer = {
            let mut answers = self.lock();
            while answers.peek_lru().is_some_and(|(_, (at, _))| at.elapsed() >= self.lifetime) {
                answers.pop_lru();
            }
            let will_do = |keys: &Keys| wanted.is_none_or(|id| holds(keys, id));
            match answers.peek(&tenant) {
                Some((_, answer)) if answer.get().is_none_or(will_do) => Arc::clone(answer),
                _ => {
                    let answer = Arc::default();
                    answers.put(tenant.clone(), (Instant::now(), Arc::clone(&answer)));
                    answer
                }
            }
        };
        let ask = || async {
            let keys = (self.function)(tenant).await?;
            let none = || ErrorKind::NoKey.because("the key function gave no key for its tenant");
            Some(Keys::from(keys)).filter(|keys| !keys.is_empty()).ok_or_else(none)
        };
        answer.get_or_try_init(ask).await.cloned()
    }

    fn lock(&self) -> MutexGuard<'_, LruCache<Option<String>, Answer>> {
        self.by_tenant.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SnapshotStorage {
    /// The tenant's keys, the current one first.
    pub(crate) async fn keys_of(
        &self,
        tenant: Option<&str>,
        wanted: Option<KeyId>,
    ) -> Result<Keys> {
        match &self.keyring {
            Keyring::None | Keyring::Unsealed => {
                Err(ErrorKind::NoKey.because("it is sealed, and no key was given"))
            }
            Keyring::Fixed(keys) => Ok(Arc::clone(keys)),
            Keyring::ByTenant(answers) => {
                let late = |_| ErrorKind::NoKey.because("the key function did not answer in time");
                tokio::time::timeout(self.timeout, answers.get(tenant, wanted))
                    .await
                    .map_err(late)?
            }
        }
    }

    /// The keys that may open the object at `key`. `named` is its label or header, if that is known.
    pub(super) async fn keys_at(&self, key: &str, named: Option<&Header>) -> Result<Keys> {
        let tenant = match key.split_once('/').and_then(|(it, _)| self.keys().tenant_name(it)) {
            Some(Name::Known(tenant)) => Some(tenant),
            Some(Name::Hashed) => named.and_then(|header| header.tenant.clone()),
            None => None,
        };
        self.keys_of(tenant.as_deref(), named.and_then(|header| header.sealed_under)).await
    }

    /// The cache holds plain text, so what it has of a sealed chat is used only while the key is held.
    pub(crate) async fn check_key(&self, key: &str, cached: Option<&Header>) -> Result<()> {
        let Some(id) = cached.and_then(|header| header.sealed_under) else { return Ok(()) };
        let keys = self.keys_at(key, cached).await.map_err(self.at(key))?;
        if holds(&keys, id) { Ok(()) } else { Err(self.at(key)(Error::wrong_key())) }
    }

    /// The key to seal a write with, which it notes in `header`. Every write passes through here, so
    /// what was read from a sealed object is never stored in plain unless the storage was told to.
    pub(super) async fn sealing_key(&self, header: &mut Header) -> Result<Option<Key>> {
        let key = match &self.keyring {
            _ if header.deleted => None,
            Keyring::None if header.sealed_under.is_some() => {
                return Err(ErrorKind::NoKey.because(
                    "it is sealed, and the destination has no key, so it was not written there",
                ));
            }
            Keyring::None | Keyring::Unsealed => None,
            _ => Some(self.keys_of(header.tenant.as_deref(), None).await?[0].clone()),
        };
        header.sealed_under = key.as_ref().map(Key::id);
        Ok(key)
    }
}

fn holds(keys: &[Key], id: KeyId) -> bool {
    keys.iter().any(|key| key.id() == id)
}
