//! This broker's dealings with one partition of a replicated queue.
//!
//! ```text
//! legs -> bundles -> log -> counted -> claimed -> fetched -> holdings -> settled -> deleted
//! `--- writing ----'        `- committing -'      `------ reading -----'  `--- upkeep ---'
//! ```

mod committing;
mod health;
mod holdings;
mod leg;
mod reading;
mod tenancy;
mod upkeep;
mod writing;

use std::sync::Arc;

use self::committing::{Changes, Commits};
pub(crate) use self::committing::{Demand, Order, OrderId};
use self::health::Health;
pub(crate) use self::holdings::{Fate, Grip, Held, Holdings};
pub(crate) use self::leg::{Item, Leg, REPLICATED};
use self::reading::Fetches;
pub(crate) use self::tenancy::Tenancy;
use self::upkeep::Upkeep;
pub(crate) use self::writing::LegId;
use self::writing::Legs;
use super::commons::Commons;
use super::engine::{News, Shelves};
use super::format::{self, Bookmark, Layout, Register, Tally};
use super::jobs::{Done, Job, Part, Work};

#[derive(Debug)]
pub(crate) struct Partition {
    part: Part,
    pub(crate) shelves: Arc<Shelves>,
    layout: Layout,
    /// The latest that it has seen.
    pub(crate) register: Register,
    revision: u64,
    pub(crate) health: Health,
    /// What the register has yet to hear of.
    changes: Changes,
    commits: Commits,
    pub(crate) legs: Legs,
    pub(crate) holdings: Holdings,
    fetches: Fetches,
    upkeep: Upkeep,
    pub(crate) tenancy: Tenancy,
    /// That of a channel which has ended, until the register has it.
    last_bookmark: Option<Bookmark>,
}

impl Partition {
    pub(crate) fn new(part: Part, commons: &Commons) -> Self {
        let (cluster, queue) = (&commons.settings, &commons.settings.queues[part.queue]);
        let layout =
            Layout { partitions: queue.partitions, key: queue.key.as_ref().map(|key| key.as_stated()) };
        Self {
            part,
            shelves: Shelves::of(cluster, queue, part.partition).into(),
            register: Register::new(layout.clone()),
            layout,
            revision: 0,
            health: Health::default(),
            changes: Changes::default(),
            commits: Commits::default(),
            legs: Legs::default(),
            holdings: Holdings::new(cluster.holding_bytes()),
            fetches: Fetches::default(),
            upkeep: Upkeep::default(),
            tenancy: Tenancy::None,
            last_bookmark: None,
        }
    }

    pub(crate) fn complete(&mut self, done: Done, commons: &mut Commons) {
        match done {
            Done::Survey(survey) => self.surveyed(survey, commons),
            Done::Commit(commit) => self.committed(commit, commons),
            Done::Lookup(leg, found) => self.looked_up(leg, found, commons),
            Done::Append(leg, bundle, number) => self.appended(leg, bundle, number, commons),
            Done::Fetch(number, fetched) => self.fetched(number, fetched, commons),
            Done::Save(mark, bundles, result) => self.saved(*mark, bundles, result.is_ok()),
            Done::Delete(numbers) => self.deleted(numbers, commons),
        }
    }

    pub(crate) fn hear(&mut self, news: &News, commons: &Commons) {
        if news.number > self.revision
            && self.health.is_sound()
            && let Ok(register) = format::decode(&news.record)
        {
            self.adopt(news.number, register, commons);
        }
    }

    /// Starts whatever the cluster is to do next.
    pub(crate) fn advance(&mut self, demand: &Demand, commons: &mut Commons) {
        self.survey(commons);
        self.write(commons);
        if self.health.is_sound() {
            self.fetch(commons);
            self.keep_up(commons);
        }
        self.commit(demand, commons);
    }

    /// The books, with what this broker knows and the register does not yet.
    pub(crate) fn tally(&self) -> Tally {
        let mut tally = self.register.tally.clone();
        for changes in self.commits.under_way().into_iter().chain([&self.changes]) {
            for arrival in changes.arrivals.values().filter(|own| !self.register.counted.contains(own.bundle))
            {
                tally.accepted += arrival.messages;
                tally.bytes_in += arrival.payload_bytes;
            }
        }
        tally.add(&self.changes.turned_away);
        tally
    }

    /// One more than the last bundle that it knows of.
    pub(crate) fn log_end(&self) -> u64 {
        let own = self.commits.under_way().into_iter().chain([&self.changes]);
        own.filter_map(|changes| Some(changes.arrivals.last_key_value()?.0 + 1))
            .fold(self.register.counted.end(), u64::max)
    }

    fn adopt(&mut self, revision: u64, register: Register, commons: &Commons) {
        (self.revision, self.register) = (revision, register);
        self.holdings.forget_settled(&self.register, commons.seat);
        self.upkeep.has_news = true;
        // Until a commit has its answer, nobody can tell whether its seat was cleared before it or after.
        if self.commits.under_way().is_none() {
            self.check_seat(commons);
        }
    }

    fn start(&self, work: Work, commons: &mut Commons) {
        commons.effects.jobs.push(Job { part: self.part, shelves: self.shelves.clone(), work });
    }
}
