//! What an operator has a manager do to a queue's messages. A chore goes in short steps, between which all else is
//! served, and is answered once its effect is durable.

mod moving;
mod tray;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mq_log::Position;
use mq_protocol::admin::Effect;
use mq_protocol::{DEAD_LETTER, ErrorCode, Fault, check_name};
use mq_sizing::Storage;

use self::tray::Tray;
use super::Manager;
use super::commons::Obstacle;
use super::io::Body;
use super::queue::{Sighting, Walk};
use crate::format::{Change, EntryId, Fate, QueueChange, is_temporary};
use crate::time::Time;

/// The most messages in one step.
const STEP: usize = 2048;
/// A chore that waits is tried again after any disk work, and this often in any case.
const BACKSTOP: Duration = Duration::from_millis(100);
/// A page of messages to look at ends here.
const PAGE_BYTES: usize = 1 << 20;

pub(crate) type ChoreId = u64;

#[derive(Clone, Debug)]
pub(crate) enum Task {
    Pause,
    Resume,
    Purge,
    Delete,
    Move {
        to: Arc<str>,
        count: u64,
    },
    /// Moves dead letters back: all, or those from one queue.
    Replay {
        from: Option<String>,
        count: u64,
    },
    Browse {
        after: Option<EntryId>,
        count: usize,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Finding {
    pub(crate) effect: Effect,
    /// What browsing has seen, at which time, and whether there may be more.
    pub(crate) seen: Vec<(Sighting, Bytes)>,
    pub(crate) now: Time,
    pub(crate) has_more: bool,
}

#[derive(Debug)]
pub(super) struct Chore {
    id: ChoreId,
    queue: Arc<str>,
    task: Task,
    walk: Walk,
    tray: Tray,
    /// The queues that a replay has found full. No later message may overtake the one that did not fit.
    full: BTreeSet<Arc<str>>,
    finding: Finding,
    /// Once it is done, the sync that it waits for.
    gate: Option<Position>,
    pub(super) wake_at: Time,
}

/// How a step has ended, unless it has to wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    More,
    Done,
}

impl Chore {
    fn skip(&mut self, reason: impl FnOnce() -> String) {
        self.finding.effect.skipped += 1;
        self.finding.effect.reason.get_or_insert_with(reason);
    }

    fn stop(&mut self, reason: String) -> Progress {
        (self.finding.effect.stopped, self.finding.effect.reason) = (true, Some(reason));
        Progress::Done
    }
}

impl Manager {
    /// Its finding comes out with the effects, under this number.
    pub(crate) fn begin_chore(&mut self, id: ChoreId, queue: &str, task: Task) {
        if let Err(fault) = self.admit_chore(queue, &task) {
            return self.commons.effects.findings.push((id, Err(fault)));
        }
        let next = match task {
            Task::Browse { after: Some(id), .. } => EntryId(id.0.saturating_add(1)),
            _ => EntryId::default(),
        };
        let (walk, mut finding) = (Walk { next, horizon: self.commons.next_sequence }, Finding::default());
        finding.effect.queue = format!("{queue}@{}", self.commons.settings.name);
        let (tray, wake_at) = (Tray::default(), self.commons.now);
        self.chores.insert(
            id,
            Chore {
                id,
                queue: queue.into(),
                task,
                walk,
                tray,
                full: BTreeSet::new(),
                finding,
                gate: None,
                wake_at,
            },
        );
    }

