//! Holding an object in RAM, and using it.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;

use super::shared::{Books, Cell, Key, Phase, Shared};

/// Keeps an entry in the roster. It must not be dropped under the books' lock.
pub(super) struct Pin<T> {
    pub(super) shared: Arc<Shared<T>>,
    pub(super) key: Key,
    cell: Cell<T>,
}

impl<T> Pin<T> {
    pub(super) fn new(shared: &Arc<Shared<T>>, books: &mut Books<T>, key: &str) -> Option<Self> {
        let entry = books.roster.get_mut(key)?;
        entry.pins += 1;
        books.pins += 1;
        Some(Self { shared: shared.clone(), key: entry.key.clone(), cell: entry.cell.clone() })
    }

    pub(super) async fn lock(self) -> Locked<T> {
        Locked { value: self.cell.clone().lock_owned().await, pin: self }
    }
}

impl<T> Drop for Pin<T> {
    fn drop(&mut self) {
        let (shared, key) = (&self.shared, &self.key);
        let books = &mut *shared.books.lock();
        let roster = &mut books.roster;
        books.pins -= 1;
        if books.phase == Phase::Closing {
            shared.progress.notify_waiters();
        }
        let Some(entry) = roster.get_mut(key) else { return };
        entry.pins -= 1;
        if entry.pins > 0 {
            return;
        }
        if !entry.exists && !roster.is_unsaved(key) {
            roster.remove(key);
        } else if !roster.is_ready(key) {
            roster.dismiss(key);
        }
        let needs_deadline = books.has_no_deadline && roster.usage().window.is_some();
        if needs_deadline || !roster.has_room(0, 0) || roster.is_leaving(key) {
            shared.upkeep.notify_one();
        }
    }
}

/// The sole access to a key, whether or not it has an object.
pub(super) struct Locked<T> {
    // Dropped first, so that a cell with no pins is free.
    pub(super) value: OwnedMutexGuard<Option<T>>,
    pub(super) pin: Pin<T>,
}

impl<T> Locked<T> {
    /// Begins a use of the object, which is `new` if that is given.
    pub(super) fn serve(mut self, asked: Duration, new: Option<T>) -> Guard<T> {
        let Pin { shared, key, .. } = &self.pin;
        let new_bytes = new.map(|value| shared.hooks.weigh(self.value.insert(value)));
        let mut books = shared.books.lock();
        books.roster.touch(key, asked, shared.now());
        if let Some(entry) = books.roster.get_mut(key) {
            (entry.exists, entry.was_used) = (true, true);
        }
        if let Some(bytes) = new_bytes {
            books.roster.weigh(key, bytes);
            books.changed(key);
        }
        drop(books);
        Guard { locked: self, is_changed: false }
    }
}

/// The sole access to an object, which stays in RAM for as long as this lives.
///
/// Only a mutable borrow makes the object unsaved. A change through a `Cell` or a lock inside it is not noticed.
pub struct Guard<T> {
    locked: Locked<T>,
    is_changed: bool,
}

const SERVED: &str = "a guard is made only for an object that exists";

impl<T> Deref for Guard<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.locked.value.as_ref().expect(SERVED)
    }
}

impl<T> DerefMut for Guard<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.is_changed = true;
        self.locked.value.as_mut().expect(SERVED)
    }
}

impl<T> Drop for Guard<T> {
    fn drop(&mut self) {
        if self.is_changed {
            let Pin { shared, key, .. } = &self.locked.pin;
            let bytes = shared.hooks.weigh(self);
            let mut books = shared.books.lock();
            books.roster.weigh(key, bytes);
            books.changed(key);
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Guard<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, out)
    }
}
