//! One run: a broker's lives, the traffic during them, and what ends them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use mq_log::Position;
use mq_log::disk::{Directory, Injury, SimulatedDisk};
use mq_protocol::DEAD_LETTER;
use mq_protocol::frame::BrokerFrame;

use super::consumer::Consumer;
use super::link::{HANDLE, Link, Links, Next};
use super::model::{Found, Harm, Model};
use super::node::{Node, Sabotage, WORKERS};
use super::scenario::{self, QUEUES, VAULT, Weather, pick};
use super::sender::Sender;
use crate::config::ManagerSettings;
use crate::manager::io::{ConnectionId, DiskFault, Input, Peer, delivery_cost};
use crate::storage::recover;
use crate::time::{Time, WallTime};

const LIVES: usize = 12;
const YEAR_MICROS: i64 = 365 * 24 * 3600 * 1_000_000;
/// More steps than any healthy broker goes without progress.
const PATIENCE: usize = 200_000;

/// What every batch of runs must have met.
pub(super) const EVENTS: [&str; 20] = [
    "power cuts",
    "kills",
    "crashes during recovery",
    "clean stops",
    "failed syncs",
    "starts on a full disk",
    "refusals for want of disk",
    "segments lent to the store",
    "injuries",
    "stores rebuilt",
    "repairs",
    "torn writes",
    "clock jumps",
    "links cut",
    "resends asked for",
    "positions lapsed",
    "dead letters",
    "pages loaded",
    "segments retired",
    "segments packed",
];

/// How often each thing happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub(super) fn note(&mut self, event: &'static str) {
        *self.0.entry(event).or_default() += 1;
    }

    pub(super) fn count(&self, event: &str) -> u64 {
        self.0.get(event).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(event, count)| *self.0.entry(event).or_default() += count);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(event, count)| writeln!(f, "{count:>12} {event}"))
    }
}

enum Role {
    Sender(Sender),
    Consumer(Consumer),
}

struct Client {
    role: Role,
    link: Option<ConnectionId>,
    last_link: ConnectionId,
}

pub(super) struct World {
    random: Rng,
    weather: Weather,
    sabotage: Option<Sabotage>,
    settings: Arc<ManagerSettings>,
    disk: SimulatedDisk,
    disk_is_full: bool,
    /// Whether the disk has a store that a start can take up.
    has_store: bool,
    model: Model,
    clients: Vec<Client>,
    links: Links,
    next_link: ConnectionId,
    /// Wall time, and the manager's time, less the true time.
    wall_offset: i64,
    manager_offset: i64,
    /// How eager each worker is in this life, in percent.
    pace: [u8; WORKERS],
    /// From the last life on, nothing goes wrong and no new messages are made.
    calm: bool,
}

