//! Has the next messages for the sessions at hand, reading them back if they have left RAM.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::format::EntryId;
use crate::manager::commons::Commons;
use crate::manager::io::{Body, DiskFault, ReadJob};
use crate::manager::queue::Queue;

/// Their sessions are loaded together, so more messages mean fewer trips to the store.
const MAX_MESSAGES: usize = 512;
const MAX_BYTES: usize = 256 << 10;

#[derive(Debug, Default)]
pub(crate) struct Tray {
    pub(super) messages: VecDeque<(EntryId, Bytes)>,
    /// The least id that it has not had.
    next: EntryId,
    reading: bool,
}

impl Tray {
    /// Takes the next messages from the topics' queue, or asks for them.
    pub(super) fn refill(&mut self, queue: &mut Queue, commons: &mut Commons) {
        if self.reading || !queue.reach_from(self.next, commons) {
            return;
        }
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for entry in queue.contents.backlog().loaded_from(self.next).take(MAX_MESSAGES) {
            let row = entry.row;
            match &entry.body {
                _ if bytes >= MAX_BYTES => break,
                Some(body) if rows.is_empty() => self.push(row.id, body.clone(), commons),
                None if row.position < commons.journal.synced() => rows.push((row.id, row.position)),
                _ => break,
            }
            bytes += row.bytes as usize;
        }
        if !rows.is_empty() && queue.may_read(commons) {
            self.reading = true;
            commons.read(ReadJob::Bodies { queue: queue.name.clone(), consumer: None, rows });
        }
    }

    pub(crate) fn fetched(&mut self, bodies: Vec<Body>, queue: &mut Queue, commons: &mut Commons) {
        self.reading = false;
        for (id, body) in bodies {
            match body {
                Ok(body) => self.push(id, body, commons),
                Err(fault @ DiskFault::Damaged(_)) if queue.contents.entry(id).is_some() => {
                    queue.unreadable(id, &fault, commons)
                }
                Err(fault) => return queue.postpone_reads(&fault, commons),
            }
        }
    }

    fn push(&mut self, id: EntryId, body: Bytes, commons: &Commons) {
        self.messages.push_back((id, commons.budget.memory.share(body)));
        self.next = EntryId(id.0 + 1);
    }
}
