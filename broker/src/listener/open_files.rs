//! Keeps connections from taking the file descriptors that the logs need.

use rustix::process::{Resource, getrlimit};

use crate::config::{Config, Protocol};

/// For the program itself, and for each manager's log, store and readers.
const FOR_THE_PROGRAM: u64 = 32;
const FOR_A_MANAGER: u64 = 32;
/// So many clients are let in however few descriptors there are.
const FEWEST_CLIENTS: u64 = 16;
/// They are apart from `max_connections`, so that an operator can reach a broker that is full.
const HTTP_CONNECTIONS: (u64, u64) = (4, 256);
/// So many of a listener's connections past the limit are told why they are turned away. More are only closed.
const TURNED_AWAY: (u64, u64) = (1, 64);
/// Each of those two kinds has at most this part of the descriptors for connections.
const PARTS: u64 = 4;

/// Divides what the process's limit leaves at the moment. An application or an operator may raise it later.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reserve {
    /// Those that are for no connection of a listener's.
    own: u64,
    listeners: u64,
    has_http: bool,
}

impl Reserve {
    pub(crate) fn of(config: &Config) -> Self {
        let managers = config.managers.iter().map(|manager| FOR_A_MANAGER + manager.channels.len() as u64);
        let listeners = config.listeners.len() as u64;
        Self {
            own: FOR_THE_PROGRAM + listeners + managers.sum::<u64>(),
            listeners,
            has_http: config.listeners.keys().any(|listener| listener.protocol == Protocol::Http),
        }
    }

    /// How many native and MQTT connections there may be.
    pub(crate) fn clients(self) -> u64 {
        let spare = self.spare();
        let others = u64::from(self.has_http) * http(spare) + self.listeners * self.turned_away_of(spare);
        spare.saturating_sub(others).max(FEWEST_CLIENTS)
    }

    pub(super) fn http(self) -> usize {
        http(self.spare()) as usize
    }

    pub(super) fn turned_away(self) -> usize {
        self.turned_away_of(self.spare()) as usize
    }

    fn turned_away_of(self, spare: u64) -> u64 {
        (spare / PARTS / self.listeners.max(1)).clamp(TURNED_AWAY.0, TURNED_AWAY.1)
    }

    fn spare(self) -> u64 {
        getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).saturating_sub(self.own)
    }
}

fn http(spare: u64) -> u64 {
    (spare / PARTS).clamp(HTTP_CONNECTIONS.0, HTTP_CONNECTIONS.1)
}
