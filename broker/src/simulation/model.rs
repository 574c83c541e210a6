//! The reference model: what clients did and were told, and what the promises make of that.
//!
//! It knows nothing of logs or checkpoints. Each message is a number with a few facts, and after every start
//! the manager's whole contents are held against them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use mq_protocol::frame::{Continuity, Delivery, Verdict};
use mq_protocol::status::{ManagerStatus, QueueStatus};
use mq_protocol::{DEAD_LETTER, Descriptor, ErrorCode, Fault, Message, Priority, Receipt, TOPICS, Weight};

use super::scenario::{MIXED, RAM, RING, VAULT, pick};
use super::tally::Tally;
use super::topics::TopicModel;
use crate::format::EntryId;
use crate::time::Time;

/// No run lasts this long, so only a clock that is wrong could make such a message expire.
const LONG_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Debug)]
struct Facts {
    queue: &'static str,
    /// Its stream and priority, within which order holds.
    line: (u64, u8),
    bytes: usize,
    /// The first message of its atomic batch, or itself.
    batch: usize,
    /// Whether the broker may hold it in RAM alone.
    volatile: bool,
    expires: Time,
    /// The number of crashes before it was made.
    era: u64,
    answer: Option<Result<Receipt, ErrorCode>>,
    /// The attempt that it was last seen at in its own queue, less one if that was released.
    attempts: u32,
    acked: bool,
    /// Whether the broker has said that the acknowledgement is durable.
    gone: bool,
    /// Whether it is excused for being absent until it is seen again, having been counted as lost.
    written_off: bool,
}

/// A message that a start found in a queue.
pub(super) struct Found {
    pub(super) queue: String,
    pub(super) id: EntryId,
    pub(super) body: Bytes,
}

/// What was done to the disk while the broker was down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Harm {
    /// One bit of the log, which costs one record at most.
    LogBit,
    LogSector,
    Store,
}

#[derive(Default)]
pub(super) struct Model {
    pub(super) now: Time,
    pub(super) tally: Tally,
    pub(super) max_payload: usize,
    /// Whether a sync may have failed since the broker started.
    pub(super) sync_failed: bool,
    /// If it does, drops on arrival are counted only by checkpoints.
    pub(super) disk_may_fill: bool,
    pub(super) topics: TopicModel,
    messages: Vec<Facts>,
    era: u64,
    /// Damage may have undone what happened to the messages below this number, and their streams' positions.
    harmed_below: usize,
    harmed: bool,
    /// The messages that had no answer when there was damage.
    resent_after_harm: BTreeSet<usize>,
    unchecked_harm: Option<Harm>,
    /// What the books of the vault and the dead-letter queue had as lost at the last audit.
    vault_lost: u64,
    /// The message that each sequence number was seen to stand for.
    sequences: BTreeMap<u64, usize>,
}

impl Model {
    pub(super) fn create(
        &mut self,
        queue: &'static str,
        stream: u64,
        count: usize,
        atomic: bool,
        random: &mut Rng,
    ) -> Vec<(Bytes, usize)> {
        let first = self.messages.len();
        let create = |number| {
            let (bytes, level) = (random.usize(8..=self.max_payload), pick(random, [4, 4, 4, 0, 9]));
            let transient = random.u8(..3) == 0;
            let mut message = Message::new(payload(number, bytes)).with_transient(transient);
            message.priority = Priority::new(level).unwrap();
            message.expiry = match random.u8(..20) {
                0 => Some(Duration::from_millis(random.u64(..2000))),
                1..5 => Some(LONG_LIFE),
                _ => None,
            };
            self.messages.push(Facts {
                queue,
                line: (stream, level),
                bytes,
                batch: if atomic { first } else { number },
                volatile: queue == RAM || (transient && queue != VAULT),
                expires: message.expiry.map_or(Time::NEVER, |expiry| self.now + expiry),
                era: self.era,
                answer: None,
                attempts: 0,
                acked: false,
                gone: false,
                written_off: false,
            });
            (message.encode().unwrap(), number)
        };
        (first..first + count).map(create).collect()
    }

