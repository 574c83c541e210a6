//! Frames of a consumer: deliveries one way, verdicts and credit the other.

use std::time::Duration;

use bytes::{Bytes, BytesMut};

use super::{Envelope, Handle};
use crate::wire::{DecodeError, Decoded, Wire, wire_structs};

/// What a consumer makes of a delivery.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It is done with: remove it.
    Ack,
    /// It failed: deliver it again after so many milliseconds, or after the queue's back-off.
    Retry(Option<u32>),
    /// It can never succeed, for this reason: dead-letter it.
    Reject(String),
    /// It was never looked at: put it back, and charge no attempt.
    Release,
}

impl Wire for Verdict {
    fn put(&self, out: &mut BytesMut) {
        match self {
            Self::Ack => 0u16.put(out),
            Self::Retry(delay_ms) => {
                1u16.put(out);
                delay_ms.put(out);
            }
            Self::Reject(reason) => {
                2u16.put(out);
                reason.put(out);
            }
            Self::Release => 3u16.put(out),
        }
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        match u16::get(input)? {
            0 => Ok(Self::Ack),
            1 => Wire::get(input).map(Self::Retry),
            2 => Wire::get(input).map(Self::Reject),
            3 => Ok(Self::Release),
            _ => Err(DecodeError::new("no verdict has this number")),
        }
    }
}

wire_structs! {
    /// Joins the consumers that compete for a queue's messages.
    pub struct OpenConsumer {
        /// The number by which this connection will know it.
        pub handle: Handle,
        /// An [`Address`](crate::Address).
        pub queue: String,
        /// How many deliveries the broker may send. Each uses one up.
        pub credit: u32,
    }

    /// The consumer is attached.
    pub struct ConsumerOpened {
        /// The consumer.
        pub handle: Handle,
    }

    /// One message, as a consumer gets it.
    pub struct Delivery {
        /// Counts from 1. Above 1, a consumer may have seen the message before.
        pub attempt: u32,
        /// The message.
        pub envelope: Envelope,
    }
    local {
        /// Its number in its manager, which is the same at every attempt.
        pub sequence: u64,
        /// The time since it was accepted.
        pub age: Duration,
        /// Whether an earlier consumer has said that it [has it](Settle::received).
        pub is_received: bool,
    }

    /// Deliveries under consecutive tags. A consumer's tags count from 0.
    pub struct Deliver {
        /// The consumer.
        pub handle: Handle,
        /// The first delivery's tag.
        pub first: u64,
        /// The deliveries.
        pub deliveries: Vec<Delivery>,
    }

    /// One verdict on consecutive deliveries.
    pub struct SettleRun {
        /// The first delivery's tag.
        pub first: u64,
        /// How many.
        pub count: u32,
        /// The verdict. On a delivery that is settled already, or whose lease ran out, it has no effect.
        pub verdict: Verdict,
    }

    /// Verdicts, and more credit.
    pub struct Settle {
        /// The consumer.
        pub handle: Handle,
        /// Added to the consumer's credit.
        pub credit: u32,
        /// The verdicts.
        pub runs: Vec<SettleRun>,
    }
    local {
        /// The tags of deliveries that have arrived, and whose verdicts are still to come.
        pub received: Vec<u64>,
    }
}
