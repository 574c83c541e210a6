use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// Why a broker could not start, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data directory cannot be made or written.
    #[error("cannot use the data directory {}: {source}; check data_dir and its permissions", path.display())]
    #[non_exhaustive]
    DataDir {
        /// The directory.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// Another broker has the data directory.
    #[error("another broker is using {}; stop it, or choose another data_dir", path.display())]
    #[non_exhaustive]
    Locked {
        /// The directory.
        path: PathBuf,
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
