//! A queue manager: queues that share one log, one store and two budgets.
//!
//! It is a plain struct with no socket, file, clock or random source, so it never blocks and a seed can
//! replay it. Its driver calls [`Manager::set_time`], passes in what has happened with [`Manager::handle`]
//! and [`Manager::complete`], and then does what [`Manager::advance`] returns.

mod access;
mod agenda;
mod checkpoint;
pub(crate) mod chores;
mod commons;
mod declarations;
mod fifo_map;
mod handles;
mod intake;
pub(crate) mod io;
mod origins;
mod pools;
mod queue;
mod replay;
mod sessions;
mod sizing;
mod snapshot;
mod status;
mod stop;
mod topics;
mod wall_clock;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use access::{ASSIGNED_ID, GROUP_SESSION, MQTT_SESSION};
use mq_log::{Appender, SegmentFile};
use mq_protocol::{DEAD_LETTER, TOPICS};
pub(crate) use origins::ORIGINS_PAGE;
pub(crate) use queue::{Sighting, tail};
pub(crate) use replay::{Replay, Source};
use slab::Slab;
pub(crate) use status::ALL_SESSIONS;

use self::agenda::Agenda;
use self::checkpoint::Checkpoints;
use self::chores::{Chore, ChoreId};
use self::commons::{Commons, Journal, Pressure, Segments};
use self::io::{DiskFault, Done, Effects, Job, Peer, StoreJob, WriteJob};
use self::origins::Gathered;
use self::pools::Pool;
use self::queue::{Needs, Queue, Role};
use self::sessions::Sessions;
use self::stop::Stopping;
use self::topics::Topics;
use self::wall_clock::WallClock;
use crate::config::ManagerSettings;
use crate::time::Time;

/// How full the shared RAM may be, in percent, before caches are dropped.
const SCARCE: u64 = 75;

#[derive(Debug)]
pub(crate) struct Manager {
    commons: Commons,
    queues: Slab<Queue>,
    names: BTreeMap<Arc<str>, usize>,
    peers: BTreeMap<Peer, usize>,
    topics: Topics,
    sessions: Sessions,
    pools: Vec<Pool>,
    agenda: Agenda,
    dead_letter: usize,
    /// The queues that have messages for it.
    parking: BTreeSet<usize>,
    /// The temporary queues that have no consumer, and when they go.
    doomed: BTreeMap<usize, Time>,
    /// The users who made temporary queues.
    owners: BTreeMap<usize, Arc<str>>,
    chores: BTreeMap<ChoreId, Chore>,
    /// Whether a snapshot waits to be taken.
    wants_snapshot: bool,
    checkpoints: Checkpoints,
    origins: Gathered,
    wall_clock: WallClock,
    disk_full: bool,
    memory_scarce: bool,
    stopping: Option<Stopping>,
    /// The transient messages for which a clean stop found no room.
    unspilled: u64,
}

impl Manager {
    /// A manager with empty queues, for a [`Replay`] to fill.
    pub(crate) fn new(
        settings: Arc<ManagerSettings>,
        appender: Appender,
        files: &[SegmentFile],
        last: u32,
    ) -> Self {
        let journal = Journal::new(appender, settings.shares().journal);
        let segments = Segments::new(files, last, settings.segment_bytes, settings.disk);
        let mut manager = Self {
            commons: Commons::new(settings.clone(), journal, segments),
            queues: Slab::new(),
            names: BTreeMap::new(),
            peers: BTreeMap::new(),
            topics: Topics::default(),
            sessions: Sessions::new(&settings.sessions),
            pools: Vec::new(),
            agenda: Agenda::default(),
            dead_letter: 0,
            parking: BTreeSet::new(),
            doomed: BTreeMap::new(),
            owners: BTreeMap::new(),
            chores: BTreeMap::new(),
            wants_snapshot: false,
            checkpoints: Checkpoints::default(),
            origins: Gathered::new(),
            wall_clock: WallClock::default(),
            disk_full: false,
            memory_scarce: false,
            stopping: None,
            unspilled: 0,
        };
        manager.host_declared();
        manager.regroup(&[]);
        manager.dead_letter = manager.host(DEAD_LETTER);
        manager.topics.slot = manager.host(TOPICS);
        for channel in settings.own_channels() {
            let slot = manager.host(channel.from.queue());
            manager.queues[slot].declare_channel(&channel.name, channel.to.to_string());
        }
        manager
    }

    pub(crate) fn now(&self) -> Time {
        self.commons.now
    }

    pub(crate) fn set_free_disk(&mut self, bytes: Option<u64>) {
        self.commons.free_disk = bytes;
    }

