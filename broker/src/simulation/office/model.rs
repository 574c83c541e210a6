//! What an operator's orders promise: a moved message is in one queue, a purged one in none, and an answer is durable.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use mq_log::disk::Directory;
use mq_protocol::Message;
use mq_protocol::status::QueueStatus;

use crate::config::ManagerSettings;
use crate::manager::chores::{Finding, Task};
use crate::simulation::model::payload;
use crate::simulation::tally::Tally;
use crate::storage::recover;
use crate::time::WallTime;

/// It alone is purged and deleted. Messages only move between the others.
pub(super) const BIN: &str = "bin";
pub(super) const QUEUES: [&str; 3] = ["a", "b", BIN];

#[derive(Default)]
pub(super) struct Model {
    pub(super) tally: Tally,
    /// The queue that each message was sent to.
    queues: Vec<&'static str>,
    /// Those that must be there.
    stored: BTreeSet<usize>,
    /// Those that must not.
    purged: BTreeSet<usize>,
    /// What the bin held for certain when the present order was given.
    binned: Vec<usize>,
    moved: u64,
    /// Unknown after an order that had no answer.
    is_paused: Option<bool>,
}

impl Model {
    pub(super) fn create(&mut self, queue: &'static str, bytes: usize) -> (Bytes, usize) {
        self.queues.push(queue);
        (Message::new(payload(self.queues.len() - 1, bytes)).encode().unwrap(), self.queues.len() - 1)
    }

    pub(super) fn answered(&mut self, number: usize, is_stored: bool) {
        // A receipt may come after the purge of its message.
        self.stored.extend((is_stored && self.queues[number] != UNSURE).then_some(number));
    }

    /// The stored messages that no order will remove.
    pub(super) fn kept(&self) -> Vec<usize> {
        self.stored.iter().copied().filter(|&number| self.queues[number] != BIN).collect()
    }

    pub(super) fn ordering(&mut self) {
        self.binned = self.stored.iter().copied().filter(|&number| self.queues[number] == BIN).collect();
    }

    /// An order is over, with its answer if that came.
    pub(super) fn ordered(&mut self, task: Task, finding: Option<Finding>) {
        let messages = finding.as_ref().map_or(0, |finding| finding.effect.messages);
        match task {
            Task::Pause | Task::Resume => self.is_paused = finding.map(|_| matches!(task, Task::Pause)),
            Task::Move { .. } | Task::Replay { .. } => {
                self.moved += messages;
                self.tally.note_many(
                    if let Task::Move { .. } = task { "messages moved" } else { "messages replayed" },
                    messages,
                );
            }
            Task::Purge | Task::Delete => {
                self.stored.retain(|&number| self.queues[number] != BIN);
                self.queues.iter_mut().filter(|queue| **queue == BIN).for_each(|queue| *queue = UNSURE);
                self.purged.extend(self.binned.drain(..).filter(|_| finding.is_some()));
                self.tally.note_many("messages purged", messages);
                self.tally
                    .note_many("queues deleted", (finding.is_some() && matches!(task, Task::Delete)).into());
            }
            Task::Browse { .. } => {
                let seen: Vec<_> = finding
                    .into_iter()
                    .flat_map(|finding| finding.seen)
                    .map(|(_, body)| number_of(body))
                    .collect();
                assert_eq!(
                    seen.iter().collect::<BTreeSet<_>>().len(),
                    seen.len(),
                    "a message is doubled in a page"
                );
            }
        }
    }

    pub(super) fn audit_start(&mut self, disk: Arc<dyn Directory>, settings: &Arc<ManagerSettings>) {
        let (found, queues) = contents(disk, settings, self.stored.iter());
        assert_eq!(found.intersection(&self.purged).next(), None, "a purged message is back");
        let moved: u64 = queues.iter().map(|queue| queue.books.moved).sum();
        assert!(moved >= self.moved, "{} were moved, and the books have {moved}", self.moved);
        let is_paused = queues.iter().any(|queue| queue.paused);
        assert_eq!(self.is_paused.unwrap_or(is_paused), is_paused, "a pause or its end is forgotten");
    }

    pub(super) fn audit_backup(
        &mut self,
        disk: Arc<dyn Directory>,
        settings: &Arc<ManagerSettings>,
        stored: &[usize],
    ) {
        contents(disk, settings, stored.iter());
        self.tally.note("backups restored");
    }
}

/// Stands for the bin, in messages that an order may have removed.
const UNSURE: &str = "";

/// What a start finds, which must be whole and have these messages.
fn contents<'a>(
    disk: Arc<dyn Directory>,
    settings: &Arc<ManagerSettings>,
    mut stored: impl Iterator<Item = &'a usize>,
) -> (BTreeSet<usize>, Vec<QueueStatus>) {
    let (mut recovered, mut found) =
        (recover(&disk, settings, WallTime(0), &mut Rng::with_seed(0)).unwrap(), BTreeSet::new());
    let walked = recovered.each_message(None, |_, _, body| {
        assert!(found.insert(number_of(body)), "a message is doubled");
        ControlFlow::Continue(())
    });
    assert_eq!(stored.find(|number| !found.contains(number)), None, "stored messages are lost on their way");
    assert_eq!((walked, &recovered.manager().damage().finds), (Ok(()), &Vec::new()));
    let queues = recovered.manager().status().1;
    assert!(queues.iter().all(|queue| queue.books.balance()), "the books do not balance: {queues:?}");
    (found, queues)
}

fn number_of(body: Bytes) -> usize {
    u64::from_le_bytes(*Message::decode(body).unwrap().payload.first_chunk().unwrap()) as usize
}