    /// Whether the promises hold in full for a message: no crash can have caught it in RAM, and no damage on disk.
    pub(super) fn is_exact(&self, number: usize) -> bool {
        let facts = &self.messages[number];
        number >= self.harmed_below && (!facts.volatile || facts.era == self.era)
    }

    pub(super) fn opened(&mut self, continuity: Continuity) {
        match continuity {
            Continuity::Lapsed => self.tally.note("positions lapsed"),
            Continuity::Gap | Continuity::OtherStore => {
                assert!(self.harmed, "a stream found {continuity:?} on a sound disk")
            }
            _ => {}
        }
    }

    pub(super) fn dismissed(&mut self, fault: &Fault) {
        let excused = [ErrorCode::LimitReached, ErrorCode::DiskFull].contains(&fault.code)
            || (self.sync_failed && fault.code == ErrorCode::StorageFailed);
        assert!(excused, "a client was sent away: {fault}");
    }

    pub(super) fn answered(&mut self, queue: &str, number: usize, answer: Result<Receipt, Fault>) {
        let answer = answer.map_err(|fault| fault.code);
        if queue == TOPICS {
            self.tally.note(if answer == Ok(Receipt::Stored) {
                "publications stored"
            } else {
                "other answers"
            });
            return self.topics.answered(number, answer, self.now);
        }
        self.tally.note(match answer {
            Ok(Receipt::Stored) => "messages stored",
            Err(ErrorCode::DiskFull) => "refusals for want of disk",
            _ => "other answers",
        });
        let exact = self.is_exact(number);
        let facts = &mut self.messages[number];
        assert!(facts.answer.replace(answer).is_none(), "message {number} was answered twice");
        assert!(
            facts.volatile || answer != Ok(Receipt::Buffered),
            "persistent message {number} was only buffered"
        );
        assert!(
            facts.queue == RING || answer != Ok(Receipt::Shed),
            "message {number} was shed from a lossless queue"
        );
        assert!(
            !(exact && facts.is_turned_away() && facts.attempts > 0),
            "message {number} was delivered, and then refused"
        );
    }

    /// Checks a delivery, and gives its message's number and line.
    pub(super) fn delivered(&mut self, queue: &str, delivery: &Delivery) -> (usize, (u64, u8)) {
        let number = self.identify(queue, delivery.envelope.message.clone());
        let exact = self.is_exact(number);
        let facts = &mut self.messages[number];
        let is_weighted = delivery.envelope.weight != Weight::ONE;
        assert!(!is_weighted || facts.queue == RING, "message {number} has a weight in a lossless queue");
        self.tally.note_many("weighted deliveries", is_weighted.into());
        if queue == DEAD_LETTER {
            self.tally.note("dead letters");
        } else {
            // Two consumers may hear of attempts in either order, so only the vault's tell of a double.
            let doubled = queue == VAULT && delivery.attempt <= facts.attempts;
            assert!(
                !(exact && doubled),
                "message {number} is stored twice: attempt {} came again",
                delivery.attempt
            );
            facts.attempts = delivery.attempt;
        }
        (number, facts.line)
    }

    pub(super) fn judged(&mut self, number: usize, verdict: &Verdict) {
        self.messages[number].acked |= *verdict == Verdict::Ack;
    }

    pub(super) fn ack_confirmed(&mut self, queue: &str, number: usize) {
        // An acknowledgement that comes after its lease has no effect.
        self.messages[number].gone |= queue != MIXED;
    }

    pub(super) fn crashed(&mut self) {
        self.era += 1;
        self.topics.era = self.era;
    }

    pub(super) fn harm(&mut self, harm: Harm) {
        (self.harmed, self.harmed_below, self.unchecked_harm) = (true, self.messages.len(), Some(harm));
        self.sequences.clear();
        self.topics.harmed = true;
        let unanswered = self.messages.iter().enumerate().filter(|(_, facts)| facts.answer.is_none());
        self.resent_after_harm.extend(unanswered.map(|(number, _)| number));
    }

