//! Fetches the bundles that this broker has claimed, and those that their writers have left unfinished.

use std::collections::{BTreeMap, BTreeSet};

use super::Partition;
use super::health::{RETRY_AFTER, SETTLING};
use crate::cluster::commons::Commons;
use crate::cluster::engine::Trouble;
use crate::cluster::format::Arrival;
use crate::cluster::jobs::{Fetched, Work};
use crate::time::Time;

/// The length of a bundle is not known before it is here, so this bounds the RAM of those on their way.
const MAX_FETCHES: usize = 16;
const MAX_MISSED: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Fetches {
    under_way: BTreeSet<u64>,
    /// Those that the cluster says it lacks: since when, and when it last said so.
    missed: BTreeMap<u64, (Time, Time)>,
}

impl Partition {
    pub(super) fn fetch(&mut self, commons: &mut Commons) {
        let Fetches { under_way, missed } = &mut self.fetches;
        let mut fresh = Vec::new();
        let orphans = self.upkeep.orphans(&self.register, &self.changes, &self.commits);
        for number in self.holdings.wanted().chain(orphans).take(MAX_MISSED) {
            if under_way.len() >= self.holdings.room_for_bundles().clamp(1, MAX_FETCHES) {
                break;
            }
            let is_due = missed.get(&number).is_none_or(|&(_, last)| commons.is_due(last + RETRY_AFTER));
            fresh.extend((is_due && under_way.insert(number)).then_some(number));
        }
        fresh.into_iter().for_each(|number| self.start(Work::Fetch(number), commons));
    }

    pub(super) fn fetched(&mut self, number: u64, fetched: Result<Fetched, Trouble>, commons: &mut Commons) {
        self.fetches.under_way.remove(&number);
        self.fetches.missed.retain(|_, (_, last)| commons.now.since(*last) < SETTLING / 4);
        let missed = self.fetches.missed.remove(&number);
        let since = missed.map_or(commons.now, |(since, _)| since);
        let is_gone = number < self.health.extent.first || commons.now.since(since) >= SETTLING;
        match fetched {
            Err(trouble) => self.fail(trouble, commons),
            Ok(Fetched::Bundle(bundle)) => {
                if self.upkeep.is_orphan(number, &self.register) {
                    self.enter(number, &bundle);
                }
                self.holdings.stock(number, Some(bundle));
            }
            Ok(Fetched::Missing) if !is_gone => _ = self.fetches.missed.insert(number, (since, commons.now)),
            Ok(Fetched::Missing | Fetched::Damaged) => {
                self.changes.arrivals.insert(
                    number,
                    Arrival { bundle: number, fingerprint: None, messages: 0, payload_bytes: 0 },
                );
                self.changes.saved.insert(number);
                self.holdings.stock(number, None);
            }
        }
    }
}
