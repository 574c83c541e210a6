//! Gives a new subscriber the retained messages that it matches, a page at a time.
//!
//! Each becomes a copy that is addressed to that session alone, and goes through the topics' queue like any other
//! message. So it is durable for a session that is, and never arrives after a newer retained one of its topic.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use mq_routing::Filter;

use crate::format::{Retained, is_temporary, session_key};
use crate::manager::Manager;
use crate::manager::io::{CatchUp, DiskFault, ReadJob, RetainedPage, Stride};
use crate::manager::queue::Need;

/// The most copies for one request, whatever is unsaved.
const MAX_COPIES: usize = 512;
/// A session that could overflow gets no further page while so many messages wait for it.
const MAX_WAITING: u64 = 64;

impl Manager {
    /// Starts on a page. How far it came is among the effects.
    pub(crate) fn catch_up(&mut self, request: CatchUp) {
        if !self.commons.retention.is_used || self.stopping.is_some() || self.commons.failure.is_some() {
            self.commons.effects.stride = Some(Stride::Done);
            return;
        }
        if self.limited(&request.session).is_some_and(|slot| self.is_behind(slot)) {
            self.commons.effects.stride = Some(Stride::Wait(request.after));
            return;
        }
        self.commons.read(ReadJob::Retained { request, saved: self.checkpoints.saved() });
    }

    /// The slot of a session that drops what it has no room for.
    fn limited(&self, session: &str) -> Option<usize> {
        self.names.get(&*session_key(session)).copied().filter(|&slot| {
            let queue = &self.queues[slot];
            queue.is_temporary() || queue.settings.limit_messages.or(queue.settings.limit_bytes).is_some()
        })
    }

    /// Its room is known only once its last page has reached it.
    fn is_behind(&self, slot: usize) -> bool {
        let oldest = self.queues[self.topics.slot].contents.oldest();
        oldest.is_some_and(|id| id.sequence() < self.sessions.residents[&slot].copies_end)
            || self.queues[slot].contents.waiting() >= MAX_WAITING
    }

    /// Adds a copy to a page's need, and says whether the session has room for that.
    fn claim_room(&mut self, slot: usize, page: &mut Need, bytes: usize) -> bool {
        // While it is handed over, a copy takes RAM in both queues.
        *page = page.and(2 * bytes, bytes, true);
        let fits = self.queues[slot].could_take(page, &self.commons);
        if let Some(session) = self.sessions.residents.get_mut(&slot).filter(|_| fits) {
            session.copies_end = self.commons.next_sequence + 1;
        }
        fits
    }

    pub(in crate::manager) fn retained_read(
        &mut self,
        request: CatchUp,
        saved: u64,
        page: Result<RetainedPage, DiskFault>,
    ) {
        // A checkpoint that has ended meanwhile has taken out of RAM what the read may have come too early for.
        if saved != self.checkpoints.saved() || self.stopping.is_some() {
            return self.catch_up(request);
        }
        let stride = match page {
            Ok(page) => self.copy(request, page),
            Err(DiskFault::Damaged(why) | DiskFault::Fatal(why)) => {
                self.fail(&why);
                Stride::Done
            }
            Err(_) => Stride::Wait(request.after),
        };
        self.commons.effects.stride = Some(stride);
    }

    fn copy(&mut self, CatchUp { session, filter, mut after }: CatchUp, page: RetainedPage) -> Stride {
        let (key, slot, now) = (session_key(&session), self.topics.slot, self.commons.now);
        let end = page.next.clone();
        let latest = self.latest(&filter, after.as_deref(), page);
        let is_cut_short = latest.len() > MAX_COPIES;
        self.agenda.activate(slot);
        let (limited, mut need) = (self.limited(&session), Need::default());
        for (topic, retained) in latest.into_iter().take(MAX_COPIES) {
            let live = retained.filter(|own| now < own.expires);
            let copy =
                live.and_then(|own| mq_protocol::address(&own.message, &key, now.since(own.accepted)).ok());
            if let Some(copy) = copy
                && (limited.is_some_and(|own| !self.claim_room(own, &mut need, copy.len()))
                    || self.queues[slot].take_in(copy, !is_temporary(&key), &mut self.commons).is_err())
            {
                return Stride::Wait(after);
            }
            after = Some(topic);
        }
        (if is_cut_short { after } else { end }).map_or(Stride::Done, Stride::More)
    }

    /// Lays what is in RAM over the store's page.
    fn latest(
        &self,
        filter: &Filter,
        after: Option<&str>,
        page: RetainedPage,
    ) -> BTreeMap<Arc<str>, Option<Retained>> {
        let mut latest: BTreeMap<_, _> =
            page.found.into_iter().map(|(topic, own)| (topic, Some(own))).collect();
        let start = after.map_or(Bound::Included(filter.prefix()), Bound::Excluded);
        let is_within = |topic: &str| {
            topic.starts_with(filter.prefix()) && page.next.as_deref().is_none_or(|end| topic <= end)
        };
        for changes in self.checkpoints.retained().into_iter().chain([&self.commons.retention.unsaved]) {
            let within =
                changes.range::<str, _>((start, Bound::Unbounded)).take_while(|(topic, _)| is_within(topic));
            let matching = within.filter(|(topic, _)| filter.matches(topic));
            latest.extend(matching.take(MAX_COPIES + 1).map(|(topic, own)| (topic.clone(), own.clone())));
        }
        latest
    }
}
