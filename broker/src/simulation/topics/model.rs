//! The reference model of topics: who is owed each message, and who may have it.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use mq_protocol::frame::Delivery;
use mq_protocol::status::ManagerStatus;
use mq_protocol::{ErrorCode, Message, Priority, Receipt};

use super::roll::Roll;
use super::{HOLDERS, Interest, Kind, MORTAL_EXPIRY, QUEUE_ROUTES, TOPICS};
use crate::simulation::model::{Found, payload};
use crate::simulation::scenario::pick;
use crate::time::Time;

/// One message with one holder.
#[derive(Clone, Copy, Debug, Default)]
struct Claim {
    owed: bool,
    /// Whether it is known to have reached the holder, so that unsubscribing no longer excuses its absence.
    arrived: bool,
    attempts: u32,
    acked: bool,
    /// Whether the broker has said that the acknowledgement is durable.
    gone: bool,
}

#[derive(Debug)]
struct Facts {
    /// Its topic and attribute.
    subject: (usize, usize),
    line: (u64, u8),
    bytes: usize,
    transient: bool,
    expires: Time,
    era: u64,
    answer: Option<Result<Receipt, ErrorCode>>,
    claims: [Claim; HOLDERS.len()],
}

#[derive(Debug)]
pub(in crate::simulation) struct TopicModel {
    messages: Vec<Facts>,
    pub(super) rolls: Vec<Roll>,
    pub(in crate::simulation) era: u64,
    /// After damage, only the books and the bytes of messages are checked.
    pub(in crate::simulation) harmed: bool,
}

impl Default for TopicModel {
    fn default() -> Self {
        let roll = |holder| QUEUE_ROUTES.get(holder).copied().map(Roll::with).unwrap_or_default();
        Self { messages: Vec::new(), rolls: (0..HOLDERS.len()).map(roll).collect(), era: 0, harmed: false }
    }
}

impl TopicModel {
    pub(in crate::simulation) fn create(
        &mut self,
        stream: u64,
        max_payload: usize,
        now: Time,
        random: &mut Rng,
    ) -> (Bytes, usize) {
        let (number, subject) = (self.messages.len(), (random.usize(..4), random.usize(..4)));
        let (bytes, level, transient) =
            (random.usize(8..=max_payload), pick(random, [4, 4, 4, 9]), random.u8(..4) == 0);
        let mut message = Message::new(payload(number, bytes))
            .with_topic(TOPICS[subject.0])
            .with_attribute("k", subject.1 as u32)
            .with_transient(transient)
            .with_priority(Priority::new(level).unwrap());
        message.expiry = (random.u8(..20) == 0).then(|| Duration::from_millis(random.u64(..20_000)));
        let claims = std::array::from_fn(|holder| Claim {
            owed: HOLDERS[holder].1.is_lossless()
                && self.rolls[holder].sure.iter().any(|sure| sure.matches(subject)),
            ..Claim::default()
        });
        let expires = message.expiry.map_or(Time::NEVER, |expiry| now + expiry);
        let (line, era) = ((stream, level), self.era);
        self.messages.push(Facts { subject, line, bytes, transient, expires, era, answer: None, claims });
        (message.encode().unwrap(), number)
    }

    pub(super) fn next_number(&self) -> usize {
        self.messages.len()
    }

    /// Whether no crash can have caught a message in RAM. One that only a temporary session wants is not logged.
    fn is_exact(&self, number: usize, holder: usize) -> bool {
        let facts = &self.messages[number];
        let is_logged =
            !facts.transient && (facts.answer == Some(Ok(Receipt::Stored)) || facts.claims[holder].owed);
        !self.harmed && (facts.era == self.era || (is_logged && HOLDERS[holder].1 != Kind::Temporary))
    }

    pub(in crate::simulation) fn answered(
        &mut self,
        number: usize,
        answer: Result<Receipt, ErrorCode>,
        now: Time,
    ) {
        self.expire(now);
        let facts = &mut self.messages[number];
        assert!(facts.answer.replace(answer).is_none(), "publication {number} was answered twice");
        if !self.harmed && facts.claims.iter().any(|claim| claim.owed) {
            let is_enough =
                |receipt| receipt == Receipt::Stored || (facts.transient && receipt == Receipt::Buffered);
            assert!(
                answer.is_err() || answer.is_ok_and(is_enough),
                "publication {number} is wanted, but {answer:?}"
            );
        }
    }

    /// A client is about to change what a filter selects. What has not reached its session may now never do so.
    pub(super) fn doubt(&mut self, holder: usize, filter: usize, coming: Option<Interest>) {
        let roll = &mut self.rolls[holder];
        coming.into_iter().for_each(|interest| roll.ask(interest));
        for old in roll.sure.extract_if(.., |sure| sure.filter == filter && Some(*sure) != coming) {
            for facts in self.messages.iter_mut().filter(|facts| old.matches(facts.subject)) {
                facts.claims[holder].owed &= facts.claims[holder].arrived;
            }
        }
    }

