//! Brings sessions into RAM when they are wanted, and takes them out again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::saving::REVIEW_PAUSE;
use super::session::{Life, Session};
use super::{Errand, Sessions};
use crate::format::{SavedSession, SessionChange, is_temporary};
use crate::manager::Manager;
use crate::manager::commons::Obstacle;
use crate::manager::io::{DiskFault, ReadJob, SessionRead};
use crate::manager::queue::Queue;
use crate::time::Time;

/// A session with no messages, with its places in the manager's maps.
pub(super) const SESSION_BYTES: u64 = (size_of::<Queue>() + size_of::<Session>()) as u64 + 512;
/// The first node of a map, which a backlog, the messages in flight and a consumer each need.
const NODE_BYTES: u64 = 1536;
pub(super) const MAX_LOADED_AT_ONCE: u64 = 512;
/// When every session in RAM is busy, they are not asked again for this long.
const CROWDED_PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(super) struct Loads {
    /// The sessions that clients wait for, and those that only messages and reviews do.
    for_clients: VecDeque<Arc<str>>,
    pub(super) for_visits: VecDeque<Arc<str>>,
    reading: bool,
    /// Whether they wait for a checkpoint to make room.
    pub(super) starved: bool,
    /// Whether one has just done what it could. They go ahead then, or busy sessions could keep them out for good.
    pub(super) relieved: bool,
    /// The sessions that came since the last checkpoint.
    pub(super) arrivals: u64,
    /// What all took then.
    pub(super) bytes_saved: u64,
    pub(super) restores: u64,
    evict_after: Time,
    pub(super) evict_at: Option<Time>,
    pub(super) save_at: Option<Time>,
}

impl Loads {
    fn line_up(&mut self, key: Arc<str>, is_first: bool, is_client: bool) {
        if !is_client {
            return self.for_visits.extend(is_first.then_some(key));
        }
        // Visits may be held up for as long as the disk is full, and a client must not wait with them.
        let place = if is_first { None } else { self.for_visits.iter().position(|other| *other == key) };
        if is_first || place.and_then(|place| self.for_visits.remove(place)).is_some() {
            self.for_clients.push_back(key);
        }
    }

    /// Takes the next sessions to load. Clients go first, but leave visits a quarter unless those are held up.
    fn take(&mut self, count: usize, may_visit: bool) -> Vec<Arc<str>> {
        let visits = if may_visit { self.for_visits.len().min(count / 4) } else { 0 };
        let mut keys: Vec<_> = self.for_clients.drain(..self.for_clients.len().min(count - visits)).collect();
        keys.extend(self.for_visits.drain(..count - keys.len()));
        keys
    }
}

impl Sessions {
    /// Whether a session has just been asked for by a visit, with none ahead of it.
    pub(in crate::manager) fn has_new_visit(&self) -> bool {
        !self.loads.reading && self.loads.for_visits.len() == 1
    }
}

impl Manager {
    pub(super) fn send_on_errand(&mut self, key: Arc<str>, errand: Errand) {
        self.sessions.errand_bytes += errand.bytes();
        let slot = match self.names.get(&key) {
            Some(&slot) => slot,
            None if is_temporary(&key) => self.host_session(&key, Session::absent()),
            None => {
                let is_client = !matches!(errand, Errand::Visit);
                let is_first = self.sessions.roster.request(key.clone(), errand);
                self.sessions.loads.line_up(key, is_first, is_client);
                return;
            }
        };
        self.sessions.residents.entry(slot).and_modify(|session| session.errands.push_back(errand));
        self.agenda.activate(slot);
    }

    /// The slot of a session that may exist. If it is on disk it is asked for, which does not count as a use.
    pub(in crate::manager) fn visit(&mut self, key: &Arc<str>) -> Result<Option<usize>, Obstacle> {
        if is_temporary(key) {
            return Ok(self.names.get(key).copied());
        }
        if let Some(&slot) = self.sessions.roster.get(key) {
            self.sessions.roster.visit(key, self.commons.now.elapsed());
            return Ok(Some(slot));
        }
        if !self.sessions.roster.is_loading(key) {
            self.send_on_errand(key.clone(), Errand::Visit);
        }
        Err(Obstacle::Busy)
    }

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

    /// How many sessions the next read would bring.
    fn next_load(&self) -> u64 {
        let loads = &self.sessions.loads;
        // While no checkpoint can be saved, whatever a visit changes would have to stay.
        let visits = if self.commons.store_fault.is_some() { 0 } else { loads.for_visits.len() };
        ((loads.for_clients.len() + visits) as u64).min(self.sessions_per_save()).min(MAX_LOADED_AT_ONCE)
    }

    /// A quarter of the sessions that fit in RAM.
    pub(super) fn sessions_per_save(&self) -> u64 {
        let settings = &self.commons.settings.sessions;
        let most = settings.resident_bytes() / (SESSION_BYTES + NODE_BYTES);
        (most / 4).max(1)
    }

