//! Gives claimed messages to this broker's consumers, and takes their verdicts.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use mq_protocol::frame::{ConsumerOpened, Deliver, Delivery, OpenConsumer, Settle, Verdict};
use mq_protocol::{Fault, MAX_BATCH};

use super::{Hold, Queue};
use crate::cluster::commons::Commons;
use crate::cluster::partition::{Fate, Held};
use crate::dead_letter::rejection;
use crate::manager::io::{Peer, delivery_cost};
use crate::time::Time;

/// The most that is on its way to one consumer's socket.
const UNFLUSHED_BYTES: u64 = 256 << 10;
/// While nobody consumes, so many messages are looked at for their expiry, and after a live one none for so long.
const LOOK_AT: (u64, Duration) = (1024, Duration::from_secs(1));

#[derive(Debug, Default)]
pub(super) struct Consumer {
    credit: u64,
    next_tag: u64,
    /// By tag, with when each was sent.
    out: BTreeMap<u64, (Hold, Time)>,
    unflushed: u64,
    is_leaving: bool,
    /// Whether what it has is one message on its last attempt.
    has_suspect: bool,
}

impl Consumer {
    /// How many messages it could be given now.
    pub(super) fn appetite(&self) -> u64 {
        let is_busy = self.is_leaving || (self.has_suspect && !self.out.is_empty());
        if is_busy || self.unflushed >= 2 * UNFLUSHED_BYTES { 0 } else { self.credit }
    }

    fn has_room(&self) -> bool {
        self.appetite() > 0 && self.unflushed < UNFLUSHED_BYTES
    }
}

#[derive(Clone, Copy)]
enum Failure {
    Retry(Option<Duration>),
    /// With whether the message was the consumer's only one.
    NoVerdict(bool),
}

impl Queue {
    pub(crate) fn add_consumer(
        &mut self,
        peer: Peer,
        request: &OpenConsumer,
        commons: &mut Commons,
    ) -> Result<(), Fault> {
        self.admits_consumer()?;
        self.consumers.insert(peer, Consumer { credit: request.credit.into(), ..Consumer::default() });
        commons.send(peer, ConsumerOpened::new(peer.handle));
        Ok(())
    }

    pub(crate) fn flushed(&mut self, peer: Peer, cost: u64) {
        self.consumers
            .entry(peer)
            .and_modify(|consumer| consumer.unflushed = consumer.unflushed.saturating_sub(cost));
    }

    pub(crate) fn settle(&mut self, peer: Peer, frame: &Settle, commons: &Commons) {
        let Some(mut consumer) = self.consumers.remove(&peer) else { return };
        consumer.credit = consumer.credit.saturating_add(frame.credit.into());
        for run in &frame.runs {
            let tags = run.first..run.first.saturating_add(run.count.into());
            consumer.is_leaving |= run.verdict == Verdict::Release && tags.end > consumer.next_tag;
            for (_, (hold @ (partition, grip), _)) in consumer.out.extract_if(tags, |_, _| true) {
                let holdings = &mut self.partitions[partition].holdings;
                match &run.verdict {
                    Verdict::Ack => {
                        let counted = self.overload.as_mut().zip(holdings.get(grip));
                        counted
                            .into_iter()
                            .for_each(|(own, held)| own.shedder.acked(held.packed.envelope.weight));
                        holdings.settle(grip, Fate::Acked);
                    }
                    Verdict::Release => holdings.release(grip),
                    Verdict::Reject(reason) => self.parked.push_back((hold, rejection(reason))),
                    Verdict::Retry(Some(ms)) => {
                        self.fail(hold, Failure::Retry(Some(Duration::from_millis((*ms).into()))), commons)
                    }
                    _ => self.fail(hold, Failure::Retry(None), commons),
                }
            }
        }
        self.consumers.insert(peer, consumer);
    }

