//! Asks the store for the sessions that are wanted, in batches.

use std::collections::VecDeque;
use std::sync::Arc;

use super::residence::HOSTED_BYTES;
use super::session::Session;
use super::{Errand, Sessions};
use crate::format::{SavedSession, is_temporary};
use crate::manager::Manager;
use crate::manager::commons::Obstacle;
use crate::manager::io::{DiskFault, ReadJob, SessionRead};

pub(super) const MAX_LOADED_AT_ONCE: u64 = 512;

#[derive(Debug, Default)]
pub(super) struct Loads {
    /// The sessions that clients wait for, and those that only messages and reviews do.
    for_clients: VecDeque<Arc<str>>,
    for_visits: VecDeque<Arc<str>>,
    reading: bool,
    pub(super) restores: u64,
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

    pub(super) fn visits(&self) -> u64 {
        self.for_visits.len() as u64
    }
}

impl Manager {
    pub(super) fn send_on_errand(&mut self, key: Arc<str>, errand: Errand) {
        self.sessions.errand_bytes += errand.bytes();
        let slot = match self.wake_session(&key) {
            Some(slot) => slot,
            None if is_temporary(&key) => self.host_session(&key, Session::absent()),
            None => return self.request_session(key, errand),
        };
        self.sessions.residents.entry(slot).and_modify(|session| session.errands.push_back(errand));
        self.agenda.activate(slot);
    }

    fn request_session(&mut self, key: Arc<str>, errand: Errand) {
        let is_client = !matches!(errand, Errand::Visit);
        let is_first = self.sessions.roster.request(key.clone(), errand);
        self.sessions.loads.line_up(key, is_first, is_client);
    }

    /// Asks for a named session unless it is in RAM. This does not count as a use.
    pub(super) fn visit(&mut self, key: &Arc<str>) {
        if self.sessions.roster.get(key).is_none() && !self.sessions.roster.is_loading(key) {
            self.request_session(key.clone(), Errand::Visit);
        }
    }

    /// Sees that the first of these sessions is in RAM. If it must be asked for, the others come with it.
    pub(in crate::manager) fn reach_sessions<'a>(
        &mut self,
        keys: impl Iterator<Item = &'a Arc<str>>,
    ) -> Result<(), Obstacle> {
        let (mut keys, roster) = (keys.peekable(), &self.sessions.roster);
        let Some(missing) = keys.peek().filter(|first| roster.get::<str>(first).is_none()) else {
            return Ok(());
        };
        if !roster.is_loading(missing) {
            keys.for_each(|key| self.visit(key));
        }
        Err(Obstacle::Busy)
    }

    /// How many sessions the next read would bring, and the most RAM that they would usually take.
    pub(super) fn next_load(&self) -> (u64, u64) {
        let loads = &self.sessions.loads;
        // While no checkpoint can be saved, whatever a visit changes would have to stay.
        let visits = if self.commons.store_fault.is_some() { 0 } else { loads.visits() };
        let most = (self.session_batch_bytes() / HOSTED_BYTES).clamp(1, MAX_LOADED_AT_ONCE);
        let count = (loads.for_clients.len() as u64 + visits).min(most);
        (count, count * HOSTED_BYTES)
    }

    /// The RAM of the sessions that are loaded, and then saved, together.
    pub(super) fn session_batch_bytes(&self) -> u64 {
        self.commons.settings.sessions.resident_bytes() / 4
    }

    pub(super) fn load_sessions(&mut self) {
        let (room, can_save) = (self.next_load(), self.commons.store_fault.is_none());
        let Sessions { loads, roster, crowding, .. } = &mut self.sessions;
        if room.0 > 0 && !loads.reading && crowding.admits(roster, room, can_save) {
            loads.reading = true;
            self.commons
                .read(ReadJob::Sessions(SessionRead::Sessions(loads.take(room.0 as usize, can_save))));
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
            if let Some(slot) = self.restore_session(key, saved)? {
                self.resume_session(slot);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_does_not_wait_with_a_visit_that_a_full_disk_holds_up() {
        let mut loads = Loads::default();
        ["@a", "@b"].into_iter().for_each(|key| loads.line_up(key.into(), true, false));
        loads.line_up("@b".into(), false, true);
        assert_eq!(loads.take(1, false), ["@b".into()]);
        assert_eq!((loads.for_clients.len(), loads.visits()), (0, 1));
    }
}
