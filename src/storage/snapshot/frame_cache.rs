//! A chat's compressed frames, and their repacking between saves.

use std::{
    sync::{
        Arc, LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread::available_parallelism,
    time::Duration,
};

use tokio::sync::Semaphore;

use crate::{error::Result, format::Frames};

/// A save that follows its load more quickly than this has no repack to compete with.
const IDLE: Duration = Duration::from_millis(100);

/// Repacking takes at most half the cores. A chat that finds none free tries after its next save.
static CORES: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(available_parallelism().map_or(1, |cores| cores.get().div_ceil(2)))
});

/// Clones share the frames, so that those of a repack reach the chat's next version.
#[derive(Clone, Default)]
pub(crate) struct FrameCache(Arc<Shared>);

#[derive(Default)]
struct Shared {
    frames: Mutex<Arc<Frames>>,
    repacking: AtomicBool,
}

impl FrameCache {
    pub fn get(&self) -> Arc<Frames> {
        Arc::clone(&self.0.frames())
    }

    pub fn set(&self, frames: Arc<Frames>) {
        *self.0.frames() = frames;
    }

    /// [Repacks](Self::repack_in_background) after a load, unless a save comes at once.
    pub fn repack_when_idle(&self) {
        if self.get().wants_repack() {
            let chat = Arc::downgrade(&self.0);
            tokio::spawn(async move {
                tokio::time::sleep(IDLE).await;
                chat.upgrade().map(Self).inspect(Self::repack_in_background);
            });
        }
    }

    /// Packs small frames together while the agent waits for its model, so that no save has to.
    /// It makes no request: the next save sends the result.
    pub fn repack_in_background(&self) {
        if self.get().wants_repack()
            && let Ok(core) = CORES.try_acquire()
            && !self.0.repacking.swap(true, Ordering::AcqRel)
        {
            let chat = Arc::downgrade(&self.0);
            tokio::task::spawn_blocking(move || {
                let _core = core;
                let Some(shared) = chat.upgrade() else { return };
                if let Err(error) = shared.repack() {
                    tracing::warn!(%error, "frames were not repacked");
                }
                shared.repacking.store(false, Ordering::Release);
            });
        }
    }
}

impl Shared {
    fn frames(&self) -> MutexGuard<'_, Arc<Frames>> {
        self.frames.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn repack(&self) -> Result<()> {
        let current = || Arc::clone(&self.frames());
        let packs = current().repack()?;
        // Saves may have moved on. If yet another comes now, this work is dropped and redone later.
        let latest = current();
        let packed = Arc::new(latest.with_packs(&packs)?);
        let mut frames = self.frames();
        if Arc::ptr_eq(&frames, &latest) {
            *frames = packed;
        }
        Ok(())
    }
}
