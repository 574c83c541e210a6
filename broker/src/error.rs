use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::ConfigError;

/// Why a broker could not start or did not stop cleanly, or why its files could not be examined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration, or a file that it names, cannot be used.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A backup cannot be restored.
    #[error("cannot restore the backup: {cause}")]
    #[non_exhaustive]
    Restore {
        /// What is wrong, and what to do.
        cause: String,
    },
    /// The data directory cannot be made or written.
    #[error("cannot use the data directory {}: {source}; check data_dir and its permissions", path.display())]
    #[non_exhaustive]
    DataDir {
        /// The directory.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A manager's folder is in a format that this release does not know. Nothing in the data directory is changed.
    #[error("cannot use {}: {cause}", path.display())]
    #[non_exhaustive]
    Format {
        /// The folder.
        path: PathBuf,
        /// What is wrong, and what to do.
        cause: String,
    },
    /// Another broker has the data directory.
    #[error("another broker is using {}; stop it, or choose another data_dir", path.display())]
    #[non_exhaustive]
    Locked {
        /// The directory.
        path: PathBuf,
    },
    /// The queue to dump is not in the data directory.
    #[error(
        "there is no queue {queue:?} in the data directory; `mq-broker verify` lists those that there are"
    )]
    #[non_exhaustive]
    NoSuchQueue {
        /// Its address.
        queue: String,
    },
    /// A dump cannot be written.
    #[error("cannot write the messages: {source}")]
    #[non_exhaustive]
    Output {
        /// What the system said.
        source: io::Error,
    },
    /// A listener's address cannot be bound.
    #[error("cannot listen on {address}: {source}; free the address, or choose another")]
    #[non_exhaustive]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What the system said.
        source: io::Error,
    },
    /// A manager's storage cannot be opened, or failed later.
    #[error("manager {manager}: {cause}")]
    #[non_exhaustive]
    Storage {
        /// The manager's name.
        manager: String,
        /// What happened, and what to do.
        cause: String,
    },
}
