//! What a manager writes to disk: records in its log, and values in its store.
//!
//! Both are [postcard](https://postcard.jamesmunns.com/wire-format), which goes by order and not by name.
//! So a variant may be added at the end of an enum, and a field goes into [`Extensions`]. Rows and page
//! summaries have none, to stay small: more facts about them belong in a table of their own. A release
//! drops the extensions that it does not know when it saves a value again, so one that must last raises the version.

mod drops;
mod entry;
mod ledger;
mod record;
mod retained;
mod saved;
mod session;
mod stamps;
mod stream;

pub(crate) use drops::{DropCount, Drops, Reason};
pub(crate) use entry::{BANDS, Change, EntryId, Fate, Row, State};
pub(crate) use ledger::{Gap, GapCause, Ledger};
pub(crate) use record::{IdRun, MessageHeader, QueueChange, Record, Target};
pub(crate) use retained::Retained;
pub(crate) use saved::{
    Checkpoint, Counters, Meta, PageSummary, QueueChanges, SavedHeld, SavedPage, SavedQueue, SegmentUse,
    Share, Traffic,
};
pub(crate) use session::{
    ListedPage, Manner, SavedSession, SavedSubscription, SessionChange, SessionChanges, SessionTotals,
    SessionWhenFull, Terms, escaped, is_temporary, session_key, session_name, shares_records,
};
pub(crate) use stamps::{Bookmark, Stamps};
pub(crate) use stream::{StreamKey, StreamMark, StreamPosition};

/// The version of these formats, of the log's and of redb's. A release that raises it rewrites each folder's
/// [label](crate::storage::label) before any other file, so that an older one refuses to start.
pub(crate) const VERSION: u32 = 1;

/// Tagged fields that a reader skips unless it knows the tag.
pub(crate) type Extensions = Vec<(u16, Vec<u8>)>;

/// Serializes a log position as its 64 bits.
mod position {
    use mq_log::Position;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(position: &Position, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_u64((*position).into())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Position, D::Error> {
        u64::deserialize(input).map(Position::from)
    }
}

/// Serializes a weight so that the usual one takes a single byte.
pub(crate) mod weight {
    use mq_protocol::Weight;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(weight: &Weight, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_u32(weight.to_bits() ^ Weight::ONE.to_bits())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Weight, D::Error> {
        let bits = u32::deserialize(input)? ^ Weight::ONE.to_bits();
        Weight::from_bits(bits).ok_or_else(|| D::Error::custom("this is no weight"))
    }
}

/// A short stand-in for a value, which is the same in every release.
pub(crate) fn digest(value: &impl serde::Serialize) -> [u8; 16] {
    let mut encoded = Vec::new();
    encode_into(value, &mut encoded);
    siphasher::sip128::SipHasher24::new().hash(&encoded).as_bytes()
}

/// Appends a value's encoding.
pub(crate) fn encode_into(value: &impl serde::Serialize, out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("these formats always encode, and a Vec always takes them");
}
