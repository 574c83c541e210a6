//! Brings sessions into RAM when they are wanted, and takes them out again.

use std::sync::Arc;

use mq_sdo::Roster;

use super::dossier::Dossier;
use super::saving::REVIEW_PAUSE;
use super::session::{Life, Session};
use super::{Errand, Sessions};
use crate::format::{Manner, SavedSession, SessionChange, is_temporary};
use crate::manager::Manager;
use crate::manager::io::DiskFault;
use crate::manager::queue::{Contents, Needs, Queue};
use crate::time::Time;

/// A session with no messages, with its places in the manager's maps.
pub(super) const SESSION_BYTES: u64 = (size_of::<Queue>() + size_of::<Session>()) as u64 + 512;
/// The first node of a map, which a backlog, the messages in flight and a consumer each need.
const NODE_BYTES: u64 = 1536;
/// A session with a few messages.
pub(super) const HOSTED_BYTES: u64 = SESSION_BYTES + NODE_BYTES;

pub(super) type SessionRoster = Roster<Arc<str>, Resident, Errand>;

/// The form in which a named session is in RAM.
#[derive(Debug)]
pub(super) enum Resident {
    /// It has the queue in this slot.
    Hosted(usize),
    Dossier(Box<Dossier>),
}

impl Manager {
    /// Records a use that was asked for at this time. It makes the session ready.
    pub(super) fn use_session(&mut self, slot: usize, asked: Time) {
        self.sessions.roster.touch(&self.queues[slot].name, asked.elapsed(), self.commons.now.elapsed());
    }

