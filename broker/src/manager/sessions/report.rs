//! What a manager tells an operator of its sessions. Nothing here brings one into RAM.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use mq_protocol::status::{
    Alarm, SessionPage, SessionStatus, SessionsQuery, SessionsStatus, SubscriptionStatus, WindowStatus,
};
use mq_protocol::{ErrorCode, Fault};
use mq_sdo::Window;
use mq_sizing::units::format_duration;
use mq_sizing::window::Outlook;

use super::residence::Resident;
use super::session::{Life, Session};
use crate::config::WhenFull;
use crate::format::{SavedSession, is_temporary, session_key, session_name};
use crate::manager::Manager;
use crate::manager::io::{DiskFault, KeyRange, Listing, ReadJob, SessionRead};
use crate::manager::queue::Contents;
use crate::time::Time;

const MAX_LISTED: u32 = 1000;

impl Manager {
    pub(in crate::manager) fn sessions_status(&self) -> SessionsStatus {
        let (sessions, mut status) = (&self.sessions, SessionsStatus::default());
        let mut counters = sessions.totals.counters;
        for (&slot, session) in &sessions.residents {
            counters.replace(session.counted, *self.queues[slot].contents.counters());
            status.connected += u64::from(session.peer.is_some());
            status.memory_bytes += self.queues[slot].contents.tally().overhead_bytes();
        }
        status.count = sessions.totals.count + sessions.temporaries;
        status.ready = sessions.roster.ready() + sessions.temporaries;
        status.inactive = status.count.saturating_sub(status.ready);
        status.connected += sessions.dormant.len() as u64;
        status.memory_bytes += sessions.roster.bytes() + sessions.temporary_bytes + self.topics.wave_bytes();
        status.memory_bytes += if status.count > 0 {
            sessions.directory.bytes() + self.commons.budget.memory.shared_bytes()
        } else {
            0
        };
        (status.restores, status.evictions) = (sessions.loads.restores, sessions.roster.usage().evictions);
        status.expired = sessions.totals.expired;
        status.books = counters.books(counters.unsettled());
        status.window = self.window_status();
        status
    }

    fn window_status(&self) -> WindowStatus {
        let (usage, mut status) = (self.sessions.roster.usage(), WindowStatus::default());
        let mean = |sum: f64, count: u64| (count > 0).then(|| sum / count as f64);
        status.seconds = usage.window.map(|window| window.as_secs_f64());
        status.hit_rate = mean(usage.hits as f64, usage.hits + usage.misses);
        status.memory_delay_seconds = mean(usage.hit_delays.as_secs_f64(), usage.hits);
        status.load_delay_seconds = mean(usage.miss_delays.as_secs_f64(), usage.misses);
        if let Window::TargetDelay(target) = self.commons.settings.sessions.window {
            status.target_delay_seconds = Some(target.as_secs_f64());
        }
        status.required_hit_rate = usage.estimate.and_then(|estimate| estimate.required_hit_rate);
        status.outlook = match usage.estimate.map(|estimate| estimate.outlook) {
            None => "fixed",
            Some(Outlook::Met) => "met",
            Some(Outlook::Unreachable) => "unreachable",
            Some(_) => "measuring",
        }
        .to_owned();
        status
    }

    pub(in crate::manager) fn target_alarm(&self) -> Option<Alarm> {
        let Window::TargetDelay(target) = self.commons.settings.sessions.window else { return None };
        let estimate =
            self.sessions.roster.usage().estimate.filter(|found| found.outlook == Outlook::Unreachable)?;
        let best = Duration::from_micros(estimate.expected_delay?.as_micros() as u64);
        let [target, best] = [target, best].map(format_duration);
        let text = format!(
            "no idle window holds sessions' mean delay to {target}; {best} is within reach, so raise target_delay"
        );
        Some(Alarm::new("session-target", text))
    }

    /// Asks for a page of sessions. Pages come in [`Effects::listings`](crate::manager::io::Effects), in order.
    pub(crate) fn list_sessions(&mut self, query: &SessionsQuery) {
        let first = || Bound::Included(session_key(""));
        let range = KeyRange {
            start: match (&query.name, &query.after) {
                (Some(name), _) => Bound::Included(session_key(name)),
                (None, after) => {
                    after.as_deref().map_or_else(first, |name| Bound::Excluded(session_key(name)))
                }
            },
            last: query.name.as_deref().map(session_key),
            limit: query.limit.unwrap_or(MAX_LISTED).clamp(1, MAX_LISTED) as usize,
        };
        self.commons.read(ReadJob::Sessions(SessionRead::Listing(range)));
    }

