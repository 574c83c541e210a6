//! What a manager remembers of a forwarder. It is part of the stream's position, and so is logged with the messages.

use mq_protocol::frame::Statement;
use mq_protocol::{ErrorCode, Outcome, Receipt};
use serde::{Deserialize, Serialize};

use super::Extensions;
use crate::time::Time;

const MAX_GAPS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub(crate) origin: String,
    pub(crate) queue: String,
    pub(crate) forwarder: u64,
    /// That of the outcomes in the position.
    pub(crate) epoch: u64,
    /// One that a forwarder which was put back in time has begun, and of which nothing has come yet.
    pub(crate) next_epoch: Option<u64>,
    pub(crate) since: Time,
    /// Forwarded, held, dropped and diverted, as the forwarder last stated them.
    stated: [u64; 4],
    pub(crate) received: u64,
    pub(crate) shed: u64,
    pub(crate) refused: u64,
    pub(crate) missing: u64,
    pub(crate) gaps: Vec<Gap>,
    extensions: Extensions,
}

/// A break in a forwarder's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub(crate) cause: GapCause,
    pub(crate) first: u64,
    pub(crate) count: u64,
    pub(crate) found: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum GapCause {
    /// Only outcomes that were never promised to last are gone.
    ReceiverCrashed,
    ReceiverRestored,
    OtherStore,
    SenderRestored,
    SenderReplaced,
}

impl Ledger {
    /// About the most RAM that one takes.
    pub(crate) const BYTES: u64 = 640;

    pub(crate) fn new(queue: &str, forwarder: u64, since: Time) -> Self {
        Self { queue: queue.to_owned(), forwarder, since, ..Self::default() }
    }

    pub(crate) fn count(&mut self, count: u64, outcome: Outcome) {
        match outcome {
            Outcome::Accepted(receipt) => {
                self.received += count;
                self.shed += if receipt == Receipt::Shed { count } else { 0 };
            }
            Outcome::Refused(ErrorCode::Void) => {}
            Outcome::Refused(_) => self.refused += count,
        }
    }

    pub(crate) fn state(&mut self, statement: Statement) {
        self.stated = [statement.forwarded, statement.held, statement.dropped, statement.diverted];
    }

    pub(crate) fn statement(&self) -> Statement {
        let [forwarded, held, dropped, diverted] = self.stated;
        Statement::new(0, forwarded, held, dropped, diverted)
    }

    /// When the list is full, the gaps that a crash has left give way first.
    pub(crate) fn note(&mut self, gap: Gap) {
        if gap.cause != GapCause::SenderRestored {
            self.missing = self.missing.saturating_add(gap.count);
        }
        self.gaps.push(gap);
        if self.gaps.len() > MAX_GAPS {
            let least = self.gaps.iter().position(|gap| gap.cause == GapCause::ReceiverCrashed);
            self.gaps.remove(least.unwrap_or(0));
        }
    }
}
