//! The outcome of a run, which is also its JSON, and what counts as a fault in it.

use mq_broker::status::{QueueStatus, Status};
use serde::Serialize;

use crate::drivers::Drivers;
use crate::ledger::Audit;
use crate::plan::Figures;
use crate::scenario::{Phase, QUEUE, Scenario};
use crate::telemetry::Rush;

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    #[serde(flatten)]
    pub(crate) scenario: Scenario,
    pub(crate) percentile: f64,
    pub(crate) phases: Vec<PhaseReport>,
    /// Why the overload cannot be sized.
    pub(crate) overload_sizing: Option<String>,
    pub(crate) drivers: Drivers,
    pub(crate) rush: Rush,
    pub(crate) peaks: Peaks,
    pub(crate) passages: Audit,
    /// The broker's last word on the queue: its plan and its books.
    pub(crate) queue: QueueStatus,
    pub(crate) faults: Vec<String>,
    pub(crate) real_seconds: f64,
}

#[derive(Debug, Serialize)]
pub(crate) struct PhaseReport {
    #[serde(flatten)]
    pub(crate) phase: Phase,
    pub(crate) simulated_seconds: f64,
    pub(crate) real_seconds: f64,
    pub(crate) accepted: u64,
    pub(crate) refused: u64,
    pub(crate) final_depth: u64,
    /// How often the depth was read.
    pub(crate) samples: usize,
    pub(crate) planned: Figures,
    pub(crate) observed: Figures,
}

/// The most that any status showed.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Peaks {
    /// The queue's messages.
    pub(crate) memory_bytes: u64,
    /// The manager's log and store.
    pub(crate) disk_bytes: u64,
}

impl Peaks {
    pub(crate) fn note(&mut self, status: &Status) {
        let memory = status.queue(QUEUE).map_or(0, |queue| queue.memory_bytes);
        let disk = status.managers.iter().map(|manager| manager.disk_bytes).sum();
        (self.memory_bytes, self.disk_bytes) = (self.memory_bytes.max(memory), self.disk_bytes.max(disk));
    }
}

/// Checks the broker's books, the ledger, and each against the other, once the queue is drained.
pub(crate) fn faults(queue: &QueueStatus, passages: &Audit, drivers: &Drivers, rush: &Rush) -> Vec<String> {
    let books = &queue.books;
    let agreed = (books.accepted, books.acked, queue.refused)
        == (passages.sent - passages.refused, passages.charged, passages.refused);
    let checks = [
        (books.balance(), "the books do not balance".to_owned()),
        (agreed, "the books disagree with what the stations and the centre counted".to_owned()),
        (drivers.is_accounted_for(), "a bill neither reached its driver nor waits for it".to_owned()),
        (rush.is_accounted_for(), "a speed reading neither arrived nor was shed".to_owned()),
        (passages.missing == 0, format!("{} passage(s) missing", passages.missing)),
        (passages.doubled == 0, format!("{} passage(s) doubled", passages.doubled)),
        (passages.out_of_order == 0, format!("{} passage(s) out of order", passages.out_of_order)),
    ];
    checks.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults_after(change: fn(&mut QueueStatus, &mut Audit)) -> Vec<String> {
        let mut queue = QueueStatus::default();
        (queue.books.accepted, queue.books.acked, queue.refused) = (9, 9, 1);
        let mut passages = Audit { sent: 10, refused: 1, charged: 9, ..Audit::default() };
        change(&mut queue, &mut passages);
        faults(&queue, &passages, &Drivers::default(), &Rush::default())
    }

    #[test]
    fn every_broken_promise_is_a_fault() {
        assert!(faults_after(|_, _| {}).is_empty());
        let mut rush = Rush::default();
        rush.readings.sent = 1;
        let drivers = Drivers { count: 1, ..Drivers::default() };
        let found = faults(&QueueStatus::default(), &Audit::default(), &drivers, &rush);
        assert!(found[0].contains("bill") && found[1].contains("reading"));
        assert_eq!(faults_after(|queue, _| queue.books.depth = 1), ["the books do not balance"]);
        assert!(faults_after(|queue, _| queue.refused = 0)[0].contains("disagree"));
        assert_eq!(faults_after(|_, passages| passages.missing = 1), ["1 passage(s) missing"]);
        assert_eq!(faults_after(|_, passages| passages.doubled = 2), ["2 passage(s) doubled"]);
        assert_eq!(faults_after(|_, passages| passages.out_of_order = 3), ["3 passage(s) out of order"]);
    }
}
