use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::store::{MAX_KEY_BYTES, StoreError};

/// What a hook may fail with.
pub type HookError = Box<dyn std::error::Error + Send + Sync>;

/// Why a container could not do something. None of these loses an object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed. What was to be saved is still in RAM, and the container keeps trying.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// RAM is at its limit with objects that cannot be saved, for this reason. Those in RAM are usable.
    #[error("no room for another object until the unsaved ones are saved: {0}")]
    Full(Box<Error>),
    /// An object was to be created under a key that has one.
    #[error("object {key:?} exists already")]
    #[non_exhaustive]
    Exists {
        /// Its key.
        key: String,
    },
    /// A key is longer than [`MAX_KEY_BYTES`].
    #[error("a key of {bytes} bytes is more than the limit of {MAX_KEY_BYTES}")]
    #[non_exhaustive]
    KeyTooLong {
        /// Its length.
        bytes: usize,
    },
    /// The store's copy is damaged, or is not of this type. It stays there until it is removed.
    #[error("cannot read object {key:?}: {cause}")]
    #[non_exhaustive]
    Undecodable {
        /// Its key.
        key: String,
        /// What is wrong.
        cause: String,
    },
    /// A later release of this crate wrote the store's copy, which is left as it is.
    #[error(
        "object {key:?} is in format {format}, which this release of mq-sdo cannot read; run a later one"
    )]
    #[non_exhaustive]
    LaterFormat {
        /// Its key.
        key: String,
        /// The format that it is in.
        format: u32,
    },
    /// The store's copy is of a newer version, or of an older one with no hook to upgrade it.
    #[error("object {key:?} is of version {found}, and this program reads version {expected}")]
    #[non_exhaustive]
    Version {
        /// Its key.
        key: String,
        /// The version in the store.
        found: u32,
        /// The container's.
        expected: u32,
    },
    /// The hook to upgrade or to restore an object failed, so it is still inactive.
    #[error("cannot restore object {key:?}: {cause}")]
    #[non_exhaustive]
    Restore {
        /// Its key.
        key: String,
        /// What the hook said.
        cause: String,
    },
    /// An object cannot be encoded, or is too large for the store. It stays in RAM; the others are saved.
    #[error("cannot save object {key:?}: {cause}")]
    #[non_exhaustive]
    Unsavable {
        /// Its key.
        key: String,
        /// What is wrong.
        cause: String,
    },
    /// The container is closed, or is being closed.
    #[error("the container is closed")]
    Closed,
}

/// Runs the application's code, whose panic must not end the work on other objects.
pub(super) fn contained<R>(work: impl FnOnce() -> Result<R, HookError>) -> Result<R, String> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err("the application's code panicked".to_owned()),
    }
}
