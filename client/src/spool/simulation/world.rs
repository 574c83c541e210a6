//! One run: some lives of a spool among faults, and then a calm one in which it must drain.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use mq_log::disk::{Directory, Injury, Lie, SimulatedDisk};
use mq_protocol::frame::{BrokerFrame, ClientFrame};

use super::Tally;
use super::model::Model;
use super::receiver::Receiver;
use crate::spool::engine::{Engine, Offer, Tuning};
use crate::spool::store::{Request, Store};
use crate::spool::work::{Done, Work};
use crate::spool::{LinkState, SpoolError, SpoolStatus, WhenFull};
use crate::state::Link;

const LIVES: u32 = 10;
const SEGMENT_BYTES: u32 = 4 << 10;
const MAX_OFFERS: usize = 30;
/// The largest messages do not fit the smaller frame.
const FRAME_LIMITS: [u32; 3] = [1000, 1 << 20, 1 << 20];

/// A process that has the spool open.
struct Life {
    engine: Engine,
    store: Store,
    work: Option<Work>,
    done: Option<Done>,
    now: Duration,
    connection: Option<Connection>,
}

struct Connection {
    link: Link,
    up: VecDeque<ClientFrame>,
    down: VecDeque<BrokerFrame>,
    swallows_replies: bool,
}

pub(super) struct World {
    random: Rng,
    disk: SimulatedDisk,
    wall: Duration,
    request: Request,
    tuning: Tuning,
    has_expiry: bool,
    has_damage: bool,
    receiver: Receiver,
    model: Model,
    tally: Tally,
}

impl World {
    pub(super) fn new(seed: u64, lie: Option<Lie>) -> Self {
        let (mut random, disk) = (Rng::with_seed(seed), SimulatedDisk::new(seed));
        lie.into_iter().for_each(|lie| disk.lie(lie));
        let request = Request {
            queue: "q".into(),
            default_origin: "lane".into(),
            max_messages: random.choice([1, 10, 60, 10_000]),
            max_bytes: random.choice([4000, 1 << 30, 1 << 30]),
            when_full: random.choice(WhenFull::ALL),
            segment_bytes: Some(SEGMENT_BYTES),
            origin: None,
            servers: None,
        };
        let (wait_timeout, stall_after) = (Duration::from_secs(1), Duration::from_secs(1));
        Self {
            tuning: Tuning { window: random.u64(1..20), wait_timeout, stall_after },
            has_expiry: random.u8(..4) == 0,
            has_damage: random.u8(..4) == 0,
            wall: Duration::from_secs(1_800_000_000),
            receiver: Receiver::default(),
            model: Model::default(),
            tally: Tally::new(),
            random,
            disk,
            request,
        }
    }

    pub(super) fn run(mut self) -> Tally {
        for _ in 0..LIVES {
            self.live_among_faults();
            self.crash();
        }
        let status = self.live_calmly();
        self.model.check_end(&status, &self.receiver, &self.disk);
        self.check_drops(&status);
        let segments = self.names_ending(".log").len() + self.names_ending(".packed").len();
        assert!(segments <= 3, "an empty spool keeps {segments} segments");

        let drops = status.drops;
        self.tally.extend([
            ("spooled", self.model.spooled()),
            ("refused", status.refused),
            ("refused on a full disk", self.model.disk_refusals),
            ("forwarded", status.accounts.forwarded),
            ("resent", self.receiver.resends),
            ("stored and doubted", self.receiver.doubted.len() as u64),
            ("diverted", status.accounts.diverted),
            ("dropped as the oldest", drops.oldest),
            ("dropped at random", drops.random),
            ("dropped by priority", drops.priority),
            ("expired", drops.expired),
            ("damaged", drops.damaged),
            ("undeliverable", drops.undeliverable),
        ]);
        self.tally
    }

