//! What a manager tells an operator.

use std::time::Duration;

use mq_protocol::admin::QueueDetail;
use mq_protocol::status::{Alarm, ManagerStatus, QueueStatus, TopicsStatus};
use mq_protocol::{ErrorCode, Fault, TOPICS};

use super::Manager;
use super::commons::{Damage, Room};
use super::io::DiskFault;
use super::queue::{Queue, Role};

/// What reports call all the sessions together.
pub(crate) const ALL_SESSIONS: &str = "$sessions";

/// How full the unreserved part of the disk budget is, in percent, when its alarm is raised and cleared.
const RAISE_AT: u64 = 95;
const CLEAR_AT: u64 = 85;

impl Manager {
    pub(crate) fn status(&self) -> (ManagerStatus, Vec<QueueStatus>) {
        let (commons, settings) = (&self.commons, &self.commons.settings);
        let listed = self.queues.iter().map(|(_, queue)| queue).filter(|queue| self.is_listed(queue));
        let queues: Vec<_> = listed.map(|queue| queue.status(commons)).collect();
        let mut status = ManagerStatus::default();
        status.name = settings.name.clone();
        status.memory_budget_bytes = settings.memory;
        (status.topics, status.sessions) = (self.topics_status(), self.sessions_status());
        status.memory_bytes = queues.iter().map(|queue| queue.memory_bytes).sum::<u64>()
            + self.queues[self.topics.slot].contents.tally().memory_bytes()
            + status.sessions.memory_bytes
            + commons.budget.index.used();
        status.disk_budget_bytes = settings.disk;
        status.disk_bytes = commons.segments.disk_bytes();
        (status.alarms, status.pools) = (self.alarms(), self.pools_status());
        status.channels = self.queues.iter().filter_map(|(_, queue)| queue.channel_status(commons)).collect();
        (status, queues)
    }

    pub(crate) fn detail(&self, name: &str) -> Result<QueueDetail, Fault> {
        let (queue, mut detail) = (&self.queues[self.find_listed(name)?], QueueDetail::default());
        (detail.status, detail.tail) = (queue.status(&self.commons), queue.tail(&self.commons));
        Ok(detail)
    }

    /// The slot of a queue that an operator can see.
    pub(super) fn find_listed(&self, name: &str) -> Result<usize, Fault> {
        self.names.get(name).copied().filter(|&slot| self.is_listed(&self.queues[slot])).ok_or_else(|| {
            let text = format!(
                "{name}@{}: there is no such queue; `mq status` lists them",
                self.commons.settings.name
            );
            Fault::new(ErrorCode::NoSuchQueue, text)
        })
    }

    fn topics_status(&self) -> TopicsStatus {
        let (contents, mut status) = (&self.queues[self.topics.slot].contents, TopicsStatus::default());
        (status.published, status.unrouted) = (contents.counters().accepted, contents.counters().shed);
        (status.refused, status.waiting) = (contents.counters().refused, contents.tally().depth);
        (status.expired, status.lost) = (contents.counters().expired, contents.counters().lost);
        status
    }

    /// Every queue, listed or not, and then the topics' queue and all the sessions as one, once they are used.
    pub(crate) fn depths(&self) -> impl Iterator<Item = (&str, u64)> {
        let queues = self
            .names
            .values()
            .map(|&slot| &self.queues[slot])
            .filter(|queue| queue.role == Role::Queue && !self.is_gone(queue));
        let behind = [
            (TOPICS, self.queues[self.topics.slot].contents.books()),
            (ALL_SESSIONS, self.sessions_status().books),
        ];
        let used = behind
            .into_iter()
            .filter(|(_, books)| books.accepted > 0)
            .map(|(name, books)| (name, books.depth));
        queues.map(|queue| (&*queue.name, queue.contents.tally().depth)).chain(used)
    }

    /// For how long a queue lets a consumer hold a message, if there is a limit.
    pub(crate) fn lease_of(&self, queue: &str) -> Option<Duration> {
        self.queues[*self.names.get(queue)?].settings.lease
    }

    /// Whether it has stopped writing.
    pub(crate) fn has_failed(&self) -> bool {
        self.commons.failure.is_some()
    }

    pub(crate) fn damage(&self) -> &Damage {
        &self.commons.damage
    }

    /// Whether the last checkpoint was saved.
    pub(crate) fn store_state(&self) -> Result<(), DiskFault> {
        self.commons.store_fault.clone().map_or(Ok(()), Err)
    }

    /// A queue that has left the configuration shows until it is drained.
    pub(super) fn is_listed(&self, queue: &Queue) -> bool {
        let settings = &self.commons.settings;
        queue.role == Role::Queue
            && ((settings.auto_create && !self.is_gone(queue))
                || settings.queues.contains_key(&*queue.name)
                || queue.is_temporary()
                || queue.contents.tally().depth > 0)
    }

    fn alarms(&self) -> Vec<Alarm> {
        let commons = &self.commons;
        let failed = commons.failure.as_ref().map(|failure| Alarm::new("storage-failed", failure));
        let full = self.disk_full.then(|| {
            let cause = commons.store_fault.as_ref().or(commons.segments.refusal());
            let cause =
                cause.map_or_else(|| "there is no room for more messages".to_owned(), ToString::to_string);
            let spent =
                commons.journal.is_stuck() || commons.journal.end().segment() > commons.segments.last();
            let fix = if spent {
                "the reserve is spent too, so consumers wait; make room"
            } else {
                "let consumers catch up, or make room"
            };
            Alarm::new("disk-full", format!("{cause}; {fix}"))
        });
        let Damage { finds, count, inherited, .. } = &commons.damage;
        let found = finds
            .first()
            .map(|first| format!("{first} ({count} such find(s) since the start); check the disk"));
        let inherited = inherited.as_ref().map(|file| {
            format!("{file} holds damage from an earlier run; check the disk, run `mq-broker repair` unless you have, and remove the .damaged files")
        });
        let damage = found.or(inherited).map(|text| Alarm::new("damage", text));
        let stuck = self.parking.iter().filter_map(|&slot| self.queues.get(slot)).find_map(|queue| {
            let why = queue.immovable.as_ref()?;
            Some(Alarm::new(
                "dead-letter",
                format!("a message stays parked in {}: {why}", queue.address(commons)),
            ))
        });
        let gap = commons.gaps.as_ref().map(|(latest, count)| {
            Alarm::new("gap", format!("{latest} ({count} gap(s) since the start); run `mq reconcile`"))
        });
        [failed, full, damage, stuck, gap, self.target_alarm()]
            .into_iter()
            .flatten()
            .chain(self.overload_alarms())
            .chain(self.queues.iter().filter_map(|(_, queue)| queue.plan_alarm(commons)))
            .collect()
    }

    /// Raises the disk alarm when the log turns messages away, and clears it once there is room to spare.
    pub(super) fn watch_disk(&mut self) {
        let commons = &self.commons;
        let segment = commons.journal.end().segment() + 1;
        let full = commons.journal.is_stuck()
            || commons.store_fault.is_some()
            || commons.budget.disk.is_fuller_than(if self.disk_full { CLEAR_AT } else { RAISE_AT })
            || match self.disk_full {
                false => commons.segments.room_in(segment) == Room::None,
                true => commons.segments.room_in(segment + 1) != Room::Now,
            };
        match (std::mem::replace(&mut self.disk_full, full), full) {
            (false, true) => {
                tracing::warn!("the disk or its budget is full; new messages will wait or be refused")
            }
            (true, false) => tracing::info!("there is room on disk again"),
            _ => {}
        }
    }
}
