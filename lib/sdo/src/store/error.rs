/// Why a store could not do something. It never holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The store did not answer, or refused. A later call may succeed.
    #[error("cannot use {place}: {cause}")]
    #[non_exhaustive]
    Unavailable {
        /// Which store.
        place: String,
        /// What went wrong.
        cause: String,
    },
    /// The store holds something other than what was written.
    #[error("{place} is damaged: {cause}")]
    #[non_exhaustive]
    Damaged {
        /// Which store.
        place: String,
        /// What is wrong.
        cause: String,
    },
    /// A later release made the store, which is left as it is.
    #[error("{place} is in format {format}, which this release of mq-sdo cannot read; run a later one")]
    #[non_exhaustive]
    LaterFormat {
        /// Which store.
        place: String,
        /// The format that it is in.
        format: u32,
    },
    /// The URL, the path or the table cannot serve as a store.
    #[error("{0}")]
    Invalid(String),
    /// Nothing of the batch was written.
    #[error("a {what} of {bytes} bytes is more than the store's limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// `key` or `value`.
        what: &'static str,
        /// Its size.
        bytes: usize,
        /// The most that the store takes.
        limit: usize,
    },
    /// The store was closed, or never connected.
    #[error("the store is not connected")]
    NotConnected,
}

/// For a store of your own.
impl StoreError {
    /// [`StoreError::Unavailable`].
    pub fn unavailable(place: impl Into<String>, cause: impl ToString) -> Self {
        Self::Unavailable { place: place.into(), cause: cause.to_string() }
    }

    /// [`StoreError::Damaged`].
    pub fn damaged(place: impl Into<String>, cause: impl ToString) -> Self {
        Self::Damaged { place: place.into(), cause: cause.to_string() }
    }

    /// [`StoreError::LaterFormat`].
    pub fn later_format(place: impl Into<String>, format: u32) -> Self {
        Self::LaterFormat { place: place.into(), format }
    }

    /// [`StoreError::TooLarge`].
    pub fn too_large(what: &'static str, bytes: usize, limit: usize) -> Self {
        Self::TooLarge { what, bytes, limit }
    }
}
