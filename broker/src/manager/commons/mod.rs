//! What all of a manager's queues share.

mod budget;
mod damage;
mod journal;
mod positions;
mod retention;
mod segments;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

pub(crate) use budget::{Account, Budget, Fund};
pub(crate) use damage::Damage;
pub(crate) use journal::Journal;
use mq_log::Position;
use mq_protocol::frame::{BrokerFrame, Closed};
use mq_protocol::{ErrorCode, Fault};
pub(crate) use positions::Positions;
pub(crate) use retention::Retention;
pub(crate) use segments::{Pressure, Room, Segments};

use super::fifo_map::FifoMap;
use super::io::{ConnectionId, DiskFault, Effects, Job, Peer, ReadJob, WriteJob};
use crate::config::ManagerSettings;
use crate::format::{Row, Share, StreamKey, StreamPosition, session_name};
use crate::measuring::Servers;
use crate::pacing::Pacer;
use crate::security::User;
use crate::time::Time;

/// What an unsaved change to a record's holders takes.
const SHARE_BYTES: u64 = 48;

/// Why a queue cannot take messages now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// Disk work that is under way will clear it, so it never causes a refusal.
    Busy,
    Full(ErrorCode),
}

#[derive(Debug)]
pub(crate) struct Commons {
    pub(crate) settings: Arc<ManagerSettings>,
    /// The slot of each declared queue, by its place in the settings.
    pub(crate) slots: Vec<usize>,
    /// Who has each connection, unless it may do everything.
    pub(crate) users: HashMap<ConnectionId, Arc<User>>,
    pub(crate) store_id: u64,
    /// Drawn at random for this start, for what its channels stamp.
    pub(crate) epoch: u64,
    pub(crate) now: Time,
    pub(crate) next_sequence: u64,
    pub(crate) journal: Journal,
    pub(crate) segments: Segments,
    pub(crate) budget: Budget,
    pub(crate) positions: Positions,
    pub(crate) retention: Retention,
    /// How the holders of shared records have changed since the last checkpoint. The store has the totals.
    shares: FifoMap<Position, Share>,
    /// Those of each declared pool.
    pub(crate) servers: Vec<Option<Servers>>,
    /// The bandwidth of each that is a link.
    pub(crate) lines: Vec<Option<Pacer>>,
    pub(crate) effects: Effects,
    /// Consumers that have closed, and hear so once their verdicts are durable.
    pub(crate) farewells: VecDeque<(Position, Peer)>,
    /// Streams that have ended, for the manager to forget.
    pub(crate) departed: Vec<Peer>,
    /// Whether something was freed that a starved queue may be waiting for.
    pub(crate) freed: bool,
    /// The index pages that are being read.
    pub(crate) pages_loading: usize,
    /// Why the last checkpoint failed, if it did.
    pub(crate) store_fault: Option<DiskFault>,
    /// Why nothing more may be written.
    pub(crate) failure: Option<String>,
    pub(crate) damage: Damage,
    /// The latest gap in a forwarder's numbers since the start, and how many there have been.
    pub(crate) gaps: Option<(String, u64)>,
    /// What the file system had free when the driver last looked.
    pub(crate) free_disk: Option<u64>,
}

impl Commons {
    pub(crate) fn new(settings: Arc<ManagerSettings>, journal: Journal, segments: Segments) -> Self {
        Self {
            budget: Budget::new(&settings),
            servers: Vec::new(),
            lines: Vec::new(),
            settings,
            slots: Vec::new(),
            users: HashMap::new(),
            store_id: 0,
            epoch: 0,
            now: Time::default(),
            next_sequence: 0,
            journal,
            segments,
            positions: Positions::default(),
            retention: Retention::default(),
            shares: FifoMap::default(),
            effects: Effects::default(),
            farewells: VecDeque::new(),
            departed: Vec::new(),
            freed: false,
            pages_loading: 0,
            store_fault: None,
            failure: None,
            damage: Damage::default(),
            gaps: None,
            free_disk: None,
        }
    }

    /// Gives each pool the servers or the line that the settings state.
    pub(crate) fn share_out_pools(&mut self) {
        self.servers = self.settings.pools.iter().map(|pool| pool.servers.map(Servers::new)).collect();
        self.lines = self.settings.pools.iter().map(|pool| pool.bandwidth.map(Pacer::new)).collect();
    }

    pub(crate) fn user(&self, peer: Peer) -> Option<&Arc<User>> {
        self.users.get(&peer.connection)
    }

