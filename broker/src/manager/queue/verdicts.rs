//! What becomes of deliveries: verdicts, leases that run out, and consumers that leave.

use std::time::Duration;

use mq_protocol::DEAD_LETTER;
use mq_protocol::frame::{Settle, Verdict};

use super::Queue;
use super::consumer::{Consumer, Unsettled};
use crate::dead_letter::rejection;
use crate::format::{Change, EntryId, Fate, State};
use crate::manager::commons::Commons;
use crate::manager::io::Peer;
use crate::measuring::Service;
use crate::time::Time;

/// Why an attempt failed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Failure {
    /// The consumer said so, and perhaps how long to wait.
    Retry(Option<Duration>),
    /// The consumer left, or let its lease run out.
    Abandoned,
    /// This happened, perhaps because of the message. It comes back at once.
    Crashed(&'static str),
    /// The broker sent the consumer away, which says nothing against the message. It comes back at once.
    Interrupted,
    /// The consumer is to come back and finish. The message stays out until then.
    Suspended,
}

impl Queue {
    pub(crate) fn add_consumer(&mut self, peer: Peer, credit: u32, now: Time) {
        let had_consumers = self.has_consumers();
        // A session has one consumer at most, and there may be many sessions.
        self.consumers.reserve_exact(1);
        self.consumers.insert(peer, Consumer { credit: credit.into(), ..Consumer::default() });
        self.attend(had_consumers, now);
    }

    pub(crate) fn settle(&mut self, peer: Peer, frame: &Settle, commons: &mut Commons) {
        let Some(slot) = self.consumers.get_mut(&peer) else { return };
        let mut consumer = std::mem::take(slot);
        consumer.credit = consumer.credit.saturating_add(frame.credit.into());
        let (mut service, mut own_server) = (Service::at(commons.now), consumer.pace.last_verdict);
        for unsettled in frame.received.iter().filter_map(|&tag| consumer.unsettled.get(tag)) {
            self.change(unsettled.id, &Change::Received, commons);
        }
        for run in &frame.runs {
            let mut tags = run.first..run.first.saturating_add(run.count.into());
            if self.shedder.is_some() && run.verdict != Verdict::Release {
                consumer.note_overtaking(run.first);
            }
            let reason = match &run.verdict {
                Verdict::Reject(reason) if &*self.name != DEAD_LETTER => Some(rejection(reason)),
                _ => None,
            };
            while let Some(Unsettled { id, taken, sent }) = consumer.settle_one(&mut tags) {
                if run.verdict != Verdict::Release {
                    let free_since = match self.settings.pool.and_then(|pool| commons.servers[pool].as_mut())
                    {
                        Some(servers) => servers.finish(commons.now),
                        None => std::mem::replace(&mut own_server, commons.now),
                    };
                    service.add(taken, sent.max(free_since));
                }
                let change = match (&run.verdict, &reason) {
                    (_, Some(reason)) => Change::Parked { reason: reason.clone() },
                    (Verdict::Ack, _) => Change::Settled(Fate::Acked),
                    (Verdict::Release, _) => Change::Released,
                    (Verdict::Retry(Some(ms)), _) => self.after(
                        Failure::Retry(Some(Duration::from_millis((*ms).into()))),
                        id,
                        true,
                        commons,
                    ),
                    _ => self.after(Failure::Retry(None), id, true, commons),
                };
                let acked = self.change(id, &change, commons).filter(|_| run.verdict == Verdict::Ack);
                if let Some((shedder, row)) = self.shedder.as_mut().zip(acked) {
                    shedder.acked(row.weight);
                }
            }
            if run.verdict == Verdict::Release && tags.end > consumer.next_tag {
                consumer.stopped = true;
                self.unstage(&mut consumer, commons);
            }
        }
        consumer.pace.add(&service);
        self.consumers.insert(peer, consumer);
        self.meter.iter_mut().for_each(|meter| meter.served(&service));
    }

