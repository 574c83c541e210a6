//! One queue, with the streams that feed it and the consumers that drain it.
//!
//! ```text
//! stream -> backlog -> out -> settled
//!                      | ^
//!                      | ready <- delayed
//!                      +--------> parked -> dead-letter queue
//! ```
//!
//! Frames and finished jobs only leave notes here. Everything is then decided in [`Queue::turn`].

mod admission;
mod backlog;
mod channel;
mod consumer;
mod contents;
mod dead_letter;
mod delivery;
mod eviction;
mod holding;
mod lazy;
mod moving;
mod pressure;
mod publishing;
mod report;
mod reserving;
mod screening;
mod session;
mod turns;
mod verdicts;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use admission::{Need, Place};
pub(crate) use backlog::{Entry, Keep};
pub(crate) use contents::{Contents, INDEX_DISK_BYTES};
use indexmap::IndexMap;
use mq_protocol::{ErrorCode, TOPICS};

pub(crate) use moving::{Sighting, Walk};
use mq_sizing::Storage;
pub(crate) use report::tail;
pub(crate) use session::{Dormant, EXTEND_ROWS, MIN_PAGE_ROWS};
pub(crate) use verdicts::Failure;

use self::channel::Channel;
use self::consumer::Consumer;
use self::eviction::Draws;
use self::holding::HELD_BYTES;
use self::turns::Turns;
use super::commons::{Account, Commons, Obstacle};
use super::intake::Intake;
use super::io::{DiskFault, Peer, ReadJob};
use crate::config::QueueSettings;
use crate::format::{
    Change, Drops, EntryId, Fate, IdRun, QueueChange, QueueChanges, Record, Row, is_temporary, session_name,
};
use crate::measuring::{Attendance, Meter};
use crate::shedding::Shedder;
use crate::time::Time;

/// The least time between two searches for expired messages. None is ever delivered meanwhile.
const SWEEP_PAUSE: Duration = Duration::from_millis(100);
pub(super) const MAX_PAGES_LOADING: usize = 4;
/// What a queue may hold however much the others do. A sized queue's plan covers all of its `in_flight`.
const MIN_HELD: u64 = 16;

/// What a queue waits for before another turn is of use.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    pub(crate) time: Option<Time>,
    pub(crate) sync: bool,
    /// Something that all queues share, and that others may free.
    pub(crate) resources: bool,
    /// Its turn to load a page, which only a few may do at once.
    pub(crate) page: bool,
}

impl Needs {
    pub(crate) fn merge(&mut self, other: Self) {
        other.time.into_iter().for_each(|time| self.wake_by(time));
        self.sync |= other.sync;
        self.resources |= other.resources;
        self.page |= other.page;
    }

    pub(crate) fn wake_by(&mut self, time: Time) {
        self.time = Some(self.time.map_or(time, |earlier| earlier.min(time)));
    }
}

/// Whose messages a queue holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Those of whoever names it.
    Queue,
    /// Those that sessions have yet to be offered.
    Topics,
    Session,
}

#[derive(Debug)]
pub(crate) struct Queue {
    pub(crate) role: Role,
    pub(crate) name: Arc<str>,
    /// Sessions on the same terms share theirs.
    pub(crate) settings: Arc<QueueSettings>,
    pub(crate) contents: Contents,
    pub(crate) intake: Intake,
    /// Sessions and temporary queues have none.
    pub(crate) meter: Option<Box<Meter>>,
    pub(crate) shedder: Option<Box<Shedder>>,
    draws: Draws,
    /// The persistent messages that were shed as they came, and that the log has yet to hear of.
    unrecorded: Drops,
    consumers: IndexMap<Peer, Consumer>,
    channel: Option<Box<Channel>>,
    last_served: usize,
    turns: Turns,
    loading: Option<EntryId>,
    reading_parked: bool,
    /// Why a parked message can never move.
    pub(crate) immovable: Option<String>,
    read_after: Time,
    sweep_after: Time,
    /// Messages before this are not swept away when they expire.
    pub(crate) sweep_from: EntryId,
    memory: Account,
    disk: Account,
    holding: Account,
    index_bytes: u64,
    needs: Needs,
}

