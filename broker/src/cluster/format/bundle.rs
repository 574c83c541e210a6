//! A record of a partition's log: messages of one sender, and the position that they bring it to.

use bytes::Bytes;
use mq_protocol::frame::Envelope;
use mq_protocol::{MAX_BATCH, Summary, Weight};
use serde::{Deserialize, Serialize};

use super::{Arrival, Unreadable, begin, split};
use crate::format::{BANDS, Extensions, StreamPosition, digest, weight};
use crate::time::Time;

/// How far a sender has come in one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// Stands for the sender and the partition, in subjects.
    pub(crate) key: String,
    /// How many bundles it has had. The cluster takes one bundle for each turn, whichever broker offers it.
    pub(crate) turn: u64,
    /// Who decided its last messages. It tells a broker whether the bundle that won a turn is its own.
    pub(crate) author: u64,
    pub(crate) position: StreamPosition,
}

impl Mark {
    /// Of two marks with one key, the later has the greater.
    pub(crate) fn rank(&self) -> (u64, u64, Time) {
        (self.turn, self.position.next(), self.position.touched)
    }
}

/// A message in a bundle.
#[derive(Clone, Debug)]
pub(crate) struct Packed {
    pub(crate) envelope: Envelope,
    pub(crate) summary: Summary,
    pub(crate) band: u8,
}

#[derive(Debug)]
pub(crate) struct Bundle {
    pub(crate) mark: Mark,
    /// By its writer's wall clock.
    pub(crate) accepted: Time,
    pub(crate) messages: Vec<Packed>,
    /// All of it, encoded. The messages are slices of this.
    pub(crate) record: Bytes,
}

/// The messages' bytes follow it.
#[derive(Serialize, Deserialize)]
struct Header {
    mark: Mark,
    accepted: Time,
    labels: Vec<Label>,
    extensions: Extensions,
}

#[derive(Serialize, Deserialize)]
struct Label {
    bytes: u32,
    #[serde(with = "weight")]
    weight: Weight,
    band: u8,
}

impl Bundle {
    /// The most that a record takes beyond its messages' bytes.
    pub(crate) const HEADER_BYTES: usize = 32 << 10;

    /// Copies the messages, so that it keeps no socket's buffer alive.
    pub(crate) fn pack(mark: Mark, accepted: Time, mut messages: Vec<Packed>) -> Self {
        let label = |Packed { envelope, band, .. }: &Packed| Label {
            bytes: envelope.message.len() as u32,
            weight: envelope.weight,
            band: *band,
        };
        let labels = messages.iter().map(label).collect();
        let header = Header { mark, accepted, labels, extensions: Vec::new() };
        let mut record = begin(&header, messages.iter().map(|one| one.envelope.message.len()).sum());
        let mut end = record.len();
        messages.iter().for_each(|one| record.extend_from_slice(&one.envelope.message));
        let record = Bytes::from(record);
        for Packed { envelope, .. } in &mut messages {
            let start = end;
            end += envelope.message.len();
            *envelope = Envelope::new(record.slice(start..end)).with_weight(envelope.weight);
        }
        Self { mark: header.mark, accepted, messages, record }
    }

    pub(crate) fn unpack(record: Bytes) -> Result<Self, Unreadable> {
        let (Header { mark, accepted, labels, .. }, mut rest) = split(&record)?;
        let count = labels.len();
        let take = |Label { bytes, weight, band }| {
            let message = rest.split_off(..bytes as usize).filter(|_| usize::from(band) < BANDS)?;
            let summary = Summary::of(message).ok()?;
            Some(Packed {
                envelope: Envelope::new(record.slice_ref(message)).with_weight(weight),
                summary,
                band,
            })
        };
        let messages = labels.into_iter().map(take).collect::<Option<_>>().filter(|_| count <= MAX_BATCH);
        Ok(Self { mark, accepted, messages: messages.ok_or(Unreadable::Damaged)?, record })
    }

    /// Tells it from the other bundles of its log.
    pub(crate) fn fingerprint(&self) -> u32 {
        let Mark { key, turn, author, .. } = &self.mark;
        u128::from_le_bytes(digest(&(key, turn, author))) as u32
    }

    /// What it adds to the books, under this number.
    pub(crate) fn arrival(&self, bundle: u64) -> Arrival {
        let payload_bytes = self.messages.iter().map(|one| one.summary.payload_bytes as u64).sum();
        Arrival {
            bundle,
            fingerprint: Some(self.fingerprint()),
            messages: self.messages.len() as u64,
            payload_bytes,
        }
    }
}
