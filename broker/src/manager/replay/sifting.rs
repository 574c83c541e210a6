//! Walks all that a recovered manager holds, in bounded RAM.

use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use super::Replay;
use crate::format::{Change, EntryId, Fate, IdRun, SavedHeld, session_key, session_name};
use crate::manager::io::{DiskFault, KeyRange};

const SESSIONS_AT_ONCE: usize = 256;

type Flow = Result<ControlFlow<()>, DiskFault>;

impl Replay {
    /// Shows `check` the messages of one queue, or of all queues and sessions, each one's in order. It counts
    /// those as lost that it finds damaged.
    pub(crate) fn sift(
        &mut self,
        only: Option<&str>,
        mut check: impl FnMut(&str, &SavedHeld) -> Flow,
    ) -> Result<(), DiskFault> {
        let mut names: Vec<_> = self.manager.names.keys().cloned().collect();
        names.retain(|name| only.is_none_or(|only| only == &**name));
        let in_ram: Vec<_> = names.iter().filter(|name| session_name(name).is_some()).cloned().collect();
        let mut start = only.is_none().then(|| Bound::Included(session_key("")));
        loop {
            for name in &names {
                if self.sift_one(name, &mut check)?.is_break() {
                    return Ok(());
                }
            }
            let Some(from) = start.take() else { return Ok(()) };
            let listing =
                self.source.list_sessions(&KeyRange { start: from, last: None, limit: SESSIONS_AT_ONCE })?;
            start = listing
                .sessions
                .last()
                .filter(|_| listing.has_more)
                .map(|(key, _)| Bound::Excluded(key.clone()));
            names = listing.sessions.into_iter().map(|(key, _)| key).collect();
            names.retain(|key| in_ram.binary_search(key).is_err());
        }
    }

    fn sift_one(&mut self, name: &Arc<str>, check: &mut impl FnMut(&str, &SavedHeld) -> Flow) -> Flow {
        let slot = self.manager.names.get(name).copied().map_or_else(|| self.touch(name), Ok)?;
        let contents = &self.manager.queues[slot].contents;
        let (mut held, keys) = (contents.saved_held(), contents.backlog().keys());
        for key in keys.into_iter().map(Some).chain([None]) {
            for message in self.stretch(slot, key, &mut held)? {
                match check(name, &message) {
                    Ok(ControlFlow::Continue(())) => {}
                    Err(fault @ DiskFault::Damaged(_)) => {
                        let ids = [IdRun { first: message.row.id, count: 1 }];
                        self.changed(name, &Change::Settled(Fate::Lost), &ids)?;
                        self.manager.queues[slot].report_lost(
                            &message.row,
                            &fault,
                            &mut self.manager.commons,
                        );
                    }
                    over => return over,
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// A page's messages with the held ones that come before its last, or with no page, all the held ones.
    fn stretch(
        &self,
        slot: usize,
        page: Option<EntryId>,
        held: &mut Vec<SavedHeld>,
    ) -> Result<Vec<SavedHeld>, DiskFault> {
        let (Some(key), queue) = (page, &self.manager.queues[slot]) else { return Ok(std::mem::take(held)) };
        let rows =
            queue.contents.backlog().rows(key).map_or_else(|| self.source.page(&queue.name, key), Ok)?;
        let before = held.partition_point(|held| rows.last().is_some_and(|last| held.row.id < last.id));
        let mut stretch: Vec<_> = rows.into_iter().map(SavedHeld::new).chain(held.drain(..before)).collect();
        stretch.sort_by_key(|message| message.row.id);
        Ok(stretch)
    }
}
