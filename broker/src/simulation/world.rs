//! One run: a broker's lives, the traffic during them, and what ends them.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use mq_log::disk::{Directory, SimulatedDisk};
use mq_protocol::status::ManagerStatus;

use super::injury::injure;
use super::model::{Found, Model};
use super::network::Network;
use super::node::{Node, Sabotage, WORKERS};
use super::scenario::{self, Weather, pick};
use super::tally::Tally;
use super::topics::Mood;
use crate::config::ManagerSettings;
use crate::manager::io::DiskFault;
use crate::storage::recover;
use crate::time::{Time, WallTime};

const LIVES: usize = 12;
const YEAR_MICROS: i64 = 365 * 24 * 3600 * 1_000_000;
/// More steps than any healthy broker goes without progress.
const PATIENCE: usize = 200_000;

pub(super) struct World {
    random: Rng,
    weather: Weather,
    sabotage: Option<Sabotage>,
    settings: Arc<ManagerSettings>,
    disk: SimulatedDisk,
    disk_is_full: bool,
    /// Whether the disk has a store that a start can take up.
    has_store: bool,
    /// Whether a recovery that did not reach the audit reported damage.
    damage_seen: bool,
    model: Model,
    network: Network,
    /// Wall time, and the manager's time, less the true time.
    wall_offset: i64,
    manager_offset: i64,
    /// How eager each worker is in this life, in percent.
    pace: [u8; WORKERS],
}

