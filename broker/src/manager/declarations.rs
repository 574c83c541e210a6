//! Which queues a manager has, and with which settings. Those may change while it runs.

use std::sync::Arc;

use mq_protocol::{ErrorCode, Fault, TOPICS};
use mq_sizing::Storage;

use super::Manager;
use super::queue::{Queue, Role};
use super::shedding::Meter;
use crate::config::{AutoSizing, ManagerSettings, QueueSettings};
use crate::format::is_temporary;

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