impl World {
    pub(super) fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = Rng::with_seed(seed);
        let (weather, disk) = (Weather::draw(&mut random), SimulatedDisk::new(seed));
        if let Some(Sabotage::Disk(lie)) = sabotage {
            disk.lie(lie);
        }
        let senders =
            QUEUES.into_iter().chain([VAULT]).map(|queue| Role::Sender(Sender::new(queue, &mut random)));
        let consumed = QUEUES.into_iter().chain([scenario::MIXED, DEAD_LETTER]);
        let roles = senders.chain(consumed.map(|queue| Role::Consumer(Consumer::new(queue))));
        let clients = roles.map(|role| Client { role, link: None, last_link: 0 }).collect();
        let mut model = Model::default();
        model.max_payload = weather.max_payload;
        Self {
            settings: scenario::settings(&mut random),
            wall_offset: if weather.clock_jumps && random.bool() { 0 } else { 56 * YEAR_MICROS },
            random,
            weather,
            sabotage,
            disk,
            disk_is_full: false,
            has_store: false,
            model,
            clients,
            links: Links::new(),
            next_link: 1,
            manager_offset: 0,
            pace: [100; WORKERS],
            calm: false,
        }
    }

    pub(super) fn run(mut self) -> Tally {
        for _ in 0..LIVES {
            let mut node = self.start();
            self.live(&mut node);
            self.end(node);
        }
        self.calm = true;
        self.set_disk_full(false);
        let mut node = self.start();
        self.drain(&mut node);
        self.model.tally.note("seeds");
        self.model.tally
    }

    fn wall(&self) -> WallTime {
        WallTime(self.model.now.0 as i64 + self.wall_offset)
    }

    fn set_disk_full(&mut self, full: bool) {
        self.disk_is_full = full;
        self.disk.set_capacity(full.then(|| self.disk.used() + self.random.u64(..20_000)));
    }

    /// Starts the broker, which may crash again on the way, and audits what it found.
    fn start(&mut self) -> Node {
        let directory: Arc<dyn Directory> = Arc::new(self.disk.clone());
        loop {
            tracing::debug!(files = ?self.disk.list().unwrap(), "start");
            self.model.now = self.model.now + Duration::from_millis(self.random.u64(..3000));
            if !self.calm && self.random.u8(..8) == 0 {
                self.disk.halt_after(self.random.u32(..30));
            }
            let repairing = self.model.has_unchecked_harm() && self.random.bool();
            let mut found = Vec::new();
            let recovered = recover(&directory, &self.settings, self.wall(), &mut self.random).and_then(
                |mut recovered| {
                    if repairing {
                        return recovered.verify().and_then(|()| recovered.repair()).map(|()| None);
                    }
                    // The audit must not change the manager that goes on to run, so it has one of its own.
                    let mut copy = recover(
                        &mq_log::disk::overlay(directory.clone()),
                        &self.settings,
                        self.wall(),
                        &mut Rng::with_seed(0),
                    )?;
                    copy.each_message(None, |queue, held, body| {
                        found.push(Found { queue: queue.to_owned(), id: held.row.id, body });
                        ControlFlow::Continue(())
                    })?;
                    Ok(Some((recovered, copy)))
                },
            );
            match recovered {
                _ if self.disk.is_halted() => {
                    self.model.tally.note("crashes during recovery");
                    drop(recovered);
                    self.crash();
                }
                Ok(None) => self.model.tally.note("repairs"),
                Ok(Some((recovered, copy))) => {
                    let damage = [recovered.manager().damage(), copy.manager().damage()];
                    let alarmed = damage.iter().any(|damage| damage.count > 0)
                        || !recovered.files_set_aside().is_empty();
                    self.model.audit(&found, &copy.manager().status().1, alarmed);
                    let events = [
                        (recovered.torn_bytes > 0, "torn writes"),
                        (recovered.rebuilt, "stores rebuilt"),
                        (self.disk_is_full, "starts on a full disk"),
                    ];
                    events
                        .into_iter()
                        .filter(|(happened, _)| *happened)
                        .for_each(|(_, event)| self.model.tally.note(event));
                    self.disk.halt_after(u32::MAX);
                    (self.has_store, self.model.sync_failed) = (true, false);
                    self.manager_offset = recovered.manager().now().0 as i64 - self.model.now.0 as i64;
                    return Node::new(recovered.start(), self.sabotage);
                }
                // Making a store, or mending damage, needs room.
                Err(DiskFault::Full(_)) if !self.has_store || self.model.has_unchecked_harm() => {
                    self.set_disk_full(false)
                }
                Err(fault) => panic!("the broker does not start: {fault}"),
            }
        }
    }

    fn live(&mut self, node: &mut Node) {
        self.pace = [
            pick(&mut self.random, [100, 30]),
            pick(&mut self.random, [100, 10]),
            pick(&mut self.random, [100, 20, 3]),
        ];
        for client in &mut self.clients {
            if let Role::Consumer(consumer) = &mut client.role {
                consumer.away = self.random.u8(..3) == 0;
            }
        }
        for _ in 0..pick(&mut self.random, [30, 300, 1500, 3000]) {
            self.step(node);
            match self.random.u32(..1500) {
                0..2 if self.weather.full_disks => self.set_disk_full(!self.disk_is_full),
                2 if self.weather.failed_syncs => {
                    self.model.tally.note("failed syncs");
                    self.model.sync_failed = true;
                    self.disk.fail_next_sync();
                }
                3 if self.weather.clock_jumps => self.jump_clock(),
                _ => {}
            }
        }
    }

    fn jump_clock(&mut self) {
        self.model.tally.note("clock jumps");
        self.wall_offset = pick(&mut self.random, [0, 55, 56, 57]) * YEAR_MICROS;
    }

    /// Ends a life: cleanly, at once, or in the middle of some disk work.
    fn end(&mut self, mut node: Node) {
        let stopping = self.random.u8(..5) == 0;
        if stopping {
            node.manager.stop();
            node.alarm = Some(Time::default());
        }
        if self.random.u8(..4) < if stopping { 1 } else { 3 } {
            self.disk.halt_after(self.random.u32(..12));
        } else if !stopping {
            self.disk.halt_after(0);
        }
        let mut steps = 0;
        while !self.disk.is_halted() && node.manager.stopped().is_none() && (stopping || steps < 500) {
            self.step(&mut node);
            steps += 1;
            assert!(steps < PATIENCE, "the broker does not stop");
        }
        let last_batch = node.last_batch.0;
        if !self.disk.is_halted() && node.manager.stopped() == Some(Ok(())) {
            self.model.tally.note("clean stops");
            drop(node);
            if self.random.bool() { self.disk.cut_power() } else { self.disk.restart() }
        } else {
            self.disk.halt_after(0);
            drop(node);
            self.crash();
        }
        self.links.clear();
        (0..self.clients.len()).for_each(|client| self.hang_up(client));
        if self.weather.damage && self.random.u8(..3) == 0 {
            self.injure(last_batch);
        }
        if self.weather.clock_jumps && self.random.u8(..4) == 0 {
            self.jump_clock();
        }
    }

    fn crash(&mut self) {
        let power_cut = self.random.u8(..4) > 0;
        if power_cut {
            self.disk.cut_power()
        } else {
            self.disk.restart()
        }
        self.model.tally.note(if power_cut { "power cuts" } else { "kills" });
        self.model.tally.note("crashes");
        self.model.crashed();
        tracing::debug!(power_cut, "crash");
    }

    /// Harms the store, or the log before this position. Harm to its last batch cannot be told from a torn write.
    fn injure(&mut self, last_batch: Position) {
        let size = |name: &str| self.disk.open(name).and_then(|file| file.size()).unwrap_or(0);
        let mut names = self.disk.list().unwrap();
        let reach = |name: &str| match name.split_once('.').and_then(|(stem, _)| stem.parse::<u32>().ok()) {
            _ if name.ends_with(".damaged") || name.ends_with(".partial") => 0,
            Some(segment) if segment > last_batch.segment() => 0,
            Some(segment) if segment == last_batch.segment() => last_batch.offset().into(),
            _ => size(name),
        };
        names.retain(|name| reach(name) > 0);
        let name =
            if self.random.u8(..3) == 0 { Some("store.redb".to_owned()) } else { self.random.choice(names) };
        let Some((reach, name)) = name.map(|name| (reach(&name), name)).filter(|(reach, _)| *reach > 0)
        else {
            return;
        };
        let at = self.random.u64(..reach);
        let (injury, harm) = match (name == "store.redb", self.random.u8(..4)) {
            (true, 0) => (Injury::Truncate(pick(&mut self.random, [0, at])), Harm::Store),
            (true, 1) => (Injury::Zero(at / 2, at), Harm::Store),
            (true, 2) => (Injury::FlipBit(self.random.u64(..320 * 8)), Harm::Store),
            (true, _) => (Injury::FlipBit(8 * at), Harm::Store),
            (false, 0) => (Injury::Zero(at, reach.min(at + 512)), Harm::LogSector),
            (false, _) => (Injury::FlipBit(8 * at + self.random.u64(..8)), Harm::LogBit),
        };
        tracing::debug!(name, ?injury, "injury");
        self.disk.injure(&name, injury).unwrap();
        self.model.tally.note("injuries");
        self.model.harm(harm);
    }

    /// Lets everything finish, and checks that it does, and that nothing is left behind.
    fn drain(&mut self, node: &mut Node) {
        self.pace = [100; WORKERS];
        for client in &mut self.clients {
            if let Role::Consumer(consumer) = &mut client.role {
                (consumer.away, consumer.draining) = (false, true);
            }
        }
        let (mut steps, mut last_depth) = (0, 0);
        loop {
            self.step(node);
            let depth: u64 = node.manager.depths().map(|(_, depth)| depth).sum();
            steps = if depth < std::mem::replace(&mut last_depth, depth) { 0 } else { steps + 1 };
            let sent = self
                .clients
                .iter()
                .all(|client| !matches!(&client.role, Role::Sender(sender) if !sender.is_finished()));
            if sent
                && !node.is_working()
                && node.alarm.is_none_or(|time| time > node.manager.now() + Duration::from_secs(3600))
                && depth == 0
            {
                break;
            }
            let (depths, wake_at) = (node.manager.depths().collect::<Vec<_>>(), node.alarm);
            if steps == PATIENCE {
                tracing::debug!("{:#?}", node.manager);
            }
            let alarms = || node.manager.status().0.alarms;
            assert!(
                steps < PATIENCE,
                "the broker is stuck: {depths:?}, all sent: {sent}, wakes at {wake_at:?}, {:?}",
                alarms()
            );
        }
        let (status, queues) = node.manager.status();
        self.model.audit(&[], &queues, false);
        assert!(status.alarms.iter().all(|alarm| alarm.kind == "damage"), "{:?}", status.alarms);
        assert_eq!(status.memory_bytes, 0, "an empty manager holds RAM");
        let segments = self
            .disk
            .list()
            .unwrap()
            .into_iter()
            .filter(|name| name.ends_with(".log") || name.ends_with(".packed"));
        assert!(segments.count() <= 5, "an empty manager holds disk: {:?}", self.disk.list());
    }

    /// Lets a little time pass, and one thing happen.
    fn step(&mut self, node: &mut Node) {
        let pause = match self.random.u8(..100) {
            0 => self.random.u64(..600_000),
            _ => self.random.u64(..1000),
        };
        self.model.now = self.model.now + Duration::from_micros(pause);
        let now = Time(self.model.now.0.saturating_add_signed(self.manager_offset));
        node.manager.set_time(now, self.wall());
        let (worker, client) = (self.random.usize(..WORKERS), self.random.usize(..self.clients.len()));
        let woken = match self.random.u8(..10) {
            0..2 => self.act(client),
            2..6 => self.carry(node),
            6..8 => node.report(worker),
            _ => {
                let kind = (self.random.u8(..100) < self.pace[worker]).then(|| node.work(worker)).flatten();
                kind.into_iter().for_each(|kind| self.model.tally.note(kind));
                false
            }
        };
        // As under the real driver, a manager that forgets to ask for a wake-up gets none.
        if !self.disk.is_halted() && (woken || node.alarm.is_some_and(|time| time <= now)) {
            for (connection, frame) in node.advance() {
                self.links.entry(connection).and_modify(|link| link.to_client.push_back(frame));
            }
        }
    }

    fn act(&mut self, index: usize) -> bool {
        let Client { role, link, last_link } = &mut self.clients[index];
        let lingers = self.links.contains_key(last_link);
        match (role, link.and_then(|id| self.links.get_mut(&id))) {
            (Role::Sender(sender), Some(link)) if !self.calm => {
                sender.act(&mut link.to_broker, &mut self.model, &mut self.random)
            }
            (Role::Consumer(consumer), Some(link)) => {
                consumer.act(&mut link.to_broker, &mut self.model, &mut self.random)
            }
            (Role::Sender(_), Some(_)) => {}
            (Role::Consumer(consumer), None) if consumer.away || (consumer.queue == VAULT && lingers) => {}
            (role, None) => {
                let open = match role {
                    Role::Sender(sender) => sender.connect(&mut self.random),
                    Role::Consumer(consumer) => consumer.connect(&mut self.random),
                };
                self.links.insert(
                    self.next_link,
                    Link { to_broker: [open].into(), owner: Some(index), ..Link::default() },
                );
                (*link, *last_link) = (Some(self.next_link), self.next_link);
                self.next_link += 1;
            }
        }
        false
    }

    /// Moves a link's frames, or breaks it. Says whether the manager heard anything.
    fn carry(&mut self, node: &mut Node) -> bool {
        let now = self.model.now;
        let busy = |link: &Link| {
            link.stalled_until <= now
                && (link.owner.is_none() || !link.to_broker.is_empty() || !link.to_client.is_empty())
        };
        let busy: Vec<_> = self.links.iter().filter(|(_, link)| busy(link)).map(|(&id, _)| id).collect();
        let Some((id, link)) = self.random.choice(busy).and_then(|id| Some((id, self.links.get_mut(&id)?)))
        else {
            return false;
        };
        if let Some(owner) =
            link.owner.filter(|_| !self.calm && self.random.u32(..self.weather.link_odds) == 0)
        {
            link.stalled_until = now + Duration::from_millis(pick(&mut self.random, [0, 20, 3000]));
            if self.random.bool() {
                link.to_broker.truncate(self.random.usize(..=link.to_broker.len()));
                self.model.tally.note("links cut");
                self.hang_up(owner);
            }
            return false;
        }
        if link.owner.is_some() && self.random.bool() {
            return self.hear(id, node);
        }
        if node.manager.is_congested() {
            return false;
        }
        let frames = self.random.usize(1..4).min(link.to_broker.len());
        link.to_broker.drain(..frames).for_each(|frame| node.manager.handle(Input::Frame(id, frame)));
        if link.owner.is_none() && frames == 0 {
            self.links.remove(&id);
            node.manager.handle(Input::Disconnected(id));
            return true;
        }
        frames > 0
    }

    /// Gives a client its frames. Says whether the manager heard that deliveries have left.
    fn hear(&mut self, connection: ConnectionId, node: &mut Node) -> bool {
        let mut flushed = false;
        while let Some(Link { to_broker, to_client, owner: Some(owner), .. }) =
            self.links.get_mut(&connection)
            && let Some(frame) = to_client.pop_front()
        {
            if let BrokerFrame::Deliver(deliver) = &frame {
                let cost = deliver
                    .deliveries
                    .iter()
                    .map(|delivery| delivery_cost(delivery.envelope.message.len()))
                    .sum();
                node.manager.handle(Input::Flushed(Peer { connection, handle: HANDLE }, cost));
                flushed = true;
            }
            let owner = *owner;
            let next = match &mut self.clients[owner].role {
                Role::Sender(sender) => sender.receive(frame, to_broker, &mut self.model),
                Role::Consumer(consumer) => consumer.receive(frame, &mut self.model),
            };
            if next == Next::HangUp {
                self.hang_up(owner);
            }
        }
        flushed
    }

    fn hang_up(&mut self, client: usize) {
        let client = &mut self.clients[client];
        if let Some(link) = client.link.take().and_then(|id| self.links.get_mut(&id)) {
            link.owner = None;
        }
        if let Role::Sender(sender) = &mut client.role {
            sender.disconnected();
        }
    }
}
