//! All that a gateway needs of the cluster: named sequences of records, and conditions on adding to them.
//!
//! Only `nats/` knows that these are JetStream's streams. They are called shelves here, since a stream is a sender's.

#[cfg_attr(not(feature = "cluster"), path = "absent.rs")]
mod nats;
mod shelves;

use std::time::Duration;

use bytes::Bytes;
use mq_protocol::{ErrorCode, Fault};

pub(crate) use self::nats::Nats;
pub(crate) use self::shelves::Shelves;

/// A call that fails may have had its effect, or may yet have it.
pub(crate) trait Engine: Sync {
    /// Makes the shelf, or gives it these limits. It never keeps fewer copies than before, or remembers less.
    fn establish(&self, shelf: &Shelf) -> impl Answer<()>;

    /// Gives the record's number once a majority has it, or `None` if the guard has kept it out.
    fn append(&self, shelf: &Shelf, key: &str, guard: Guard, record: Bytes) -> impl Answer<Option<u64>>;

    /// A record and its number. The answer may be a moment out of date.
    fn read(&self, shelf: &Shelf, which: Which<'_>) -> impl Answer<Option<(u64, Bytes)>>;

    fn delete(&self, shelf: &Shelf, number: u64) -> impl Answer<()>;

    fn extent(&self, shelf: &Shelf) -> impl Answer<Extent>;

    /// Asks the server that leads the shelf to leave that to another.
    fn depose(&self, shelf: &Shelf) -> impl Answer<()>;

    /// Tells the other brokers of a record, as far as that is easy.
    fn announce(&self, shelf: &Shelf, number: u64, record: Bytes) -> impl Future<Output = ()> + Send;

    /// The longest record that it takes.
    fn max_record_bytes(&self) -> usize;
}

pub(crate) trait Answer<T>: Future<Output = Result<T, Trouble>> + Send {}

impl<T, F: Future<Output = Result<T, Trouble>> + Send> Answer<T> for F {}

#[derive(Clone, Debug)]
pub(crate) struct Shelf {
    pub(crate) name: String,
    pub(crate) max_records: Option<u64>,
    pub(crate) max_bytes: Option<u64>,
    pub(crate) max_age: Option<Duration>,
    /// Whether a record replaces the one before it under its key, and at a limit the oldest. If not, it is refused there.
    pub(crate) keeps_latest: bool,
    /// For how long it remembers a [turn](Guard::Turn).
    pub(crate) memory: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Guard {
    /// The key has not had this turn lately.
    Turn(u64),
    /// The key's latest record has this number, or with 0 there is none.
    Replacing(u64),
    /// The shelf's latest record has this number.
    Following(u64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Which<'a> {
    At(u64),
    Latest(&'a str),
    /// The first from this number on whose key begins with this word.
    Next(u64, &'a str),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extent {
    /// The lowest number that may still be there, and the highest that was ever given.
    pub(crate) first: u64,
    pub(crate) last: u64,
    pub(crate) records: u64,
    pub(crate) bytes: u64,
    /// Stands for the server that says so.
    pub(crate) leader: u32,
    pub(crate) replicas: u64,
}

/// Why the cluster has not done something.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct Trouble {
    pub(crate) text: String,
    /// Whether a shelf has to be made first.
    pub(crate) lacks_shelf: bool,
}

impl Trouble {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), lacks_shelf: false }
    }

    pub(crate) fn behind(shelf: &Shelf) -> Self {
        Self::new(format!("the leader of {} is behind", shelf.name))
    }
}

impl From<Trouble> for Fault {
    fn from(trouble: Trouble) -> Self {
        Self::new(ErrorCode::Unavailable, trouble.text)
    }
}

/// A record that another broker has announced.
#[derive(Debug)]
pub(crate) struct News {
    pub(crate) shelf: String,
    pub(crate) number: u64,
    pub(crate) record: Bytes,
}