    /// What it has not settled has failed an attempt. If it has asked to close, it is told once all that is in the cluster.
    pub(crate) fn remove_consumer(&mut self, peer: Peer, has_asked: bool, commons: &Commons) {
        let Some(consumer) = self.consumers.remove(&peer) else { return };
        let failure = Failure::NoVerdict(consumer.out.len() == 1);
        consumer.out.into_values().for_each(|(hold, _)| self.fail(hold, failure, commons));
        if has_asked {
            self.farewells
                .push((peer, self.partitions.iter_mut().map(|partition| partition.gate()).collect()));
        }
    }

    /// The broker is stopping. What is out goes back with its seat.
    pub(crate) fn dismiss_all(&mut self) {
        self.consumers.clear();
        self.drop_link();
    }

    /// A message is dead-lettered only for a failure that is surely its own.
    fn fail(&mut self, hold @ (partition, grip): Hold, failure: Failure, commons: &Commons) {
        let Some(Held { attempts, .. }) = self.partitions[partition].holdings.get(grip) else { return };
        let (attempt, settings) = (attempts.saturating_add(1), self.settings());
        let (pause, fault) = match failure {
            Failure::Retry(pause) => (pause, Some("the consumer asked for another")),
            Failure::NoVerdict(was_alone) => (None, was_alone.then_some("the consumer gave no verdict")),
        };
        match fault.filter(|_| settings.max_attempts.is_some_and(|max| attempt >= max)) {
            Some(fault) => {
                self.parked.push_back((hold, format!("max-attempts: at attempt {attempt}, {fault}").into()))
            }
            None => {
                let due = commons.wall + pause.unwrap_or_else(|| settings.backoff.after(attempt));
                self.partitions[partition].holdings.postpone(grip, due);
            }
        }
    }

    pub(super) fn deliver(&mut self, commons: &mut Commons) {
        self.end_leases(commons);
        if self.consumers.is_empty() {
            return self.remove_expired(commons);
        }
        let mut passed_over = 0;
        while passed_over < self.consumers.len() {
            let after = self.last_served.0.map_or(Bound::Unbounded, Bound::Excluded);
            let next = self.consumers.range((after, Bound::Unbounded)).chain(&self.consumers);
            let Some(peer) =
                next.take(self.consumers.len()).find(|(_, own)| own.has_room()).map(|(&peer, _)| peer)
            else {
                return;
            };
            if !self.partitions.iter().any(|own| own.may_deliver()) {
                return;
            }
            self.last_served.0 = Some(peer);
            passed_over = if self.serve(peer, commons) { 0 } else { passed_over + 1 };
        }
    }

    /// Gives a consumer its share of what is here, and says whether that was anything.
    fn serve(&mut self, peer: Peer, commons: &mut Commons) -> bool {
        let stock: u64 = self.partitions.iter().map(|own| own.holdings.ready()).sum();
        let share = (stock.div_ceil(self.consumers.len() as u64) as usize).min(MAX_BATCH);
        let Some(mut consumer) = self.consumers.remove(&peer) else { return false };
        let (first, mut deliveries) = (consumer.next_tag, Vec::new());
        self.last_served.1 += 1;
        for partition in (0..self.partitions.len())
            .cycle()
            .skip(self.last_served.1 % self.partitions.len())
            .take(self.partitions.len())
        {
            while deliveries.len() < share
                && consumer.has_room()
                && let Some(delivery) = self.take_for(&mut consumer, partition, commons)
            {
                deliveries.push(delivery);
            }
        }
        self.consumers.insert(peer, consumer);
        let has_any = !deliveries.is_empty();
        if has_any {
            commons.send(peer, Deliver::new(peer.handle, first, deliveries));
            self.settings().lease.into_iter().for_each(|lease| _ = commons.is_due(commons.now + lease));
        }
        has_any
    }