    pub(super) fn listed(&mut self, range: &KeyRange, found: Result<Listing, DiskFault>) {
        let page = found.and_then(|listing| self.page_of(range, listing));
        self.commons
            .effects
            .listings
            .push(page.map_err(|fault| Fault::new(ErrorCode::StorageFailed, fault.to_string())));
    }

    /// Lays the sessions in RAM over those that the store has.
    fn page_of(&self, range: &KeyRange, listing: Listing) -> Result<SessionPage, DiskFault> {
        let mut last = listing.sessions.last().filter(|_| listing.has_more).map(|(key, _)| key.clone());
        let is_within = |key: &Arc<str>| {
            session_name(key).is_some() && [&last, &range.last].into_iter().flatten().all(|last| key <= last)
        };
        let residents = self.names.range::<Arc<str>, _>((range.start.clone(), Bound::Unbounded));
        let mut all = BTreeMap::new();
        for (key, &slot) in residents.take_while(|(key, _)| is_within(key)).take(range.limit + 1) {
            let last_used = self.sessions.roster.last_used(key).map(Time::at);
            all.insert(
                key.clone(),
                self.status_of(key, &self.sessions.residents[&slot], &self.queues[slot].contents, last_used),
            );
        }
        for (key, saved) in listing.sessions.into_iter().filter(|(key, _)| !self.names.contains_key(key)) {
            let saved = match self.sessions.roster.get(&key) {
                Some(Resident::Dossier(dossier)) => SavedSession::clone(&dossier.saved),
                _ => saved,
            };
            let session = Session::restore(&saved)?;
            let (mut contents, SavedSession { queue, pages, last_used, .. }) = (Contents::default(), saved);
            contents.restore(queue, pages);
            all.insert(key.clone(), self.status_of(&key, &session, &contents, last_used));
        }
        if all.len() > range.limit {
            last = all.keys().nth(range.limit - 1).cloned();
        }
        let mut page = SessionPage::default();
        page.sessions = all.into_values().take(range.limit).flatten().collect();
        page.next = last.as_deref().and_then(session_name).map(str::to_owned);
        Ok(page)
    }

    fn status_of(
        &self,
        key: &Arc<str>,
        session: &Session,
        contents: &Contents,
        last_used: Option<Time>,
    ) -> Option<SessionStatus> {
        let name = session_name(key).filter(|_| session.life == Life::Alive)?;
        let (now, is_temporary) = (self.commons.now, is_temporary(key));
        let queue = self.commons.settings.sessions.under(&session.terms, is_temporary);
        let expiry = self.commons.settings.sessions.lifetime(&session.terms, is_temporary);
        let mut status = SessionStatus::default();
        (status.manager, status.name) = (self.commons.settings.name.clone(), name.to_owned());
        status.owner = session.owner.as_deref().map(str::to_owned);
        status.state =
            if is_temporary || self.sessions.roster.is_ready(key) { "ready" } else { "inactive" }.to_owned();
        status.connected = session.peer.is_some() || self.sessions.dormant.contains_key(key);
        for own in &session.subscriptions {
            let mut subscription = SubscriptionStatus::default();
            subscription.filter = own.filter().to_owned();
            subscription.selector = own.route.selector().map(|selector| selector.as_str().to_owned());
            status.subscriptions.push(subscription);
        }
        status.books = contents.books();
        status.in_flight = if status.connected { contents.holding().out() } else { 0 };
        status.payload_bytes = contents.tally().payload_bytes;
        status.idle_seconds = last_used.map_or(0.0, |time| now.since(time).as_secs_f64());
        let left = session.left.unwrap_or(self.sessions.started);
        status.expires_in_seconds =
            expiry.filter(|_| !status.connected).map(|expiry| (left + expiry).since(now).as_secs_f64());
        (status.max_messages, status.max_bytes) = (queue.limit_messages, queue.limit_bytes);
        status.when_full =
            if queue.when_full == WhenFull::DropOldest { "drop-oldest" } else { "drop-newest" }.to_owned();
        Some(status)
    }
}
