//! Locking.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poison: handles lock as they are dropped, where a second panic would abort the process.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
