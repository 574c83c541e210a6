//! Turns a manager's `sessions` table into settings, and a session's terms into its limits.

use std::sync::Arc;
use std::time::Duration;

use mq_routing::Sieve;
use mq_sdo::{Policy, Window};
use mq_sizing::Storage;

use super::settings::{QueueSettings, WhenFull};
use super::{ConfigError, file, queue};
use crate::format::{Manner, SessionWhenFull, Terms};

const DEFAULT_IDLE: Duration = Duration::from_secs(30);
const DEFAULT_EXPIRY: Duration = Duration::from_secs(30 * 24 * 3600);
const DEFAULT_MAX_SESSIONS: u64 = 2_000_000;
pub(super) const DEFAULT_MEMORY: u64 = 24 << 20;
const MIN_MEMORY: u64 = 256 << 10;
/// How long a temporary session or queue waits for a consumer that lost its connection.
pub(crate) const TEMPORARY_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(crate) struct SessionSettings {
    pub(crate) window: Window,
    /// Their share of the manager's memory: half for sessions, a quarter to find them, and a quarter to sort their
    /// messages.
    pub(crate) memory: u64,
    pub(crate) max_ready: Option<u64>,
    pub(crate) max_sessions: Option<u64>,
    /// This and the limits of `queue` are what a session gets unless it asks for less.
    pub(crate) expiry: Option<Duration>,
    pub(crate) queue: Arc<QueueSettings>,
}

impl SessionSettings {
    pub(crate) fn resident_bytes(&self) -> u64 {
        self.memory / 2
    }

    pub(crate) fn wave_bytes(&self) -> u64 {
        self.memory / 4
    }

    pub(crate) fn route_cache_bytes(&self) -> u64 {
        self.memory / 8
    }

    /// An empty sieve for so many routes, with room for as many again.
    pub(crate) fn sieve(&self, routes: u64) -> Sieve {
        Sieve::new(2 * routes.max(self.memory / 4096), self.memory / 8)
    }

    pub(crate) fn policy(&self) -> Policy {
        let mut policy = Policy::default();
        (policy.max_ready, policy.max_bytes, policy.window) =
            (self.max_ready, Some(self.resident_bytes()), self.window);
        policy
    }

    /// The settings of a session's queue.
    pub(crate) fn under(&self, terms: &Terms, is_temporary: bool) -> QueueSettings {
        let (limit_messages, limit_bytes) = self.limits(terms);
        QueueSettings {
            storage: if is_temporary { Storage::Memory } else { Storage::Hybrid },
            limit_messages,
            limit_bytes,
            when_full: terms.when_full.map_or(self.queue.when_full, when_full),
            // Its consumer cannot be given again what it still has.
            lease: self.queue.lease.filter(|_| terms.manner != Manner::Ordered),
            resends_first: terms.manner == Manner::Ordered,
            ..QueueSettings::clone(&self.queue)
        }
    }

    /// How long a session lasts with no consumer.
    pub(crate) fn lifetime(&self, terms: &Terms, is_temporary: bool) -> Option<Duration> {
        least(self.expiry(terms), is_temporary.then_some(TEMPORARY_GRACE))
    }

    /// A session's most messages and payload bytes.
    pub(crate) fn limits(&self, terms: &Terms) -> (Option<u64>, Option<u64>) {
        (
            least(stated(terms.max_messages), self.queue.limit_messages),
            least(stated(terms.max_bytes), self.queue.limit_bytes),
        )
    }

    pub(crate) fn expiry(&self, terms: &Terms) -> Option<Duration> {
        least(stated(terms.expiry_ms).map(Duration::from_millis), self.expiry)
    }
}

fn least<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}

fn stated(term: Option<u64>) -> Option<u64> {
    term.filter(|&term| term != u64::MAX)
}

/// A session's queue that refuses a message counts it as shed.
fn when_full(policy: SessionWhenFull) -> WhenFull {
    match policy {
        SessionWhenFull::DropOldest => WhenFull::DropOldest,
        SessionWhenFull::DropNewest => WhenFull::Refuse,
    }
}

pub(super) fn resolve(table: &file::Sessions, manager_memory: u64) -> Result<SessionSettings, ConfigError> {
    let window = match (table.idle_after, table.target_delay) {
        (Some(_), Some(_)) => {
            return Err(ConfigError::at(
                "target_delay",
                "this finds the window that idle_after fixes; remove one of the two",
            ));
        }
        (None, Some(target)) => Window::TargetDelay(target.0),
        (Some(idle), None) => idle.0.map_or(Window::Unlimited, Window::Fixed),
        (None, None) => Window::Fixed(DEFAULT_IDLE),
    };
    let memory = table.memory.map_or(DEFAULT_MEMORY.min(manager_memory / 8), |memory| memory.0.0);
    if !(MIN_MEMORY..=manager_memory / 2).contains(&memory) {
        return Err(ConfigError::at(
            "memory",
            "this is out of range; give from 256KiB to half of the manager's memory",
        ));
    }
    let delivery = file::Queue {
        max_messages: table.max_messages,
        max_bytes: table.max_bytes,
        when_full: Some(when_full(table.when_full.unwrap_or(SessionWhenFull::DropOldest))),
        in_flight: table.in_flight,
        max_attempts: table.max_attempts,
        backoff: table.backoff,
        lease: table.lease,
        ..file::Queue::default()
    };
    Ok(SessionSettings {
        window,
        memory,
        max_ready: table.max_ready.and_then(|limit| limit.0),
        max_sessions: table.max_sessions.map_or(Some(DEFAULT_MAX_SESSIONS), |limit| limit.0),
        expiry: table.expiry.map_or(Some(DEFAULT_EXPIRY), |limit| limit.0),
        queue: queue::resolve(&delivery, 0)?.into(),
    })
}