    /// Why a session cannot be brought into RAM for a client, if it cannot.
    pub(super) fn lacks_session_ram(&self, key: &Arc<str>) -> Option<&'static str> {
        let is_overrun = self.sessions.roster.bytes() > self.commons.settings.sessions.memory;
        let is_here = self.names.contains_key(key) || self.sessions.dormant.contains_key(key);
        (is_overrun && !is_temporary(key) && !is_here)
            .then_some("the sessions that are in use fill their RAM; try later, or raise sessions.memory")
    }

    /// Puts a session in RAM as the store has it. Gives its slot, unless a dossier will do.
    pub(in crate::manager) fn restore_session(
        &mut self,
        key: &Arc<str>,
        saved: Option<SavedSession>,
    ) -> Result<Option<usize>, DiskFault> {
        let (sessions, settings, now) =
            (&mut self.sessions, &self.commons.settings.sessions, self.commons.now);
        let mut session = saved.as_ref().map_or_else(|| Ok(Session::absent()), Session::restore)?;
        session.expiry = settings.expiry(&session.terms);
        let last_used = saved.as_ref().and_then(|saved| saved.last_used).map(Time::elapsed);
        session.errands.extend(
            sessions.roster.give_up(key).into_iter().filter(|errand| !matches!(errand, Errand::Visit)),
        );
        let is_left_alone = session.errands.is_empty() && !sessions.dormant.contains_key(key);
        match saved {
            Some(saved) if is_left_alone && Dossier::is_asleep(&session, &saved, now) => {
                let dossier = Box::new(Dossier::new(session, saved, settings));
                let bytes = dossier.bytes();
                sessions.roster.insert(key.clone(), Resident::Dossier(dossier), last_used, now.elapsed());
                sessions.roster.weigh(key, bytes);
                sessions.crowding.arrived(bytes);
                Ok(None)
            }
            saved => {
                let hosted = Resident::Hosted(self.queues.vacant_key());
                sessions.roster.insert(key.clone(), hosted, last_used, now.elapsed());
                Ok(Some(self.host_saved(key, session, saved)))
            }
        }
    }

    /// The slot of a session that is in RAM. A dossier is hosted for this.
    pub(in crate::manager) fn host_resident(&mut self, key: &Arc<str>) -> Option<usize> {
        let Some(resident) = self.sessions.roster.get_mut(key) else { return self.names.get(key).copied() };
        if let Resident::Hosted(slot) = resident {
            return Some(*slot);
        }
        let Resident::Dossier(dossier) =
            std::mem::replace(resident, Resident::Hosted(self.queues.vacant_key()))
        else {
            return None;
        };
        let Dossier { mut session, saved, .. } = *dossier;
        session.review = saved.review;
        Some(self.host_saved(key, session, Some(Arc::unwrap_or_clone(saved))))
    }

    /// The same in a manager that is running.
    pub(super) fn wake_session(&mut self, key: &Arc<str>) -> Option<usize> {
        let is_dossier = matches!(self.sessions.roster.get(key), Some(Resident::Dossier(_)));
        let slot = self.host_resident(key)?;
        if is_dossier {
            self.resume_session(slot);
        }
        Some(slot)
    }

    fn host_saved(&mut self, key: &Arc<str>, mut session: Session, saved: Option<SavedSession>) -> usize {
        let mut contents = Contents::default();
        if let Some(SavedSession { queue, pages, .. }) = saved {
            contents.restore(queue, pages);
        }
        session.counted = *contents.counters();
        let slot = self.host_session(key, session);
        self.queues[slot].contents = contents;
        self.queues[slot].charge(&mut self.commons);
        self.sessions.crowding.arrived(HOSTED_BYTES);
        self.note_session(slot, false);
        slot
    }

    pub(super) fn host_session(&mut self, key: &Arc<str>, session: Session) -> usize {
        let slot = self.queues.insert(Queue::new(key.clone(), self.commons.settings.sessions.queue.clone()));
        self.names.insert(key.clone(), slot);
        self.sessions.residents.insert(slot, Box::new(session));
        self.sessions.temporaries += u64::from(is_temporary(key));
        self.apply_terms(slot);
        slot
    }

    /// Gives a restored session its consumer back. If it had one and has none now, the broker went down between.
    pub(in crate::manager) fn resume_session(&mut self, slot: usize) {
        let queue = &mut self.queues[slot];
        let Some(session) = self.sessions.residents.get_mut(&slot) else { return };
        self.agenda.activate(slot);
        if let Some((peer, consumer)) = self.sessions.dormant.remove(&queue.name) {
            session.peer = Some(peer);
            return queue.rouse(peer, consumer, &mut self.commons);
        }
        if session.terms.manner != Manner::Ordered {
            queue.recall(&mut self.commons);
        }
        if session.life == Life::Alive && session.left.is_none() {
            self.change_session(slot, SessionChange::Left(self.sessions.started));
        }
    }

    /// Brings the roster up to date with what a session takes, and with whether the store's copy is stale.
    pub(in crate::manager) fn note_session(&mut self, slot: usize, changed: bool) {
        let (Some(session), queue) = (self.sessions.residents.get(&slot), &self.queues[slot]) else { return };
        let (index, holding) = (queue.contents.index_bytes(), queue.contents.holding().bytes());
        let nodes = u64::from(index > 0) + 2 * u64::from(holding > 0) + u64::from(queue.has_consumers());
        let bytes = SESSION_BYTES + session.subscription_bytes + index + holding + nodes * NODE_BYTES;
        self.sessions.roster.weigh(&queue.name, bytes);
        if changed || queue.contents.is_changed() {
            self.sessions.roster.changed(&queue.name);
        }
    }

    /// Lets a temporary session go once it has ended.
    pub(in crate::manager) fn reap_session(&mut self, slot: usize) {
        let is_over = |session: &Session| session.life == Life::Absent && session.errands.is_empty();
        if self.queues[slot].is_temporary()
            && self.sessions.residents.get(&slot).is_some_and(|one| is_over(one))
        {
            self.sessions.temporaries -= 1;
            self.sessions.residents.remove(&slot);
            self.unhost(slot);
        }
    }

    /// Takes the sessions out of RAM that are saved, at rest, and idle or in the way.
    pub(in crate::manager) fn evict_sessions(&mut self) {
        let (now, room) = (self.commons.now, self.next_load());
        let Sessions { roster, residents, crowding, .. } = &mut self.sessions;
        if !crowding.may_evict(now) {
            return;
        }
        let (mut busy, mut unready) = (false, Vec::new());
        let is_crowded = !roster.has_room(room.0, room.1);
        let evicted = roster.evict(now.elapsed(), room, |_, resident| {
            let Resident::Hosted(slot) = *resident else { return true };
            let (session, queue) = (&residents[&slot], &self.queues[slot]);
            let is_idle = session.errands.is_empty()
                && session.answer.is_none()
                && !matches!(session.life, Life::Ending(_))
                && session.peer.is_some() == queue.has_consumers()
                && queue.is_at_rest()
                && (is_crowded || !queue.is_starved());
            let is_ready = queue.contents.tally().unlogged == 0
                && (!queue.is_starved() || session.review <= now + REVIEW_PAUSE);
            unready.extend((is_idle && !is_ready).then_some(slot));
            busy |= !is_idle;
            is_idle && is_ready
        });
        let has_evicted = !evicted.is_empty();
        evicted.into_iter().for_each(|(key, resident)| self.put_away(key, resident));
        if has_evicted && self.queues.len() < self.queues.capacity() / 8 {
            self.queues.shrink_to_fit();
        }
        // These follow once their transient messages, or an earlier review, are saved.
        for slot in unready {
            let _ = self.queues[slot].spill(&mut self.commons);
            self.queues[slot].charge(&mut self.commons);
            self.note_session(slot, self.queues[slot].is_starved());
        }
        self.sessions.crowding.evicted(&mut self.sessions.roster, room, busy, now);
        if self.sessions.crowding.resume_filing() {
            self.agenda.plan(self.topics.slot, Needs { time: Some(now), ..Needs::default() }, now);
        }
    }

    fn put_away(&mut self, key: Arc<str>, resident: Resident) {
        let slot = match resident {
            Resident::Hosted(slot) => slot,
            Resident::Dossier(dossier) => return self.sessions.review.expect(dossier.saved.review),
        };
        let Some(session) = self.sessions.residents.remove(&slot) else { return };
        self.sessions.review.expect(session.review);
        if let Some(consumer) = session.peer.zip(self.queues[slot].lull()) {
            self.sessions.dormant.insert(key, consumer);
        }
        self.unhost(slot);
    }
}
