//! Which queues a manager has, and with which settings. Those may change while it runs.

use std::sync::Arc;

use mq_protocol::{Address, ErrorCode, Fault, TOPICS};
use mq_sizing::Storage;

use super::Manager;
use super::queue::{Queue, Role};
use crate::config::{AutoSizing, ManagerSettings, QueueSettings};
use crate::format::is_temporary;
use crate::measuring::Meter;

/// Past so many messages that wait to be offered to sessions, publishers wait too.
const MAX_UNPOSTED: u64 = 1 << 20;
/// Sessions that are further behind than this would not find their messages still cached.
const CACHED_UNPOSTED: u64 = 2048;

impl Manager {
    /// Takes up settings that differ in their queues, routes and pools. No message is touched.
    pub(crate) fn reconfigure(&mut self, settings: Arc<ManagerSettings>) {
        let before = std::mem::replace(&mut self.commons.settings, settings.clone());
        self.host_declared();
        self.regroup(&before.pools);
        self.commons.budget.replan(&settings);
        let lasting =
            self.queues.iter().filter(|(_, queue)| queue.role == Role::Queue && !queue.is_temporary());
        let slots: Vec<_> = lasting.map(|(slot, _)| slot).collect();
        for &slot in &slots {
            let own = self.settings_for(&self.queues[slot].name);
            self.queues[slot].adopt(own, &mut self.commons);
        }
        for slot in slots {
            let queue = &mut self.queues[slot];
            if let Some(auto) = queue.settings.auto.clone() {
                queue.reserve_plan(&auto, &mut self.commons);
            }
            if !settings.auto_create && !settings.queues.contains_key(&*queue.name) {
                let text = format!("{}: the queue is no longer declared", queue.address(&self.commons));
                let streams: Vec<_> = queue.intake.peers().collect();
                streams
                    .into_iter()
                    .for_each(|peer| self.dismiss(peer, Fault::new(ErrorCode::NoSuchQueue, text.clone())));
            }
            self.agenda.activate(slot);
        }
        // A publisher may wait for a queue that its topic no longer leads to.
        self.agenda.activate(self.topics.slot);
    }

    pub(super) fn host_declared(&mut self) {
        self.commons.slots =
            self.commons.settings.clone().queues.keys().map(|name| self.host(name)).collect();
    }

    fn settings_for(&self, name: &str) -> QueueSettings {
        let usual = QueueSettings::default();
        match self.commons.settings.queues.get(name) {
            Some(declared) => declared.clone(),
            None if name == TOPICS => {
                QueueSettings { limit_messages: Some(MAX_UNPOSTED), ram_messages: CACHED_UNPOSTED, ..usual }
            }
            None if is_temporary(name) => QueueSettings { storage: Storage::Memory, ..usual },
            None => QueueSettings { auto: Some(Arc::new(AutoSizing::on_first_use())), ..usual },
        }
    }

    /// The queue at an address, which is created if that is allowed.
    pub(super) fn find_queue(&mut self, address: &str, to_consume: bool) -> Result<usize, Fault> {
        let (address, settings) = (parse_address(address)?, &self.commons.settings);
        let refuse = |code, cause: &str| Err(self.queue_fault(address.queue, code, cause));
        let found = self.names.get(address.queue).copied();
        let welcome = match found {
            _ if address.is_topics() => !to_consume,
            _ if address.is_temporary() => found.is_some() || to_consume,
            // A queue that has left the configuration can still be drained.
            Some(slot) if to_consume => settings.auto_create || self.is_listed(&self.queues[slot]),
            _ => settings.auto_create || settings.queues.contains_key(address.queue),
        };
        if !welcome {
            let fix = if address.is_topics() {
                "open a session to subscribe to topics"
            } else if address.is_temporary() {
                "its consumer must create it first"
            } else {
                "check the name, or declare it in the configuration"
            };
            return refuse(ErrorCode::NoSuchQueue, &format!("there is no such queue; {fix}"));
        }
        if let Some(failure) = &self.commons.failure
            && found.map_or(!address.is_temporary(), |slot| self.queues[slot].is_durable())
        {
            return refuse(ErrorCode::StorageFailed, failure);
        }
        if let Some(cause) = self.lacks_queues().filter(|_| found.is_none()) {
            return refuse(ErrorCode::LimitReached, cause);
        }
        Ok(self.host(address.queue))
    }

    pub(super) fn queue_fault(&self, queue: &str, code: ErrorCode, cause: &str) -> Fault {
        Fault::new(code, format!("{queue}@{}: {cause}", self.commons.settings.name))
    }

    /// Whether a queue that is not there would be made on first use.
    pub(super) fn may_create_queue(&self) -> bool {
        self.commons.settings.auto_create && self.commons.failure.is_none() && self.lacks_queues().is_none()
    }

    /// Why the manager makes no more queues, if it does not.
    fn lacks_queues(&self) -> Option<&'static str> {
        let is_at_cap = self.commons.settings.max_queues.is_some_and(|max| self.named_queues() >= max);
        let cause = "the manager has max_queues queues; use one of them, or raise that";
        self.lacks_handles().or(is_at_cap.then_some(cause))
    }

    /// How many queues there are that clients can name.
    pub(super) fn named_queues(&self) -> u64 {
        (self.queues.len() - self.sessions.residents.len() - 1) as u64
    }

    /// The queue of this name, created with its settings if it is new.
    pub(super) fn host(&mut self, name: &str) -> usize {
        if let Some(&slot) = self.names.get(name) {
            return slot;
        }
        let mut queue = Queue::new(name.into(), self.settings_for(name).into());
        if queue.role == Role::Queue && !queue.is_temporary() {
            queue.meter = Some(Box::new(Meter::new(self.commons.budget.measures.grant())));
        }
        self.names.insert(queue.name.clone(), self.queues.vacant_key());
        self.queues.insert(queue)
    }

    /// Whether a queue was deleted, and nobody has declared or used it since.
    pub(super) fn is_gone(&self, queue: &Queue) -> bool {
        queue.contents.is_deleted()
            && !self.commons.settings.queues.contains_key(&*queue.name)
            && queue.peers().is_empty()
    }

    /// Takes a queue that the store has forgotten out of RAM too, if it is still gone.
    pub(super) fn bury(&mut self, name: &str) {
        let is_needless =
            |queue: &Queue| self.is_gone(queue) && !queue.contents.is_changed() && !queue.is_reading();
        if let Some(&slot) = self.names.get(name).filter(|&&slot| is_needless(&self.queues[slot])) {
            self.unhost(slot);
        }
    }

    /// Takes a queue out of RAM.
    pub(super) fn unhost(&mut self, slot: usize) {
        let queue = self.queues.remove(slot);
        self.names.remove(&queue.name);
        self.agenda.forget(slot);
        self.parking.remove(&slot);
        self.owners.remove(&slot);
        self.checkpoints.changed_queues.remove(&slot);
        queue.discharge(&mut self.commons);
    }
}

pub(super) fn parse_address(address: &str) -> Result<Address<'_>, Fault> {
    Address::parse(address).map_err(|error| Fault::new(ErrorCode::BadName, error.to_string()))
}
