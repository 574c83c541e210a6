//! A message in a consumer's hands.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mq_protocol::frame::Verdict;

use crate::connection::Slot;
use crate::state::{Feed, Tag, Taken};
use crate::{Error, Message, Result, Weight};

const MAX_REASON_BYTES: usize = 1024;

/// A message that awaits its verdict. Dropping it without one is a [`retry`](Self::retry).
///
/// Verdicts do not wait: they are gathered and sent in the background, and [`Consumer::close`] confirms them.
/// If the connection was lost since the delivery, its verdict is discarded and the message comes again.
///
/// [`Consumer::close`]: crate::Consumer::close
#[must_use = "a delivery that is dropped without a verdict is retried"]
pub struct Delivery {
    message: Message,
    attempt: u32,
    weight: Weight,
    debt: Debt,
}

/// Settles a delivery exactly once, as it is dropped.
struct Debt {
    feed: Arc<Slot<Feed>>,
    tag: Tag,
    verdict: Verdict,
}

impl Drop for Debt {
    fn drop(&mut self) {
        let verdict = std::mem::replace(&mut self.verdict, Verdict::Ack);
        self.feed.update(|feed| feed.settle(self.tag, verdict));
    }
}

impl Delivery {
    pub(super) fn decode(feed: Arc<Slot<Feed>>, taken: Taken) -> Result<Self> {
        let debt = Debt { feed, tag: taken.tag, verdict: Verdict::Retry(None) };
        let message = Message::decode(taken.envelope.message)
            .map_err(|error| Error::Protocol(format!("the broker delivered a malformed message: {error}")))?;
        Ok(Self { message, attempt: taken.attempt, weight: taken.envelope.weight, debt })
    }

    /// The message.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The message's payload. It shares a read buffer with its neighbours, so copy it to keep it for long.
    pub fn payload(&self) -> &Bytes {
        &self.message.payload
    }

    /// Which attempt this is, counting from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// How many published messages this one stands for: 1, unless its queue has dropped others at random.
    /// Multiply by it to keep sums and counts unbiased.
    pub fn weight(&self) -> Weight {
        self.weight
    }

    /// Whether a consumer may have seen the message before.
    pub fn redelivered(&self) -> bool {
        self.attempt > 1
    }

    /// It is done with: the broker removes it.
    pub fn ack(self) {
        self.settle(Verdict::Ack);
    }

    /// It failed: the broker delivers it again after the queue's back-off, or dead-letters it if that was its
    /// last attempt.
    pub fn retry(self) {
        self.settle(Verdict::Retry(None));
    }

    /// As [`retry`](Self::retry), with this delay in place of the queue's. It is cut to 49 days.
    pub fn retry_after(self, delay: Duration) {
        let delay_ms = u32::try_from(delay.as_nanos().div_ceil(1_000_000)).unwrap_or(u32::MAX);
        self.settle(Verdict::Retry(Some(delay_ms)));
    }

    /// It can never succeed: the broker dead-letters it with this reason, which is cut to 1,024 bytes.
    pub fn reject(self, reason: impl Into<String>) {
        let mut reason = reason.into();
        reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
        self.settle(Verdict::Reject(reason));
    }

    /// It was not worked on: the broker puts it back, and charges no attempt.
    pub fn release(self) {
        self.settle(Verdict::Release);
    }

    fn settle(mut self, verdict: Verdict) {
        self.debt.verdict = verdict;
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").field("message", &self.message).field("attempt", &self.attempt).finish()
    }
}
