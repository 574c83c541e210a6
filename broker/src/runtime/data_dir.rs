//! The data directory, and the lock that keeps a second broker out of it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mq_log::disk::{self, Directory};

use crate::Error;

/// Locked for as long as this value lives. The system lifts the lock if the process dies.
#[derive(Debug)]
pub(crate) struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    pub(crate) fn lock(path: &Path) -> Result<Self, Error> {
        let failed = |source| Error::DataDir { path: path.to_owned(), source };
        disk::open(path).map_err(failed)?;
        let lock =
            fs::OpenOptions::new().create(true).append(true).open(path.join(".lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked { path: path.to_owned() }),
            Err(TryLockError::Error(source)) => Err(failed(source)),
        }
    }

    pub(super) fn manager(&self, name: &str) -> Result<Arc<dyn Directory>, Error> {
        let path = self.path.join(name);
        disk::open(&path).map_err(|source: io::Error| Error::DataDir { path, source })
    }
}
