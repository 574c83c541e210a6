//! Writing changes to the store, in batches.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout_at};

use super::error::contained;
use super::guard::{Locked, Pin};
use super::shared::{Cell, Key, Shared, blocking};
use super::{Error, Object, codec};
use crate::store::StoreError;

const BATCH_OBJECTS: usize = 1024;
/// A batch ends with the object that takes it past this.
const BATCH_BYTES: usize = 4 << 20;

pub(super) enum Scope<T> {
    All,
    /// Those that are leaving, and this one.
    Leaving(Option<Key>),
    /// One whose cell the caller has pinned and locked.
    Held(Key, OwnedMutexGuard<Option<T>>),
}

/// What a save left unsaved, though the store worked.
#[derive(Default)]
pub(super) struct Left {
    in_use: Vec<Key>,
    unsavable: Vec<(Key, Error)>,
}

struct Candidate<T> {
    key: Key,
    cell: Cell<T>,
    last_used: Option<Duration>,
}

#[derive(Default)]
struct Batch {
    values: Vec<(String, Vec<u8>)>,
    removals: Vec<String>,
    left: Left,
    /// For the next batch.
    surplus: Vec<Key>,
}

impl<T: Object> Shared<T> {
    /// Saves all that has changed so far. It waits for objects in use, for no longer than `patience`.
    pub(super) async fn flush(self: &Arc<Self>, patience: Option<Duration>) -> Result<(), Error> {
        let left = self.save(Scope::All).await;
        self.finish(left, patience).await
    }

    /// Saves one key, and with it all that are leaving, so that callers at the same time share a batch.
    pub(super) async fn save_key(self: &Arc<Self>, key: &Key) -> Result<(), Error> {
        let left = self.save(Scope::Leaving(Some(key.clone()))).await.map(|mut left| {
            left.in_use.retain(|other| other == key);
            left.unsavable.retain(|(other, _)| other == key);
            left
        });
        self.finish(left, None).await
    }

    async fn finish(
        self: &Arc<Self>,
        left: Result<Left, Error>,
        patience: Option<Duration>,
    ) -> Result<(), Error> {
        self.upkeep.notify_one();
        let Left { in_use, mut unsavable } = left?;
        let deadline = patience.and_then(|patience| Instant::now().checked_add(patience));
        for key in in_use {
            let Some(pin) = self.pin_unsaved(&key) else { continue };
            let locked = match deadline {
                Some(deadline) => timeout_at(deadline, pin.lock()).await.ok(),
                None => Some(pin.lock().await),
            };
            if let Some(Locked { value: held, pin: _pin }) = locked {
                let left = self.save(Scope::Held(key, held)).await;
                self.upkeep.notify_one();
                unsavable.extend(left?.unsavable);
            }
        }
        unsavable.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
    }

    fn pin_unsaved(self: &Arc<Self>, key: &Key) -> Option<Pin<T>> {
        let books = &mut *self.books.lock();
        books.roster.is_unsaved(key).then(|| Pin::new(self, books, key)).flatten()
    }

    pub(super) async fn save(self: &Arc<Self>, scope: Scope<T>) -> Result<Left, Error> {
        let is_flush = !matches!(scope, Scope::Leaving(_));
        let result = self.save_in_turn(scope).await;
        self.books.lock().owes_flush |= is_flush && result.is_err();
        result
    }

    async fn save_in_turn(self: &Arc<Self>, scope: Scope<T>) -> Result<Left, Error> {
        let errors = self.books.lock().health.errors;
        let _turn = self.writer.lock().await;
        let (mut keys, mut held) = self.keys_of(scope);
        {
            // Callers who queued behind a write that timed out would otherwise each wait as long again.
            let health = &self.books.lock().health;
            if let Some(error) =
                health.write_error.as_ref().filter(|_| health.errors > errors && !keys.is_empty())
            {
                return Err(error.clone().into());
            }
        }
        let mut left = Left::default();
        while !keys.is_empty() {
            let candidates = self.begin(keys.drain(..keys.len().min(BATCH_OBJECTS)).collect());
            let (shared, held) = (self.clone(), held.take());
            let batch = blocking(move || shared.encode(candidates, held)).await?;
            self.write(batch.values, batch.removals).await?;
            keys.extend(batch.surplus);
            left.in_use.extend(batch.left.in_use);
            left.unsavable.extend(batch.left.unsavable);
        }
        Ok(left)
    }

