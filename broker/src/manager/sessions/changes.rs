//! Takes a session through the steps of its life. It changes only here, when running and in recovery alike.

use mq_routing::Route;

use super::residence::Resident;
use super::session::{Life, Session, Subscription};
use crate::format::{Fate, Record, SessionChange, Terms};
use crate::manager::Manager;
use crate::time::Time;

const MAX_SHARED_SETTINGS: usize = 8;

impl Manager {
    /// Takes a step, and tells the log unless the session is temporary.
    pub(super) fn change_session(&mut self, slot: usize, change: SessionChange<'_>) {
        self.apply_to_session(slot, &change);
        if self.queues[slot].is_temporary() {
            return;
        }
        // Its expiry runs from this time.
        if let SessionChange::Left(_) = change {
            self.log_wall_clock_regardless();
        }
        let key = &self.queues[slot].name;
        self.commons.journal.flush_notes();
        self.commons.journal.append(&Record::Session { key, change, extensions: Vec::new() }, &[]);
    }

    pub(in crate::manager) fn apply_to_session(&mut self, slot: usize, change: &SessionChange<'_>) {
        self.revive(slot);
        let is_temporary = self.queues[slot].is_temporary();
        let Some(session) = self.sessions.residents.get_mut(&slot) else { return };
        match *change {
            SessionChange::Attached => (session.life, session.left) = (Life::Alive, None),
            SessionChange::Left(time) => session.left = Some(time),
            SessionChange::Agreed(terms) => {
                session.terms = terms;
                self.apply_terms(slot);
            }
            SessionChange::Subscribed { filter, selector, since, options } => {
                self.add_subscription(slot, (filter, selector), since, options)
            }
            SessionChange::Born(number) => {
                session.birth = number;
                self.commons.next_sequence = self.commons.next_sequence.max(number);
            }
            SessionChange::Owned(user) => session.owner = Some(user.into()),
            SessionChange::Unsubscribed { filter } => {
                self.drop_subscriptions(slot, |own| own.filter() == filter)
            }
            SessionChange::Ending(fate) => {
                session.life = Life::Ending(fate);
                self.sessions.totals.expired += u64::from(fate == Fate::Expired && !is_temporary);
                self.drop_subscriptions(slot, |_| true);
            }
            // Only damage to the log leaves it messages, and they keep it ending until they are gone.
            SessionChange::Removed if self.queues[slot].contents.tally().depth > 0 => {}
            SessionChange::Removed => self.remove_session(slot),
        }
        self.note_session(slot, true);
    }

    /// Creates a session that is absent. Any record can be the first that recovery finds of it, when damage has
    /// taken those before.
    pub(in crate::manager) fn revive(&mut self, slot: usize) {
        if let Some(session) = self.sessions.residents.get_mut(&slot).filter(|one| one.life == Life::Absent) {
            session.life = Life::Alive;
            self.sessions.totals.count += u64::from(!self.queues[slot].is_temporary());
        }
    }

    /// Records that a session was offered a message, which was ready for it at `since`.
    pub(in crate::manager) fn offered(&mut self, slot: usize, sequence: u64, since: Time) {
        let Some(session) = self.sessions.residents.get_mut(&slot) else { return };
        session.position = session.position.max(sequence + 1);
        if session.peer.is_some() && !self.queues[slot].is_temporary() {
            self.use_session(slot, since);
        }
        self.agenda.activate(slot);
    }

    /// Gives a session's queue the limits that follow from its terms.
    pub(super) fn apply_terms(&mut self, slot: usize) {
        let (settings, queue) = (&self.commons.settings.sessions, &mut self.queues[slot]);
        let Some(session) = self.sessions.residents.get_mut(&slot) else { return };
        session.expiry = settings.lifetime(&session.terms, queue.is_temporary());
        let (key, shared) = (
            (Terms { expiry_ms: None, ..session.terms }, queue.is_temporary()),
            &mut self.sessions.shared_settings,
        );
        queue.settings =
            shared.iter().find(|(own, _)| *own == key).map(|(_, found)| found.clone()).unwrap_or_else(|| {
                shared.truncate(MAX_SHARED_SETTINGS - 1);
                shared.push_front_mut((key, settings.under(&key.0, key.1).into())).1.clone()
            });
    }

    fn add_subscription(&mut self, slot: usize, (filter, selector): (&str, &str), since: u64, options: u64) {
        self.commons.next_sequence = self.commons.next_sequence.max(since);
        self.drop_subscriptions(slot, |own| own.filter() == filter);
        let (sessions, queue) = (&mut self.sessions, &self.queues[slot]);
        let (Some(session), Ok(route)) = (sessions.residents.get_mut(&slot), Route::parse(filter, selector))
        else {
            return;
        };
        let filings = sessions.directory.enter(&queue.name, &route, queue.is_temporary());
        let subscription = Subscription { route, since, options, filings };
        sessions.temporary_bytes += if queue.is_temporary() { subscription.bytes() } else { 0 };
        session.subscription_bytes += subscription.bytes();
        session.subscriptions.reserve_exact(1);
        session.subscriptions.push(subscription);
    }

    fn drop_subscriptions(&mut self, slot: usize, mut goes: impl FnMut(&Subscription) -> bool) {
        let (sessions, queue) = (&mut self.sessions, &self.queues[slot]);
        let Some(session) = sessions.residents.get_mut(&slot) else { return };
        for gone in session.subscriptions.extract_if(.., |own| goes(own)) {
            session.subscription_bytes -= gone.bytes();
            sessions.directory.leave(&queue.name, &gone.filings, queue.is_temporary());
            sessions.temporary_bytes -= if queue.is_temporary() { gone.bytes() } else { 0 };
        }
    }

    /// Leaves nothing of an empty session but its part of the totals, and the errands that wait for its name.
    fn remove_session(&mut self, slot: usize) {
        self.drop_subscriptions(slot, |_| true);
        let (sessions, queue) = (&mut self.sessions, &mut self.queues[slot]);
        let Some(session) = sessions.residents.get_mut(&slot) else { return };
        sessions.totals.counters.replace(session.counted, *queue.contents.counters());
        **session = Session { errands: std::mem::take(&mut session.errands), ..Session::absent() };
        queue.contents.start_over();
        if !queue.is_temporary() {
            sessions.totals.count = sessions.totals.count.saturating_sub(1);
            sessions.roster.insert(
                queue.name.clone(),
                Resident::Hosted(slot),
                None,
                self.commons.now.elapsed(),
            );
        }
        self.apply_terms(slot);
    }
}
