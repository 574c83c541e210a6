//! The accounts of those who forward to a manager. They are on disk, apart from those that have changed lately.

use std::collections::BTreeMap;

use mq_protocol::status::{OriginKey, OriginPage, OriginStatus};
use mq_protocol::{ErrorCode, Fault};

use super::Manager;
use super::io::{DiskFault, ReadJob};
use crate::format::{Ledger, StreamPosition};
use crate::stream::origin_status;

pub(crate) const ORIGINS_PAGE: usize = 512;

/// A page that awaits the store's part.
pub(super) type Gathered = BTreeMap<OriginKey, OriginStatus>;

impl Manager {
    /// Starts on a page, which comes out with the effects. What is in RAM is taken first, so that nothing can slip
    /// into the store unseen.
    pub(crate) fn list_origins(&mut self, after: Option<OriginKey>) {
        let mut gathered = Gathered::new();
        let open = self.queues.iter().flat_map(|(_, queue)| queue.intake.positions());
        let open = open.map(|position| (position, true));
        for (position, connected) in self.unsaved_positions().map(|position| (position, false)).chain(open) {
            let status = self.origin_status(position, connected);
            if let Some(status) =
                status.filter(|status| after.as_ref().is_none_or(|after| *after < status.key))
            {
                gathered.insert(status.key.clone(), status);
            }
            if gathered.len() > ORIGINS_PAGE + 1 {
                gathered.pop_last();
            }
        }
        self.origins = gathered;
        self.commons.read(ReadJob::Origins { after, limit: ORIGINS_PAGE + 1 });
    }

    pub(super) fn origins_read(&mut self, stored: Result<Vec<StreamPosition>, DiskFault>) {
        let mut gathered = std::mem::take(&mut self.origins);
        let page = stored.map(|stored| {
            for status in stored.iter().filter_map(|position| self.origin_status(position, false)) {
                gathered.entry(status.key.clone()).or_insert(status);
            }
            let mut page = OriginPage::default();
            page.next =
                gathered.keys().nth(ORIGINS_PAGE - 1).filter(|_| gathered.len() > ORIGINS_PAGE).cloned();
            page.origins = gathered.into_values().take(ORIGINS_PAGE).collect();
            page
        });
        let failed = |fault: DiskFault| Fault::new(ErrorCode::StorageFailed, fault.to_string());
        self.commons.effects.origins = Some(page.map_err(failed));
    }

    /// The older come first.
    fn unsaved_positions(&self) -> impl Iterator<Item = &StreamPosition> {
        self.checkpoints.positions().chain(self.commons.positions.iter())
    }

    /// The forwarder that last used a name for a queue, given the store's.
    pub(super) fn namesake(
        &self,
        slot: usize,
        origin: &str,
        stored: Option<StreamPosition>,
    ) -> Option<StreamPosition> {
        let queue = &self.queues[slot];
        let is_alike = |ledger: &Ledger| ledger.origin == origin && ledger.queue == *queue.name;
        let known = stored.iter().chain(self.unsaved_positions()).chain(queue.intake.positions());
        known.filter(|own| own.ledger.as_deref().is_some_and(is_alike)).max_by_key(|own| own.touched).cloned()
    }

    fn origin_status(&self, position: &StreamPosition, connected: bool) -> Option<OriginStatus> {
        origin_status(position, &self.commons.settings.name, connected, self.commons.now)
    }
}