    fn admit_chore(&mut self, queue: &str, task: &Task) -> Result<(), Fault> {
        let refuse = |cause: &str| Err(Fault::new(ErrorCode::BadRequest, format!("{queue}: {cause}")));
        let slot = match task {
            // Its declaration is gone already, so it may no longer be listed.
            Task::Delete => self.names.get(queue).copied().map_or_else(|| self.find_listed(queue), Ok)?,
            _ => self.find_listed(queue)?,
        };
        match task {
            _ if is_temporary(queue) => refuse("a temporary queue is its consumer's alone"),
            Task::Delete if queue == DEAD_LETTER || self.queues[slot].has_declared_channel() => {
                refuse("the manager or a channel needs this queue; purge it instead")
            }
            Task::Move { to, .. } if **to == *queue || check_name(to).is_err() => {
                refuse("name another queue to move to, one that lasts")
            }
            Task::Move { to, .. } => match self.find_queue(to, false)? {
                other
                    if self.queues[other].settings.storage == Storage::Memory
                        && self.queues[slot].is_durable() =>
                {
                    refuse(&format!(
                        "{to} is a memory queue, where a crash would lose them; move them to one that stores"
                    ))
                }
                _ => Ok(()),
            },
            Task::Replay { from: Some(from), .. } if !self.commons.settings.auto_create => {
                self.find_listed(from).map(drop)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn chore_read(&mut self, id: ChoreId, bodies: Vec<Body>) {
        if let Some(chore) = self.chores.get_mut(&id) {
            chore.tray.fill_in(bodies);
        }
    }

    pub(super) fn advance_chores(&mut self) {
        for (id, mut chore) in std::mem::take(&mut self.chores) {
            match self.advance_chore(&mut chore) {
                Ok(Progress::More) => drop(self.chores.insert(id, chore)),
                outcome => {
                    let finding = Finding { now: self.commons.now, ..chore.finding };
                    self.commons.effects.findings.push((id, outcome.map(|_| finding)));
                }
            }
        }
    }

    fn advance_chore(&mut self, chore: &mut Chore) -> Result<Progress, Fault> {
        if let Some(failure) = &self.commons.failure {
            return Err(Fault::new(ErrorCode::StorageFailed, failure.clone()));
        }
        if self.stopping.is_some() {
            return Err(Fault::new(
                ErrorCode::ShuttingDown,
                "the broker is stopping, and this may be done in part".to_owned(),
            ));
        }
        chore.wake_at = self.commons.now + BACKSTOP;
        if chore.gate.is_none() && !self.commons.journal.is_behind() {
            let slot = self.names.get(&chore.queue).copied();
            let progress = slot.map_or(Ok(Progress::Done), |slot| self.take_step(chore, slot));
            match progress {
                Ok(Progress::Done) if matches!(chore.task, Task::Browse { .. }) => return Ok(Progress::Done),
                Ok(Progress::Done) => chore.gate = Some(self.commons.journal.gate()),
                Ok(Progress::More) => chore.wake_at = self.commons.now,
                Err(_) => {}
            }
        }
        let is_durable = chore.gate.is_some_and(|gate| gate <= self.commons.journal.synced());
        Ok(if is_durable { Progress::Done } else { Progress::More })
    }

    fn take_step(&mut self, chore: &mut Chore, slot: usize) -> Result<Progress, Obstacle> {
        self.agenda.activate(slot);
        match chore.task.clone() {
            Task::Pause => self.queues[slot].undergo(QueueChange::Paused, &mut self.commons),
            Task::Resume => self.queues[slot].undergo(QueueChange::Resumed, &mut self.commons),
            Task::Purge => return self.purge(chore, slot, STEP as u64),
            Task::Delete => return self.delete(chore, slot),
            Task::Move { count, .. } | Task::Replay { count, .. } => {
                return self.move_some(chore, slot, count);
            }
            Task::Browse { count, .. } => return self.browse(chore, slot, count),
        }
        Ok(Progress::Done)
    }

    fn purge(&mut self, chore: &mut Chore, slot: usize, most: u64) -> Result<Progress, Obstacle> {
        let queue = &mut self.queues[slot];
        for _ in 0..most {
            let Some((row, _)) = queue.walk(&mut chore.walk, &mut self.commons)? else {
                return Ok(Progress::Done);
            };
            if queue.contents.is_out(row.id) {
                chore.skip(|| "they are with a consumer or a channel".to_owned());
            } else {
                queue.change(row.id, &Change::Settled(Fate::Purged), &mut self.commons);
                chore.finding.effect.messages += 1;
            }
        }
        Ok(Progress::More)
    }

    /// Where queues are made on first use, a client may come back at once. It is then a new queue with the old books.
    fn delete(&mut self, chore: &mut Chore, slot: usize) -> Result<Progress, Obstacle> {
        let text = format!("{}: an operator has deleted the queue", chore.finding.effect.queue);
        for peer in self.queues[slot].peers() {
            self.dismiss(peer, Fault::new(ErrorCode::NoSuchQueue, text.clone()));
        }
        self.queues[slot].give_up_stamps(&mut self.commons);
        self.queues[slot].forget_channel();
        // Topics may still lead here. What they bring goes too, and does not hold it back.
        let arrived = self.commons.next_sequence
            - std::mem::replace(&mut chore.walk.horizon, self.commons.next_sequence);
        if self.purge(chore, slot, STEP as u64 + arrived)? == Progress::More {
            return Ok(Progress::More);
        }
        if chore.finding.effect.skipped > 0 {
            return Ok(chore.stop("some messages are still under way; delete it again".to_owned()));
        }
        // A replay must find it just as empty, or the books would begin again there alone.
        if self.queues[slot].contents.tally().depth > 0 {
            chore.walk.next = EntryId::default();
            return Ok(Progress::More);
        }
        self.queues[slot].undergo(QueueChange::Deleted, &mut self.commons);
        Ok(Progress::Done)
    }

    fn browse(&mut self, chore: &mut Chore, slot: usize, count: usize) -> Result<Progress, Obstacle> {
        let mut bytes: usize = chore.finding.seen.iter().map(|(_, body)| body.len()).sum();
        for _ in 0..STEP {
            let wanted = count + 1 - chore.finding.seen.len();
            let Some((sighting, body)) = self.next_with_body(chore, slot, wanted)? else {
                return Ok(Progress::Done);
            };
            if chore.finding.seen.len() == count || bytes >= PAGE_BYTES {
                chore.finding.has_more = true;
                return Ok(Progress::Done);
            }
            bytes += body.len();
            chore.finding.seen.push((sighting, body));
            chore.tray.pop();
        }
        Ok(Progress::More)
    }
}
