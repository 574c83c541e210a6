//! A walk through the store's table of routes, for the sessions that may want a wave's messages.

use std::sync::Arc;

use mq_routing::Key;

use crate::manager::commons::Obstacle;
use crate::manager::io::{RouteCursor, RoutePage};

const GROUPS_AT_ONCE: usize = 1024;
/// What a name takes beyond its text.
const NAME_BYTES: u64 = 40;

#[derive(Debug, Default)]
pub(super) struct Search {
    /// What is left to look up, the last first, and how far that one has come.
    probes: Vec<Key>,
    after: Option<(u64, Arc<str>)>,
    found: Vec<Arc<str>>,
    found_bytes: u64,
    /// Whether somebody waits for more to be found.
    is_wanted: bool,
}

impl Search {
    /// Gives it one probe for each group, in descending order.
    pub(super) fn look_up(&mut self, probes: Vec<Key>) {
        self.probes = probes;
    }

    pub(super) fn add<'a>(&mut self, sessions: impl Iterator<Item = &'a Arc<str>>) {
        for key in sessions {
            self.found_bytes += NAME_BYTES + key.len() as u64;
            self.found.push(key.clone());
        }
    }

    /// The next sessions in the order of their names, once there are so many bytes of them or no more to find.
    /// None means that the search is over.
    pub(super) fn take(&mut self, bytes: u64) -> Result<Vec<Arc<str>>, Obstacle> {
        self.is_wanted = !self.probes.is_empty() && self.found_bytes < bytes;
        if self.is_wanted {
            return Err(Obstacle::Busy);
        }
        let mut found = std::mem::take(&mut self.found);
        found.sort_unstable();
        found.dedup();
        self.found_bytes = 0;
        self.probes.shrink_to_fit();
        Ok(found)
    }

    /// What to read next, if anything.
    pub(super) fn cursors(&self) -> Vec<RouteCursor> {
        let mut after = self.after.clone();
        let probes = self.probes.iter().rev().take(if self.is_wanted { GROUPS_AT_ONCE } else { 0 });
        probes.map(|probe| RouteCursor { group: probe.group, after: after.take() }).collect()
    }

    /// Takes the answers to the first of those cursors.
    pub(super) fn read(&mut self, pages: &[RoutePage]) {
        self.is_wanted = false;
        for page in pages {
            let Some(&probe) = self.probes.last() else { break };
            self.add(page.find(probe));
            self.after = page.goes_on(probe).cloned();
            if self.after.is_some() {
                break;
            }
            self.probes.pop();
        }
    }

    pub(super) fn groups_left(&self) -> u64 {
        self.probes.len() as u64
    }
}