    /// What follows a failed attempt. A message is dead-lettered only for a failure that is surely its own.
    /// One that failed before has gone to its last attempt alone, so that is.
    fn after(&self, failure: Failure, id: EntryId, its_own: bool, commons: &Commons) -> Change {
        let (attempts, abandoned) =
            self.contents.holding().get(id).map_or((0, 0), |held| (held.attempts, held.abandoned));
        let (pause, fault) = match failure {
            Failure::Retry(pause) => (pause, Some("the consumer asked for another")),
            Failure::Abandoned => (None, Some("the consumer gave no verdict")),
            Failure::Crashed(what) => (Some(Duration::ZERO), Some(what)),
            Failure::Interrupted | Failure::Suspended => (Some(Duration::ZERO), None),
        };
        let is_last = self.settings.max_attempts.is_some_and(|max| attempts >= max);
        match fault.filter(|_| is_last && (its_own || abandoned > 0)) {
            Some(fault) => {
                Change::Parked { reason: format!("max-attempts: at attempt {attempts}, {fault}").into() }
            }
            None => Change::Delayed {
                until: commons.now + pause.unwrap_or_else(|| self.settings.backoff.after(attempts)),
                abandoned: matches!(failure, Failure::Abandoned | Failure::Crashed(_)),
            },
        }
    }

    fn fail(&mut self, id: EntryId, failure: Failure, alone: bool, commons: &mut Commons) {
        if !matches!(failure, Failure::Suspended) {
            self.change(id, &self.after(failure, id, alone, commons), commons);
        }
    }

    /// Puts back what was meant for a consumer and never sent.
    fn unstage(&mut self, consumer: &mut Consumer, commons: &mut Commons) {
        let cost: u64 = consumer.cleared.iter().map(|staged| staged.cost).sum();
        consumer.under_way -= cost;
        commons.budget.deliveries -= cost;
        consumer.credit =
            consumer.credit.saturating_add((consumer.cleared.len() + consumer.staged.len()) as u64);
        for staged in consumer.cleared.drain(..).chain(consumer.staged.drain(..)) {
            self.change(staged.id, &Change::Released, commons);
        }
    }

    pub(super) fn remove_consumer(&mut self, peer: Peer, failure: Failure, commons: &mut Commons) {
        let Some(mut consumer) = self.consumers.swap_remove(&peer) else { return };
        if self.consumers.is_empty() {
            self.consumers = Default::default();
        }
        self.attend(true, commons.now);
        self.unstage(&mut consumer, commons);
        commons.budget.deliveries -= consumer.under_way;
        commons.freed = true;
        let alone = consumer.unsettled.len() == 1;
        consumer.unsettled.iter().for_each(|(_, unsettled)| self.fail(unsettled.id, failure, alone, commons));
    }

    pub(super) fn end_leases(&mut self, commons: &mut Commons) {
        let Some(lease) = self.settings.lease else { return };
        let now = commons.now;
        let mut consumers = std::mem::take(&mut self.consumers);
        for consumer in consumers.values_mut() {
            let alone = consumer.unsettled.len() == 1;
            while let Some((tag, &Unsettled { id, sent, .. })) = consumer.unsettled.first_from(0)
                && sent + lease <= now
            {
                consumer.unsettled.remove(tag);
                self.fail(id, Failure::Abandoned, alone, commons);
            }
            if consumer.behind_since().is_some_and(|since| since + lease <= now) {
                self.unstage(consumer, commons);
                consumer.clogged = true;
            }
        }
        self.consumers = consumers;
    }

    pub(super) fn watch_leases(&mut self) {
        let Some(lease) = self.settings.lease else { return };
        let starts = |consumer: &Consumer| {
            [consumer.unsettled.first_from(0).map(|(_, first)| first.sent), consumer.behind_since()]
        };
        if let Some(oldest) = self.consumers.values().flat_map(starts).flatten().min() {
            self.needs.wake_by(oldest + lease);
        }
    }

    /// Makes what an earlier consumer has left out ready for the next, if there is none now.
    pub(crate) fn resume_suspended(&mut self, commons: &mut Commons) {
        let out =
            self.contents.holding().iter().filter(|held| held.state == State::Out && !self.has_consumers());
        for id in out.map(|held| held.entry.row.id).collect::<Vec<_>>() {
            self.change(id, &Change::Recalled, commons);
        }
    }

    /// Takes back what was with consumers when the broker went down. What its channel has stamped stays.
    pub(crate) fn recall(&mut self, commons: &mut Commons) {
        let stamped = self.recall_stamps();
        let out = self.contents.holding().iter().filter(|held| held.state == State::Out);
        for id in out.map(|held| held.entry.row.id).filter(|id| !stamped.contains(id)).collect::<Vec<_>>() {
            self.fail(id, Failure::Crashed("the broker went down"), false, commons);
        }
    }
}
