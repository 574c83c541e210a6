//! Has the next messages for the sessions at hand, reading them back if they have left RAM.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::format::EntryId;
use crate::manager::commons::{Commons, Obstacle};
use crate::manager::io::{Body, DiskFault, ReadJob};
use crate::manager::queue::Queue;

const MAX_MESSAGES: usize = 512;
const MAX_BYTES: usize = 256 << 10;

#[derive(Debug, Default)]
pub(crate) struct Tray {
    messages: VecDeque<(EntryId, Bytes)>,
    /// The least id that it has not had.
    pub(super) next: EntryId,
    reading: bool,
}

impl Tray {
    /// The next message's id, unless there is none that can be read now.
    pub(super) fn peek(
        &mut self,
        queue: &mut Queue,
        commons: &mut Commons,
    ) -> Result<Option<EntryId>, Obstacle> {
        if self.messages.is_empty() && !self.reading {
            if !queue.reach_from(self.next, commons) {
                return Err(Obstacle::Busy);
            }
            self.refill(queue, commons);
        }
        match self.messages.front() {
            None if self.reading => Err(Obstacle::Busy),
            next => Ok(next.map(|(id, _)| *id)),
        }
    }

    pub(super) fn take(&mut self) -> Option<Bytes> {
        self.messages.pop_front().map(|(_, body)| body)
    }

    /// Takes the next messages from the topics' queue, or asks for them.
    fn refill(&mut self, queue: &mut Queue, commons: &mut Commons) {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for entry in queue.contents.backlog().loaded_from(self.next).take(MAX_MESSAGES) {
            let row = entry.row;
            match &entry.body {
                _ if bytes >= MAX_BYTES => break,
                Some(body) if rows.is_empty() => self.push(row.id, body.clone()),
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
                Ok(body) => self.push(id, body),
                Err(fault @ DiskFault::Damaged(_)) if queue.contents.entry(id).is_some() => {
                    queue.unreadable(id, &fault, commons)
                }
                Err(fault) => return queue.postpone_reads(&fault, commons),
            }
        }
    }

    fn push(&mut self, id: EntryId, body: Bytes) {
        self.messages.push_back((id, body));
        self.next = EntryId(id.0 + 1);
    }
}
