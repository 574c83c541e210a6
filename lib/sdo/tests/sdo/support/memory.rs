//! A store in RAM that fails, stalls and counts on demand.

use std::collections::HashMap;
use std::time::Duration;

use mq_sdo::store::{Reply, Store, StoreError};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{RwLock, RwLockWriteGuard};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Fault {
    #[default]
    None,
    Away,
    ReadOnly,
    /// Writes take effect, and are reported as failed.
    LostReplies,
    Panics,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) values: HashMap<String, Vec<u8>>,
    pub(crate) fault: Fault,
    /// Before a call takes effect, and again after.
    pub(crate) delay: Duration,
    pub(crate) max_value_bytes: Option<usize>,
    pub(crate) loads: usize,
    pub(crate) writes: usize,
    pub(crate) stored: usize,
    pub(crate) is_closed: bool,
}

#[derive(Default)]
pub(crate) struct Memory {
    contents: Mutex<Contents>,
    loads: RwLock<()>,
    writes: RwLock<()>,
}

impl Memory {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }

    /// Loads read their value, and then wait.
    pub(crate) async fn stall_loads(&self) -> RwLockWriteGuard<'_, ()> {
        self.loads.write().await
    }

    /// Writes wait, and then take effect.
    pub(crate) async fn stall_writes(&self) -> RwLockWriteGuard<'_, ()> {
        self.writes.write().await
    }

    async fn call<T>(
        &self,
        failing: &[Fault],
        work: impl FnOnce(&mut Contents) -> T,
    ) -> Result<T, StoreError> {
        self.travel().await;
        let fault = self.lock().fault;
        assert_ne!(fault, Fault::Panics, "the store panics on demand");
        let fails = failing.contains(&fault);
        let done = (!fails || fault == Fault::LostReplies).then(|| work(&mut self.lock()));
        self.travel().await;
        let failure = || StoreError::unavailable("memory", format!("{fault:?}"));
        done.filter(|_| !fails).ok_or_else(failure)
    }

    async fn write(&self, work: impl FnOnce(&mut Contents)) -> Result<(), StoreError> {
        self.lock().writes += 1;
        drop(self.writes.read().await);
        self.call(&[Fault::Away, Fault::ReadOnly, Fault::LostReplies], work).await
    }

    async fn travel(&self) {
        let delay = self.lock().delay;
        if delay.is_zero() { tokio::task::yield_now().await } else { tokio::time::sleep(delay).await }
    }
}

impl Store for Memory {
    fn connect(&self) -> Reply<'_, ()> {
        Box::pin(self.call(&[Fault::Away], |contents| contents.is_closed = false))
    }

    fn close(&self) -> Reply<'_, ()> {
        Box::pin(self.call(&[], |contents| contents.is_closed = true))
    }

    fn store(&self, batch: Vec<(String, Vec<u8>)>) -> Reply<'_, ()> {
        Box::pin(self.write(|contents| {
            contents.stored += batch.len();
            contents.values.extend(batch);
        }))
    }

    fn load<'a>(&'a self, key: &'a str) -> Reply<'a, Option<Vec<u8>>> {
        Box::pin(async move {
            self.lock().loads += 1;
            let value = self.call(&[Fault::Away], |contents| contents.values.get(key).cloned()).await;
            drop(self.loads.read().await);
            value
        })
    }

    fn remove(&self, keys: Vec<String>) -> Reply<'_, ()> {
        Box::pin(self.write(move |contents| contents.values.retain(|key, _| !keys.contains(key))))
    }

    fn max_value_bytes(&self) -> usize {
        self.lock().max_value_bytes.unwrap_or(usize::MAX)
    }
}
