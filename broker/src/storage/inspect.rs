//! Reads all that a recovered manager holds, and repairs what cannot be read.

use std::ops::ControlFlow;

use bytes::Bytes;
use mq_log::{Found, Position};

use super::jobs::{pack, read_body};
use super::recovery::{Recovered, is_set_aside, log_fault};
use crate::format::SavedHeld;
use crate::manager::Manager;
use crate::manager::io::DiskFault;

impl Recovered {
    pub(crate) fn manager(&self) -> &Manager {
        &self.replay.manager
    }

    /// The names of the files that hold damage which was set aside.
    pub(crate) fn files_set_aside(&self) -> Vec<String> {
        let mut names = self.reader.directory().list().unwrap_or_default();
        names.retain(|name| is_set_aside(name));
        names.sort();
        names
    }

    /// Reads the messages of one queue or of all, each queue's in the order of delivery. A damaged one is
    /// counted as lost.
    pub(crate) fn each_message(
        &mut self,
        only: Option<&str>,
        mut visit: impl FnMut(&str, &SavedHeld, Bytes) -> ControlFlow<()>,
    ) -> Result<(), DiskFault> {
        let (reader, mut record) = (&self.reader, Vec::new());
        self.replay.sift(only, |queue, held| {
            read_body(reader, held.row.id, held.row.position, &mut record)
                .map(|body| visit(queue, held, body))
        })
    }

    /// Checks every record, whether or not it is still needed, and every message that the index names.
    pub(crate) fn verify(&mut self) -> Result<(), DiskFault> {
        // Recovery has read the rest.
        let mut scan = self.reader.scan(Position::ZERO, self.replayed.start).map_err(log_fault)?;
        while let Some(found) = scan.advance().map_err(log_fault)? {
            if let Found::Damage(damage) = found {
                self.note(&damage);
            }
        }
        self.each_message(None, |_, _, _| ControlFlow::Continue(()))
    }

    /// Saves what [`Self::verify`] wrote off, and rewrites the damaged segments with their live records alone.
    /// The originals stay, set aside.
    pub(crate) fn repair(&mut self) -> Result<(), DiskFault> {
        if self.manager().damage().count == 0 {
            return Ok(());
        }
        self.manager().store_state()?;
        // Only a segment that the checkpoint has left behind can be rewritten.
        let Some(mut batch) = self.replay.close_segment() else { return Ok(()) };
        while self.writer.last_segment() < batch.end().segment() {
            self.writer.extend()?;
        }
        self.writer.write(&mut batch)?;
        self.checkpoint(batch.end())?;
        self.manager().store_state()?;
        for &segment in &self.replay.manager.damage().segments {
            match self.replay.needs_segment(segment) {
                true => drop(pack(&self.reader, &self.store, segment)?),
                false => self.writer.remove(segment)?,
            }
        }
        self.reader.directory().sync().map_err(|error| DiskFault::Fatal(error.to_string()))
    }
}