    /// No drop may have a reason that this run has not given.
    fn check_drops(&self, SpoolStatus { drops, when_full, .. }: &SpoolStatus) {
        let reasons = [
            (drops.oldest, *when_full == WhenFull::DropOldest),
            (drops.random, *when_full == WhenFull::Random),
            (drops.priority, *when_full == WhenFull::LowestPriority),
            (drops.expired, self.has_expiry),
            (drops.damaged, self.has_damage),
            (drops.undeliverable, !when_full.is_lossless()),
        ];
        assert!(reasons.iter().all(|(count, is_given)| *count == 0 || *is_given), "{drops:?}");
    }

    fn open(&mut self) -> Result<Life, SpoolError> {
        let (directory, seed) = (Arc::new(self.disk.clone()), self.random.u64(..));
        let (store, recovered) = Store::open(directory, &self.request, self.tuning.window, self.wall, seed)?;
        let now = recovered.checkpoint.clock;
        let engine = Engine::new(recovered, self.tuning, self.random.u64(..));
        self.model.check_books(&engine.status(self.wall));
        Ok(Life { engine, store, work: None, done: None, now, connection: None })
    }

    fn live_among_faults(&mut self) {
        let changes = if self.random.u8(..5) == 0 { 20 } else { 600 };
        self.disk.halt_after(self.random.u32(..changes));
        let opened = self.open();
        self.count("crashes in recovery", opened.is_err());
        let Ok(mut life) = opened else {
            return assert!(opened.is_err_and(|error| self.disk.is_halted() || error.is_full()));
        };
        let is_online = self.random.u8(..3) > 0;
        for _ in 0..self.random.u32(..1500) {
            match self.random.u32(..2000) {
                0..200 => self.offer(&mut life),
                200..210 => self.disconnect(&mut life),
                210..213 => life.connection.iter_mut().for_each(|to| to.swallows_replies = true),
                213..216 => self.disk.set_capacity(Some(self.disk.used())),
                216..222 => self.disk.set_capacity(None),
                222..226 => self.receiver.lacks_queue = self.random.u8(..4) == 0,
                226..228 if life.connection.is_none() => self.receiver.lapse(),
                228 if self.random.bool() => self.disk.fail_next_sync(),
                229 => life.engine.close(),
                230..240 if life.connection.is_none() => self.receiver.change_store(),
                240..310 if is_online => self.connect(&mut life),
                _ => self.step(&mut life),
            }
            if life.engine.outcome().is_some() {
                break;
            }
        }
    }

    fn crash(&mut self) {
        let cuts_power = self.random.u8(..3) > 0;
        self.count("power cuts", cuts_power);
        self.count("kills", !cuts_power);
        if cuts_power {
            self.disk.cut_power()
        } else {
            self.disk.restart()
        }
        self.model.handle_crash();
        self.receiver.handle_disconnect();
        self.wall += Duration::from_millis(self.random.u64(..3000));
        if self.has_damage {
            self.injure_segment();
        }
    }

    fn injure_segment(&mut self) {
        let ending = if self.random.bool() { ".log" } else { ".packed" };
        let Some(name) = self.random.choice(self.names_ending(ending)) else { return };
        let offset = self.random.u64(..u64::from(SEGMENT_BYTES));
        let injury = match self.random.u8(..6) {
            0 => return self.disk.remove(&name).unwrap(),
            1 => Injury::Truncate(offset),
            2 => Injury::Zero(offset / 2, offset),
            _ => Injury::FlipBit(8 * offset),
        };
        self.disk.injure(&name, injury).unwrap();
    }

