//! Keeps connections from taking the file descriptors that the logs need.

use rustix::process::{Resource, getrlimit};

use super::accept::MAX_TURNED_AWAY;
use super::http;
use crate::config::{Config, Protocol};

/// For the program itself, and for each manager's log, store and readers.
const FOR_THE_PROGRAM: u64 = 32;
const FOR_A_MANAGER: u64 = 32;
/// So many connections are let in however few descriptors there are.
const FEWEST: u64 = 16;

/// How many descriptors are not for clients.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reserve(u64);

impl Reserve {
    pub(crate) fn of(config: &Config) -> Self {
        let has_http = config.listeners.keys().any(|listener| listener.protocol == Protocol::Http);
        let sockets = config.listeners.len() * (1 + MAX_TURNED_AWAY)
            + usize::from(has_http) * http::MAX_CONNECTIONS
            + config.managers.iter().map(|manager| manager.channels.len()).sum::<usize>();
        Self(FOR_THE_PROGRAM + FOR_A_MANAGER * config.managers.len() as u64 + sockets as u64)
    }

    /// What the process's limit leaves now. An application or an operator may raise it later.
    pub(crate) fn connections(self) -> u64 {
        getrlimit(Resource::Nofile).current.map_or(u64::MAX, |limit| limit.saturating_sub(self.0).max(FEWEST))
    }
}