impl Queue {
    pub(crate) fn new(name: Arc<str>, settings: Arc<QueueSettings>) -> Self {
        let role = match &*name {
            TOPICS => Role::Topics,
            _ if session_name(&name).is_some() => Role::Session,
            _ => Role::Queue,
        };
        Self {
            role,
            name,
            contents: Contents::default(),
            intake: Intake::new(settings.catch_up_rate),
            meter: None,
            shedder: settings.shed.clone().map(|shed| Box::new(Shedder::new(shed))),
            draws: Draws::default(),
            unrecorded: Drops::default(),
            consumers: IndexMap::new(),
            channel: None,
            last_served: 0,
            turns: Turns::default(),
            loading: None,
            reading_parked: false,
            immovable: None,
            read_after: Time::default(),
            sweep_after: Time::default(),
            sweep_from: EntryId::default(),
            memory: Account::new(settings.reserved.memory),
            disk: Account::new(settings.reserved.disk),
            holding: Account::new(HELD_BYTES * Self::own_held(&settings)),
            index_bytes: 0,
            needs: Needs::default(),
            settings,
        }
    }

    fn own_held(settings: &QueueSettings) -> u64 {
        if settings.sizing.is_some() { settings.in_flight } else { MIN_HELD }
    }

    /// Does all that can be done now.
    pub(crate) fn turn(&mut self, commons: &mut Commons) -> Needs {
        self.begin_turn(commons);
        let mut intake = std::mem::take(&mut self.intake);
        loop {
            let needs = intake.decide(self, commons);
            self.needs.merge(needs);
            let depth = self.contents.tally().depth;
            self.thin(commons);
            self.forward(commons);
            self.deliver(commons);
            // Shedding makes room, and so does delivery when it skips expired messages.
            if !intake.has_undecided() || self.contents.tally().depth == depth {
                break;
            }
        }
        self.intake = intake;
        self.end_turn(commons)
    }

    /// Does what the passing of time calls for.
    pub(crate) fn begin_turn(&mut self, commons: &mut Commons) {
        self.needs = Needs::default();
        self.end_leases(commons);
        self.contents.wake_delayed(commons.now);
        self.sweep(commons);
    }

    pub(crate) fn end_turn(&mut self, commons: &mut Commons) -> Needs {
        self.needs.sync |= self.intake.answer(self.is_durable(), commons);
        commons.journal.flush_notes();
        // There are many sessions, and most are empty for most of the time.
        if self.role == Role::Session && self.contents.tally().depth == 0 {
            self.contents.shrink();
            self.consumers.values_mut().for_each(Consumer::shrink);
        }
        self.charge(commons);
        self.watch_leases();
        if let Some(Attendance { outage_backlog, .. }) =
            self.meter.as_mut().map(|meter| &mut meter.attendance)
        {
            *outage_backlog = self.contents.tally().depth.min(*outage_backlog);
        }
        let sweep = self.contents.next_expiry().map(|next| next.max(self.sweep_after));
        [sweep, self.contents.holding().wake_at()]
            .into_iter()
            .flatten()
            .for_each(|time| self.needs.wake_by(time));
        self.needs
    }

    /// Takes a message through a step, and tells the log if the message is in it.
    #[inline]
    pub(crate) fn change(&mut self, id: EntryId, change: &Change, commons: &mut Commons) -> Option<Row> {
        let row = self.contents.apply(id, change)?;
        if row.is_logged() {
            commons.journal.note(&self.name, change, id);
            if let Change::Settled(_) = change {
                self.release(&row, commons);
            }
        }
        Some(row)
    }

    /// Keeps a logged message's record.
    pub(crate) fn retain(&self, row: &Row, commons: &mut Commons) {
        match self.role {
            Role::Queue => commons.segments.retain(row, commons.now),
            Role::Topics | Role::Session => commons.share(row, 1),
        }
    }

    pub(crate) fn release(&self, row: &Row, commons: &mut Commons) {
        match self.role {
            Role::Queue => commons.segments.release(row, commons.now),
            Role::Topics | Role::Session => commons.share(row, -1),
        }
    }

    /// The id by which it knows a message. The topics' queue ignores priority, and keeps the order of arrival.
    pub(crate) fn own_id(&self, id: EntryId) -> EntryId {
        if self.role == Role::Topics { EntryId(id.sequence()) } else { id }
    }

    fn sweep(&mut self, commons: &mut Commons) {
        if self.contents.next_expiry().is_none_or(|next| commons.now < next.max(self.sweep_after)) {
            return;
        }
        self.sweep_after = commons.now + SWEEP_PAUSE;
        let (mut expired, unloaded) = self.contents.find_expired(commons.now);
        expired.retain(|&id| self.sweep_from <= id);
        for id in expired {
            self.change(id, &Change::Settled(Fate::Expired), commons);
        }
        if let Some(key) = unloaded {
            self.load_page(key, commons);
        }
    }

