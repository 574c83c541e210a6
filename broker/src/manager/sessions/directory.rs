//! Finds the sessions that may want a message.
//!
//! The named sessions' routes are a table in the store. RAM has their signatures, which turn a message into a few
//! probes; a sieve, which answers most probes that would find nothing; a cache of recent answers; and the routes
//! that no checkpoint has saved yet. All of it only names candidates: a session's own subscriptions decide.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use indexmap::IndexSet;
use mq_protocol::Descriptor;
use mq_routing::{Filing, Key, Route, Sieve, Signatures};
use mq_sdo::{Policy, Roster};

use crate::config::SessionSettings;
use crate::manager::commons::{Commons, Obstacle};
use crate::manager::io::{DiskFault, ReadJob, RouteCursor, RoutePage, SessionRead};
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

/// The candidates for a message.
#[derive(Debug)]
pub(crate) struct Audience {
    /// Those found so far, and not yet offered it.
    pub(crate) called: VecDeque<Arc<str>>,
    pub(crate) since: Time,
    /// What is left to look up in the store, the last first, and how far that one has come.
    probes: Vec<Key>,
    after: Option<(u64, Arc<str>)>,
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
    /// One later page, for the message in hand.
    later: Option<RoutePage>,
    wanted: IndexSet<RouteCursor>,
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
            later: None,
            wanted: IndexSet::new(),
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
    fn probe(&self, descriptor: &Descriptor<'_>, probes: &mut Vec<Key>) {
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
        probes.clear();
        self.temporary.probes(descriptor, probes);
        match probes.iter().any(|&probe| self.temporary_routes.find(probe).next().is_some()) {
            true => Interest::Temporary,
            false => Interest::None,
        }
    }

    /// The audience of the first of these messages, and how many in a row have the same. A malformed one has none.
    /// It begins with the routes in RAM. A route only ever moves from there to the store, so none is missed.
    pub(crate) fn audience<'a>(
        &self,
        messages: impl Iterator<Item = Option<Descriptor<'a>>>,
        now: Time,
    ) -> (Audience, usize) {
        let (mut first, mut next, mut count) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()], 0);
        for message in messages {
            let [temporary, lasting] = if count == 0 { &mut first } else { &mut next };
            temporary.clear();
            lasting.clear();
            if let Some(descriptor) = message {
                self.temporary.probes(&descriptor, temporary);
                self.probe(&descriptor, lasting);
            }
            if count > 0 && next != first {
                break;
            }
            count += 1;
        }
        let [temporary, probes] = first;
        let passing = temporary.iter().flat_map(|&probe| self.temporary_routes.find(probe));
        let called =
            passing.chain(probes.iter().flat_map(|&probe| self.not_in_store(probe))).cloned().collect();
        (Audience { called, since: now, probes, after: None }, count)
    }

    /// Calls more candidates if none is left, and says whether there are any.
    pub(crate) fn call(&mut self, audience: &mut Audience, now: Time) -> Result<bool, Obstacle> {
        while let Some(&probe) = audience.probes.last().filter(|_| audience.called.is_empty()) {
            let cursor = RouteCursor { group: probe.group, after: audience.after.clone() };
            self.cache.visit(&probe.group, now.elapsed());
            let pages = [self.cache.get(&probe.group), self.later.as_ref()];
            let Some(page) = pages.into_iter().flatten().find(|page| page.from == cursor) else {
                self.wanted.shift_insert(0, cursor);
                return Err(Obstacle::Busy);
            };
            audience.called.extend(page.find(probe).cloned());
            audience.after =
                page.routes.last().filter(|(order, _)| page.has_more && *order <= probe.order).cloned();
            if audience.after.is_none() {
                audience.probes.pop();
            }
        }
        Ok(!audience.called.is_empty())
    }

    /// Adds a later message's first candidates to `keys`, up to `most`, or asks for them.
    pub(crate) fn foresee(&mut self, descriptor: &Descriptor<'_>, keys: &mut Vec<Arc<str>>, most: usize) {
        let mut probes = Vec::new();
        self.probe(descriptor, &mut probes);
        for probe in probes {
            match self.cache.get(&probe.group) {
                Some(page) => keys.extend(page.find(probe).take(most.saturating_sub(keys.len())).cloned()),
                None if self.wanted.len() < most => {
                    _ = self.wanted.insert(RouteCursor { group: probe.group, after: None })
                }
                None => {}
            }
        }
    }

    pub(crate) fn is_reading(&self) -> bool {
        self.reading.is_some()
    }

    pub(crate) fn wants_read(&self) -> bool {
        !self.wanted.is_empty()
    }

    pub(super) fn read(&mut self, commons: &mut Commons) {
        if self.wants_read() && !self.is_reading() {
            self.reading = Some(BTreeSet::new());
            commons.read(ReadJob::Sessions(SessionRead::Routes(self.wanted.drain(..).collect())));
        }
    }

    pub(super) fn found(
        &mut self,
        pages: Result<Vec<RoutePage>, DiskFault>,
        now: Time,
    ) -> Result<(), DiskFault> {
        let changed = self.reading.take().unwrap_or_default();
        self.wanted.clear();
        let pages = pages?;
        let bytes = |page: &RoutePage| {
            (PAGE_BYTES + page.routes.iter().map(|(_, key)| ROUTE_BYTES + key.len()).sum::<usize>()) as u64
        };
        // Room is made first, or the page that is waited for could be the one to go.
        self.cache.evict(std::time::Duration::ZERO, (0, pages.iter().map(bytes).sum()), |_, _| true);
        for page in pages.into_iter().filter(|page| !changed.contains(&page.from.group)) {
            let (group, bytes) = (page.from.group, bytes(&page));
            if page.from.after.is_some() {
                self.later = Some(page);
            } else {
                self.cache.insert(group, page, None, now.elapsed());
                self.cache.weigh(&group, bytes);
            }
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
            self.later.take_if(|page| page.from.group == group);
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
