//! What a container's handles, guards and tasks have in common.
//!
//! # Invariants
//!
//! 1. While a key has an entry, the entry is the truth about it. A removed object leaves an empty one.
//! 2. An entry goes only when it is saved and not pinned, and a key is loaded only when it has none. So a load
//!    never overlaps a write of its key.
//! 3. Only the holder of `writer` writes to the store, so writes arrive in the order of their snapshots.
//! 4. Nothing is awaited, encoded or dropped under `books`, and the holder of `writer` never waits for a cell.
//! 5. Whoever waits for a cell, or holds it while waiting, has it pinned. So releasing never waits for one.
//! 6. Work that must not stop halfway runs in a task of its own, where a cancelled caller cannot end it.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, Notify, oneshot};
use tokio::time::Instant;

use super::Error;
use super::guard::Pin;
use super::health::Health;
use super::hooks::Hooks;
use crate::store::{Reply, Store, StoreError};
use crate::{Policy, Roster};

pub(super) type Key = Arc<str>;
pub(super) type Cell<T> = Arc<AsyncMutex<Option<T>>>;
/// One that is dropped without an answer asks again.
pub(super) type Waiter<T> = oneshot::Sender<Result<Pin<T>, Error>>;

pub(super) struct Entry<T> {
    pub(super) key: Key,
    pub(super) cell: Cell<T>,
    /// Whether the cell holds an object, for those who must not wait for it.
    pub(super) exists: bool,
    pub(super) pins: usize,
    /// The store has an earlier time of last use.
    pub(super) was_used: bool,
}

impl<T> Entry<T> {
    pub(super) fn new(key: Key, value: Option<T>) -> Self {
        Self {
            key,
            exists: value.is_some(),
            cell: Arc::new(AsyncMutex::new(value)),
            pins: 0,
            was_used: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Open,
    Closing,
    Closed,
}

pub(super) struct Books<T> {
    pub(super) roster: Roster<Key, Entry<T>, Waiter<T>>,
    pub(super) health: Health,
    /// These are not dismissed again until they change.
    pub(super) unsavable: HashMap<Key, Error>,
    pub(super) phase: Phase,
    pub(super) is_abandoned: bool,
    pub(super) pins: usize,
    /// A save of everything failed, so upkeep is to finish it.
    pub(super) owes_flush: bool,
    /// Rounds of upkeep that have ended.
    pub(super) rounds: u64,
    /// Upkeep knows of no object whose time will be up.
    pub(super) has_no_deadline: bool,
}

impl<T> Books<T> {
    pub(super) fn is_over(&self) -> bool {
        self.is_abandoned || self.phase == Phase::Closed
    }

    pub(super) fn changed(&mut self, key: &Key) {
        self.roster.changed(key);
        if !self.unsavable.is_empty() {
            self.unsavable.remove(key);
        }
    }

    /// Has the time of last use saved, if the window depends on it and the store is able.
    pub(super) fn keep_last_use(&mut self, key: &Key) {
        let matters = self.roster.usage().estimate.is_some() && self.health.write_error.is_none();
        if matters && self.roster.get(key).is_some_and(|entry| entry.was_used) {
            self.roster.changed(key);
        }
    }
}

pub(super) struct Shared<T> {
    pub(super) store: Box<dyn Store>,
    pub(super) hooks: Hooks<T>,
    pub(super) policy: Policy,
    pub(super) max_unsaved: u64,
    pub(super) books: Mutex<Books<T>>,
    pub(super) writer: AsyncMutex<()>,
    pub(super) sweeper: AsyncMutex<()>,
    pub(super) closer: AsyncMutex<()>,
    /// Asks for a round of upkeep.
    pub(super) upkeep: Notify,
    /// Tells all who wait on the books to look again.
    pub(super) progress: Notify,
    opened: (Instant, Duration),
}

impl<T> Shared<T> {
    pub(super) fn new(store: Box<dyn Store>, hooks: Hooks<T>, policy: Policy, max_unsaved: u64) -> Self {
        let books = Books {
            roster: Roster::new(policy),
            health: Health::default(),
            unsavable: HashMap::new(),
            phase: Phase::Open,
            is_abandoned: false,
            pins: 0,
            owes_flush: false,
            rounds: 0,
            has_no_deadline: true,
        };
        Self {
            store,
            hooks,
            policy,
            max_unsaved,
            books: Mutex::new(books),
            writer: AsyncMutex::new(()),
            sweeper: AsyncMutex::new(()),
            closer: AsyncMutex::new(()),
            upkeep: Notify::new(),
            progress: Notify::new(),
            opened: (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
        }
    }

    /// Monotonic, but counted from 1970, so that a saved time of last use means something after a restart.
    pub(super) fn now(&self) -> Duration {
        self.opened.1 + self.opened.0.elapsed()
    }

    pub(super) async fn until(&self, condition: impl Fn(&Books<T>) -> bool) {
        loop {
            let progress = self.progress.notified();
            if condition(&self.books.lock()) {
                return;
            }
            progress.await;
        }
    }

    /// Calls the store, which may be the application's own. A panic there would leave the books waiting for ever.
    pub(super) async fn ask<'a, R>(
        &'a self,
        call: impl FnOnce(&'a dyn Store) -> Reply<'a, R>,
    ) -> Result<R, StoreError> {
        let panicked =
            || StoreError::Unavailable { place: "the store".to_owned(), cause: "it panicked".to_owned() };
        let reply = AssertUnwindSafe(async { call(&*self.store).await }).catch_unwind();
        reply.await.unwrap_or_else(|_| Err(panicked()))
    }
}

/// Does work that goes on if the caller is cancelled.
pub(super) async fn detached(
    work: impl Future<Output = Result<(), Error>> + Send + 'static,
) -> Result<(), Error> {
    joined(tokio::spawn(work).await)?
}

pub(super) async fn blocking<R: Send + 'static>(
    work: impl FnOnce() -> R + Send + 'static,
) -> Result<R, Error> {
    joined(tokio::task::spawn_blocking(work).await)
}

/// A task is cancelled only when its runtime shuts down.
fn joined<R>(result: Result<R, tokio::task::JoinError>) -> Result<R, Error> {
    result.map_err(|error| {
        error.try_into_panic().map_or(Error::Closed, |panic| std::panic::resume_unwind(panic))
    })
}
