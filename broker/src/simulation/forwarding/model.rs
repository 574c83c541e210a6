//! What the chain promises: a stored message comes out once and in order, or is a dead letter for a good reason.

use std::collections::BTreeMap;

use fastrand::Rng;
use mq_protocol::frame::{BrokerFrame, Envelope};
use mq_protocol::status::{ManagerStatus, QueueStatus};
use mq_protocol::{DEAD_LETTER, ErrorCode, Message, Outcome, Priority, Receipt, Value};

use crate::simulation::tally::Tally;
use crate::time::Time;

/// The centre takes no longer payload, and no link takes a longer frame.
pub(super) const MAX_PAYLOAD: usize = 2000;
pub(super) const MAX_FRAME_BYTES: u32 = 4000;

#[derive(Debug)]
struct Fact {
    queue: &'static str,
    bytes: usize,
    is_persistent: bool,
    is_stored: bool,
    first_deliveries: u32,
    has_arrived: bool,
}

#[derive(Debug, Default)]
pub(super) struct Model {
    pub(super) now: Time,
    pub(super) tally: Tally,
    transient_percent: u8,
    facts: Vec<Fact>,
    /// Nothing is promised of the messages before this, which may have been in a store that was lost.
    excused: Option<usize>,
    stores_lost: u32,
    /// The last first delivery of each queue and priority.
    latest: BTreeMap<(&'static str, Priority), usize>,
}

impl Model {
    pub(super) fn new(transient_percent: u8) -> Self {
        Self { transient_percent, ..Self::default() }
    }

    pub(super) fn create(&mut self, queue: &'static str, random: &mut Rng) -> (usize, Message) {
        let (number, is_persistent) = (self.facts.len(), random.u8(..100) >= self.transient_percent);
        let bytes = if random.u8(..100) == 0 { random.usize(1500..5000) } else { random.usize(8..200) };
        self.facts.push(Fact {
            queue,
            bytes,
            is_persistent,
            is_stored: false,
            first_deliveries: 0,
            has_arrived: false,
        });
        let priority = if random.u8(..10) == 0 { Priority::HIGHEST } else { Priority::default() };
        (number, Message::new(payload(number, bytes)).with_transient(!is_persistent).with_priority(priority))
    }

    pub(super) fn answered(&mut self, number: usize, outcome: Outcome) {
        self.facts[number].is_stored = outcome == Outcome::Accepted(Receipt::Stored);
    }

    pub(super) fn store_lost(&mut self) {
        self.tally.note("stores put back in time");
        self.excused = Some(self.facts.len());
        self.stores_lost += 1;
    }

    pub(super) fn arrived(&mut self, queue: &'static str, message: &Message, attempt: u32) {
        let number = usize::from_le_bytes(*message.payload.first_chunk().unwrap());
        let fact = &mut self.facts[number];
        assert_eq!(message.payload, payload(number, fact.bytes), "message {number} is damaged");
        fact.has_arrived = true;
        if !fact.is_persistent || self.excused.is_some_and(|excused| number < excused) {
            return;
        }
        fact.first_deliveries += u32::from(attempt == 1);
        if queue == DEAD_LETTER {
            let Some(Value::Text(reason)) = message.attributes.get("dead-letter.reason") else {
                panic!("no reason")
            };
            let is_unfit =
                fact.queue == "tolls" && fact.bytes > MAX_PAYLOAD && reason.starts_with("too-large");
            // With both ends put back, even a later message may have gone down the dead link and be in doubt.
            let is_in_doubt = self.stores_lost >= 2 && reason.starts_with("unknown");
            assert!(is_unfit || is_in_doubt, "message {number} is a dead letter: {reason}");
            return self.tally.note("dead letters of channels");
        }
        assert_eq!(queue, fact.queue, "message {number} has gone astray");
        assert!(fact.first_deliveries <= 1, "forwarded message {number} is doubled");
        if attempt == 1 {
            let before = self.latest.insert((queue, message.priority), number);
            assert!(before < Some(number), "forwarded message {number} comes after {before:?}");
        }
    }

    /// Sees a frame that a link carries.
    pub(super) fn watch(&mut self, frame: &BrokerFrame) {
        match frame {
            BrokerFrame::Publish(publish) if publish.messages.iter().any(Envelope::is_void) => {
                self.tally.note("voids")
            }
            BrokerFrame::Compressed(_) => self.tally.note("compressed frames"),
            BrokerFrame::Receipts(receipts) if receipts.runs.is_empty() => {
                self.tally.note("blocked channels")
            }
            BrokerFrame::Resend(_) => self.tally.note("resends asked of channels"),
            BrokerFrame::Closed(closed) => match &closed.fault {
                Some(fault) => assert_ne!(fault.code, ErrorCode::BadFrame, "{fault}"),
                None => self.tally.note("epochs finished"),
            },
            _ => {}
        }
    }

    pub(super) fn look_at(&mut self, status: Option<(ManagerStatus, Vec<QueueStatus>)>) {
        let Some((manager, queues)) = status else { return };
        assert!(queues.iter().all(|queue| queue.books.balance()), "{queues:#?}");
        if let Some(alarm) = manager.alarms.iter().find(|alarm| alarm.kind == "gap") {
            assert!(self.excused.is_some(), "no store was lost, and yet: {}", alarm.text);
            self.tally.note("gaps reported");
        }
    }

    pub(super) fn conclude(mut self) -> Tally {
        let promised = self.facts.iter().enumerate().skip(self.excused.unwrap_or(0));
        let promised = promised.filter(|(_, fact)| fact.is_persistent && fact.is_stored);
        let lost: Vec<_> = promised.clone().filter(|(_, fact)| !fact.has_arrived).take(5).collect();
        assert!(lost.is_empty(), "stored messages are lost on their way: {lost:?}");
        self.tally.note_many("messages forwarded", promised.count() as u64);
        self.tally
    }
}

fn payload(number: usize, bytes: usize) -> Vec<u8> {
    number.to_le_bytes().into_iter().cycle().take(bytes).collect()
}
