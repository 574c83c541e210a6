//! Stopping: cleanly when asked, and in part when the disk has failed.

use mq_protocol::{ErrorCode, Fault};

use super::Manager;
use super::commons::Obstacle;
use super::queue::Failure;

/// How far a clean stop has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stopping {
    Spilling,
    Saving,
    Vouching,
}

impl Manager {
    /// Takes no more input. Receipts that await a sync still go out.
    pub(crate) fn stop(&mut self) {
        if self.stopping.is_none() {
            self.stopping = Some(Stopping::Spilling);
            for (slot, queue) in &mut self.queues {
                queue.interrupt(self.sessions.failure_of(slot, Failure::Interrupted), &mut self.commons);
                self.agenda.activate(slot);
            }
        }
    }

    pub(super) fn is_spilled(&self) -> bool {
        self.stopping == Some(Stopping::Saving)
    }

    pub(super) fn advance_stop(&mut self) {
        if self.stopping == Some(Stopping::Spilling) {
            let mut failures = Vec::new();
            for slot in self.queues.iter().map(|(slot, _)| slot).collect::<Vec<_>>() {
                let result = self.queues[slot].spill(&mut self.commons);
                self.queues[slot].charge(&mut self.commons);
                self.note_change(slot);
                match result {
                    Err(Obstacle::Busy) => return,
                    Err(Obstacle::Full(code)) => failures.push((slot, code)),
                    Ok(()) => {}
                }
            }
            for (slot, code) in failures {
                let queue = &self.queues[slot];
                self.unspilled += queue.contents.tally().unlogged;
                tracing::error!(queue = &*queue.name, "cannot save transient messages: {code}");
            }
            self.stopping = Some(Stopping::Saving);
        }
        if self.is_spilled() && self.is_saved() {
            self.commons.journal.vouch();
            self.stopping = Some(Stopping::Vouching);
        }
    }

    /// How the stop went, once it is over.
    pub(crate) fn stopped(&self) -> Option<Result<(), String>> {
        let (stopping, commons) = (self.stopping?, &self.commons);
        if let Some(failure) = &commons.failure {
            return Some(Err(failure.clone()));
        }
        let no_segment =
            commons.segments.refusal().filter(|_| commons.journal.end().segment() > commons.segments.last());
        if commons.journal.is_stuck() || no_segment.is_some() {
            return Some(Err(
                "the disk is full, so the last changes are not saved; stored messages are safe".to_owned(),
            ));
        }
        // Without the last checkpoint, the next start only has more of the log to read.
        let saved =
            stopping == Stopping::Vouching || (stopping == Stopping::Saving && commons.store_fault.is_some());
        let idle =
            commons.journal.is_drained() && !commons.segments.is_working() && !self.checkpoints.is_saving();
        (saved && idle).then(|| match self.unspilled {
            0 => Ok(()),
            count => {
                Err(format!("the log has no room for {count} transient message(s), so they are not saved"))
            }
        })
    }

    /// Writes nothing from now on, and ends all that needs the disk. Memory queues go on.
    pub(super) fn fail(&mut self, why: &str) {
        if self.commons.failure.is_some() {
            return;
        }
        let failure = format!("storage has failed: {why}; check the disk, then restart the broker");
        tracing::error!("{failure}");
        let fault = Fault::new(ErrorCode::StorageFailed, failure.clone());
        self.commons.failure = Some(failure);
        self.fail_sessions(&fault);
        let durable = self.queues.iter().filter(|(_, queue)| queue.is_durable());
        let mut peers: Vec<_> = durable.flat_map(|(_, queue)| queue.peers()).collect();
        peers.extend(self.commons.farewells.drain(..).map(|(_, peer)| peer));
        peers.into_iter().for_each(|peer| self.dismiss(peer, fault.clone()));
    }
}
