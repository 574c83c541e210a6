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
use crate::manager::queue::{Need, Queue};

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
        if self.is_behind(&request.session) {
            self.commons.effects.stride = Some(Stride::Wait(request.after));
            return;
        }
        self.commons.read(ReadJob::Retained { request, saved: self.checkpoints.saved() });
    }

    /// The session's queue, if that drops what it has no room for.
    fn limited(&self, session: &str) -> Option<&Queue> {
        let queue = &self.queues[*self.names.get(&*session_key(session))?];
        let limit = queue.settings.limit_messages.or(queue.settings.limit_bytes);
        (queue.is_temporary() || limit.is_some()).then_some(queue)
    }

    fn is_behind(&self, session: &str) -> bool {
        let on_their_way = self.queues[self.topics.slot].contents.tally().depth;
        self.limited(session)
            .is_some_and(|queue| queue.contents.waiting() >= MAX_WAITING || on_their_way >= MAX_COPIES as u64)
    }

    /// Whether the session could take a copy even if all that is on its way were for it. An empty session can take
    /// the first of a page, or others' traffic would starve it.
    fn has_room(&self, session: &str, bytes: usize, is_first: bool) -> bool {
        let on_their_way = self.queues[self.topics.slot].contents.tally();
        self.limited(session).is_none_or(|queue| {
            (is_first && queue.contents.tally().depth == 0)
                || queue.could_take(&Need::of_all(on_their_way).and(bytes, bytes, false), &self.commons)
        })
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
        let mut is_first = true;
        for (topic, retained) in latest.into_iter().take(MAX_COPIES) {
            let live = retained.filter(|own| now < own.expires);
            let copy =
                live.and_then(|own| mq_protocol::address(&own.message, &key, now.since(own.accepted)).ok());
            if let Some(copy) = copy
                && (!self.has_room(&session, copy.len(), std::mem::take(&mut is_first))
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
