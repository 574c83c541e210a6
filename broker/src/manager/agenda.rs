//! Which queues are due a turn. An idle queue is on no list, and costs no time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::queue::Needs;
use crate::time::Time;

/// Starved queues are woken when something is freed, and this often in any case.
const BACKSTOP: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Agenda {
    active: BTreeSet<usize>,
    awaiting_sync: BTreeSet<usize>,
    starved: BTreeSet<usize>,
    awaiting_page: BTreeSet<usize>,
    /// The last queue that was let load a page.
    page_cursor: usize,
    timers: BTreeSet<(Time, usize)>,
    timer_of: BTreeMap<usize, Time>,
    /// The last queue served. The next round starts after it, so that none is always first at a scarce budget.
    cursor: usize,
}

impl Agenda {
    pub(super) fn activate(&mut self, queue: usize) {
        self.active.insert(queue);
    }

    pub(super) fn synced(&mut self) {
        self.active.append(&mut self.awaiting_sync);
    }

    pub(super) fn freed(&mut self) {
        self.active.append(&mut self.starved);
    }

    /// Wakes so many of those that wait to load a page, in turn. To wake them all for each page would be quadratic.
    pub(super) fn offer_pages(&mut self, count: usize) {
        for _ in 0..count {
            let next = self.awaiting_page.range(self.page_cursor + 1..).next().or(self.awaiting_page.first());
            let Some(&queue) = next else { return };
            self.awaiting_page.remove(&queue);
            self.active.insert(queue);
            self.page_cursor = queue;
        }
    }

    pub(super) fn ring(&mut self, now: Time) {
        while let Some(&(_, queue)) = self.timers.first().filter(|(time, _)| *time <= now) {
            self.timers.pop_first();
            self.timer_of.remove(&queue);
            self.active.insert(queue);
        }
    }

    /// The queues to serve now.
    pub(super) fn round(&mut self) -> Vec<usize> {
        let mut round: Vec<usize> = std::mem::take(&mut self.active).into_iter().collect();
        let start = round.partition_point(|&queue| queue <= self.cursor);
        round.rotate_left(start);
        self.cursor = round.first().copied().unwrap_or(self.cursor);
        round
    }

    pub(super) fn is_idle(&self) -> bool {
        self.active.is_empty()
    }

    pub(super) fn plan(&mut self, queue: usize, needs: Needs, now: Time) {
        self.awaiting_sync.extend(needs.sync.then_some(queue));
        self.starved.extend(needs.resources.then_some(queue));
        self.awaiting_page.extend(needs.page.then_some(queue));
        let time = [needs.time, needs.resources.then(|| now + BACKSTOP)].into_iter().flatten().min();
        // A timer that rings early costs one idle turn, which is less than moving it every time.
        let Some(time) = time.filter(|time| self.timer_of.get(&queue).is_none_or(|set| time < set)) else {
            return;
        };
        if let Some(old) = self.timer_of.insert(queue, time) {
            self.timers.remove(&(old, queue));
        }
        self.timers.insert((time, queue));
    }

    /// Takes a queue that is gone off every list.
    pub(super) fn forget(&mut self, queue: usize) {
        [&mut self.active, &mut self.awaiting_sync, &mut self.starved, &mut self.awaiting_page]
            .into_iter()
            .for_each(|list| _ = list.remove(&queue));
        if let Some(time) = self.timer_of.remove(&queue) {
            self.timers.remove(&(time, queue));
        }
    }

    pub(super) fn wake_at(&self) -> Option<Time> {
        self.timers.first().map(|&(time, _)| time)
    }
}
