//! What senders, consumers and the far end of a channel did and were told, and what the cluster was given.

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;
use mq_protocol::frame::Envelope;
use mq_protocol::status::QueueStatus;
use mq_protocol::{ErrorCode, Fault, Message, Receipt};

use crate::cluster::format::Bundle;
use crate::simulation::tally::Tally;

pub(super) const QUEUES: [&str; 4] = ["plain", "keyed", "lossy", "onward"];

#[derive(Debug, Default)]
struct Life {
    queue: &'static str,
    /// Messages that agree in this keep their order.
    line: (u64, i64),
    /// Its atomic batch's first message, and how many that has.
    batch: Option<(usize, usize)>,
    is_stored: bool,
    is_turned_away: bool,
    was_seen_unflagged: bool,
    is_taken: bool,
    /// Whether a consumer was told that its acknowledgement is durable.
    is_gone: bool,
}

#[derive(Default)]
pub(super) struct Model {
    pub(super) tally: Tally,
    lives: Vec<Life>,
    last_stored: BTreeMap<(u64, i64), usize>,
    last_forwarded: BTreeMap<(u64, i64), usize>,
    /// Whether an operator has purged `plain`.
    pub(super) is_purged: bool,
}

fn number_of(envelope: &Envelope) -> usize {
    usize::from_le_bytes(*Message::decode(envelope.message.clone()).unwrap().payload.first_chunk().unwrap())
}

impl Model {
    pub(super) fn create(
        &mut self,
        queue: &'static str,
        stream: u64,
        (count, atomic): (usize, bool),
        random: &mut Rng,
    ) -> Vec<(Bytes, usize)> {
        let (first, mut key) = (self.lives.len(), random.i64(..0) % 5);
        let create = |number: usize| {
            key = if atomic { key } else { random.i64(..0) % 5 };
            let mut payload = number.to_le_bytes().to_vec();
            payload
                .resize(if random.u8(..30) == 0 { random.usize(8..9000) } else { random.usize(8..200) }, 0);
            let mut message = Message::new(payload).with_topic(format!("to/{queue}"));
            message.attributes.set("key", key);
            let line = (stream, if queue == "keyed" { key } else { 0 });
            self.lives.push(Life { queue, line, batch: atomic.then_some((first, count)), ..Life::default() });
            (message.encode().unwrap(), number)
        };
        (first..first + count).map(create).collect()
    }

    pub(super) fn stored(&mut self, record: Bytes) {
        let numbers: Vec<_> =
            Bundle::unpack(record).unwrap().messages.iter().map(|one| number_of(&one.envelope)).collect();
        for &number in &numbers {
            let life = &mut self.lives[number];
            assert!(
                !std::mem::replace(&mut life.is_stored, true),
                "message {number} is doubled in the cluster"
            );
            assert!(!life.is_turned_away, "message {number} is stored, and its sender was told otherwise");
            assert!(
                self.last_stored.insert(life.line, number) < Some(number),
                "message {number} is stored out of order"
            );
            let is_whole = |(first, count)| (first..first + count).all(|own| numbers.contains(&own));
            assert!(
                life.batch.is_none_or(is_whole),
                "the atomic batch of message {number} is stored in part"
            );
            self.tally.note("replicated");
        }
    }

    pub(super) fn answered(&mut self, number: usize, answer: Result<Receipt, Fault>) {
        let life = &mut self.lives[number];
        match answer.map_err(|fault| fault.code) {
            Ok(Receipt::Replicated) => assert!(life.is_stored, "message {number} has a receipt, and is lost"),
            Ok(Receipt::Shed) | Err(ErrorCode::QueueFull | ErrorCode::TooLarge) => {
                assert!(!life.is_stored, "message {number} is stored, and its sender is told otherwise");
                life.is_turned_away = true;
                self.tally.note("turned away by a replicated queue");
            }
            other => panic!("message {number} is answered {other:?}"),
        }
    }

    /// A consumer looks at a delivery. `is_current` is whether its broker surely has its seat.
    pub(super) fn seen(&mut self, envelope: &Envelope, attempt: u32, is_current: bool) -> usize {
        let number = number_of(envelope);
        let life = &mut self.lives[number];
        assert!(life.is_stored, "message {number} is delivered, and was never stored");
        assert!(!(life.is_gone && is_current), "message {number} is back after a durable acknowledgement");
        assert!(
            attempt > 1 || !std::mem::replace(&mut life.was_seen_unflagged, true),
            "message {number} comes again unflagged"
        );
        number
    }

    pub(super) fn acked(&mut self, number: usize, is_durable: bool) {
        (self.lives[number].is_taken, self.lives[number].is_gone) =
            (true, self.lives[number].is_gone || is_durable);
    }

    pub(super) fn buried(&mut self, envelope: &Envelope) {
        self.lives[number_of(envelope)].is_taken = true;
        self.tally.note("dead letters of a replicated queue");
    }

    pub(super) fn forwarded(&mut self, envelope: &Envelope) {
        let number = number_of(envelope);
        let life = &mut self.lives[number];
        assert!(
            self.last_forwarded.insert(life.line, number) < Some(number),
            "message {number} is doubled or late at the far end"
        );
        life.is_taken = true;
        self.tally.note("forwarded from a replicated queue");
    }

    /// Holds a drained queue's books against all that has happened.
    pub(super) fn audit(&self, status: &QueueStatus) {
        let (books, lives) =
            (status.books, self.lives.iter().filter(|life| life.queue == status.name && life.is_stored));
        let late = status.shed_by_reason.get("delay").copied().unwrap_or(0);
        let settled = books.acked + books.dead_lettered + books.purged + books.expired + late;
        assert_eq!(
            (settled, books.lost, status.payload_bytes),
            (lives.clone().count() as u64, 0, 0),
            "{status:#?}"
        );
        let untaken = lives.filter(|life| !life.is_taken).count() as u64;
        assert!(
            untaken <= books.purged + books.expired + late,
            "{untaken} messages are lost on their way: {status:#?}"
        );
        assert!(books.purged == 0 || self.is_purged, "{status:#?}");
    }
}
