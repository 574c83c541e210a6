//! Keeps a directory to one spool at a time. The system lets go when the process ends, however it does.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use crate::spool::SpoolError;

/// Long enough for a look at the spool to pass, or for a killed process to be cleared away.
const ATTEMPTS: u32 = 50;
const PAUSE: Duration = Duration::from_millis(10);

pub(in crate::spool) struct Lock {
    _directory: File,
}

impl Lock {
    pub(in crate::spool) fn take(path: &Path) -> Result<Self, SpoolError> {
        let directory = File::open(path).map_err(SpoolError::io("open", path))?;
        for _ in 0..ATTEMPTS {
            if is_granted(directory.try_lock(), path)? {
                return Ok(Self { _directory: directory });
            }
            std::thread::sleep(PAUSE);
        }
        Err(SpoolError::InUse { path: path.into() })
    }

    pub(in crate::spool) fn is_taken(path: &Path) -> Result<bool, SpoolError> {
        let directory = File::open(path).map_err(SpoolError::io("open", path))?;
        Ok(!is_granted(directory.try_lock_shared(), path)?)
    }
}

fn is_granted(attempt: Result<(), TryLockError>, path: &Path) -> Result<bool, SpoolError> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(SpoolError::io("lock", path)(error)),
    }
}
