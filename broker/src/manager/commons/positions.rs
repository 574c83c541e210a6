//! The positions of streams, between their streams and the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::format::{Ledger, StreamKey, StreamPosition};
use crate::manager::io::Peer;

/// About what a key and a position take, without the runs of outcomes.
const POSITION_BYTES: u64 = 384;

#[derive(Debug, Default)]
pub(crate) struct Positions {
    /// The open streams, each of which holds its own position.
    pub(crate) owners: BTreeMap<Arc<StreamKey>, Peer>,
    /// What the next checkpoint must save. `None` retires a position.
    unsaved: BTreeMap<Arc<StreamKey>, Option<StreamPosition>>,
    bytes: u64,
}

impl Positions {
    /// Keeps a position for the next checkpoint.
    pub(crate) fn stash(&mut self, key: Arc<StreamKey>, position: Option<StreamPosition>) {
        let cost = |position: &Option<StreamPosition>| {
            let more = |position: &StreamPosition| {
                (position.runs() * StreamPosition::RUN_BYTES) as u64
                    + position.ledger.as_ref().map_or(0, |_| Ledger::BYTES)
            };
            POSITION_BYTES + position.as_ref().map_or(0, more)
        };
        self.bytes += cost(&position);
        self.bytes -= self.unsaved.insert(key, position).as_ref().map_or(0, cost);
    }

    pub(crate) fn unsaved(&self, key: &StreamKey) -> Option<&Option<StreamPosition>> {
        self.unsaved.get(key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &StreamPosition> {
        self.unsaved.values().flatten()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn save(&mut self) -> BTreeMap<Arc<StreamKey>, Option<StreamPosition>> {
        self.bytes = 0;
        std::mem::take(&mut self.unsaved)
    }
}
