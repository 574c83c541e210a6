//! A running manager, whose three workers take their turns when the seed says so.

use std::collections::VecDeque;

use mq_log::Position;
use mq_log::disk::Lie;
use mq_protocol::Fault;
use mq_protocol::frame::BrokerFrame;

use crate::manager::Manager;
use crate::manager::chores::Finding;
use crate::manager::io::{
    ConnectionId, Done, Job, ReadJob, SessionRead, Snapshot, StoreJob, Stride, Upkeep, WriteJob,
};
use crate::storage::Workers;
use crate::time::Time;

/// A safeguard taken away, which the simulator must notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sabotage {
    Disk(Lie),
    /// The manager hears that a checkpoint is saved before it is, and so retires segments too soon.
    EarlyCheckpoint,
    /// The cluster takes any number of bundles for one turn.
    #[cfg(feature = "cluster")]
    ForgottenTurns,
}

pub(super) const WORKERS: usize = 3;

pub(super) struct Node {
    pub(super) manager: Manager,
    workers: Workers,
    jobs: [VecDeque<Job>; WORKERS],
    /// What each worker has finished, and the manager has not heard of.
    done: [VecDeque<Done>; WORKERS],
    early_checkpoints: bool,
    /// When the manager asked for its next turn.
    pub(super) alarm: Option<Time>,
    /// How far the latest catch-up on retained messages has come.
    pub(super) stride: Option<Stride>,
    pub(super) finding: Option<Result<Finding, Fault>>,
    pub(super) snapshot: Option<Snapshot>,
    /// Where the last batch that was written begins and ends.
    pub(super) last_batch: (Position, Position),
}

impl Node {
    pub(super) fn new((manager, workers): (Manager, Workers), sabotage: Option<Sabotage>) -> Self {
        let early_checkpoints = sabotage == Some(Sabotage::EarlyCheckpoint);
        Self {
            manager,
            workers,
            jobs: Default::default(),
            done: Default::default(),
            early_checkpoints,
            alarm: Some(Time::default()),
            stride: None,
            finding: None,
            snapshot: None,
            last_batch: Default::default(),
        }
    }

    pub(super) fn advance(&mut self) -> Vec<(ConnectionId, BrokerFrame)> {
        let effects = self.manager.advance();
        self.alarm = self.manager.wake_at();
        self.stride = effects.stride.or(self.stride.take());
        self.finding =
            effects.findings.into_iter().map(|(_, finding)| finding).chain(self.finding.take()).next();
        self.snapshot = effects.snapshot.or(self.snapshot.take());
        for job in effects.jobs {
            let worker = match &job {
                Job::Write(_) => 0,
                Job::Read(_) => 1,
                Job::Store(_) => 2,
            };
            if self.early_checkpoints && matches!(job, Job::Store(StoreJob::Checkpoint(_))) {
                self.done[0].push_back(Done::Checkpoint(Ok(Default::default())));
            }
            self.jobs[worker].push_back(job);
        }
        effects.frames
    }

    pub(super) fn is_working(&self) -> bool {
        self.jobs.iter().any(|jobs| !jobs.is_empty()) || self.done.iter().any(|done| !done.is_empty())
    }

    /// Does a worker's next job, and says what kind it was.
    pub(super) fn work(&mut self, worker: usize) -> Option<&'static str> {
        let job = self.jobs[worker].pop_front()?;
        let kind = match &job {
            Job::Write(WriteJob::Batch(_)) => "batches",
            Job::Write(WriteJob::Upkeep(Upkeep::Recycle(_) | Upkeep::Remove(_)))
            | Job::Store(StoreJob::Discard(_)) => "segments retired",
            Job::Write(WriteJob::Upkeep(Upkeep::Shorten)) => "segments lent to the store",
            Job::Read(ReadJob::Page { .. }) => "pages loaded",
            Job::Read(ReadJob::Sessions(SessionRead::Routes(_))) => "routes read",
            Job::Store(StoreJob::Checkpoint(_)) => "checkpoints",
            Job::Store(StoreJob::Pack(_)) => "segments packed",
            _ => "other jobs",
        };
        let done = match job {
            Job::Write(job) => self.workers.write.run(job),
            Job::Read(job) => self.workers.read.run(job),
            Job::Store(job) => self.workers.store.run(job),
        };
        match &done {
            Done::Batch(batch, result) => {
                tracing::trace!(end = %batch.end(), ?result, "batch");
                if result.is_ok() {
                    self.last_batch = (self.last_batch.1, batch.end());
                }
            }
            Done::Checkpoint(_) if self.early_checkpoints => return Some(kind),
            Done::Upkeep { .. } | Done::Checkpoint(_) | Done::Pack(..) => tracing::debug!("{done:?}"),
            _ => {}
        }
        self.done[worker].push_back(done);
        Some(kind)
    }

    /// Tells the manager of a worker's oldest finished job, if there is one.
    pub(super) fn report(&mut self, worker: usize) -> bool {
        self.done[worker].pop_front().map(|done| self.manager.complete(done)).is_some()
    }
}
