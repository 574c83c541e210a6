//! An operator who pauses, moves, replays, purges, deletes and backs up, among clients and crashes.

mod model;

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use mq_log::FrozenFile;
use mq_log::disk::{Directory, SimulatedDisk};
use mq_protocol::frame::{BrokerFrame, ClientFrame, Handle, OpenConsumer, Settle, SettleRun, Verdict};
use mq_protocol::{DEAD_LETTER, MAX_FRAME_BYTES, Outbox};

use self::model::{BIN, Model, QUEUES};
use super::node::{Sabotage, WORKERS};
use super::scenario::pick;
use super::site::Site;
use super::tally::Tally;
use crate::Config;
use crate::manager::chores::Task;
use crate::manager::io::{Input, Peer, delivery_cost};
use crate::time::Time;

const STEPS: usize = 12_000;
/// The consumer of the first queue, which rejects all that it gets. A stream's handle is its queue's place.
const CRITIC: Handle = 9;

enum Backup {
    /// With the messages that were stored then.
    Asked(Vec<usize>),
    /// It is read some time later, as a slow operator would.
    Taken(Vec<usize>, Vec<FrozenFile>),
}

/// What ends with the broker's life.
#[derive(Default)]
struct Life {
    streams: [Option<Outbox<usize>>; QUEUES.len()],
    has_critic: bool,
    frames: Vec<Input>,
    order: Option<Task>,
    backup: Option<Backup>,
}

pub(super) struct Office {
    random: Rng,
    now: Time,
    site: Site,
    life: Life,
    model: Model,
}