    /// Drains, perhaps on a full disk, and then shows that it takes messages again.
    fn live_calmly(&mut self) -> SpoolStatus {
        self.disk.set_capacity(None);
        self.receiver.lacks_queue = false;
        let mut life = self.open().unwrap();
        self.disk.set_capacity(self.random.bool().then(|| self.disk.used()));
        self.connect(&mut life);
        let is_blocked = |engine: &Engine| engine.status(Duration::ZERO).link == LinkState::Blocked;
        self.step_until(&mut life, |engine| engine.is_drained() || is_blocked(engine));
        self.count("waits for room to divert", is_blocked(&life.engine));

        self.disk.set_capacity(None);
        self.step_until(&mut life, Engine::is_drained);
        let spooled = self.model.spooled();
        life.now += Duration::from_secs(1);
        self.offer(&mut life);
        self.step_until(&mut life, Engine::is_drained);
        assert!(self.model.spooled() > spooled, "it takes no more messages");
        // A spool that is closed before its stream is open does not stay to state its accounts.
        (0..200).for_each(|_| self.step(&mut life));
        life.engine.close();
        self.step_until(&mut life, |engine| engine.outcome().is_some());
        life.engine.outcome().unwrap().unwrap();
        life.engine.status(self.wall)
    }

    fn step_until(&mut self, life: &mut Life, is_reached: impl Fn(&Engine) -> bool) {
        let is_reached = (0..200_000).any(|_| {
            self.connect(life);
            self.step(life);
            is_reached(&life.engine)
        });
        assert!(is_reached, "it is stuck: {:#?}", life.engine.status(self.wall));
    }

    fn offer(&mut self, life: &mut Life) {
        let room = if life.engine.is_running() { MAX_OFFERS - self.model.offered.len() } else { 0 };
        for _ in 0..self.random.usize(1..6).min(room) {
            let message = self.model.offer(&mut self.random, self.has_expiry);
            life.engine.offer(Offer::of(&message).unwrap(), life.now).unwrap();
        }
    }

    fn connect(&mut self, life: &mut Life) {
        let link = Link { handle: 1, max_frame_bytes: self.random.choice(FRAME_LIMITS).unwrap() };
        let (up, down) = (VecDeque::new(), VecDeque::new());
        life.connection.get_or_insert(Connection { link, up, down, swallows_replies: false });
    }

    fn disconnect(&mut self, life: &mut Life) {
        life.connection = None;
        life.engine.handle_disconnect();
        self.receiver.handle_disconnect();
    }

    /// Lets the disk, the network or the clock take one turn.
    fn step(&mut self, life: &mut Life) {
        let Life { engine, store, work, done, now, connection } = life;
        match (self.random.u8(..6), connection) {
            (0, _) => {
                if let Some(work) = work.take() {
                    self.count("packs", matches!(&work, Work::Tidy(tidy) if tidy.pack.is_some()));
                    *done = Some(store.perform(work, self.wall));
                }
            }
            (1, _) => done.take().into_iter().for_each(|done| engine.handle_done(done, *now)),
            (2, Some(to)) => to.up.extend(std::iter::from_fn(|| engine.poll_frame(to.link, *now))),
            (3, Some(to)) => {
                let reply = to.up.pop_front().and_then(|frame| self.receiver.handle_frame(frame));
                to.down.extend(reply.filter(|_| !to.swallows_replies));
            }
            (4, Some(to)) => {
                if let Some(frame) = to.down.pop_front() {
                    engine.handle_frame(frame, to.link, *now).unwrap();
                }
            }
            _ => {
                let pause = Duration::from_millis(self.random.u64(..40));
                (*now, self.wall) = (*now + pause, self.wall + pause);
            }
        }
        *work = work.take().or(engine.poll_work(*now));
        std::iter::from_fn(|| engine.poll_notice()).for_each(|notice| self.model.handle_notice(notice));
        let is_stalled = engine.poll_stall(*now).is_some();
        self.count("stalls", is_stalled);
        if is_stalled {
            self.disconnect(life);
        }
    }

    fn names_ending(&self, ending: &str) -> Vec<String> {
        self.disk.list().unwrap().into_iter().filter(|name| name.ends_with(ending)).collect()
    }

    fn count(&mut self, event: &'static str, has_happened: bool) {
        *self.tally.entry(event).or_default() += u64::from(has_happened);
    }
}
