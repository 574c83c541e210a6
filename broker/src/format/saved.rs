//! What a checkpoint puts in the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use mq_log::Position;
use mq_protocol::status::Books;
use serde::{Deserialize, Serialize};

use super::{
    BANDS, Drops, EntryId, Extensions, Retained, Row, SessionChanges, SessionTotals, Stamps, State,
    StreamKey, StreamPosition,
};
use crate::time::Time;

/// All that changed since the last checkpoint. `None` removes a value.
#[derive(Debug)]
pub(crate) struct Checkpoint {
    pub(crate) meta: Meta,
    pub(crate) queues: Vec<QueueChanges>,
    pub(crate) segments: Vec<(u32, Option<SegmentUse>)>,
    pub(crate) positions: BTreeMap<Arc<StreamKey>, Option<StreamPosition>>,
    pub(crate) retained: BTreeMap<Arc<str>, Option<Retained>>,
    pub(crate) sessions: Vec<SessionChanges>,
    pub(crate) session_totals: SessionTotals,
    pub(crate) shares: BTreeMap<Position, Share>,
    /// Whether the manager wants a new sieve of the stored routes.
    pub(crate) wants_sieve: bool,
}

/// How many hold a record that sessions share, or in a checkpoint, how many more do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Share {
    pub(crate) holders: i64,
    pub(crate) log_bytes: u32,
}

#[derive(Debug)]
pub(crate) struct QueueChanges {
    pub(crate) name: Arc<str>,
    pub(crate) queue: Option<SavedQueue>,
    /// Each under the least id that it may hold.
    pub(crate) pages: Vec<(EntryId, Option<SavedPage>)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Meta {
    /// Drawn at random when the store is made.
    pub(crate) store_id: u64,
    /// Counts the checkpoints, so that one which is tried again adds its shares only once.
    pub(crate) number: u64,
    /// The store holds the effect of every record before this. Zero marks a rebuild that is not finished.
    #[serde(with = "super::position")]
    pub(crate) position: Position,
    pub(crate) next_sequence: u64,
    pub(crate) time: Time,
    /// Wall time minus the manager's time, in microseconds, from which a restart learns how long it was down.
    pub(crate) wall_offset: i64,
    pub(crate) extensions: Extensions,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SavedQueue {
    pub(crate) counters: Counters,
    /// What the counters have as shed, in detail.
    pub(crate) drops: Drops,
    /// The messages that were in RAM alone.
    pub(crate) unlogged: u64,
    pub(crate) held: Vec<SavedHeld>,
    pub(crate) traffic: Option<Box<Traffic>>,
    /// If it has ever had a channel.
    pub(crate) stamps: Option<Box<Stamps>>,
    pub(crate) is_paused: bool,
    /// How many messages it had accepted when it was last deleted.
    pub(crate) deleted_at: Option<u64>,
    pub(crate) extensions: Extensions,
}

/// What a queue that sizes itself plans for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Traffic {
    pub(crate) rate: f64,
    /// The part of that which has lasted long enough to be expected again.
    pub(crate) lasting_rate: f64,
    pub(crate) message_bytes: f64,
    /// For all its consumers together, or 0 if none has been seen.
    pub(crate) service_seconds: f64,
    pub(crate) cv: f64,
    /// The percentile of the depth in normal running.
    pub(crate) depth: f64,
    pub(crate) as_of: Time,
}

/// A queue's running totals. Its depth follows from its contents.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Counters {
    pub(crate) accepted: u64,
    pub(crate) acked: u64,
    pub(crate) expired: u64,
    pub(crate) shed: u64,
    pub(crate) dead_lettered: u64,
    pub(crate) moved: u64,
    pub(crate) purged: u64,
    pub(crate) lost: u64,
    pub(crate) refused: u64,
    /// The `Message` records written for it.
    pub(crate) logged: u64,
}

impl Counters {
    /// Replaces one term of a sum.
    pub(crate) fn replace(&mut self, mut before: Self, mut after: Self) {
        for ((sum, before), after) in self.each().into_iter().zip(before.each()).zip(after.each()) {
            *sum = (*sum + *after).saturating_sub(*before);
        }
    }

    pub(crate) fn books(&self, depth: u64) -> Books {
        let mut books = Books::default();
        (books.accepted, books.acked, books.depth, books.expired) =
            (self.accepted, self.acked, depth, self.expired);
        (books.shed, books.dead_lettered, books.moved) = (self.shed, self.dead_lettered, self.moved);
        (books.purged, books.lost) = (self.purged, self.lost);
        books
    }

    /// The accepted messages that have met no fate.
    pub(crate) fn unsettled(&self) -> u64 {
        let Self { accepted, acked, expired, shed, dead_lettered, moved, purged, lost, .. } = *self;
        accepted.saturating_sub(acked + expired + shed + dead_lettered + moved + purged + lost)
    }

    fn each(&mut self) -> [&mut u64; 10] {
        let Self { accepted, acked, expired, shed, dead_lettered, moved, purged, lost, refused, logged } =
            self;
        [accepted, acked, expired, shed, dead_lettered, moved, purged, lost, refused, logged]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedHeld {
    pub(crate) row: Row,
    pub(crate) state: State,
    pub(crate) attempts: u32,
    pub(crate) abandoned: u8,
    pub(crate) is_received: bool,
    pub(crate) extensions: Extensions,
}

impl SavedHeld {
    /// A message that was never delivered.
    pub(crate) fn new(row: Row) -> Self {
        Self {
            row,
            state: State::Ready,
            attempts: 0,
            abandoned: 0,
            is_received: false,
            extensions: Vec::new(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct SavedPage {
    pub(crate) summary: PageSummary,
    pub(crate) rows: Vec<Row>,
}

/// What stays in RAM of an index page that is on disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PageSummary {
    pub(crate) first: EntryId,
    pub(crate) last: EntryId,
    pub(crate) payload_bytes: u64,
    pub(crate) log_bytes: u64,
    pub(crate) earliest_expiry: Time,
    /// The number of rows in each utility band.
    pub(crate) bands: [u32; BANDS],
}

impl PageSummary {
    /// Sums up rows that are in order, unless there are none.
    pub(crate) fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Option<Self> {
        let mut rows = rows.into_iter().peekable();
        let first = rows.peek()?.id;
        let (earliest_expiry, bands) = (Time::NEVER, [0; BANDS]);
        let mut summary = Self { first, last: first, payload_bytes: 0, log_bytes: 0, earliest_expiry, bands };
        for row in rows {
            summary.last = row.id;
            summary.payload_bytes += u64::from(row.payload_bytes);
            summary.log_bytes += row.log_bytes();
            summary.earliest_expiry = summary.earliest_expiry.min(row.expires);
            summary.bands[usize::from(row.band) % BANDS] += 1;
        }
        Some(summary)
    }

    pub(crate) fn rows(&self) -> u64 {
        self.bands.iter().copied().map(u64::from).sum()
    }
}

/// The records of a segment that some queue still needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SegmentUse {
    pub(crate) entries: u64,
    pub(crate) bytes: u64,
}