    /// Whether a message's page is in RAM. If not, it is asked for.
    pub(crate) fn reach(&mut self, id: EntryId, commons: &mut Commons) -> bool {
        self.contents.unloaded_page(id).map(|key| self.load_page(key, commons)).is_none()
    }

    /// The same for the backlog's first message from this id on.
    pub(crate) fn reach_from(&mut self, id: EntryId, commons: &mut Commons) -> bool {
        self.contents.backlog().unloaded_page_from(id).map(|key| self.load_page(key, commons)).is_none()
    }

    fn load_page(&mut self, key: EntryId, commons: &mut Commons) {
        if self.loading.is_some() || commons.failure.is_some() || !self.may_read(commons) {
            return;
        }
        // With no checkpoint to wait for, only draining can free anything.
        let crowded = commons.budget.index.is_exhausted() && commons.store_fault.is_none();
        if crowded || commons.pages_loading >= MAX_PAGES_LOADING {
            self.needs.resources |= crowded;
            self.needs.page |= !crowded;
            return;
        }
        self.loading = Some(key);
        commons.pages_loading += 1;
        commons.read(ReadJob::Page { queue: self.name.clone(), key });
    }

    pub(crate) fn page_loaded(&mut self, key: EntryId, rows: Result<Vec<Row>, DiskFault>, commons: &Commons) {
        self.loading = None;
        match rows {
            Ok(rows) => {
                if rows.iter().any(|row| row.expires <= commons.now) {
                    self.sweep_after = commons.now;
                }
                self.contents.load(key, rows);
                if self.role == Role::Session {
                    self.contents.join_next(key);
                }
            }
            Err(fault) => self.postpone_reads(&fault, commons),
        }
    }

    /// Brings the manager's budgets up to date with what the queue takes.
    pub(crate) fn charge(&mut self, commons: &mut Commons) {
        let (tally, index_bytes) = (self.contents.tally(), self.contents.index_bytes());
        let (memory_bytes, disk_bytes) = match self.role {
            // Sessions share their bodies and records, which are counted once for all of them.
            Role::Session => (tally.overhead_bytes(), 0),
            Role::Queue | Role::Topics => (tally.memory_bytes(), tally.disk_bytes()),
        };
        commons.freed |= commons.budget.memory.charge(&mut self.memory, memory_bytes);
        commons.freed |= commons.budget.disk.charge(&mut self.disk, disk_bytes);
        commons.freed |= commons.budget.holding.charge(&mut self.holding, self.contents.holding().bytes());
        commons.budget.index.replace(std::mem::replace(&mut self.index_bytes, index_bytes), index_bytes);
    }

    /// Gives back all that it takes of the budgets, as it leaves RAM.
    pub(crate) fn discharge(mut self, commons: &mut Commons) {
        self.contents = Contents::default();
        self.charge(commons);
        commons.budget.memory.reserve(&mut self.memory, 0, 1);
        commons.budget.disk.reserve(&mut self.disk, 0, 1);
        self.meter.into_iter().for_each(|meter| meter.retire(&mut commons.budget.measures));
    }

    /// Takes a step that an operator has asked for, and tells the log.
    pub(crate) fn undergo(&mut self, change: QueueChange, commons: &mut Commons) {
        let had_consumers = self.has_consumers();
        self.contents.undergo(change);
        self.attend(had_consumers, commons.now);
        commons.journal.flush_notes();
        commons.journal.append(&Record::Queue { queue: &self.name, change, extensions: Vec::new() }, &[]);
    }

    pub(crate) fn address(&self, commons: &Commons) -> String {
        match session_name(&self.name) {
            Some(name) => format!("session {name}@{}", commons.settings.name),
            None => format!("{}@{}", self.name, commons.settings.name),
        }
    }

    pub(crate) fn is_temporary(&self) -> bool {
        is_temporary(&self.name)
    }

    /// Whether it needs the log.
    pub(crate) fn is_durable(&self) -> bool {
        self.settings.storage != Storage::Memory || self.contents.tally().logged() > 0
    }

    pub(crate) fn has_consumer(&self, peer: Peer) -> bool {
        self.consumers.contains_key(&peer) || self.link_peer() == Some(peer)
    }

    pub(crate) fn any_consumer(&self) -> Option<Peer> {
        self.consumers.keys().next().copied()
    }

    pub(crate) fn has_consumers(&self) -> bool {
        self.takers() > 0
    }