    fn keys_of(&self, scope: Scope<T>) -> (VecDeque<Key>, Option<OwnedMutexGuard<Option<T>>>) {
        let books = &mut *self.books.lock();
        let roster = &books.roster;
        match scope {
            Scope::All => {
                books.owes_flush = false;
                (roster.unsaved_keys().cloned().collect(), None)
            }
            // Whoever wrote meanwhile took this one along.
            Scope::Leaving(Some(key)) if !roster.is_unsaved(&key) => (VecDeque::new(), None),
            Scope::Leaving(key) => {
                let key = key.filter(|key| !roster.is_leaving(key));
                (roster.unsaved_leaving().cloned().chain(key).collect(), None)
            }
            Scope::Held(key, held) => {
                (roster.is_unsaved(&key).then_some(key).into_iter().collect(), Some(held))
            }
        }
    }

    fn begin(&self, keys: Vec<Key>) -> Vec<Candidate<T>> {
        let books = &mut *self.books.lock();
        let keys = books.roster.begin_save_of(keys);
        let candidate = |key: Key| {
            let entry = books.roster.get_mut(&key)?;
            entry.was_used = false;
            books.unsavable.remove(&key);
            Some(Candidate { cell: entry.cell.clone(), last_used: books.roster.last_used(&key), key })
        };
        keys.into_iter().filter_map(candidate).collect()
    }

    fn encode(&self, candidates: Vec<Candidate<T>>, mut held: Option<OwnedMutexGuard<Option<T>>>) -> Batch {
        let (mut batch, mut bytes) = (Batch::default(), 0);
        for Candidate { key, cell, last_used } in candidates {
            if bytes >= BATCH_BYTES {
                batch.surplus.push(key);
                continue;
            }
            let Some(locked) = held.take().or_else(|| cell.try_lock_owned().ok()) else {
                batch.left.in_use.push(key);
                continue;
            };
            match locked.as_ref().map(|value| self.seal(&key, last_used, value)) {
                None => batch.removals.push(key.to_string()),
                Some(Ok(sealed)) => {
                    bytes += sealed.len();
                    batch.values.push((key.to_string(), sealed));
                }
                Some(Err(error)) => {
                    tracing::warn!("{error}");
                    // Noted while the cell is locked, so that a change which cures it comes after.
                    let mut books = self.books.lock();
                    books.roster.changed(&key);
                    books.roster.recall(&key);
                    books.unsavable.insert(key.clone(), error.clone());
                    batch.left.unsavable.push((key, error));
                    self.upkeep.notify_one();
                }
            }
        }
        let mut books = self.books.lock();
        batch.surplus.iter().chain(&batch.left.in_use).for_each(|key| books.roster.changed(key));
        drop(books);
        batch
    }

    fn seal(&self, key: &str, last_used: Option<Duration>, value: &T) -> Result<Vec<u8>, Error> {
        let seal = || {
            let sealed = codec::seal(key, self.hooks.version, last_used, value)?;
            let (bytes, limit) = (sealed.len(), self.store.max_value_bytes());
            if bytes > limit {
                Err(StoreError::TooLarge { what: "value", bytes, limit }.into())
            } else {
                Ok(sealed)
            }
        };
        contained(seal).map_err(|cause| Error::Unsavable { key: key.to_owned(), cause })
    }

    async fn write(&self, values: Vec<(String, Vec<u8>)>, removals: Vec<String>) -> Result<(), StoreError> {
        let is_empty = values.is_empty() && removals.is_empty();
        let mut result = Ok(());
        // Removals go first, since they may be what a full store needs.
        if !removals.is_empty() {
            result = self.ask(|store| store.remove(removals)).await;
        }
        if result.is_ok() && !values.is_empty() {
            result = self.ask(|store| store.store(values)).await;
        }
        let mut books = self.books.lock();
        books.roster.end_save(result.is_ok());
        match &result {
            Ok(()) if is_empty => {}
            Ok(()) => books.health.worked(),
            Err(error) => books.health.write_failed(error, self.now()),
        }
        self.progress.notify_waiters();
        result
    }
}
