//! What becomes of deliveries: verdicts, leases that run out, and consumers that leave.

use std::sync::Arc;
use std::time::Duration;

use mq_protocol::DEAD_LETTER;
use mq_protocol::frame::{Settle, Verdict};

use super::Queue;
use super::consumer::Consumer;
use crate::format::{Change, EntryId, Fate, State};
use crate::manager::commons::Commons;
use crate::manager::io::Peer;

const MAX_REASON_BYTES: usize = 256;

/// Why an attempt failed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Failure {
    /// The consumer said so, and perhaps how long to wait.
    Retry(Option<Duration>),
    /// The consumer left, or let its lease run out.
    Abandoned,
    /// The broker stopped. That says nothing against the message, so it comes back at once.
    Interrupted,
}

impl Queue {
    pub(crate) fn add_consumer(&mut self, peer: Peer, credit: u32) {
        self.consumers.insert(peer, Consumer { credit: credit.into(), ..Consumer::default() });
    }

    pub(crate) fn settle(&mut self, peer: Peer, frame: &Settle, commons: &mut Commons) {
        let Some(slot) = self.consumers.get_mut(&peer) else { return };
        let mut consumer = std::mem::take(slot);
        consumer.credit = consumer.credit.saturating_add(frame.credit.into());
        for run in &frame.runs {
            let tags = run.first..run.first.saturating_add(run.count.into());
            let reason = match &run.verdict {
                Verdict::Reject(reason) if &*self.name != DEAD_LETTER => Some(rejection(reason)),
                _ => None,
            };
            while let Some(id) = consumer.settle_one(tags.clone()) {
                let change = match (&run.verdict, &reason) {
                    (_, Some(reason)) => Change::Parked { reason: reason.clone() },
                    (Verdict::Ack, _) => Change::Settled(Fate::Acked),
                    (Verdict::Release, _) => Change::Released,
                    (Verdict::Retry(Some(ms)), _) => {
                        self.after(Failure::Retry(Some(Duration::from_millis((*ms).into()))), id, commons)
                    }
                    _ => self.after(Failure::Retry(None), id, commons),
                };
                self.change(id, &change, commons);
            }
            if run.verdict == Verdict::Release && tags.end > consumer.next_tag {
                consumer.stopped = true;
                self.unstage(&mut consumer, commons);
            }
        }
        self.consumers.insert(peer, consumer);
    }

    /// What follows a failed attempt.
    fn after(&self, failure: Failure, id: EntryId, commons: &Commons) -> Change {
        let attempts = self.contents.holding().get(id).map_or(0, |held| held.attempts);
        if self.settings.max_attempts.is_some_and(|max| attempts >= max) {
            let last = match failure {
                Failure::Retry(_) => "the consumer asked for another",
                Failure::Abandoned => "the consumer gave no verdict",
                Failure::Interrupted => "the broker stopped",
            };
            return Change::Parked { reason: format!("max-attempts: at attempt {attempts}, {last}").into() };
        }
        let pause = match failure {
            Failure::Retry(Some(pause)) => pause,
            Failure::Retry(None) | Failure::Abandoned => self.settings.backoff.after(attempts),
            Failure::Interrupted => Duration::ZERO,
        };
        Change::Delayed { until: commons.now + pause, abandoned: matches!(failure, Failure::Abandoned) }
    }

    fn fail(&mut self, id: EntryId, failure: Failure, commons: &mut Commons) {
        self.change(id, &self.after(failure, id, commons), commons);
    }

    /// Puts back what was meant for a consumer and never sent.
    fn unstage(&mut self, consumer: &mut Consumer, commons: &mut Commons) {
        let cost: u64 = consumer.cleared.iter().map(|staged| staged.cost).sum();
        consumer.under_way -= cost;
        commons.budget.deliveries -= cost;
        for staged in consumer.cleared.drain(..).chain(consumer.staged.drain(..)) {
            self.change(staged.id, &Change::Released, commons);
        }
    }

    pub(super) fn remove_consumer(&mut self, peer: Peer, failure: Failure, commons: &mut Commons) {
        let Some(mut consumer) = self.consumers.swap_remove(&peer) else { return };
        self.unstage(&mut consumer, commons);
        commons.budget.deliveries -= consumer.under_way;
        commons.freed = true;
        consumer.unsettled.values().for_each(|unsettled| self.fail(unsettled.id, failure, commons));
    }

    pub(super) fn end_leases(&mut self, commons: &mut Commons) {
        let Some(lease) = self.settings.lease else { return };
        let mut overdue = Vec::new();
        for consumer in self.consumers.values_mut() {
            while let Some(first) =
                consumer.unsettled.first_entry().filter(|first| first.get().sent + lease <= commons.now)
            {
                overdue.push(first.remove().id);
            }
        }
        overdue.into_iter().for_each(|id| self.fail(id, Failure::Abandoned, commons));
    }

    pub(super) fn watch_leases(&mut self) {
        let Some(lease) = self.settings.lease else { return };
        let oldest = self.consumers.values().filter_map(|consumer| consumer.unsettled.values().next());
        if let Some(sent) = oldest.map(|unsettled| unsettled.sent).min() {
            self.needs.wake_by(sent + lease);
        }
    }

    /// Takes back what was with consumers when the broker went down.
    pub(crate) fn recall(&mut self, commons: &mut Commons) {
        let out = self.contents.holding().iter().filter(|held| held.state == State::Out);
        for id in out.map(|held| held.entry.row.id).collect::<Vec<_>>() {
            self.fail(id, Failure::Interrupted, commons);
        }
    }
}

fn rejection(reason: &str) -> Arc<str> {
    format!("rejected: {}", &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]).into()
}
