//! Whether a replicated queue takes a message.
//!
//! The depth that it goes by is the registers', plus what this broker has taken since. So brokers that fill a queue
//! together can pass its limit by what the others have under way.

use std::time::Duration;

use mq_protocol::frame::Envelope;
use mq_protocol::{Descriptor, ErrorCode, Fault, Summary, Weight};
use mq_sizing::units::{format_bytes, format_count};

use super::Queue;
use crate::cluster::commons::Commons;
use crate::config::WhenFull;
use crate::format::Reason;
use crate::shedding::Lot;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Kept,
    Shed(Reason),
}

impl Admission {
    pub(crate) fn reason(self) -> Option<Reason> {
        if let Self::Shed(reason) = self { Some(reason) } else { None }
    }
}

/// Why a unit is not taken.
#[derive(Debug)]
pub(crate) enum Hitch {
    /// The cluster has yet to say how full the queue is, or to take what came before.
    Unknown,
    Never(Fault),
    /// With how long a publisher may wait.
    Full(Fault, Duration),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Level {
    pub(super) messages: u64,
    pub(super) payload_bytes: u64,
}

impl Queue {
    /// Takes stock, before the streams have their turn.
    pub(crate) fn measure(&mut self, commons: &mut Commons) {
        let (mut depth, mut level) = (0, Level::default());
        for partition in &self.partitions {
            let (tally, reserved) = (partition.tally(), partition.legs.reserved);
            depth += tally.depth();
            level.messages += tally.depth() + reserved.messages;
            level.payload_bytes += tally.payload_bytes() + reserved.payload_bytes;
        }
        (self.level, self.peak_depth) = (level, self.peak_depth.max(depth));
        self.steer(commons);
    }

    /// Decides a message or an atomic batch. Each of its messages must then [arrive](Self::arrive).
    pub(crate) fn admit<'a>(
        &mut self,
        unit: impl Iterator<Item = (&'a Envelope, Summary)> + Clone,
        lot: Lot,
        partition: usize,
    ) -> Result<Admission, Hitch> {
        // The common leg keeps what it may have sent for senders that have gone, which no room accounts for.
        let is_choked = self.partitions[partition].legs.reserved.message_bytes > self.cluster.waiting_bytes();
        if is_choked || !self.partitions.iter().all(|own| own.health.is_known) {
            return Err(Hitch::Unknown);
        }
        let (mut need, mut bytes) = (Level::default(), 0);
        for (envelope, summary) in unit.clone() {
            need = Level {
                messages: need.messages + 1,
                payload_bytes: need.payload_bytes + summary.payload_bytes as u64,
            };
            bytes += envelope.message.len();
        }
        self.check_size(need, bytes, partition)?;
        if let Some(shedder) = self.overload.as_mut().map(|overload| &mut overload.shedder) {
            shedder.begin(lot);
            for (envelope, _) in unit {
                Descriptor::of(&envelope.message)
                    .iter()
                    .for_each(|descriptor| shedder.appraise(descriptor, envelope));
            }
            if shedder.drops(|_| 0) {
                return Ok(Admission::Shed(Reason::Overload));
            }
        }
        let after = Level {
            messages: self.level.messages + need.messages,
            payload_bytes: self.level.payload_bytes + need.payload_bytes,
        };
        let limit = self.limit_passed(after);
        if limit.is_none() && self.partitions[partition].log_has_room(bytes as u64) {
            self.level = after;
            return Ok(Admission::Kept);
        }
        self.when_full(limit)
    }

    fn when_full(&mut self, limit: Option<String>) -> Result<Admission, Hitch> {
        let patience = match self.settings().when_full {
            WhenFull::Shed => {
                let sampler =
                    self.overload.as_mut().map(|own| &mut own.shedder).filter(|shedder| shedder.samples());
                sampler.into_iter().for_each(|shedder| shedder.owe(shedder.unit_weight()));
                return Ok(Admission::Shed(if limit.is_some() { Reason::Full } else { Reason::Disk }));
            }
            // Consumers may have made room that this broker cannot hear of.
            _ if self.partitions.iter().any(|own| !own.health.is_sound()) => return Err(Hitch::Unknown),
            WhenFull::Wait => self.settings().wait_timeout,
            _ => Duration::ZERO,
        };
        let limit = limit.unwrap_or_else(|| "the bytes that its plan gives it in the cluster".to_owned());
        let text = format!(
            "{}: the queue is full, at {limit}; let consumers catch up, or raise that",
            self.address()
        );
        Err(Hitch::Full(Fault::new(ErrorCode::QueueFull, text), patience))
    }

    /// The limit that this level is beyond, in words.
    fn limit_passed(&self, level: Level) -> Option<String> {
        let settings = self.settings();
        let messages = settings.limit_messages.filter(|&limit| level.messages > limit);
        let bytes = settings.limit_bytes.filter(|&limit| level.payload_bytes > limit);
        messages
            .map(|limit| format!("{} messages", format_count(limit)))
            .or_else(|| bytes.map(|limit| format!("{} of payload", format_bytes(limit))))
    }

    fn check_size(&self, need: Level, bytes: usize, partition: usize) -> Result<(), Hitch> {
        let most = self.partitions[partition].health.max_message_bytes;
        let cause = match self.limit_passed(need) {
            _ if bytes > most => format!(
                "the cluster takes at most {} at once; send less, or raise its servers' max_payload",
                format_bytes(most as u64)
            ),
            Some(limit) if self.settings().when_full != WhenFull::Shed => {
                format!("the queue holds at most {limit}; send less at once, or raise that")
            }
            _ => return Ok(()),
        };
        Err(Hitch::Never(Fault::new(ErrorCode::TooLarge, format!("{}: {cause}", self.address()))))
    }

    /// Counts the next message of the unit last admitted, or one that was refused. Gives its weight and band.
    pub(crate) fn arrive(&mut self, weight: Weight, admission: Option<Admission>, now: Time) -> (Weight, u8) {
        self.offered.add(1, now);
        let Some((overload, admission)) = self.overload.as_mut().zip(admission) else { return (weight, 0) };
        let standing = overload.shedder.admit(weight, admission == Admission::Kept, now);
        (standing.weight, standing.band)
    }
}