    pub(super) fn load_sessions(&mut self) {
        let count = self.next_load();
        let Sessions { loads, roster, .. } = &mut self.sessions;
        if count == 0 || loads.reading {
            return;
        }
        let can_wait = roster.unsaved() > 0 && self.commons.store_fault.is_none();
        loads.starved =
            can_wait && !loads.relieved && !roster.has_room(count, count * (SESSION_BYTES + NODE_BYTES));
        if !loads.starved {
            let keys = loads.take(count as usize, self.commons.store_fault.is_none());
            (loads.reading, loads.relieved) = (true, false);
            self.commons.read(ReadJob::Sessions(SessionRead::Sessions(keys)));
        }
    }

    /// Takes in the first sessions that were asked for. A load that failed is tried again, and is never taken
    /// to mean that there is no such session.
    pub(super) fn sessions_loaded(
        &mut self,
        mut keys: Vec<Arc<str>>,
        found: Result<Vec<Option<SavedSession>>, DiskFault>,
    ) -> Result<(), DiskFault> {
        let loads = &mut self.sessions.loads;
        loads.reading = false;
        keys.drain(found.as_ref().map_or(0, Vec::len)..)
            .rev()
            .for_each(|key| loads.for_clients.push_front(key));
        for (key, saved) in keys.iter().zip(found?) {
            self.sessions.loads.restores += u64::from(saved.is_some());
            let slot = self.restore_session(key, saved)?;
            self.resume_session(slot);
        }
        Ok(())
    }

    /// Puts a session in RAM as the store has it.
    pub(in crate::manager) fn restore_session(
        &mut self,
        key: &Arc<str>,
        saved: Option<SavedSession>,
    ) -> Result<usize, DiskFault> {
        let mut session = saved.as_ref().map_or_else(|| Ok(Session::absent()), Session::restore)?;
        let (slot, now) = (self.queues.vacant_key(), self.commons.now.elapsed());
        let last_used = saved.as_ref().and_then(|saved| saved.last_used).map(Time::elapsed);
        session.errands = self.sessions.roster.insert(key.clone(), slot, last_used, now).into();
        self.host_session(key, session);
        if let Some(SavedSession { queue, pages, .. }) = saved {
            self.queues[slot].contents.restore(queue, pages);
            let counters = *self.queues[slot].contents.counters();
            self.sessions.residents.entry(slot).and_modify(|session| session.counted = counters);
        }
        self.sessions.loads.arrivals += 1;
        self.queues[slot].charge(&mut self.commons);
        self.note_session(slot, false);
        Ok(slot)
    }

    fn host_session(&mut self, key: &Arc<str>, session: Session) -> usize {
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
        queue.recall(&mut self.commons);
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
        let (now, count) = (self.commons.now, self.next_load());
        let room = (count, count * (SESSION_BYTES + NODE_BYTES));
        let Sessions { roster, residents, loads, .. } = &mut self.sessions;
        if now < loads.evict_after && !loads.relieved {
            loads.evict_at = Some(loads.evict_after);
            return;
        }
        let (mut busy, mut unready) = (false, Vec::new());
        let is_crowded = !roster.has_room(room.0, room.1);
        let evicted = roster.evict(now.elapsed(), room, |_, &mut slot| {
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
        if busy && (!roster.has_room(room.0, room.1) || roster.has_too_many_ready()) {
            (loads.evict_after, loads.relieved) = (now + CROWDED_PAUSE, loads.relieved && count > 0);
        }
        let has_evicted = !evicted.is_empty();
        evicted.into_iter().for_each(|(key, slot)| self.put_away(key, slot));
        if has_evicted && self.queues.len() < self.queues.capacity() / 8 {
            self.queues.shrink_to_fit();
        }
        // These follow once their transient messages, or an earlier review, are saved.
        for slot in unready {
            let _ = self.queues[slot].spill(&mut self.commons);
            self.queues[slot].charge(&mut self.commons);
            self.note_session(slot, self.queues[slot].is_starved());
        }
        let Sessions { roster, loads, .. } = &mut self.sessions;
        let is_crowded = (!roster.has_room(0, 0) || roster.has_too_many_ready()) && now < loads.evict_after;
        loads.evict_at = if is_crowded { Some(loads.evict_after) } else { roster.evict_at().map(Time::at) };
        loads.save_at = roster.save_at().map(Time::at);
    }

    fn put_away(&mut self, key: Arc<str>, slot: usize) {
        let Some(session) = self.sessions.residents.remove(&slot) else { return };
        self.sessions.review.expect(session.review);
        if let Some(consumer) = session.peer.zip(self.queues[slot].lull()) {
            self.sessions.dormant.insert(key, consumer);
        }
        self.unhost(slot);
    }
}
