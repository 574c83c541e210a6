//! When to take a checkpoint, what goes into it, and what it frees.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mq_log::Position;

use super::Manager;
use super::io::{DiskFault, Job, Saved, StoreJob};
use super::queue::Keep;
use super::sessions::Urge;
use crate::format::{Checkpoint, Meta, Retained, StreamKey, StreamPosition};
use crate::time::Time;

/// Recovery reads about this much of the log.
const SEGMENTS_APART: u32 = 2;
/// And one more for so many changed queues, or saving each of them would cost more than the log between.
const QUEUES_PER_SEGMENT: usize = 1000;
/// The pauses between checkpoints when disk is short, when one would free some, and when anything changed.
const WHEN_TIGHT: Duration = Duration::from_millis(50);
const WHEN_USEFUL: Duration = Duration::from_secs(1);
const WHEN_CHANGED: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Checkpoints {
    /// Taken, and not yet in the store. Each holds only what changed, so a failed one is tried until it succeeds.
    pending: Option<Arc<Checkpoint>>,
    saving: bool,
    retry_at: Time,
    pub(super) changed_queues: BTreeSet<usize>,
    /// Whether something changed that no queue knows of.
    pub(super) meta_changed: bool,
    /// That of the last one taken.
    pub(super) number: u64,
    last_time: Time,
    last_segment: u32,
    due: Option<Time>,
}

impl Checkpoints {
    /// A position that is on its way to the store.
    pub(super) fn position(&self, key: &StreamKey) -> Option<&Option<StreamPosition>> {
        self.pending.as_ref()?.positions.get(key)
    }

    pub(super) fn positions(&self) -> impl Iterator<Item = &StreamPosition> {
        self.pending.iter().flat_map(|checkpoint| checkpoint.positions.values().flatten())
    }

    pub(super) fn retained(&self) -> Option<&BTreeMap<Arc<str>, Option<Retained>>> {
        self.pending.as_ref().map(|checkpoint| &checkpoint.retained)
    }

    /// How many the store is known to have.
    pub(super) fn saved(&self) -> u64 {
        self.number - u64::from(self.pending.is_some())
    }

    pub(super) fn wake_at(&self) -> Option<Time> {
        if self.pending.is_some() { Some(self.retry_at) } else { self.due }
    }

    pub(super) fn is_saving(&self) -> bool {
        self.saving
    }
}

impl Manager {
    /// Whether the store has everything.
    pub(super) fn is_saved(&self) -> bool {
        let Checkpoints { pending, changed_queues, meta_changed, .. } = &self.checkpoints;
        pending.is_none()
            && changed_queues.is_empty()
            && !meta_changed
            && self.commons.positions.bytes() == 0
            && self.commons.retention.bytes() == 0
            && self.sessions_are_saved()
    }

    pub(super) fn advance_checkpoint(&mut self) {
        if self.checkpoints.pending.is_none() {
            self.checkpoints.due = self.checkpoint_due();
            if self.checkpoints.due.is_some_and(|due| due <= self.commons.now) {
                let position = self.commons.journal.boundary();
                self.begin_checkpoint(position);
            }
        }
        let Checkpoints { pending: Some(checkpoint), saving: saving @ false, retry_at, .. } =
            &mut self.checkpoints
        else {
            return;
        };
        // The store must never know more than the log.
        if checkpoint.meta.position <= self.commons.journal.synced() && *retry_at <= self.commons.now {
            *saving = true;
            self.commons.effects.jobs.push(Job::Store(StoreJob::Checkpoint(checkpoint.clone())));
        }
    }

