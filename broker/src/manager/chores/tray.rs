//! Has a chore's next messages at hand, reading those that are in the log alone.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{Chore, STEP};
use crate::format::EntryId;
use crate::manager::Manager;
use crate::manager::commons::Obstacle;
use crate::manager::io::{Body, DiskFault, ReadJob};
use crate::manager::queue::Sighting;

const MAX_BYTES: usize = 256 << 10;

/// Each message with its body, once that is read.
#[derive(Debug, Default)]
pub(super) struct Tray(VecDeque<(EntryId, Option<Result<Bytes, DiskFault>>)>);

impl Tray {
    /// Takes the bodies that were asked for, in that order.
    pub(super) fn fill_in(&mut self, bodies: Vec<Body>) {
        let unread = self.0.iter_mut().filter(|(_, body)| body.is_none());
        unread.zip(bodies).for_each(|((_, place), (_, body))| *place = Some(body));
    }

    pub(super) fn pop(&mut self) {
        self.0.pop_front();
    }
}

impl Manager {
    /// The first message that is still there and can be read. It stays first until it is [popped](Tray::pop).
    pub(super) fn next_with_body(
        &mut self,
        chore: &mut Chore,
        slot: usize,
        wanted: usize,
    ) -> Result<Option<(Sighting, Bytes)>, Obstacle> {
        loop {
            if chore.tray.0.is_empty() {
                self.refill(chore, slot, wanted)?;
            }
            let Some((id, body)) = chore.tray.0.front() else { return Ok(None) };
            let body = body.clone().ok_or(Obstacle::Busy)?;
            match (self.queues[slot].sight(*id, &mut self.commons)?, body) {
                (Some(sighting), Ok(body)) => return Ok(Some((sighting, body))),
                // Delivery is what counts it as lost.
                (Some(_), Err(fault)) => chore.skip(|| fault.to_string()),
                (None, _) => {}
            }
            chore.tray.pop();
        }
    }

    fn refill(&mut self, chore: &mut Chore, slot: usize, wanted: usize) -> Result<(), Obstacle> {
        let (mut rows, mut bytes, mut outcome) = (Vec::new(), 0, Ok(()));
        while chore.tray.0.len() < wanted.min(STEP) && bytes < MAX_BYTES {
            let before = chore.walk;
            let found = self.queues[slot].walk(&mut chore.walk, &mut self.commons);
            let Ok(Some((row, body))) = found.inspect_err(|&obstacle| outcome = Err(obstacle)) else { break };
            if body.is_none() && self.commons.journal.synced() <= row.position {
                self.commons.journal.gate();
                (chore.walk, outcome) = (before, Err(Obstacle::Busy));
                break;
            }
            rows.extend(body.is_none().then_some((row.id, row.position)));
            chore.tray.0.push_back((row.id, body.map(Ok)));
            bytes += row.bytes as usize;
        }
        if !rows.is_empty() {
            self.commons.read(ReadJob::Chore { chore: chore.id, rows });
        }
        if chore.tray.0.is_empty() { outcome } else { Ok(()) }
    }
}
