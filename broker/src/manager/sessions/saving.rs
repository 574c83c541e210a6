//! The sessions' part in checkpoints.

use std::sync::Arc;
use std::time::Duration;

use mq_routing::Sieve;

use super::crowding::Urge;
use super::residence::Resident;
use super::session::{Life, Session, Subscription};
use crate::format::{Counters, SavedSession, SessionChanges, SessionTotals};
use crate::manager::Manager;
use crate::manager::queue::{INDEX_DISK_BYTES, MIN_PAGE_ROWS, Queue};
use crate::time::Time;

/// About what a session with one subscription takes in the store.
pub(super) const SESSION_DISK_BYTES: u64 = 512;

/// The least time between two reviews of a session that is not expiring.
pub(super) const REVIEW_PAUSE: Duration = Duration::from_secs(10);
/// About what an unsaved route takes.
const ROUTE_BYTES: u64 = 96;

impl Manager {
    pub(in crate::manager) fn sessions_are_saved(&self) -> bool {
        self.sessions.roster.unsaved() == 0
    }

    pub(in crate::manager) fn session_urge(&self) -> Urge {
        let (sessions, settings) = (&self.sessions, &self.commons.settings.sessions);
        let route_bytes = sessions.directory.unsaved_routes() * ROUTE_BYTES;
        if self.sessions_are_saved() {
            Urge::None
        } else if route_bytes > settings.route_cache_bytes() {
            Urge::Now
        } else {
            sessions.crowding.urge(&sessions.roster, self.session_batch_bytes())
        }
    }

    /// The sessions that changed, the totals with them, and whether a new sieve is wanted.
    pub(in crate::manager) fn save_sessions(&mut self) -> (Vec<SessionChanges>, SessionTotals, bool) {
        let (sessions, now) = (&mut self.sessions, self.commons.now);
        let mut changes = Vec::new();
        for key in sessions.roster.begin_save() {
            let slot = match sessions.roster.get(&key) {
                Some(&Resident::Hosted(slot)) => slot,
                Some(Resident::Dossier(dossier)) => {
                    changes.push(SessionChanges {
                        session: Some(dossier.saved.clone()),
                        key,
                        pages: Vec::new(),
                    });
                    continue;
                }
                None => continue,
            };
            let (Some(session), queue) = (sessions.residents.get_mut(&slot), &mut self.queues[slot]) else {
                continue;
            };
            let (contents, pages) = queue.contents.save(MIN_PAGE_ROWS);
            // As a crash would leave them.
            let counted = Counters { lost: contents.counters.lost + contents.unlogged, ..contents.counters };
            sessions.totals.counters.replace(std::mem::replace(&mut session.counted, counted), counted);
            session.review = review(session, queue, now);
            let saved = (session.life != Life::Absent).then(|| SavedSession {
                review: session.review,
                subscriptions: session.subscriptions.iter().map(Subscription::saved).collect(),
                terms: session.terms,
                birth: session.birth,
                owner: session.owner.clone(),
                ending: if let Life::Ending(fate) = session.life { Some(fate) } else { None },
                position: session.position,
                left: session.left,
                last_used: sessions.roster.last_used(&key).map(Time::at),
                queue: contents,
                pages: queue.contents.backlog().list(),
                extensions: Vec::new(),
            });
            changes.push(SessionChanges { key, session: saved.map(Arc::new), pages });
        }
        sessions.crowding.saving(&sessions.roster);
        sessions.posted_saved = sessions.totals.posted;
        let totals =
            SessionTotals { signatures: sessions.directory.lasting.clone(), ..sessions.totals.clone() };
        (changes, totals, sessions.directory.begin_save())
    }

    pub(in crate::manager) fn sessions_saved(&mut self, shrunk_groups: &[u64], sieve: Option<Sieve>) {
        self.sessions.roster.end_save(true);
        self.sessions.directory.saved(shrunk_groups, sieve);
        self.sessions.crowding.saved();
        let bytes = self.session_disk_bytes();
        self.commons.budget.disk.charge(&mut self.sessions.disk, bytes);
    }

    /// Takes up what a checkpoint has of the sessions. None of them is read.
    pub(in crate::manager) fn restore_sessions(&mut self, mut totals: SessionTotals, sieve: Sieve) {
        self.sessions.directory.lasting = std::mem::take(&mut totals.signatures);
        (self.sessions.posted_saved, self.sessions.totals) = (totals.posted, totals);
        self.sessions_saved(&[], Some(sieve));
    }

    /// Takes up the sessions that recovery has left in RAM.
    pub(in crate::manager) fn start_sessions(&mut self) {
        self.sessions.started = self.commons.now;
        self.start_reviews();
        for slot in self.sessions.residents.keys().copied().collect::<Vec<_>>() {
            self.resume_session(slot);
        }
    }

    /// Whether the disk budget has room for one more message in a session. The messages that wait for sessions take
    /// from it too, and must not keep themselves from being handed over, so the first eighth is always there.
    pub(in crate::manager) fn has_disk_for_post(&self) -> bool {
        let (sessions, commons) = (&self.sessions, &self.commons);
        let unsaved = sessions.totals.posted.saturating_sub(sessions.posted_saved) * INDEX_DISK_BYTES;
        unsaved + sessions.totals.counters.unsettled() * INDEX_DISK_BYTES
            <= commons.settings.message_disk() / 8
            || commons.budget.disk.allows(&sessions.disk, self.session_disk_bytes() + unsaved)
    }

    /// What the sessions and their messages took of the disk at the last checkpoint.
    pub(super) fn session_disk_bytes(&self) -> u64 {
        let totals = &self.sessions.totals;
        self.commons.segments.shared_bytes()
            + totals.counters.unsettled() * INDEX_DISK_BYTES
            + totals.count * SESSION_DISK_BYTES
    }
}

/// When a session must be looked at if it is on disk by then.
fn review(session: &Session, queue: &Queue, now: Time) -> Time {
    let soonest = now + REVIEW_PAUSE;
    let own = match (session.life, session.left, session.expiry) {
        (Life::Absent, ..) => return Time::NEVER,
        (Life::Ending(_), ..) => return now,
        (Life::Alive, _, None) => Time::NEVER,
        (Life::Alive, Some(left), Some(expiry)) => left + expiry,
        // A crash would leave nobody to say that its consumer is gone.
        (Life::Alive, None, Some(expiry)) => soonest.max(now + expiry),
    };
    // What it waits for is shared, and frees no session that is on disk.
    let messages =
        if queue.has_parked() || queue.is_starved() { Some(now) } else { queue.contents.next_expiry() };
    let needed = messages.map_or(own, |time| own.min(time.max(soonest)));
    // A review that comes early costs one visit, which is less than moving it at every change.
    if now < session.review { needed.min(session.review) } else { needed }
}
