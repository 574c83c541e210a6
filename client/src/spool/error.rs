//! Why a spool's directory cannot be used.

use std::io;
use std::path::{Path, PathBuf};

use mq_log::{LogError, disk};

/// Why a spool cannot be opened or read, or has stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SpoolError {
    /// Another process, or another [`Spool`](super::Spool) of this one, has the directory open.
    #[error("the spool {} is in use; stop the program that has it, or give each its own directory", .0.display())]
    InUse(PathBuf),
    /// There is no spool to look at.
    #[error("there is no spool in {}; name a directory that a program has spooled to", .0.display())]
    Missing(PathBuf),
    /// Its state cannot be read. Opening it salvages its messages.
    #[error("the state of the spool {} is damaged; `mq put --spool` salvages its messages", .0.display())]
    Damaged(PathBuf),
    /// The directory holds something else.
    #[error("{} holds files and no spool; name a directory that is empty or does not exist", .0.display())]
    Occupied(PathBuf),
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
    #[error("the spool {} holds messages; drain it before changing its policy to or from random", .0.display())]
    OtherPolicy(PathBuf),
    /// The file system refused, or a later release wrote the files.
    #[error("{0}{fix}", fix = fix(.0))]
    Disk(#[from] LogError),
}

impl SpoolError {
    /// Names the action and the file in an error of the file system.
    pub(super) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Disk(LogError::Io { action, path: path.into(), source })
    }

    /// Whether the disk is full. Nothing was harmed, and the work may be tried again.
    pub(super) fn is_full(&self) -> bool {
        matches!(self, Self::Disk(error) if error.is_full())
    }
}

fn fix(error: &LogError) -> &'static str {
    match error {
        LogError::Io { source, .. } if disk::is_full(source) => "; make room on that disk",
        LogError::Io { .. } => "; check the path, its permissions and the disk",
        _ => "",
    }
}
