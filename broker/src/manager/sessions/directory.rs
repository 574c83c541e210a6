//! Finds the sessions that may want a message.
//!
//! The named sessions' routes are a table in the store. RAM has their signatures, which turn a message into a few
//! probes; a sieve, which answers most probes that would find nothing; a cache of recent answers; and the routes
//! that no checkpoint has saved yet. All of it only names candidates: a session's own subscriptions decide.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use mq_protocol::Descriptor;
use mq_routing::{Filing, Key, Route, Sieve, Signatures};
use mq_sdo::{Policy, Roster};

use super::search::Search;
use crate::config::SessionSettings;
use crate::manager::commons::{Commons, Obstacle};
use crate::manager::io::{DiskFault, ReadJob, RoutePage, SessionRead};
use crate::time::Time;

const PAGE_BYTES: usize = 320;
const ROUTE_BYTES: usize = 56;

/// Which sessions may want a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interest {
    None,
    Temporary,
    Lasting,
}

/// Routes in RAM, each with how many of its session's subscriptions lead there.
#[derive(Debug, Default)]
struct Table(BTreeMap<(Key, Arc<str>), u32>);

impl Table {
    fn find(&self, probe: Key) -> impl Iterator<Item = &Arc<str>> {
        let first = (Key { order: 0, ..probe }, Arc::default());
        let routes = self.0.range((Included(first), Unbounded)).map(|(route, _)| route);
        routes.take_while(move |(key, _)| *key <= probe).map(|(_, session)| session)
    }

    fn groups(&self) -> impl Iterator<Item = u64> {
        self.0.keys().map(|(key, _)| key.group)
    }
}

#[derive(Debug)]
pub(crate) struct Directory {
    pub(super) lasting: Signatures,
    temporary: Signatures,
    temporary_routes: Table,
    unsaved: Table,
    /// Those in the checkpoint that is under way.
    saving: Table,
    sieve: Sieve,
    /// The first page of each group.
    cache: Roster<u64, RoutePage>,
    cache_bytes: u64,
    search: Search,
    /// Whether what it finds is worth caching. A wide one would only push out its own pages.
    is_narrow: bool,
    /// How much it may find before its sessions are called.
    call_bytes: u64,
    /// While a read is under way, the groups that have changed since it was asked for.
    reading: Option<BTreeSet<u64>>,
}

impl Directory {
    pub(super) fn new(settings: &SessionSettings) -> Self {
        let mut policy = Policy::default();
        policy.max_bytes = Some(settings.route_cache_bytes());
        Self {
            lasting: Signatures::default(),
            temporary: Signatures::default(),
            temporary_routes: Table::default(),
            unsaved: Table::default(),
            saving: Table::default(),
            sieve: settings.sieve(0),
            cache: Roster::new(policy),
            cache_bytes: settings.route_cache_bytes(),
            search: Search::default(),
            is_narrow: true,
            call_bytes: settings.wave_bytes() / 4,
            reading: None,
        }
    }

    pub(super) fn enter(&mut self, session: &Arc<str>, route: &Route, is_temporary: bool) -> Vec<Filing> {
        let (signatures, table) = self.part(is_temporary);
        let filings = signatures.enter(route);
        filings.iter().for_each(|filing| *table.0.entry((filing.key, session.clone())).or_default() += 1);
        filings.iter().filter(|_| !is_temporary).for_each(|filing| self.sieve.insert(filing.key.group));
        filings
    }

    pub(super) fn leave(&mut self, session: &Arc<str>, filings: &[Filing], is_temporary: bool) {
        let (signatures, table) = self.part(is_temporary);
        signatures.leave(filings);
        // An unsaved route stays until the checkpoint, since its count knows nothing of the saved ones.
        for route in filings.iter().filter(|_| is_temporary).map(|filing| (filing.key, session.clone())) {
            if let Some(count @ 2..) = table.0.remove(&route) {
                table.0.insert(route, count - 1);
            }
        }
    }

    fn part(&mut self, is_temporary: bool) -> (&mut Signatures, &mut Table) {
        match is_temporary {
            true => (&mut self.temporary, &mut self.temporary_routes),
            false => (&mut self.lasting, &mut self.unsaved),
        }
    }

    /// Replaces `probes` with those that the named sessions' routes may answer.
    pub(crate) fn probe(&self, descriptor: &Descriptor<'_>, probes: &mut Vec<Key>) {
        probes.clear();
        self.lasting.probes(descriptor, probes);
        probes.retain(|probe| self.sieve.may_contain(probe.group));
    }

