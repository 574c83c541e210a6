//! What a run shows, worked out from what the stations and the centre saw.

use mq_client::Receipt;
use mq_protocol::status::QueueStatus;

use super::traffic::{Sent, Served, utility};

pub(super) struct Outcome {
    pub(super) sent: Vec<Sent>,
    pub(super) served: Vec<Served>,
    /// The broker's last word on `tolls` and `speeds`.
    pub(super) queues: [QueueStatus; 2],
    /// When the status last said that the plan drops anything.
    pub(super) last_active: f64,
}

impl Outcome {
    fn readings(&self) -> impl Iterator<Item = (&Served, f64)> {
        self.served.iter().filter_map(|served| Some((served, self.sent[served.number].speed?)))
    }

    /// How many toll records arrived once, and how many were sent.
    pub(super) fn tolls(&self) -> (usize, usize) {
        let mut arrivals = vec![0; self.sent.len()];
        self.served.iter().for_each(|served| arrivals[served.number] += 1);
        let tolls = self.sent.iter().zip(arrivals).filter(|(sent, _)| sent.speed.is_none());
        (tolls.clone().filter(|(_, arrivals)| *arrivals == 1).count(), tolls.count())
    }

    fn work_until(&self, seconds: f64) -> f64 {
        self.served.iter().map(|served| served.ended.min(seconds) - served.began.min(seconds)).sum()
    }

    /// The share of the first so many seconds for which the centre worked.
    pub(super) fn busy(&self, seconds: f64) -> f64 {
        self.work_until(seconds) / seconds
    }

    /// The 99th percentiles for toll records and for readings, from when they were due until work began.
    pub(super) fn delays(&self) -> [f64; 2] {
        [false, true].map(|is_reading| {
            let own =
                self.served.iter().filter(|served| self.sent[served.number].speed.is_some() == is_reading);
            let mut delays: Vec<_> = own.map(|served| served.began - self.sent[served.number].at).collect();
            delays.sort_by(f64::total_cmp);
            delays.get(delays.len() * 99 / 100).copied().unwrap_or(f64::INFINITY)
        })
    }

    /// The utility delivered, over that of the best readings which a centre that was never idle could have taken
    /// beside the toll records in the same time.
    pub(super) fn share_of_hindsight(&self) -> f64 {
        let span = self.served.last().map_or(0.0, |last| last.ended);
        let slots = (self.served.len() as f64 / self.busy(span)) as usize;
        let mut offered: Vec<_> = self.sent.iter().filter_map(|sent| sent.speed.map(utility)).collect();
        offered.sort_by(|a, b| b.total_cmp(a));
        let best: f64 = offered.iter().take(slots.saturating_sub(self.tolls().1)).sum();
        self.readings().map(|(_, speed)| utility(speed)).sum::<f64>() / best
    }

    /// How far the readings' weights are from the number sent, as a share of that.
    pub(super) fn count_error(&self) -> f64 {
        let sent = self.sent.iter().filter(|sent| sent.speed.is_some()).count();
        self.readings().map(|(served, _)| served.weight).sum::<f64>() / sent as f64 - 1.0
    }

    /// Whether the broker's books balance, and agree to the message with what its clients counted.
    pub(super) fn books_agree(&self) -> bool {
        self.queues.iter().zip([false, true]).all(|(queue, is_reading)| {
            let is_own = |sent: &Sent| sent.speed.is_some() == is_reading;
            let answered = |test: fn(Option<Receipt>) -> bool| {
                self.sent.iter().filter(|sent| is_own(sent) && test(sent.receipt)).count() as u64
            };
            let acked = self.served.iter().filter(|served| is_own(&self.sent[served.number])).count() as u64;
            let (books, accepted) = (queue.books, answered(|receipt| receipt.is_some()));
            books.balance()
                && (books.accepted, books.acked, books.shed) == (accepted, acked, accepted - acked)
                && queue.refused == answered(|receipt| receipt.is_none())
                && books.shed >= answered(|receipt| receipt == Some(Receipt::Shed))
                && queue.shed_by_reason.values().sum::<u64>() == books.shed
        })
    }

    /// The last time at which a message was answered `shed`, or the plan would have dropped one.
    pub(super) fn last_shedding(&self) -> f64 {
        let last = self.sent.iter().rfind(|sent| sent.receipt == Some(Receipt::Shed));
        last.map_or(0.0, |sent| sent.at).max(self.last_active)
    }
}
