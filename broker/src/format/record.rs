//! The bodies of a manager's log records.

use std::borrow::Cow;

use mq_protocol::Weight;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Bookmark, Change, Drops, EntryId, Extensions, SessionChange, StreamKey, StreamMark};
use crate::time::Time;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Record<'a> {
    /// A message, whose bytes follow, joins its targets.
    Message(#[serde(borrow)] MessageHeader<'a>),
    /// The same, for a message that was already queued in RAM.
    Spilled(#[serde(borrow)] MessageHeader<'a>),
    /// Follows a queue's new messages, in their batch.
    Accepted {
        queue: &'a str,
        /// How many `Message` records the queue has ever had, so that recovery can count missing ones.
        logged: u64,
        /// The stream that brought them, and how far it has now come.
        stream: Option<StreamMark<'a>>,
    },
    Changed {
        queue: &'a str,
        change: Change,
        ids: Vec<IdRun>,
    },
    /// A stream was closed with every message confirmed.
    Retired(Cow<'a, StreamKey>),
    /// A message in the topics' queue was offered to these sessions, which know it by this id.
    Posted {
        id: EntryId,
        kept: SmallVec<[&'a str; 1]>,
        shed: SmallVec<[&'a str; 1]>,
        /// How many sessions such records have ever named, so that recovery can count what is missing.
        total: u64,
        extensions: Extensions,
    },
    Session {
        key: &'a str,
        change: SessionChange<'a>,
        extensions: Extensions,
    },
    /// So many more messages were accepted, and shed at once.
    Shed {
        queue: &'a str,
        drops: Drops,
    },
    /// A stream's position has changed with no message.
    Marked(StreamMark<'a>),
    /// A queue's channel has come this far, and takes these messages under the numbers from `first` on.
    Forwarding {
        queue: &'a str,
        bookmark: Bookmark,
        first: u64,
        ids: Vec<IdRun>,
        extensions: Extensions,
    },
    /// The message whose bytes follow is its topic's last word, or with no payload clears that.
    Retained {
        accepted: Time,
        extensions: Extensions,
    },
    /// An operator has done this to a queue.
    Queue {
        queue: &'a str,
        change: QueueChange,
        extensions: Extensions,
    },
    /// From this time of the manager's on, the wall clock is so many microseconds ahead of it.
    Clock {
        time: Time,
        wall_offset: i64,
        extensions: Extensions,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum QueueChange {
    Paused,
    Resumed,
    /// It is empty, and is gone until it is used again.
    Deleted,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct MessageHeader<'a> {
    pub(crate) id: EntryId,
    pub(crate) accepted: Time,
    #[serde(borrow)]
    pub(crate) targets: SmallVec<[Target<'a>; 1]>,
    pub(crate) extensions: Extensions,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Target<'a> {
    pub(crate) queue: &'a str,
    #[serde(with = "super::entry::expiry")]
    pub(crate) expires: Time,
    pub(crate) band: u8,
    #[serde(with = "super::weight")]
    pub(crate) weight: Weight,
    pub(crate) extensions: Extensions,
}

/// Consecutive ids.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct IdRun {
    pub(crate) first: EntryId,
    pub(crate) count: u32,
}

impl IdRun {
    /// Adds an id to some runs.
    pub(crate) fn extend(runs: &mut Vec<Self>, id: EntryId) {
        match runs.last_mut() {
            Some(last) if last.first.0 + u64::from(last.count) == id.0 => last.count += 1,
            _ => runs.push(Self { first: id, count: 1 }),
        }
    }

    pub(crate) fn ids(self) -> impl Iterator<Item = EntryId> + Clone {
        (self.first.0..self.first.0.saturating_add(self.count.into())).map(EntryId)
    }
}

impl<'a> Record<'a> {
    /// The record, and the bytes that follow it.
    pub(crate) fn decode(body: &'a [u8]) -> Option<(Self, &'a [u8])> {
        postcard::take_from_bytes(body).ok()
    }

    /// The header and the message's bytes, if the record holds a message.
    pub(crate) fn decode_message(body: &'a [u8]) -> Option<(MessageHeader<'a>, &'a [u8])> {
        match Self::decode(body)? {
            (Self::Message(header) | Self::Spilled(header), message) => Some((header, message)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::State;

    /// The sample directory was written under a steady clock, and so has none to replay.
    #[test]
    fn a_clock_record_of_version_1_is_read() {
        let record = Record::decode(&[12, 0xe8, 0x07, 0x05, 0]);
        assert!(matches!(record, Some((Record::Clock { time: Time(1000), wall_offset: -3, .. }, []))));
    }

    /// Nor does it have a message that was delivered and then spilled.
    #[test]
    fn a_history_of_version_1_is_read() {
        let Some((Record::Changed { queue: "q", change, .. }, [])) =
            Record::decode(&[3, 1, b'q', 8, 1, 3, 2, 1, 0])
        else {
            panic!("it is not read as a change");
        };
        assert_eq!(
            change,
            Change::CaughtUp { state: State::Ready, attempts: 3, abandoned: 2, is_received: true }
        );
    }
}