    fn not_in_store(&self, probe: Key) -> impl Iterator<Item = &Arc<str>> {
        self.unsaved.find(probe).chain(self.saving.find(probe))
    }

    /// Answers from RAM alone, with `probes` as scratch space.
    pub(crate) fn interest(&self, descriptor: &Descriptor<'_>, probes: &mut Vec<Key>) -> Interest {
        self.probe(descriptor, probes);
        let may_match = |&probe: &Key| {
            self.cache.get(&probe.group).is_none_or(|page| page.find(probe).next().is_some())
                || self.not_in_store(probe).next().is_some()
        };
        if probes.iter().any(may_match) {
            return Interest::Lasting;
        }
        match self.temporary_candidates(descriptor, probes).next() {
            Some(_) => Interest::Temporary,
            None => Interest::None,
        }
    }

    /// The temporary sessions that may want a message, with `probes` as scratch space.
    pub(crate) fn temporary_candidates<'a>(
        &'a self,
        descriptor: &Descriptor<'_>,
        probes: &'a mut Vec<Key>,
    ) -> impl Iterator<Item = &'a Arc<str>> + use<'a> {
        probes.clear();
        self.temporary.probes(descriptor, probes);
        probes.iter().flat_map(|&probe| self.temporary_routes.find(probe))
    }

    /// Starts a search for the named sessions that these probes find: one for each group, in descending order.
    /// It begins with the routes in RAM. A route only ever moves from there to the store, so none is missed.
    pub(crate) fn search(&mut self, mut probes: Vec<Key>, now: Time) {
        let mut search = Search::default();
        probes.retain(|&probe| {
            search.add(self.not_in_store(probe));
            self.cache.visit(&probe.group, now.elapsed());
            let whole = self.cache.get(&probe.group).filter(|page| page.goes_on(probe).is_none());
            whole.map(|page| search.add(page.find(probe))).is_none()
        });
        search.look_up(probes);
        self.is_narrow = search.groups_left() * (PAGE_BYTES as u64) < self.cache_bytes / 2;
        self.search = search;
    }

    /// The next sessions that the search has found, in the store's order. None means that it is over.
    pub(crate) fn call(&mut self) -> Result<Vec<Arc<str>>, Obstacle> {
        self.search.take(self.call_bytes)
    }

    pub(super) fn read(&mut self, commons: &mut Commons) {
        if self.reading.is_none()
            && let cursors = self.search.cursors()
            && !cursors.is_empty()
        {
            self.reading = Some(BTreeSet::new());
            commons.read(ReadJob::Sessions(SessionRead::Routes(cursors)));
        }
    }

    pub(super) fn found(
        &mut self,
        pages: Result<Vec<RoutePage>, DiskFault>,
        now: Time,
    ) -> Result<(), DiskFault> {
        let changed = self.reading.take().unwrap_or_default();
        let mut pages = pages?;
        self.search.read(&pages);
        pages.retain(|page| {
            self.is_narrow && page.from.after.is_none() && !changed.contains(&page.from.group)
        });
        let bytes = |page: &RoutePage| {
            (PAGE_BYTES + page.routes.iter().map(|(_, key)| ROUTE_BYTES + key.len()).sum::<usize>()) as u64
        };
        self.cache.evict(std::time::Duration::ZERO, (0, pages.iter().map(bytes).sum()), |_, _| true);
        for page in pages {
            let (group, bytes) = (page.from.group, bytes(&page));
            self.cache.insert(group, page, None, now.elapsed());
            self.cache.weigh(&group, bytes);
        }
        Ok(())
    }

    /// Hands the unsaved routes to a checkpoint, and says whether that should bring a new sieve.
    pub(super) fn begin_save(&mut self) -> bool {
        self.saving = std::mem::take(&mut self.unsaved);
        self.sieve.is_crowded()
    }

    /// The checkpoint is in the store, and has taken routes out of these groups.
    pub(in crate::manager) fn saved(&mut self, shrunk: &[u64], sieve: Option<Sieve>) {
        for group in std::mem::take(&mut self.saving).groups().chain(shrunk.iter().copied()) {
            self.cache.remove(&group);
            self.reading.iter_mut().for_each(|changed| _ = changed.insert(group));
        }
        if let Some(sieve) = sieve {
            self.sieve = sieve;
            self.unsaved.groups().for_each(|group| self.sieve.insert(group));
        }
    }

    pub(super) fn unsaved_routes(&self) -> u64 {
        self.unsaved.0.len() as u64
    }

    /// The RAM of the cache and the sieve.
    pub(super) fn bytes(&self) -> u64 {
        self.cache.bytes() + self.sieve.bytes()
    }
}
