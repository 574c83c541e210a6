//! Saves the marks of bundles, finishes what a dead broker has left, and deletes the bundles that are settled.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use mq_sizing::cluster::SLACK_BYTES;

use super::Partition;
use super::committing::{Changes, Commits};
use crate::cluster::commons::Commons;
use crate::cluster::format::{Bundle, Mark, Ranges, Register};
use crate::cluster::jobs::Work;
use crate::time::Time;

/// A busy sender's mark is saved this often, and not for each bundle.
const SAVE_EVERY: Duration = Duration::from_millis(200);
const MAX_SAVES: usize = 64;
/// A bundle that its writer has not counted, or not saved the mark of, after so long is anybody's to finish.
const UNCOUNTED_AFTER: Duration = Duration::from_millis(400);
const UNSAVED_AFTER: Duration = Duration::from_secs(3);
const DELETE_EVERY: Duration = Duration::from_millis(20);
/// Deletes must not hold up what is asked after them, so they go few at a time unless the last took less than this.
const BRISK: Duration = Duration::from_millis(400);
const DELETES: (usize, usize) = (2, 128);
/// The newest so many bundles stay, or if room is short so many. A server of version 2.9 that starts again needs them,
/// to tell how many writes it had refused.
const KEPT_BUNDLES: (u64, u64) = (64, 8);

#[derive(Debug, Default)]
pub(super) struct Upkeep {
    /// By key, the latest mark that is not saved, and the bundles that lead up to it.
    unsaved: BTreeMap<String, (Mark, Ranges)>,
    /// The keys of this round of saving, and those that are under way.
    round: Vec<String>,
    saving: BTreeSet<String>,
    next_round: Time,
    /// The bundles whose marks it is going to save.
    in_hand: Ranges,
    /// The log's end at some times, and from those, below which bundles are overdue for counting and for saving.
    ends: VecDeque<(Time, u64)>,
    overdue: (u64, u64),
    /// Whether the register has changed since it last looked for bundles to delete.
    pub(super) has_news: bool,
    next_delete: Option<Time>,
    deleting_since: Option<Time>,
    deletes_at_once: usize,
}

impl Upkeep {
    pub(super) fn save_later(&mut self, mark: Mark, mut bundles: Ranges) {
        self.in_hand.merge(&bundles);
        let mut latest = mark;
        if let Some((other, more)) = self.unsaved.remove(&latest.key) {
            bundles.merge(&more);
            latest = std::cmp::max_by_key(other, latest, Mark::rank);
        }
        self.unsaved.insert(latest.key.clone(), (latest, bundles));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unsaved.is_empty() && self.saving.is_empty()
    }

    pub(super) fn is_orphan(&self, number: u64, register: &Register) -> bool {
        !register.counted.contains(number) || (number < self.overdue.1 && !register.saved.contains(number))
    }

    /// The overdue bundles that this broker is not yet seeing to.
    pub(super) fn orphans<'a>(
        &'a self,
        register: &'a Register,
        changes: &'a Changes,
        commits: &'a Commits,
    ) -> impl Iterator<Item = u64> {
        let pending = move || commits.under_way().into_iter().chain([changes]);
        let uncounted = register.counted.holes(self.overdue.0);
        let uncounted =
            uncounted.filter(move |number| !pending().any(|own| own.arrivals.contains_key(number)));
        let unsaved = register.saved.holes(self.overdue.1).filter(|&number| !self.in_hand.contains(number));
        uncounted.chain(unsaved.filter(move |&number| !pending().any(|own| own.saved.contains(number))))
    }

    /// Bundles' numbers may be given again.
    pub(super) fn start_over(&mut self) {
        (self.in_hand, self.overdue) = Default::default();
        self.ends.clear();
    }
}

impl Partition {
    /// Sees to it that a bundle of the log is counted, and its mark saved.
    pub(super) fn enter(&mut self, number: u64, bundle: &Bundle) {
        self.changes.arrivals.insert(number, bundle.arrival(number));
        let mut bundles = Ranges::default();
        bundles.insert(number);
        self.upkeep.save_later(bundle.mark.clone(), bundles);
    }

    pub(super) fn keep_up(&mut self, commons: &mut Commons) {
        self.find_overdue(commons);
        self.save_marks(commons);
        // One broker is enough for this.
        if self.register.seats.keys().next() == Some(&commons.seat) {
            self.delete_settled(commons);
        }
    }

