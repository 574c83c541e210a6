//! Why a spool's directory cannot be used.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use mq_log::{LogError, disk};

/// Why a spool cannot be opened or read, or has stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SpoolError {
    /// Another process, or another [`Spool`](super::Spool) of this one, has the directory open.
    #[error("the spool {} is in use; stop the program that has it, or give each its own directory", path.display())]
    #[non_exhaustive]
    InUse {
        /// The directory.
        path: PathBuf,
    },
    /// There is no spool to look at.
    #[error("there is no spool in {}; name a directory that a program has spooled to", path.display())]
    #[non_exhaustive]
    Missing {
        /// The directory.
        path: PathBuf,
    },
    /// Its state cannot be read. Opening it salvages its messages.
    #[error("the state of the spool {} is damaged; `mq put --spool` salvages its messages", path.display())]
    #[non_exhaustive]
    Damaged {
        /// The directory.
        path: PathBuf,
    },
    /// The directory holds something else.
    #[error("{} holds files and no spool; name a directory that is empty or does not exist", path.display())]
    #[non_exhaustive]
    Occupied {
        /// The directory.
        path: PathBuf,
    },
    /// A spool serves one queue for its whole life.
    #[error("the spool {} forwards to {queue}; name that queue, or another directory", path.display())]
    #[non_exhaustive]
    OtherQueue {
        /// The directory.
        path: PathBuf,
        /// The queue that it serves.
        queue: String,
    },
    /// A message's place in the order of dropping is settled when it is accepted.
    #[error("the spool {} holds messages; drain it before changing its policy to or from random", path.display())]
    #[non_exhaustive]
    OtherPolicy {
        /// The directory.
        path: PathBuf,
    },
    /// A later release wrote one of its files. Nothing was changed.
    #[error("{} is in format {format}, which this release cannot read; run a later one", path.display())]
    #[non_exhaustive]
    LaterFormat {
        /// The file.
        path: PathBuf,
        /// The format that it is in.
        format: u32,
    },
    /// The file system refused.
    #[error(transparent)]
    #[non_exhaustive]
    Disk {
        /// What it said, and of which file.
        cause: DiskError,
    },
}

impl SpoolError {
    /// Not a `From`, which would make the log's types part of the interface.
    pub(super) fn log(error: LogError) -> Self {
        match error {
            LogError::Version { path, version, .. } => Self::LaterFormat { path, format: version },
            error => Self::Disk { cause: DiskError(error) },
        }
    }

    /// Names the action and the file in an error of the file system.
    pub(super) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::log(LogError::Io { action, path: path.into(), source })
    }

    /// Whether the disk is full. Nothing was harmed, and the work may be tried again.
    pub(super) fn is_full(&self) -> bool {
        matches!(self, Self::Disk { cause } if cause.0.is_full())
    }
}

/// What went wrong with a spool's files. Its text names the file, and what to do.
#[derive(Debug)]
pub struct DiskError(LogError);

impl fmt::Display for DiskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fix = match &self.0 {
            LogError::Io { source, .. } if disk::is_full(source) => "; make room on that disk",
            LogError::Io { .. } => "; check the path, its permissions and the disk",
            _ => "",
        };
        write!(f, "{}{fix}", self.0)
    }
}

/// The source is the system's [`io::Error`], if there is one.
impl std::error::Error for DiskError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let LogError::Io { source, .. } = &self.0 else { return None };
        Some(source)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error;

    use super::*;

    #[test]
    fn a_disk_error_shows_the_system_and_not_the_log() {
        let error = SpoolError::io("write", "a.state".as_ref())(io::ErrorKind::StorageFull.into());
        assert!(error.is_full() && error.to_string().ends_with("make room on that disk"));
        assert!(error.source().unwrap().is::<io::Error>());
    }
}