    /// Whether the driver should hold back input until more disk work is done.
    pub(crate) fn is_congested(&self) -> bool {
        let Commons { failure, journal, budget, .. } = &self.commons;
        failure.is_none() && (journal.is_congested() || self.sessions.errand_bytes() > budget.shares.intake)
    }

    pub(crate) fn complete(&mut self, done: Done) {
        let now = self.commons.now;
        self.commons.freed = true;
        match done {
            Done::Batch(batch, Ok(())) => {
                self.commons.journal.written(batch, now);
                self.agenda.synced();
            }
            Done::Batch(batch, Err(DiskFault::Full(_) | DiskFault::Passing(_))) => {
                self.commons.journal.not_written(batch, now)
            }
            Done::Batch(_, Err(fault)) | Done::Upkeep { result: Err(fault @ DiskFault::Fatal(_)), .. } => {
                self.fail(&fault.to_string());
            }
            Done::Upkeep { upkeep, last_segment, result } => {
                self.commons.segments.kept(upkeep, last_segment, result, now)
            }
            Done::Discard(segment) => self.commons.segments.discarded(segment, now),
            Done::SetAside => {}
            Done::Bodies { queue, consumer, bodies } => {
                let Some(slot) = self.wake_named(&queue) else { return };
                if let Some(peer) = consumer {
                    self.queues[slot].fetched(peer, bodies, &mut self.commons);
                } else if slot == self.topics.slot {
                    self.topics.tray.fetched(bodies, &mut self.queues[slot], &mut self.commons);
                } else if let Some((source, letters)) = self.queues.get2_mut(slot, self.dead_letter) {
                    source.move_fetched(bodies, letters, &mut self.commons);
                    self.agenda.activate(self.dead_letter);
                }
            }
            Done::Chore { chore, bodies } => self.chore_read(chore, bodies),
            Done::Snapshot(files) => self.commons.effects.snapshot = Some(files),
            Done::Page { queue, key, rows } => {
                self.commons.pages_loading -= 1;
                if let Err(DiskFault::Damaged(why) | DiskFault::Fatal(why)) = &rows {
                    self.fail(why);
                }
                if let Some(slot) = self.wake_named(&queue) {
                    self.queues[slot].page_loaded(key, rows, &self.commons);
                }
            }
            Done::Position { stream, key, found } => self.position_found(stream, &key, found),
            Done::Origins(stored) => self.origins_read(stored),
            Done::Retained { request, saved, page } => self.retained_read(request, saved, page),
            Done::Sessions(news) => self.sessions_read(news),
            Done::Checkpoint(result) => self.checkpoint_done(result),
            Done::Pack(_, Err(DiskFault::Fatal(why))) => self.fail(&why),
            Done::Pack(segment, result) => {
                let size = result.inspect_err(|fault| tracing::debug!(segment, "cannot pack: {fault}"));
                self.commons.segments.packed(segment, size.ok(), now);
            }
        }
    }

    fn wake_named(&mut self, queue: &str) -> Option<usize> {
        self.names.get(queue).copied().inspect(|&slot| self.agenda.activate(slot))
    }

    /// Acts on all that has happened.
    pub(crate) fn advance(&mut self) -> Effects {
        self.log_wall_clock();
        self.agenda.ring(self.commons.now);
        self.reclaim();
        self.advance_chores();
        loop {
            if std::mem::take(&mut self.commons.freed) {
                self.agenda.freed();
            }
            self.agenda.round().into_iter().for_each(|slot| self.turn(slot));
            self.move_dead_letters();
            self.relieve_memory();
            self.agenda.offer_pages(queue::MAX_PAGES_LOADING - self.commons.pages_loading);
            if self.agenda.is_idle() && !self.commons.freed {
                break;
            }
        }
        let synced = self.commons.journal.synced();
        while let Some((_, peer)) = self.commons.farewells.pop_front_if(|(gate, _)| *gate <= synced) {
            self.commons.close(peer, None);
        }
        if self.commons.failure.is_none() {
            self.advance_stop();
            self.advance_sessions();
            self.advance_checkpoint();
            self.advance_snapshot();
            self.watch_disk();
            self.advance_log();
        } else {
            self.advance_without_disk();
        }
        std::mem::take(&mut self.commons.effects)
    }