    fn take_for(&mut self, consumer: &mut Consumer, partition: usize, commons: &Commons) -> Option<Delivery> {
        self.skip_stale(partition, commons);
        let max_attempts = self.settings().max_attempts;
        let own = Some(&mut self.partitions[partition]).filter(|own| own.may_deliver())?;
        let Held { packed, accepted, attempts } = own.holdings.peek()?;
        let attempt = attempts.saturating_add(1);
        // One that has failed before goes to its last attempt alone.
        let is_suspect = attempts > 0 && max_attempts.is_some_and(|max| attempt >= max);
        if is_suspect && !consumer.out.is_empty() {
            return None;
        }
        let mut delivery = Delivery::new(attempt, packed.envelope.clone());
        delivery.age = commons.wall.since(accepted);
        let grip = own.holdings.take()?;
        delivery.sequence = grip.place.bundle * MAX_BATCH as u64 + u64::from(grip.place.index);
        consumer.out.insert(consumer.next_tag, ((partition, grip), commons.now));
        (consumer.next_tag, consumer.credit) = (consumer.next_tag + 1, consumer.credit - 1);
        consumer.unflushed += delivery_cost(delivery.envelope.message.len());
        consumer.has_suspect = is_suspect;
        Some(delivery)
    }

    /// Why a message is no longer to be delivered, if that is so.
    pub(super) fn staleness(&self, held: &Held<'_>, commons: &Commons) -> Option<Fate> {
        let age = commons.wall.since(held.accepted);
        if [held.packed.summary.expiry, self.settings().expiry]
            .into_iter()
            .flatten()
            .any(|expiry| age >= expiry)
        {
            return Some(Fate::Expired);
        }
        let overload =
            self.overload.as_ref().filter(|own| !own.shedder.settings.dry_run && held.attempts == 0)?;
        let waited = age.min(commons.now.since(overload.attended_since?));
        (waited > overload.shedder.settings.max_delay?).then_some(Fate::Late)
    }

    fn skip_stale(&mut self, partition: usize, commons: &Commons) {
        while self.partitions[partition].may_consume()
            && let Some(held) = self.partitions[partition].holdings.peek()
            && let Some(fate) = self.staleness(&held, commons)
        {
            let weight = held.packed.envelope.weight.get();
            let sampler =
                self.overload.as_mut().filter(|own| own.shedder.samples() && matches!(fate, Fate::Late));
            sampler.into_iter().for_each(|own| own.shedder.owe(weight));
            let holdings = &mut self.partitions[partition].holdings;
            holdings.take().into_iter().for_each(|grip| holdings.settle(grip, fate));
        }
    }

    /// Messages expire at the head of the queue, as they are claimed. If nobody consumes, one broker claims them for that.
    pub(super) fn expiry_appetite(&self, commons: &mut Commons) -> u64 {
        let is_its_job = self.settings().expiry.is_some()
            && self.level.messages > 0
            && self.all_consumers(commons) == 0
            && self.partitions[0].register.seats.keys().next() == Some(&commons.seat);
        if is_its_job && !commons.is_stopping && commons.is_due(self.look_at) { LOOK_AT.0 } else { 0 }
    }

    fn remove_expired(&mut self, commons: &mut Commons) {
        if self.expiry_appetite(commons) > 0 {
            (0..self.partitions.len()).for_each(|partition| self.skip_stale(partition, commons));
            let is_done = |own: &super::Partition| {
                own.holdings.peek().is_some()
                    || (own.holdings.in_stock() == 0 && !own.register.has_claimable(commons.wall))
            };
            if self.partitions.iter().all(is_done) {
                self.look_at = commons.now + LOOK_AT.1;
            }
        }
    }

    fn end_leases(&mut self, commons: &mut Commons) {
        let Some(lease) = self.settings().lease else { return };
        let mut overdue = Vec::new();
        for consumer in self.consumers.values_mut() {
            let failure = Failure::NoVerdict(consumer.out.len() == 1);
            while let Some(first) =
                consumer.out.first_entry().filter(|first| commons.is_due(first.get().1 + lease))
            {
                overdue.push((first.remove().0, failure));
            }
        }
        overdue.into_iter().for_each(|(hold, failure)| self.fail(hold, failure, commons));
    }
}
