use std::io;
use std::path::PathBuf;

use crate::Position;

/// Why the log could not do something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LogError {
    /// The file system refused.
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        /// What was tried.
        action: &'static str,
        /// On which file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The bytes are not what was written.
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// A later release wrote this file.
    #[error("{} is in format {version}, which this release cannot read; run a later one", path.display())]
    Version {
        /// The file.
        path: PathBuf,
        /// Its format version.
        version: u32,
    },
    /// A sync failed earlier. The system may have dropped those bytes, so a retry would prove nothing.
    #[error("the log writes nothing after a failed sync; check the disk, then restart")]
    Stopped,
}

impl LogError {
    /// Whether the disk is full. Nothing was harmed, and the call may be made again.
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Io { action, source, .. } if *action != SYNC && crate::disk::is_full(source))
    }
}

pub(crate) const SYNC: &str = "sync";

/// A stretch of the log that holds something other than what was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is damaged at offset {}: {cause}", path.display(), position.offset())]
#[non_exhaustive]
pub struct Damage {
    /// The segment's file.
    pub path: PathBuf,
    /// Where the stretch begins.
    pub position: Position,
    /// What is wrong.
    pub cause: &'static str,
}