    pub(super) fn has_unchecked_harm(&self) -> bool {
        self.unchecked_harm.is_some()
    }

    /// Checks that a message is whole, and may be in this queue.
    fn identify(&self, queue: &str, body: Bytes) -> usize {
        let message = Message::decode(body).expect("a message is malformed");
        let number =
            u64::from_le_bytes(*message.payload.first_chunk().expect("a payload is cut short")) as usize;
        let facts = self.messages.get(number).expect("a message came from nowhere");
        assert!(message.payload == payload(number, facts.bytes), "message {number} is damaged");
        assert!(queue == facts.queue || queue == DEAD_LETTER, "message {number} strayed into {queue}");
        if self.is_exact(number) {
            assert!(
                !facts.is_turned_away(),
                "message {number} is in {queue}, but was answered {:?}",
                facts.answer
            );
            assert!(!facts.gone, "message {number} is back in {queue} after a durable acknowledgement");
        }
        number
    }

    /// Holds all that a manager has against the promises. `alarmed` says whether it knows of any damage.
    pub(super) fn audit(
        &mut self,
        found: &[Found],
        (status, queues): &(ManagerStatus, Vec<QueueStatus>),
        alarmed: bool,
    ) {
        self.topics.audit(found, status, self.now);
        let mut present = vec![false; self.messages.len()];
        let mut last_in_line = BTreeMap::new();
        for Found { queue, id, body } in found.iter().filter(|found| !is_publication(&found.body)) {
            let number = self.identify(queue, body.clone());
            let doubled = std::mem::replace(&mut present[number], true);
            assert!(
                *self.sequences.entry(id.sequence()).or_insert(number) == number,
                "a sequence number was used again"
            );
            // No verdict from before this start can take effect any more.
            let facts = &mut self.messages[number];
            (facts.acked, facts.written_off) = (false, false);
            // A stream whose position was damaged may store a message again, behind later ones.
            let resent = self.resent_after_harm.contains(&number);
            assert!(!doubled || resent || number < self.harmed_below, "message {number} is stored twice");
            if !resent {
                let last = (queue != DEAD_LETTER)
                    .then(|| last_in_line.insert(self.messages[number].line, number))
                    .flatten();
                assert!(last < Some(number), "message {number} is queued after {last:?}");
            }
        }
        for queue in queues {
            assert!(queue.books.balance(), "the books do not balance: {queue:?}");
            assert_eq!(queue.shed_by_reason.values().sum::<u64>(), queue.books.shed, "{queue:?}");
            assert_eq!(
                queue.books.depth,
                found.iter().filter(|found| found.queue == queue.name).count() as u64,
                "{}",
                queue.name
            );
        }
        self.audit_absences(&present, queues, alarmed);
        assert!(self.harmed || !alarmed, "a sound disk raised the damage alarm");
        self.audit_batches(&present);
        self.audit_books(queues);
    }