impl World {
    pub(super) fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = Rng::with_seed(seed);
        let (weather, disk) = (Weather::draw(&mut random), SimulatedDisk::new(seed));
        if let Some(Sabotage::Disk(lie)) = sabotage {
            disk.lie(lie);
        }
        let network = Network::new(weather, &mut random);
        let mut model = Model::default();
        model.max_payload = weather.max_payload;
        let settings = scenario::settings(&mut random);
        model.disk_may_fill = weather.full_disks || settings.disk.is_some();
        Self {
            settings,
            wall_offset: if weather.clock_jumps && random.bool() { 0 } else { 56 * YEAR_MICROS },
            random,
            weather,
            sabotage,
            disk,
            disk_is_full: false,
            has_store: false,
            damage_seen: false,
            model,
            network,
            manager_offset: 0,
            pace: [100; WORKERS],
        }
    }

    pub(super) fn run(mut self) -> Tally {
        for _ in 0..LIVES {
            let mut node = self.start();
            self.live(&mut node);
            self.end(node);
        }
        self.network.calm = true;
        self.set_disk_full(false);
        let mut node = self.start();
        self.drain(&mut node);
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
        let set_aside = |disk: &SimulatedDisk| {
            disk.list().unwrap().iter().filter(|name| name.ends_with(".damaged")).count()
        };
        let already_aside = set_aside(&self.disk);
        loop {
            tracing::debug!(files = ?self.disk.list().unwrap(), "start");
            self.model.now = self.model.now + Duration::from_millis(self.random.u64(..3000));
            if !self.network.calm && self.random.u8(..8) == 0 {
                self.disk.halt_after(self.random.u32(..30));
            }
            let repairing = self.model.has_unchecked_harm() && self.random.bool();
            let mut found = Vec::new();
            let recovered = recover(&directory, &self.settings, self.wall(), &mut self.random).and_then(
                |mut recovered| {
                    if repairing {
                        let verified = recovered.verify();
                        self.damage_seen |= recovered.manager().damage().count > 0;
                        return verified.and_then(|()| recovered.repair()).map(|()| None);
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
            self.damage_seen |= set_aside(&self.disk) > already_aside;
            match recovered {
                _ if self.disk.is_halted() => {
                    self.model.tally.note("crashes during recovery");
                    drop(recovered);
                    self.crash();
                }
                Ok(None) => self.model.tally.note("repairs"),
                Ok(Some((recovered, copy))) => {
                    let damage = [recovered.manager().damage(), copy.manager().damage()];
                    let alarmed =
                        std::mem::take(&mut self.damage_seen) || damage.iter().any(|damage| damage.count > 0);
                    self.model.audit(&found, &copy.manager().status(), alarmed);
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
                    let mut node = Node::new(recovered.start(), self.sabotage);
                    self.network.post(node.advance());
                    let has_plan = node
                        .manager
                        .status()
                        .1
                        .iter()
                        .any(|queue| queue.plan.as_ref().is_some_and(|plan| plan.auto));
                    self.model.tally.note_many("starts with a remembered plan", has_plan.into());
                    return node;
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
        for consumer in self.network.consumers() {
            consumer.away = self.random.u8(..3) == 0;
        }
        self.network.set_moods(|| {
            pick(&mut self.random, [Mood::Busy, Mood::Busy, Mood::Quiet, Mood::Away, Mood::Away])
        });
        let expired = node.manager.status().0.sessions.expired;
        for _ in 0..pick(&mut self.random, [30, 300, 1500, 3000]) * if self.weather.topics { 2 } else { 1 } {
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
        let (ManagerStatus { sessions, .. }, queues) = node.manager.status();
        for (reason, event) in [
            ("overload", "lives that shed by plan"),
            ("delay", "lives that shed for delay"),
            ("disk", "lives that shed for disk"),
        ] {
            self.model.tally.note_many(
                event,
                queues.iter().any(|queue| queue.shed_by_reason.contains_key(reason)).into(),
            );
        }
        self.model.tally.note_many("sessions evicted", sessions.evictions);
        self.model.tally.note_many("sessions restored", sessions.restores);
        self.model.tally.note_many("sessions expired", sessions.expired.saturating_sub(expired));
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
            if stopping && node.manager.status().0.topics.waiting > 0 {
                self.model.tally.note("crashes in a stop that sessions wait for");
            }
            self.disk.halt_after(0);
            drop(node);
            self.crash();
        }
        self.network.cut_all(&mut self.model);
        if self.weather.damage && self.random.u8(..3) == 0 {
            injure(&self.disk, last_batch, &mut self.model, &mut self.random);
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

    /// Lets everything finish, and checks that it does, and that nothing is left behind.
    fn drain(&mut self, node: &mut Node) {
        self.pace = [100; WORKERS];
        for consumer in self.network.consumers() {
            (consumer.away, consumer.draining) = (false, true);
        }
        self.network.set_moods(|| Mood::Draining);
        // After damage, a session may have forgotten that it is to expire.
        if !self.model.is_harmed() {
            self.settle_down(node, false);
            self.model.audit(&[], &node.manager.status(), false);
        }
        self.network.set_moods(|| Mood::Ending);
        self.settle_down(node, true);
        self.check_emptied(node);
    }

    /// Runs until no message is left, and with `ending` no session either.
    fn settle_down(&mut self, node: &mut Node, ending: bool) {
        let (mut steps, mut last_depth) = (0, 0);
        loop {
            self.step(node);
            let depth: u64 = node.manager.depths().map(|(_, depth)| depth).sum();
            steps = if depth < std::mem::replace(&mut last_depth, depth) { 0 } else { steps + 1 };
            let sent = self.network.is_sent();
            if sent
                && !node.is_working()
                && node.alarm.is_none_or(|time| time > node.manager.now() + Duration::from_secs(3600))
                && depth == 0
                && (!ending || node.manager.status().0.sessions.count == 0)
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
    }

    fn check_emptied(&mut self, node: &Node) {
        let all = node.manager.status();
        self.model.audit(&[], &all, false);
        let (status, _) = all;
        assert!(
            status.alarms.iter().all(|alarm| alarm.kind == "damage" && self.model.is_harmed()),
            "{:?}",
            status.alarms
        );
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
        let worker = self.random.usize(..WORKERS);
        let woken = match self.random.u8(..10) {
            0..2 => self.network.act(&mut self.model, &mut self.random),
            2..6 => self.network.carry(node, &mut self.model, &mut self.random),
            6..8 => node.report(worker),
            _ => {
                let kind = (self.random.u8(..100) < self.pace[worker]).then(|| node.work(worker)).flatten();
                kind.into_iter().for_each(|kind| self.model.tally.note(kind));
                false
            }
        };
        // As under the real driver, a manager that forgets to ask for a wake-up gets none.
        if !self.disk.is_halted() && (woken || node.alarm.is_some_and(|time| time <= now)) {
            self.network.post(node.advance());
        }
    }
}