impl Office {
    pub(super) fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = Rng::with_seed(seed);
        let text = format!(
            "[managers.m]\nauto_create = true\nqueues.a.ram_messages = {}\nqueues.b = {{ max_messages = {}, when_full = 'refuse' }}",
            pick(&mut random, [0, 10, 1000]),
            pick(&mut random, [100, 100_000]),
        );
        let mut settings = Config::from_toml(&text).unwrap().managers.remove(0);
        (settings.memory, settings.segment_bytes) = (pick(&mut random, [1 << 20, 16 << 20]), 16 << 10);
        settings.sessions.memory = 32 << 10;
        let site = Site::new(settings, sabotage, &mut random);
        Self { random, now: Time::default(), site, life: Life::default(), model: Model::default() }
    }

    pub(super) fn run(mut self) -> Tally {
        for _ in 0..STEPS {
            if self.site.is_down() {
                self.model.audit_start(self.site.disk(), &self.site.settings);
                self.site.start(self.now, &mut self.random);
            }
            self.step();
            if self.site.has_ended() {
                let is_crash = self.site.end(false, &mut self.random).is_crash;
                self.model.tally.note_many("crashes", is_crash.into());
                self.model
                    .tally
                    .note_many("crashes during an order", (is_crash && self.life.order.is_some()).into());
                std::mem::take(&mut self.life)
                    .order
                    .into_iter()
                    .for_each(|order| self.model.ordered(order, None));
            }
        }
        self.model.tally
    }

    fn step(&mut self) {
        let longest = pick(&mut self.random, [1000, 1000, 50_000]);
        self.now = self.now + Duration::from_micros(self.random.u64(..longest));
        self.site.set_time(self.now);
        let worker = self.random.usize(..WORKERS);
        match self.random.u32(..1000) {
            0 => self.site.doom(&mut self.random),
            1 if self.random.u8(..4) == 0 => self.site.stop(),
            2..12 => self.back_up(),
            12..40 => self.give_order(),
            40..45 => self.criticize(),
            45..90 => self.publish(),
            90..500 => self.site.work(worker),
            _ => self.site.report(worker),
        }
        if !self.life.frames.is_empty()
            && let Some(manager) = self.site.manager()
        {
            self.life.frames.drain(..).for_each(|input| manager.handle(input));
        }
        self.site.advance().into_iter().for_each(|(_, frame)| self.hear(frame));
        let Some(node) = self.site.node() else { return };
        if let Some(finding) = node.finding.take() {
            self.model.ordered(self.life.order.take().expect("a finding answers an order"), finding.ok());
        }
        if let (Some(files), Some(Backup::Asked(stored))) = (node.snapshot.take(), &mut self.life.backup) {
            self.life.backup = files.ok().map(|files| Backup::Taken(std::mem::take(stored), files));
        }
    }

    fn send(&mut self, frame: impl Into<ClientFrame>) {
        self.life.frames.push(Input::Frame(0, frame.into()));
    }

    fn publish(&mut self) {
        let place = self.random.usize(..QUEUES.len());
        if self.life.streams[place].is_none() {
            let open = self.life.streams[place]
                .insert(Outbox::new(QUEUES[place].to_owned(), "office".to_owned(), 0))
                .open(place as Handle);
            self.send(open);
        }
        for _ in 0..self.random.usize(1..8) {
            let (message, number) = self.model.create(QUEUES[place], self.random.usize(8..400));
            self.life.streams[place].iter_mut().for_each(|outbox| outbox.push(message.clone(), number));
        }
        self.pump(place);
    }

    fn pump(&mut self, place: usize) {
        while let Some(frame) =
            self.life.streams[place].as_mut().and_then(|outbox| outbox.next_publish(|_, _| {}))
        {
            self.send(frame);
        }
    }

    fn criticize(&mut self) {
        let credit = self.random.u32(..10);
        match std::mem::replace(&mut self.life.has_critic, true) {
            false => self.send(OpenConsumer::new(CRITIC, QUEUES[0].to_owned(), credit)),
            true => self.send(Settle::new(CRITIC, credit, Vec::new())),
        }
    }

    fn hear(&mut self, frame: BrokerFrame) {
        let place = match &frame {
            BrokerFrame::Deliver(frame) => {
                let cost = frame.deliveries.iter().map(|one| delivery_cost(one.envelope.message.len())).sum();
                self.life.frames.push(Input::Flushed(Peer { connection: 0, handle: CRITIC }, cost));
                let run = SettleRun::new(
                    frame.first,
                    frame.deliveries.len() as u32,
                    Verdict::Reject("no".to_owned()),
                );
                return self.send(Settle::new(CRITIC, 0, vec![run]));
            }
            BrokerFrame::Closed(closed) => {
                return self
                    .life
                    .streams
                    .get_mut(closed.handle as usize)
                    .into_iter()
                    .for_each(|own| *own = None);
            }
            BrokerFrame::StreamOpened(frame) => frame.handle as usize,
            BrokerFrame::Receipts(frame) => frame.handle as usize,
            BrokerFrame::Resend(frame) => frame.handle as usize,
            _ => return,
        };
        let Some(outbox) = &mut self.life.streams[place] else { return };
        match &frame {
            BrokerFrame::StreamOpened(opened) => outbox.opened(opened, MAX_FRAME_BYTES, |_, _| {}),
            BrokerFrame::Receipts(receipts) => outbox
                .receipts(receipts, |number, answer| self.model.answered(number, answer.is_ok()))
                .unwrap(),
            BrokerFrame::Resend(resend) => outbox.resend(resend).unwrap(),
            _ => {}
        }
        self.pump(place);
    }

    fn give_order(&mut self) {
        let ([a, b, _], count) = (QUEUES, pick(&mut self.random, [3, 50, u64::MAX]));
        let (queue, task) = match self.random.u8(..9) {
            0 => (a, Task::Pause),
            1 | 2 => (a, Task::Resume),
            3 => (a, Task::Move { to: b.into(), count }),
            4 => (b, Task::Move { to: a.into(), count }),
            5 => (DEAD_LETTER, Task::Replay { from: None, count }),
            6 => (BIN, Task::Purge),
            7 => (BIN, Task::Delete),
            _ => (a, Task::Browse { after: None, count: 100 }),
        };
        if let Some(manager) = self.site.manager().filter(|_| self.life.order.is_none()) {
            manager.begin_chore(0, queue, task.clone());
            self.model.ordering();
            self.life.order = Some(task);
        }
    }

    fn back_up(&mut self) {
        let (settings, is_sound) = (self.site.settings.clone(), self.site.is_serving());
        let Some(manager) = self.site.manager().filter(|_| is_sound && self.random.u8(..4) == 0) else {
            return;
        };
        self.life.backup = match self.life.backup.take() {
            None => {
                manager.begin_snapshot();
                Some(Backup::Asked(self.model.kept()))
            }
            Some(Backup::Taken(stored, files)) => {
                restore(files).into_iter().for_each(|disk| self.model.audit_backup(disk, &settings, &stored));
                manager.end_snapshot();
                None
            }
            asked => asked,
        };
    }
}

/// Fails if the broker's disk has halted meanwhile.
fn restore(files: Vec<FrozenFile>) -> Option<Arc<dyn Directory>> {
    let disk = SimulatedDisk::new(0);
    for mut file in files {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        disk.create(file.name()).and_then(|copy| copy.write_at(0, &bytes)).unwrap();
    }
    Some(Arc::new(disk))
}
