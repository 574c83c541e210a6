//! The roster with a store, a clock and locks around it.

mod builder;
mod codec;
mod depth;
mod error;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod guard;
mod health;
mod hooks;
mod load;
mod save;
mod shared;
mod stats;
mod upkeep;

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::builder::Builder;
pub use self::codec::Saved;
pub use self::error::{Error, HookError};
pub use self::guard::Guard;
use self::guard::Locked;
use self::load::{Found, Otherwise};
use self::shared::{Phase, Shared, blocking, detached};
pub use self::stats::Stats;

/// What a container can hold: any type that serde writes and reads, and that may move between threads.
pub trait Object: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Object for T {}

/// Where an object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It was never created, or has been removed.
    Absent,
    /// In RAM.
    Ready,
    /// In the store alone. The next use restores it.
    Inactive,
}

/// Objects under keys, in RAM while they are used and in a store while they are idle.
///
/// Clones share everything. Different objects are used in parallel, and each by one caller at a time, so a call
/// that needs an object waits for its [`Guard`] to be dropped. Any call may be cancelled: it then takes effect
/// whole or not at all.
///
/// A crash loses the changes since each object was last saved, and so does dropping the last clone without
/// [`close`](Self::close).
pub struct Container<T>(Arc<Owner<T>>);

/// Ends the container's tasks when the last clone goes.
struct Owner<T>(Arc<Shared<T>>);

impl<T: Object> Container<T> {
    /// Begins to set one up.
    pub fn builder() -> Builder<T> {
        Builder::new()
    }

    /// Makes an absent object ready. It asks the store first, so that an inactive one is never overwritten.
    pub async fn create(&self, key: &str, value: T) -> Result<(), Error> {
        let asked = self.shared().now();
        let locked = self.lock(key).await?;
        if locked.value.is_some() {
            return Err(Error::Exists { key: key.to_owned() });
        }
        locked.serve(asked, Some(value));
        Ok(())
    }

    /// Gives an object for use, restoring it if it is inactive. `None` means that it is absent.
    pub async fn get(&self, key: &str) -> Result<Option<Guard<T>>, Error> {
        let asked = self.shared().now();
        let locked = self.lock(key).await?;
        Ok(locked.value.is_some().then(|| locked.serve(asked, None)))
    }

    /// As [`Self::get`], creating the object only if it is known to be absent.
    pub async fn get_or_create(&self, key: &str, make: impl FnOnce() -> T) -> Result<Guard<T>, Error> {
        let asked = self.shared().now();
        let locked = self.lock(key).await?;
        let new = locked.value.is_none().then(make);
        Ok(locked.serve(asked, new))
    }

    /// Looks at an object, which does not make it unsaved. `None` means that it is absent.
    pub async fn read<R>(&self, key: &str, look: impl FnOnce(&T) -> R) -> Result<Option<R>, Error> {
        Ok(self.get(key).await?.map(|object| look(&object)))
    }

    /// Changes an object. `None` means that it is absent.
    pub async fn update<R>(&self, key: &str, change: impl FnOnce(&mut T) -> R) -> Result<Option<R>, Error> {
        Ok(self.get(key).await?.map(|mut object| change(&mut object)))
    }

    /// Saves a ready object and releases it, unless another caller uses it meanwhile. For any other, it does nothing.
    ///
    /// If the store fails, the object stays usable, and leaves once it has been saved.
    pub async fn deactivate(&self, key: &str) -> Result<(), Error> {
        let Found::Entry(pin) = self.shared().find(key, Otherwise::Nothing).await? else { return Ok(()) };
        let Locked { value, pin } = pin.lock().await;
        {
            let mut books = pin.shared.books.lock();
            books.roster.dismiss(&pin.key);
            books.keep_last_use(&pin.key);
        }
        drop(value);
        detached(async move {
            let shared = pin.shared.clone();
            shared.save_key(&pin.key).await?;
            drop(pin);
            shared.sweep().await;
            Ok(())
        })
        .await
    }

    /// Makes an object absent, from either state, and waits until the store has that. It need not be readable.
    ///
    /// After an [`Error::Store`] it is absent all the same, and the container keeps trying to tell the store.
    pub async fn remove(&self, key: &str) -> Result<(), Error> {
        let (pin, cell) = match self.shared().find(key, Otherwise::Remove).await? {
            Found::Nothing => return Ok(()),
            Found::Removed(pin) => (pin, None),
            Found::Entry(pin) => {
                let Locked { mut value, pin } = pin.lock().await;
                let removed = value.take();
                let mut books = pin.shared.books.lock();
                if let Some(entry) = books.roster.remove(&pin.key) {
                    pin.shared.bury(&mut books, entry);
                }
                drop(books);
                (pin, removed.map(|removed| (removed, value)))
            }
        };
        detached(async move {
            if let Some((removed, locked)) = cell {
                let (shared, key) = (pin.shared.clone(), pin.key.clone());
                blocking(move || shared.hooks.release(&key, removed)).await?;
                drop(locked);
            }
            pin.shared.save_key(&pin.key).await
        })
        .await
    }

    /// Where an object is. This is not a use, and restores nothing.
    pub async fn state(&self, key: &str) -> Result<State, Error> {
        let shared = self.shared();
        let exists = match &*shared.books.lock() {
            books if books.phase != Phase::Open => return Err(Error::Closed),
            books => books.roster.get(key).map(|entry| entry.exists),
        };
        Ok(match exists {
            Some(true) => State::Ready,
            None if shared.read(key).await?.is_some() => State::Inactive,
            _ => State::Absent,
        })
    }

    /// Saves every change made so far. The objects stay ready. It waits for the guards of unsaved objects.
    pub async fn flush(&self) -> Result<(), Error> {
        let shared = self.shared().clone();
        if shared.books.lock().phase == Phase::Closed {
            return Err(Error::Closed);
        }
        detached(async move { shared.flush(None).await }).await
    }

    /// Waits for all guards, saves and releases every object, and closes the store.
    ///
    /// If something cannot be saved, the container stays open with all its objects, and this may be called again.
    pub async fn close(&self) -> Result<(), Error> {
        detached(self.shared().clone().close()).await
    }

    /// How things stand.
    pub fn stats(&self) -> Stats {
        Stats::of(&self.shared().books.lock())
    }

    /// Waits until the statistics meet a condition, such as `|stats| stats.is_healthy`. They are looked at now,
    /// and after every save, eviction and change of health.
    pub async fn wait_until(&self, mut condition: impl FnMut(&Stats) -> bool) -> Stats {
        loop {
            let progress = self.shared().progress.notified();
            let stats = self.stats();
            if condition(&stats) {
                return stats;
            }
            progress.await;
        }
    }

    async fn lock(&self, key: &str) -> Result<Locked<T>, Error> {
        match self.shared().find(key, Otherwise::Load).await? {
            Found::Entry(pin) => Ok(pin.lock().await),
            Found::Removed(_) | Found::Nothing => unreachable!("a load ends in an entry or an error"),
        }
    }

    fn shared(&self) -> &Arc<Shared<T>> {
        &self.0.0
    }
}

impl<T> Clone for Container<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Object> fmt::Debug for Container<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Container").field(&self.stats()).finish()
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        let mut books = self.0.books.lock();
        books.is_abandoned = true;
        if books.phase == Phase::Open && books.roster.unsaved() > 0 {
            tracing::warn!("a container was dropped with {} unsaved objects", books.roster.unsaved());
        }
        self.0.upkeep.notify_one();
        self.0.progress.notify_waiters();
    }
}