    /// Its consumers, and its channel while that is one. A pause is an outage.
    fn takers(&self) -> u64 {
        if self.contents.is_paused() {
            0
        } else {
            self.consumers.len() as u64 + u64::from(self.is_forwarding())
        }
    }

    /// Tells the meter if an outage has begun or ended.
    fn attend(&mut self, had_consumers: bool, now: Time) {
        let (has_consumers, depth) = (self.has_consumers(), self.contents.tally().depth);
        match self.meter.as_mut().filter(|_| has_consumers != had_consumers) {
            Some(meter) if has_consumers => meter.attendance.resume(now, depth),
            Some(meter) => meter.attendance.pause(now, depth),
            None => {}
        }
    }

    pub(crate) fn peers(&self) -> Vec<Peer> {
        self.intake.peers().chain(self.consumers.keys().copied()).chain(self.link_peer()).collect()
    }

    /// Ends a stream, a consumer or a link now. This is how the consumer's unsettled deliveries failed.
    pub(crate) fn remove(&mut self, peer: Peer, failure: Failure, commons: &mut Commons) {
        self.intake.remove(peer, self.is_durable(), commons);
        self.remove_consumer(peer, failure, commons);
        if self.link_peer() == Some(peer) {
            self.drop_link(commons);
        }
    }

    /// Lets the consumers go, and decides no more messages.
    pub(crate) fn interrupt(&mut self, failure: Failure, commons: &mut Commons) {
        self.intake.interrupt();
        self.drop_link(commons);
        while let Some((&peer, _)) = self.consumers.last() {
            self.remove_consumer(peer, failure, commons);
        }
    }

    /// What the next checkpoint must save.
    pub(crate) fn save(&mut self, commons: &mut Commons) -> Option<QueueChanges> {
        if !self.contents.is_changed() {
            return None;
        }
        self.intake.stash_positions(commons);
        let (queue, pages) = self.contents.save(1);
        // A channel's numbers must go on where they were, or its far end would take new messages for resends.
        let queue = (!self.contents.is_deleted() || queue.stamps.is_some()).then_some(queue);
        (!self.is_temporary()).then(|| QueueChanges { name: self.name.clone(), queue, pages })
    }

    /// Logs the messages that a hybrid queue has in RAM alone, as far as the log takes them.
    pub(crate) fn spill(&mut self, commons: &mut Commons) -> Result<(), Obstacle> {
        if self.settings.storage == Storage::Memory || self.contents.tally().unlogged == 0 {
            return Ok(());
        }
        let entries =
            self.contents.holding().iter().map(|held| &held.entry).chain(self.contents.backlog().loaded());
        let unlogged: Vec<_> =
            entries.filter(|entry| !entry.row.is_logged()).map(|entry| entry.row.id).collect();
        let mut outcome = Ok(());
        for id in unlogged {
            match self.spill_one(id, false, commons) {
                Err(obstacle @ Obstacle::Full(ErrorCode::TooLarge)) => outcome = Err(obstacle),
                spilled => _ = spilled?,
            }
        }
        outcome
    }

    /// Logs a message that is in RAM alone, and gives its new row. See [`Commons::can_log`] for `moving`.
    pub(crate) fn spill_one(
        &mut self,
        id: EntryId,
        moving: bool,
        commons: &mut Commons,
    ) -> Result<Option<Row>, Obstacle> {
        let Some(Entry { row, body: Some(body) }) = self.contents.entry(id) else { return Ok(None) };
        let bytes = self.group_bytes(&Need::of_row(row), commons);
        // Admission has not asked this of a queue that sheds, or that was a memory queue then.
        if bytes > commons.journal.max_group_bytes() {
            return Err(Obstacle::Full(ErrorCode::TooLarge));
        }
        commons.can_log(bytes, moving)?;
        let held = self.contents.holding().get(id);
        if held.is_some() {
            // Its history takes the room that a publish has for its stream's position.
            commons.journal.group(bytes);
        }
        let (position, overhead) = commons.journal.append(&Record::Spilled(self.header(row)), body);
        // The next checkpoint may never be saved, and a message that was delivered must not come back as new.
        if let Some(held) = held {
            let ids = vec![IdRun { first: id, count: 1 }];
            commons.journal.append(&Record::Changed { queue: &self.name, change: held.history(), ids }, &[]);
        }
        Ok(self.contents.spilled(id, position, overhead as u16).inspect(|row| self.retain(row, commons)))
    }
}
