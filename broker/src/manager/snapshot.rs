//! A copy of a manager's files for a backup, taken while it runs.

use super::Manager;
use super::io::{Job, StoreJob};

impl Manager {
    /// The files come out with the effects. Until [`Self::end_snapshot`], dead segments are removed and not recycled, so
    /// that those files stay as they are.
    pub(crate) fn begin_snapshot(&mut self) {
        (self.wants_snapshot, self.commons.segments.is_pinned) = (true, true);
    }

    pub(crate) fn end_snapshot(&mut self) {
        (self.wants_snapshot, self.commons.segments.is_pinned) = (false, false);
    }

    pub(super) fn advance_snapshot(&mut self) {
        if self.wants_snapshot && !self.commons.segments.is_recycling() {
            self.wants_snapshot = false;
            // Every checkpoint that the store can have by then lies at or before this.
            self.commons.effects.jobs.push(Job::Store(StoreJob::Snapshot(self.commons.journal.synced())));
        }
    }
}
