//! The data directory, and the lock that keeps a second broker out of it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mq_log::disk::{self, Directory};

use crate::Error;
use crate::storage::label;

/// The folder in which a backup is unpacked. No manager can have this name.
pub(crate) const RESTORING: &str = "~restoring";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// What is written stays in RAM.
    Read,
    Write,
    /// As `Write`, and the directory is made if it is missing.
    Create,
}

/// Locked for as long as this value lives. The system lifts the lock if the process dies.
#[derive(Debug)]
pub(crate) struct DataDir {
    path: PathBuf,
    access: Access,
    _lock: File,
}

impl DataDir {
    pub(crate) fn lock(path: &Path, access: Access) -> Result<Self, Error> {
        let failed = |source| Error::DataDir { path: path.to_owned(), source };
        if access == Access::Create {
            disk::open(path).map_err(failed)?;
        }
        // The directory itself is locked, since a lock file could be deleted, and needs room and rights.
        let lock = File::open(path).map_err(failed)?;
        match if access == Access::Read { lock.try_lock_shared() } else { lock.try_lock() } {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Locked { path: path.to_owned() }),
            Err(TryLockError::Error(source)) => return Err(failed(source)),
        }
        // All are checked first, so that one manager is not changed before another is refused.
        for folder in fs::read_dir(path).map_err(failed)? {
            let folder = folder.map_err(failed)?.path();
            label::check(&folder).map_err(|cause| Error::Format { path: folder, cause })?;
        }
        Ok(Self { path: path.to_owned(), access, _lock: lock })
    }

    /// Refuses one that holds part of a backup.
    pub(crate) fn insist_on_whole(&self) -> Result<(), Error> {
        let cause = || {
            format!(
                "an earlier restore into {} was cut short; empty it, and restore again",
                self.path.display()
            )
        };
        if self.path.join(RESTORING).exists() { Err(Error::Restore { cause: cause() }) } else { Ok(()) }
    }

    /// The names of the folders that hold a manager's files, in order.
    pub(crate) fn managers(&self) -> Result<Vec<String>, Error> {
        let is_ours = |file: fs::DirEntry| {
            file.file_name().to_str().and_then(|name| name.split_once('.')).is_some_and(|(stem, ending)| {
                let numbered = stem.len() == 10 && stem.bytes().all(|byte| byte.is_ascii_digit());
                (numbered && matches!(ending, "log" | "packed")) || (stem, ending) == ("store", "redb")
            })
        };
        let listed =
            fs::read_dir(&self.path).map_err(|source| Error::DataDir { path: self.path.clone(), source })?;
        let folders = listed
            .flatten()
            .filter(|folder| fs::read_dir(folder.path()).into_iter().flatten().flatten().any(is_ours));
        let mut names: Vec<_> = folders.filter_map(|folder| folder.file_name().into_string().ok()).collect();
        names.sort();
        Ok(names)
    }

    pub(crate) fn manager(&self, name: &str) -> Result<Arc<dyn Directory>, Error> {
        let path = self.path.join(name);
        let opened = match self.access {
            Access::Read => disk::open_read_only(&path).map(disk::overlay),
            Access::Write | Access::Create => {
                disk::open(&path).and_then(|folder| label::write(&*folder).map(|()| folder))
            }
        };
        opened.map_err(|source: io::Error| Error::DataDir { path, source })
    }
}