    fn checkpoint_due(&self) -> Option<Time> {
        let (commons, last) = (&self.commons, self.checkpoints.last_time);
        let current = commons.journal.end().segment();
        let urge = self.session_urge();
        let apart = SEGMENTS_APART + (self.checkpoints.changed_queues.len() / QUEUES_PER_SEGMENT) as u32;
        if current >= self.checkpoints.last_segment + apart
            || commons.budget.index.wants_checkpoint()
            || urge == Urge::Now
            || (self.is_spilled() && !self.is_saved())
        {
            Some(last)
        } else if urge == Urge::Tight {
            Some(last + WHEN_TIGHT)
        } else if commons.segments.would_gain(current) {
            Some(last + if commons.segments.is_tight(current) { WHEN_TIGHT } else { WHEN_USEFUL })
        } else if let Urge::From(time) = urge {
            Some(time.clamp(last + WHEN_USEFUL, last + WHEN_CHANGED))
        } else {
            (!self.is_saved()).then_some(last + WHEN_CHANGED)
        }
    }

    /// Takes all that changed, given that it is the effect of the log up to this position. None may be pending.
    pub(crate) fn begin_checkpoint(&mut self, position: Position) -> Arc<Checkpoint> {
        let changed = std::mem::take(&mut self.checkpoints.changed_queues);
        let queues = changed
            .into_iter()
            .filter_map(|slot| self.queues.get_mut(slot)?.save(&mut self.commons))
            .collect();
        self.checkpoints.meta_changed = false;
        self.commons.budget.index.replace(self.commons.positions.bytes() + self.commons.retention.bytes(), 0);
        self.checkpoints.number += 1;
        let (sessions, session_totals, wants_sieve) = self.save_sessions();
        let meta = Meta {
            number: self.checkpoints.number,
            store_id: self.commons.store_id,
            position,
            next_sequence: self.commons.next_sequence,
            time: self.commons.now,
            wall_offset: self.wall_clock.offset,
            extensions: Vec::new(),
        };
        let checkpoint = Checkpoint {
            meta,
            queues,
            segments: self.commons.segments.save(),
            positions: self.commons.positions.save(),
            retained: self.commons.retention.save(),
            sessions,
            session_totals,
            shares: self.commons.save_shares(),
            wants_sieve,
        };
        self.checkpoints.pending.insert(Arc::new(checkpoint)).clone()
    }

    pub(crate) fn checkpoint_done(&mut self, result: Result<Saved, DiskFault>) {
        self.checkpoints.saving = false;
        match result {
            Ok(saved) => {
                if let Some(checkpoint) = self.checkpoints.pending.take() {
                    self.checkpoint_saved(&checkpoint, saved);
                }
            }
            Err(DiskFault::Fatal(why) | DiskFault::Damaged(why)) => self.fail(&why),
            Err(fault) => {
                if self.commons.store_fault.is_none() {
                    tracing::warn!("cannot save a checkpoint: {fault}; trying again every second");
                }
                self.commons.store_fault = Some(fault);
                self.checkpoints.retry_at = self.commons.now + RETRY;
            }
        }
    }

    /// Frees the RAM and disk that a saved checkpoint makes needless.
    fn checkpoint_saved(&mut self, checkpoint: &Checkpoint, saved: Saved) {
        let segment = checkpoint.meta.position.segment();
        (self.checkpoints.last_time, self.checkpoints.last_segment) = (self.commons.now, segment);
        self.commons.store_fault = None;
        self.commons.segments.saved(&checkpoint.segments, &saved.shared, segment, saved.store_bytes);
        self.sessions_saved(&saved.shrunk_groups, saved.sieve);
        checkpoint.queues.iter().filter(|own| own.queue.is_none()).for_each(|own| self.bury(&own.name));
        self.evict(Keep::Useful);
        if self.commons.budget.index.is_crowded() {
            self.evict(Keep::Nothing);
        }
        self.commons.budget.index.tidied();
    }

    fn evict(&mut self, keep: Keep) {
        let mut lighter = Vec::new();
        for (slot, queue) in &mut self.queues {
            let before = queue.contents.index_bytes();
            queue.contents.evict(keep);
            queue.charge(&mut self.commons);
            lighter.extend((queue.contents.index_bytes() < before).then_some(slot));
        }
        lighter.into_iter().for_each(|slot| self.note_session(slot, false));
    }
}