    fn find_overdue(&mut self, commons: &mut Commons) {
        let Upkeep { ends, overdue, in_hand, .. } = &mut self.upkeep;
        let end = self.register.counted.end().max(self.health.extent.last + 1);
        let (floor, next_look) =
            (self.register.saved.floor(), ends.back().map(|&(then, _)| then + UNCOUNTED_AFTER / 2));
        if floor >= end || !next_look.is_none_or(|time| commons.is_due(time)) {
            return;
        }
        ends.push_back((commons.now, end));
        in_hand.add(0..floor);
        let as_of =
            |age| ends.iter().rev().find(|(then, _)| commons.now.since(*then) >= age).map(|&(_, end)| end);
        *overdue = (as_of(UNCOUNTED_AFTER).unwrap_or(overdue.0), as_of(UNSAVED_AFTER).unwrap_or(overdue.1));
        ends.retain(|&(then, _)| commons.now.since(then) < UNSAVED_AFTER);
        commons.is_due(commons.now + UNCOUNTED_AFTER / 2);
    }

    fn save_marks(&mut self, commons: &mut Commons) {
        let upkeep = &mut self.upkeep;
        if upkeep.round.is_empty()
            && !upkeep.unsaved.is_empty()
            && (commons.is_stopping || commons.is_due(upkeep.next_round))
        {
            upkeep.round =
                upkeep.unsaved.keys().filter(|key| !upkeep.saving.contains(*key)).cloned().collect();
            upkeep.next_round = commons.now + SAVE_EVERY;
        }
        while self.upkeep.saving.len() < MAX_SAVES
            && let Some(key) = self.upkeep.round.pop()
            && let Some((mark, bundles)) = self.upkeep.unsaved.remove(&key)
        {
            self.upkeep.saving.insert(key);
            self.start(Work::Save(mark.into(), bundles), commons);
        }
    }

    pub(super) fn saved(&mut self, mark: Mark, bundles: Ranges, is_saved: bool) {
        self.upkeep.saving.remove(&mark.key);
        match is_saved {
            true => self.changes.saved.merge(&bundles),
            false => self.upkeep.save_later(mark, bundles),
        }
    }

    fn delete_settled(&mut self, commons: &mut Commons) {
        let (upkeep, register) = (&mut self.upkeep, &self.register);
        if upkeep.deleting_since.is_some()
            || !upkeep.has_news
            || !upkeep.next_delete.is_none_or(|time| commons.is_due(time))
        {
            return;
        }
        let is_short =
            self.shelves.log.max_bytes.is_some_and(|most| self.health.extent.bytes > most - SLACK_BYTES);
        let kept = if is_short { KEPT_BUNDLES.1 } else { KEPT_BUNDLES.0 };
        let end = register.cursor.min(register.counted.end().saturating_sub(kept));
        let claimed: BTreeSet<_> = register.claims().map(|claim| claim.first.bundle).collect();
        let pending = || self.commits.under_way().into_iter().chain([&self.changes]);
        let is_spent = |&number: &u64| {
            register.saved.contains(number)
                && !claimed.contains(&number)
                && !pending().any(|own| own.deleted.contains(number))
        };
        let most = upkeep.deletes_at_once.max(DELETES.0);
        let numbers: Vec<_> = register.deleted.holes(end).filter(is_spent).take(most).collect();
        upkeep.has_news = numbers.len() == most;
        upkeep.next_delete = (!upkeep.has_news).then(|| commons.now + DELETE_EVERY);
        if !numbers.is_empty() {
            upkeep.deleting_since = Some(commons.now);
            self.start(Work::Delete(numbers), commons);
        }
    }

    pub(super) fn deleted(&mut self, numbers: Vec<u64>, commons: &Commons) {
        let is_brisk =
            self.upkeep.deleting_since.take().is_some_and(|since| commons.now.since(since) < BRISK);
        self.upkeep.deletes_at_once =
            if is_brisk { (4 * numbers.len()).min(DELETES.1) } else { numbers.len() / 4 };
        if numbers.is_empty() {
            self.upkeep.next_delete = Some(commons.now + SAVE_EVERY);
        }
        numbers.into_iter().for_each(|number| self.changes.deleted.insert(number));
    }
}