    pub(crate) fn send(&mut self, peer: Peer, frame: impl Into<BrokerFrame>) {
        self.effects.frames.push((peer.connection, frame.into()));
    }

    pub(crate) fn close(&mut self, peer: Peer, fault: Option<Fault>) {
        self.send(peer, Closed::new(peer.handle, fault));
    }

    pub(crate) fn read(&mut self, job: ReadJob) {
        self.effects.jobs.push(Job::Read(job));
    }

    pub(crate) fn take_sequence(&mut self) -> u64 {
        self.next_sequence += 1;
        self.next_sequence - 1
    }

    /// Counts so many more holders of a record that sessions share. If they let go before the next checkpoint,
    /// the store never hears of it.
    pub(crate) fn share(&mut self, row: &Row, holders: i64) {
        match self.shares.get_mut(row.position) {
            None => {
                self.shares.insert(row.position, Share { holders, log_bytes: row.log_bytes() as u32 });
                self.budget.index.replace(0, SHARE_BYTES);
                if holders < 0 {
                    self.segments.unshared(row, self.now);
                }
            }
            Some(share) if share.holders + holders == 0 => {
                self.shares.remove(row.position);
                self.budget.index.replace(SHARE_BYTES, 0);
            }
            Some(share) => share.holders += holders,
        }
    }

    pub(crate) fn save_shares(&mut self) -> BTreeMap<Position, Share> {
        self.budget.index.replace(self.shares.len() as u64 * SHARE_BYTES, 0);
        std::mem::take(&mut self.shares).iter().map(|(position, share)| (position, *share)).collect()
    }

    /// Keeps a stream's position for the next checkpoint, or with `None` retires it. So it does one whose tokens
    /// are all free.
    pub(crate) fn stash(&mut self, key: Arc<StreamKey>, position: Option<StreamPosition>) {
        let position = position.filter(|own| own.tokens.as_ref().is_none_or(|tokens| !tokens.is_empty()));
        let before = self.positions.bytes();
        self.positions.stash(key, position);
        self.budget.index.replace(before, self.positions.bytes());
    }

    /// Makes a message its topic's last word.
    pub(crate) fn retain(&mut self, message: &[u8], accepted: Time) {
        let before = self.retention.bytes();
        self.retention.set(message, accepted);
        self.budget.index.replace(before, self.retention.bytes());
    }

    /// Whether the log can take records of so many bytes that hold messages. One that is only moving
    /// may use half of the reserve, or a full disk and a few parked messages could stall a queue for good.
    pub(crate) fn can_log(&self, bytes: usize, moving: bool) -> Result<(), Obstacle> {
        const DISK_FULL: Result<(), Obstacle> = Err(Obstacle::Full(ErrorCode::DiskFull));
        if self.failure.is_some() {
            return Err(Obstacle::Full(ErrorCode::StorageFailed));
        }
        let segment =
            self.journal.end().segment() + u32::from(bytes > self.journal.room_bytes()) - u32::from(moving);
        let exhausted = self.budget.index.is_exhausted();
        match self.segments.room_in(segment) {
            Room::None => DISK_FULL,
            Room::Soon if self.store_fault.is_some() => DISK_FULL,
            _ if self.journal.is_stuck() || (exhausted && self.store_fault.is_some()) => DISK_FULL,
            Room::Now if !exhausted && !self.journal.is_behind() => Ok(()),
            Room::Now | Room::Soon => Err(Obstacle::Busy),
        }
    }

    pub(crate) fn report_gap(&mut self, what: String) {
        tracing::warn!("{what}");
        self.gaps = Some((what, self.gaps.as_ref().map_or(1, |(_, count)| count + 1)));
    }

    /// Raises the damage alarm, and keeps the segment's bytes for whoever looks into it.
    pub(crate) fn report_damage(&mut self, segment: Option<u32>, what: &str) {
        if self.damage.note(segment, what) {
            self.effects.jobs.extend(segment.map(|number| Job::Write(WriteJob::SetAside(number))));
        }
    }

    /// As [`Self::report_damage`], when it has cost a queue so many messages.
    pub(crate) fn report_loss(&mut self, queue: &str, count: u64, segment: Option<u32>, what: &str) {
        let queue = session_name(queue).map_or(queue, |_| super::ALL_SESSIONS);
        *self.damage.lost.entry(queue.to_owned()).or_default() += count;
        self.report_damage(segment, what);
    }
}