    /// A session may end from now on.
    pub(super) fn release(&mut self, holder: usize) {
        let roll = &mut self.rolls[holder];
        if std::mem::take(&mut roll.exists) || !roll.sure.is_empty() {
            roll.sure.clear();
            self.messages.iter_mut().for_each(|facts| facts.claims[holder].owed = false);
        }
    }

    /// Releases the sessions that may have expired.
    pub(super) fn expire(&mut self, now: Time) {
        for (holder, (_, kind)) in HOLDERS.into_iter().enumerate() {
            let roll = &self.rolls[holder];
            let is_due =
                kind == Kind::Temporary || (kind == Kind::Mortal && roll.alive_at + MORTAL_EXPIRY <= now);
            if is_due && !roll.is_open {
                self.release(holder);
            }
        }
    }

    /// Checks that a message is whole, and may be with this holder.
    fn identify(&self, holder: Option<usize>, body: Bytes) -> usize {
        let message = Message::decode(body).expect("a publication is malformed");
        let number =
            u64::from_le_bytes(*message.payload.first_chunk().expect("a payload is cut short")) as usize;
        let facts = self.messages.get(number).expect("a publication came from nowhere");
        assert!(message.payload == payload(number, facts.bytes), "publication {number} is damaged");
        let Some(holder) = holder.filter(|_| !self.harmed) else { return number };
        let name = HOLDERS[holder].0;
        assert!(
            self.rolls[holder].may_have(number, facts.subject),
            "publication {number} strayed into {name}"
        );
        if self.is_exact(number, holder) {
            let is_refused =
                facts.answer.is_some_and(|answer| answer.is_err_and(|code| code != ErrorCode::Unknown));
            assert!(!is_refused, "publication {number} is in {name}, but was answered {:?}", facts.answer);
            assert!(
                !facts.claims[holder].gone,
                "publication {number} is back in {name} after a durable acknowledgement"
            );
        }
        number
    }

    /// Checks a delivery. Gives its message's number, and its line if it must keep its place in that.
    pub(super) fn delivered(&mut self, holder: usize, delivery: &Delivery) -> (usize, Option<(u64, u8)>) {
        let number = self.identify(Some(holder), delivery.envelope.message.clone());
        let (exact, facts) = (self.is_exact(number, holder), &mut self.messages[number]);
        let claim = &mut facts.claims[holder];
        let (name, attempt) = (HOLDERS[holder].0, delivery.attempt);
        assert!(
            !exact || claim.attempts < attempt,
            "publication {number} came to {name} twice at attempt {attempt}"
        );
        (claim.attempts, claim.arrived) = (attempt, !facts.transient);
        (number, (exact && attempt == 1).then_some(facts.line))
    }

    pub(super) fn acked(&mut self, holder: usize, number: usize) {
        self.messages[number].claims[holder].acked = true;
    }

    pub(super) fn rejected(&mut self, holder: usize, number: usize) {
        self.messages[number].claims[holder].owed = false;
    }

    pub(super) fn ack_confirmed(&mut self, holder: usize, number: usize) {
        self.messages[number].claims[holder].gone = true;
    }

    /// Holds all that a manager has against the promises.
    pub(in crate::simulation) fn audit(&mut self, found: &[Found], status: &ManagerStatus, now: Time) {
        self.expire(now);
        let mut places: BTreeMap<usize, Vec<Option<usize>>> = BTreeMap::new();
        for Found { queue, body, .. } in found {
            let holder = HOLDERS.iter().position(|(name, _)| name == queue);
            if holder.is_some() || queue == mq_protocol::TOPICS {
                let number = self.identify(holder, body.clone());
                let places = places.entry(number).or_default();
                // A transient one is logged for a session without its stream's position, so a resend is taken anew.
                let may_double =
                    self.harmed || (self.messages[number].transient && self.messages[number].era < self.era);
                assert!(may_double || !places.contains(&holder), "publication {number} is twice in {queue}");
                places.push(holder);
            }
        }
        let in_sessions = found.iter().filter(|found| found.queue.starts_with('@')).count() as u64;
        assert!(status.sessions.books.balance(), "the sessions' books do not balance: {status:?}");
        assert_eq!(status.sessions.books.depth, in_sessions, "the sessions' depth is wrong");
        let (era, harmed) = (self.era, self.harmed);
        for (number, facts) in self.messages.iter_mut().enumerate().filter(|_| !harmed) {
            let places = places.get(&number).map_or(&[][..], Vec::as_slice);
            // All or none: a persistent message that anyone has is owed to all. A clean stop saves what is buffered.
            let is_in = facts.answer == Some(Ok(Receipt::Stored))
                || (facts.answer == Some(Ok(Receipt::Buffered)) && facts.era == era)
                || (!facts.transient && !places.is_empty());
            for (holder, claim) in facts.claims.iter_mut().enumerate() {
                let (name, kind) = HOLDERS[holder];
                if places.contains(&Some(holder)) {
                    // No verdict from before this start can take effect any more.
                    (claim.arrived, claim.acked) = (true, false);
                } else if is_in && claim.owed && !claim.acked && now < facts.expires {
                    let is_on_its_way = !kind.is_queue() && places.contains(&None);
                    assert!(is_on_its_way, "stored messages are lost: publication {number} for {name}");
                }
            }
        }
    }
}