    fn turn(&mut self, slot: usize) {
        if !self.queues.contains(slot) || self.reap(slot) {
            return;
        }
        let needs = match self.queues[slot].role {
            Role::Queue => {
                let mut needs = self.queues[slot].turn(&mut self.commons);
                let review = self.queues[slot].review(&mut self.commons);
                [review, self.steer(slot)].into_iter().flatten().for_each(|time| needs.wake_by(time));
                needs
            }
            Role::Topics => self.topics_turn(),
            Role::Session => {
                let mut needs = self.session_turn(slot);
                needs.merge(self.queues[slot].turn(&mut self.commons));
                needs
            }
        };
        self.agenda.plan(slot, needs, self.commons.now);
        self.note_change(slot);
        self.parking.extend(self.queues[slot].has_parked().then_some(slot));
        self.forget_departed();
        // It may have made the room that a topic's publisher waits for.
        if self.queues[slot].role == Role::Queue && self.queues[self.topics.slot].intake.has_undecided() {
            self.agenda.activate(self.topics.slot);
        }
        self.reap_session(slot);
    }

    /// Sees to it that the next checkpoint has a queue's changes, if there are any.
    fn note_change(&mut self, slot: usize) {
        match &self.queues[slot] {
            queue if queue.role == Role::Session => self.note_session(slot, false),
            queue => self.checkpoints.changed_queues.extend(queue.contents.is_changed().then_some(slot)),
        }
    }

    fn move_dead_letters(&mut self) {
        self.parking.retain(|&slot| {
            let Some((source, letters)) = self.queues.get2_mut(slot, self.dead_letter) else { return false };
            let depth = source.contents.tally().depth;
            source.move_parked(letters, &mut self.commons);
            if source.contents.tally().depth < depth {
                self.agenda.activate(slot);
                self.agenda.activate(self.dead_letter);
            } else {
                self.agenda.plan(slot, Needs { resources: true, ..Needs::default() }, self.commons.now);
            }
            source.has_parked()
        });
    }

    /// When RAM grows scarce, copies of logged messages give way to messages that have no other home.
    fn relieve_memory(&mut self) {
        let scarce = self.commons.budget.memory.is_fuller_than(SCARCE);
        if scarce && !self.memory_scarce {
            let borrows =
                |queue: &Queue| queue.settings.reserved.memory == 0 || queue.settings.auto.is_some();
            for (_, queue) in self.queues.iter_mut().filter(|(_, queue)| borrows(queue)) {
                queue.contents.drop_cached();
                queue.charge(&mut self.commons);
            }
        }
        self.memory_scarce = self.commons.budget.memory.is_fuller_than(SCARCE);
    }

    fn advance_log(&mut self) {
        let pressure = match self.commons.store_fault {
            Some(DiskFault::Full(_)) => Pressure::Store,
            _ if self.disk_full => Pressure::Alarm,
            _ => Pressure::None,
        };
        let Commons { journal, segments, effects, now, .. } = &mut self.commons;
        effects.jobs.extend(
            journal.next_batch(*now, segments.last()).map(|batch| Job::Write(WriteJob::Batch(batch))),
        );
        let current = journal.end().segment();
        if self.stopping != Some(Stopping::Vouching) || segments.last() < current {
            effects.jobs.extend(
                segments
                    .next_upkeep(current, pressure, *now)
                    .map(|upkeep| Job::Write(WriteJob::Upkeep(upkeep))),
            );
            effects.jobs.extend(
                segments
                    .next_discard(journal.is_in_use(), *now)
                    .map(|segment| Job::Store(StoreJob::Discard(segment))),
            );
        }
        if matches!(self.stopping, None | Some(Stopping::Spilling)) {
            effects
                .jobs
                .extend(segments.next_pack(current, *now).map(|segment| Job::Store(StoreJob::Pack(segment))));
        }
    }

    /// No checkpoint will come for the positions of streams that have closed, so they cannot be kept for ever.
    fn advance_without_disk(&mut self) {
        self.advance_snapshot();
        let Commons { positions, budget, .. } = &mut self.commons;
        if positions.bytes() > budget.shares.index / 2 {
            budget.index.replace(positions.bytes(), 0);
            positions.save();
        }
    }

    /// When to call [`Self::advance`] if nothing happens before.
    pub(crate) fn wake_at(&self) -> Option<Time> {
        let commons = &self.commons;
        let disk = commons
            .segments
            .deadlines()
            .into_iter()
            .chain([commons.journal.wake_at(), self.checkpoints.wake_at()])
            .chain(self.session_deadlines());
        // Disk work that is due and not started waits for other disk work, whose end will wake the manager.
        let others = self.chores.values().map(|chore| chore.wake_at).chain(self.agenda.wake_at());
        disk.flatten().filter(|&time| commons.now < time).chain(others).min()
    }
}
