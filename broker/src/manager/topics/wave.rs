//! Messages that go round the named sessions together.
//!
//! Taken one at a time, messages would visit the store at random, and each would cost a page. A wave is indexed by
//! its probes instead, so that routes and sessions can be walked in the store's own order, and each session can pick
//! out all that may be for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mq_protocol::Descriptor;
use mq_routing::Key;

use crate::format::Row;

/// A message's place in its wave.
pub(super) type Place = usize;

/// About what a letter's candidate takes while it waits to be called.
const CANDIDATE_BYTES: usize = 64;

/// A message without its payload.
#[derive(Debug)]
pub(super) struct Letter {
    /// As the topics' queue has it.
    pub(super) row: Row,
    pub(super) is_wanted: bool,
    descriptor_end: u32,
}

#[derive(Debug, Default)]
pub(super) struct Wave {
    pub(super) letters: Vec<Letter>,
    descriptors: Vec<u8>,
    /// In order, once it is sealed.
    probes: Vec<(Key, Place)>,
    /// The messages that are for one session alone.
    pub(super) addressed: BTreeMap<Arc<str>, Vec<Place>>,
}

impl Wave {
    pub(super) fn push(&mut self, row: Row, message: &[u8], probes: &[Key], is_wanted: bool) {
        self.descriptors
            .extend_from_slice(&message[..message.len().saturating_sub(row.payload_bytes as usize)]);
        self.probes.extend(probes.iter().map(|&probe| (probe, self.letters.len())));
        self.letters.push(Letter { row, is_wanted, descriptor_end: self.descriptors.len() as u32 });
    }

    /// Its RAM, with what the search for its sessions will take.
    pub(super) fn bytes(&self) -> u64 {
        let letters = self.letters.len() * (size_of::<Letter>() + CANDIDATE_BYTES);
        let probes = self.probes.len() * (size_of::<(Key, Place)>() + size_of::<Key>());
        (letters + self.descriptors.len() + probes) as u64
    }

    /// Takes no more messages. Gives the widest probe of each group, in descending order.
    pub(super) fn seal(&mut self) -> Vec<Key> {
        self.probes.sort_unstable();
        self.probes.shrink_to_fit();
        self.letters.shrink_to_fit();
        self.descriptors.shrink_to_fit();
        let groups = self.probes.chunk_by(|(one, _), (other, _)| one.group == other.group);
        groups.rev().filter_map(|group| group.last().map(|(widest, _)| *widest)).collect()
    }

    pub(super) fn descriptor(&self, place: Place) -> Option<Descriptor<'_>> {
        let start = place.checked_sub(1).map_or(0, |before| self.letters[before].descriptor_end);
        Descriptor::of(&self.descriptors[start as usize..self.letters[place].descriptor_end as usize]).ok()
    }

    /// The messages whose probes find a route that is filed under any of these keys.
    pub(super) fn candidates(&self, filings: impl Iterator<Item = Key>) -> BTreeSet<Place> {
        let mut places = BTreeSet::new();
        for filing in filings {
            let from = &self.probes[self.probes.partition_point(|(probe, _)| *probe < filing)..];
            places.extend(
                from.iter().take_while(|(probe, _)| probe.group == filing.group).map(|(_, place)| place),
            );
        }
        places
    }
}