    fn audit_absences(&mut self, present: &[bool], queues: &[QueueStatus], alarmed: bool) {
        let (mut missing, mut shed) = (Vec::new(), 0);
        for (number, facts) in self.messages.iter().enumerate().filter(|&(number, _)| !present[number]) {
            shed +=
                u64::from(facts.answer == Some(Ok(Receipt::Shed)) && !facts.volatile && !self.disk_may_fill);
            // A clean stop saves what a hybrid queue has buffered.
            let saved =
                facts.answer == Some(Ok(Receipt::Buffered)) && facts.queue != RAM && facts.era == self.era;
            if (facts.answer == Some(Ok(Receipt::Stored)) || saved) && !facts.may_have_left(self.now) {
                // The count of buffered messages that were shed goes back to the last checkpoint.
                if facts.queue == RING { shed += u64::from(!saved) } else { missing.push(number) }
            }
        }
        let books =
            queues.iter().find(|queue| queue.name == RING).map(|queue| queue.books).unwrap_or_default();
        assert!(
            self.harmed || shed <= books.shed,
            "{shed} messages are missing from the ring, and {} counted",
            books.shed
        );
        let lost = queues
            .iter()
            .filter(|queue| [VAULT, DEAD_LETTER].contains(&&*queue.name))
            .map(|queue| queue.books.lost)
            .sum();
        let counted = lost > std::mem::replace(&mut self.vault_lost, lost);
        let harm = self.unchecked_harm.take();
        let excused = match (harm, &missing[..]) {
            (_, []) => true,
            (Some(Harm::LogBit), &[one]) => alarmed && (counted || self.messages[one].queue != VAULT),
            (Some(Harm::LogSector), _) => alarmed && self.fit_one_sector(&missing),
            _ => false,
        };
        missing.iter().take(10).for_each(|&number| tracing::debug!(number, "{:?}", self.messages[number]));
        assert!(excused, "stored messages are lost: {:?}", &missing[..missing.len().min(10)]);
        if matches!(harm, Some(Harm::LogBit | Harm::LogSector)) {
            // Among them are those whose `stored` is still to come, as the answer to a resend.
            self.messages.iter_mut().zip(present).for_each(|(facts, present)| facts.written_off |= !present);
        }
    }

    /// Whether a sector could touch all of these: the first and the last in part, and the others whole.
    fn fit_one_sector(&self, numbers: &[usize]) -> bool {
        const LEAST_OVERHEAD: usize = 40;
        let mut sizes: Vec<_> =
            numbers.iter().map(|&number| self.messages[number].bytes + LEAST_OVERHEAD).collect();
        sizes.sort_unstable();
        sizes.iter().rev().skip(2).sum::<usize>() <= 512
    }

    pub(super) fn is_harmed(&self) -> bool {
        self.harmed
    }

    fn audit_batches(&self, present: &[bool]) {
        for (number, facts) in self.messages.iter().enumerate().skip(self.harmed_below) {
            let torn = |other: usize| {
                other < self.messages.len()
                    && self.messages[other].batch == facts.batch
                    && !present[other]
                    && !self.messages[other].may_have_left(self.now)
            };
            let whole = !present[number]
                || [RAM, RING].contains(&facts.queue)
                || facts.volatile
                || !(torn(number + 1) || torn(facts.batch));
            assert!(whole, "only a part of the atomic batch at message {} is stored", facts.batch);
        }
    }

    /// What a persistent queue has accepted lies between what it answered `stored` and what it may yet.
    pub(super) fn audit_books(&self, queues: &[QueueStatus]) {
        let Some(vault) = queues.iter().find(|queue| queue.name == VAULT).filter(|_| !self.harmed) else {
            return;
        };
        let own = self.messages.iter().filter(|facts| facts.queue == VAULT);
        let stored = own.clone().filter(|facts| facts.answer == Some(Ok(Receipt::Stored))).count() as u64;
        let possible = own.filter(|facts| !facts.is_turned_away()).count() as u64;
        assert!(
            (stored..=possible).contains(&vault.books.accepted),
            "{stored} to {possible} were accepted: {vault:?}"
        );
        assert_eq!((vault.books.lost, vault.books.shed), (0, 0), "{vault:?}");
    }
}

impl Facts {
    fn is_turned_away(&self) -> bool {
        self.answer.is_some_and(|answer| {
            answer == Ok(Receipt::Shed) || answer.is_err_and(|code| code != ErrorCode::Unknown)
        })
    }

    fn may_have_left(&self, now: Time) -> bool {
        self.acked || self.written_off || self.expires <= now
    }
}

/// Whether a message is the other model's.
pub(super) fn is_publication(body: &[u8]) -> bool {
    Descriptor::of(body).is_ok_and(|descriptor| descriptor.topic().is_some())
}

pub(super) fn payload(number: usize, bytes: usize) -> Vec<u8> {
    let mut payload = (number as u64).to_le_bytes().repeat(bytes.div_ceil(8));
    payload.truncate(bytes);
    payload
}
