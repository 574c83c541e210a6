/// Why a store could not do something. It never holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The store did not answer, or refused. A later call may succeed.
    #[error("cannot use {place}: {cause}")]
    Unavailable {
        /// Which store.
        place: String,
        /// What went wrong.
        cause: String,
    },
    /// The store holds something other than what was written.
    #[error("{place} is damaged: {cause}")]
    Damaged {
        /// Which store.
        place: String,
        /// What is wrong.
        cause: String,
    },
    /// A later release made the store, which is left as it is.
    #[error("{place} is in format {format}, which this release of mq-sdo cannot read; run a later one")]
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
