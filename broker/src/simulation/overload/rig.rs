//! A manager on a sound disk, with Poisson sources and with servers whose work takes an exponential time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use mq_log::disk::{Directory, SimulatedDisk};
use mq_protocol::frame::{
    BrokerFrame, ClientFrame, Delivery, Envelope, OpenConsumer, OpenStream, Progress, Publish, Settle,
    SettleRun, Verdict,
};
use mq_protocol::status::{ManagerStatus, QueueStatus};
use mq_protocol::{Message, Outcome, Receipt};

use crate::Config;
use crate::config::ManagerSettings;
use crate::manager::io::{ConnectionId, Input, Peer, delivery_cost};
use crate::simulation::node::{Node, WORKERS};
use crate::storage::recover;
use crate::time::{Time, WallTime};

const STEP: Duration = Duration::from_micros(200);
const PUBLISHERS: ConnectionId = 0;

/// A destination, its messages a second, and what they are.
pub(super) type Source = (&'static str, f64, fn(&mut Rng) -> Message);

#[derive(Debug)]
pub(super) struct Served {
    pub(super) queue: &'static str,
    pub(super) message: Message,
    pub(super) weight: f64,
    /// The seconds from its publishing until work on it began.
    pub(super) delay: f64,
}

/// What happened in a stretch of time.
#[derive(Debug, Default)]
pub(super) struct Period {
    pub(super) offered: Vec<Message>,
    pub(super) served: Vec<Served>,
    pub(super) shed_receipts: u64,
    pub(super) refusals: u64,
    pub(super) busy_seconds: f64,
}

impl Period {
    pub(super) fn of(&self, queue: &'static str) -> impl Iterator<Item = &Served> + Clone {
        self.served.iter().filter(move |served| served.queue == queue)
    }

    pub(super) fn p99_delay(&self, queue: &'static str) -> f64 {
        let mut delays: Vec<_> = self.of(queue).map(|served| served.delay).collect();
        delays.sort_by(f64::total_cmp);
        delays[delays.len() * 99 / 100]
    }
}

/// Works on the deliveries of all its queues in the order in which they come, with a large prefetch.
struct Server {
    /// By handle, with the mean seconds of work for each message.
    queues: Vec<(&'static str, f64)>,
    prefetched: VecDeque<(u32, u64, Delivery)>,
    workers: Vec<Option<Job>>,
    verdict: Verdict,
    /// It does nothing before this.
    paused_until: f64,
}

struct Job {
    handle: u32,
    tag: u64,
    served: Served,
    work: f64,
    done_at: f64,
}

pub(super) struct Rig {
    settings: Arc<ManagerSettings>,
    pub(super) disk: SimulatedDisk,
    node: Node,
    random: Rng,
    /// Each destination's handle and next number.
    streams: BTreeMap<&'static str, (u32, u64)>,
    servers: BTreeMap<ConnectionId, Server>,
    last_connection: ConnectionId,
    period: Period,
}

impl Rig {
    /// The configuration is the inside of a manager's table.
    pub(super) fn new(config: &str) -> Self {
        let config = Config::from_toml(&format!("[managers.m]\nsegment_size = '256KiB'\n{config}")).unwrap();
        let (settings, disk) = (Arc::new(config.managers[0].clone()), SimulatedDisk::new(0));
        let (node, random) = (start(&disk, &settings), Rng::with_seed(1));
        let (streams, servers, period) = Default::default();
        Self { settings, disk, node, random, streams, servers, last_connection: PUBLISHERS, period }
    }

    pub(super) fn cut_power(&mut self) {
        self.disk.halt_after(0);
        let spare = start(&SimulatedDisk::new(0), &self.settings);
        drop(std::mem::replace(&mut self.node, spare));
        self.disk.cut_power();
        self.node = start(&self.disk, &self.settings);
        (self.streams, self.servers) = Default::default();
    }

    /// Attaches a server to these queues, each with its milliseconds of work.
    pub(super) fn serve(&mut self, queues: &[(&'static str, f64)]) {
        self.serve_with(queues, 1, Verdict::Ack);
    }

    pub(super) fn serve_with(&mut self, queues: &[(&'static str, f64)], workers: usize, verdict: Verdict) {
        self.last_connection += 1;
        for (handle, (queue, _)) in (0..).zip(queues) {
            self.send(self.last_connection, OpenConsumer::new(handle, (*queue).to_owned(), 1024));
        }
        let queues = queues.iter().map(|&(queue, millis)| (queue, millis / 1000.0)).collect();
        self.servers.insert(
            self.last_connection,
            Server {
                queues,
                prefetched: VecDeque::new(),
                workers: (0..workers).map(|_| None).collect(),
                verdict,
                paused_until: 0.0,
            },
        );
    }

    pub(super) fn pause_servers(&mut self, seconds: f64) {
        let until = self.node.manager.now().elapsed().as_secs_f64() + seconds;
        self.servers.values_mut().for_each(|server| server.paused_until = until);
    }

    pub(super) fn disconnect_servers(&mut self) {
        for connection in std::mem::take(&mut self.servers).into_keys() {
            self.node.manager.handle(Input::Disconnected(connection));
        }
    }

    pub(super) fn publish(&mut self, destination: &'static str, messages: Vec<Message>, atomic: bool) {
        if !self.streams.contains_key(destination) {
            let handle = self.streams.len() as u32;
            self.streams.insert(destination, (handle, 0));
            let open =
                OpenStream::new(handle, destination.into(), "rig".into(), 0, Progress::default(), None, None);
            self.send(PUBLISHERS, open);
        }
        let created = Some(SystemTime::UNIX_EPOCH + self.node.manager.now().elapsed());
        let (handle, first) = self.streams[destination];
        self.streams.insert(destination, (handle, first + messages.len() as u64));
        let wrap = |mut message: Message| {
            message.created = created;
            Envelope::new(self.period.offered.push_mut(message).encode().unwrap())
        };
        let envelopes = messages.into_iter().map(wrap).collect();
        self.send(PUBLISHERS, Publish::new(handle, first, 0, atomic, envelopes));
    }

    /// Publishes these as fast as a connection could.
    pub(super) fn burst(&mut self, destination: &'static str, messages: impl IntoIterator<Item = Message>) {
        for frame in messages.into_iter().collect::<Vec<_>>().chunks(100) {
            self.publish(destination, frame.to_vec(), false);
            self.step();
        }
    }

    /// Lets time pass, and tells what has happened since the last call.
    pub(super) fn run(&mut self, seconds: f64, sources: &[Source]) -> Period {
        let mut gaps: Vec<_> = sources.iter().map(|source| self.exponential(1.0 / source.1)).collect();
        for _ in 0..(seconds / STEP.as_secs_f64()) as u64 {
            for (&(destination, rate, make), gap) in sources.iter().zip(&mut gaps) {
                *gap -= STEP.as_secs_f64();
                while *gap < 0.0 {
                    let message = make(&mut self.random);
                    self.publish(destination, vec![message], false);
                    *gap += self.exponential(1.0 / rate);
                }
            }
            self.step();
        }
        std::mem::take(&mut self.period)
    }

    /// Lets a long, idle time pass at once.
    pub(super) fn skip(&mut self, seconds: f64) {
        let now = self.node.manager.now() + Duration::from_secs_f64(seconds);
        self.node.manager.set_time(now, WallTime(now.0 as i64));
        self.run(0.1, &[]);
    }

    pub(super) fn manager(&self) -> ManagerStatus {
        self.node.manager.status().0
    }

    /// Its books must balance, and every drop must have its reason.
    pub(super) fn queue(&self, name: &str) -> QueueStatus {
        let queue = self.node.manager.status().1.into_iter().find(|queue| queue.name == name).unwrap();
        assert!(
            queue.books.balance() && queue.shed_by_reason.values().sum::<u64>() == queue.books.shed,
            "{queue:?}"
        );
        queue
    }

    pub(super) fn kept(&self, name: &str) -> f64 {
        self.queue(name).shedding.unwrap().kept_share
    }

    fn exponential(&mut self, mean: f64) -> f64 {
        -mean * (1.0 - self.random.f64()).ln()
    }

    fn send(&mut self, connection: ConnectionId, frame: impl Into<ClientFrame>) {
        self.node.manager.handle(Input::Frame(connection, frame.into()));
        self.node.alarm = Some(Time::default());
    }

    fn step(&mut self) {
        let now = self.node.manager.now() + STEP;
        self.node.manager.set_time(now, WallTime(now.0 as i64));
        let mut servers = std::mem::take(&mut self.servers);
        servers.iter_mut().for_each(|(&connection, server)| self.work(connection, server));
        self.servers = servers;
        let mut is_woken = self.node.alarm.is_some_and(|time| time <= now);
        for worker in 0..WORKERS {
            self.node.work(worker);
            is_woken |= self.node.report(worker);
        }
        if is_woken {
            self.node.advance().into_iter().for_each(|(connection, frame)| self.receive(connection, frame));
        }
    }

    fn work(&mut self, connection: ConnectionId, server: &mut Server) {
        let now = self.node.manager.now().elapsed().as_secs_f64();
        for job in server.workers.iter_mut().filter(|_| server.paused_until <= now) {
            let mut free_at = now;
            loop {
                if let Some(Job { handle, tag, served, work, done_at }) =
                    job.take_if(|job| job.done_at <= now)
                {
                    self.period.served.push(served);
                    self.period.busy_seconds += work;
                    self.send(
                        connection,
                        Settle::new(handle, 1, vec![SettleRun::new(tag, 1, server.verdict.clone())]),
                    );
                    free_at = done_at;
                }
                let Some((handle, tag, delivery)) = server.prefetched.pop_front_if(|_| job.is_none()) else {
                    break;
                };
                let (queue, mean) = server.queues[handle as usize];
                let message = Message::decode(delivery.envelope.message).unwrap();
                let created = message.created.unwrap().duration_since(SystemTime::UNIX_EPOCH).unwrap();
                let (weight, delay) = (delivery.envelope.weight.get(), free_at - created.as_secs_f64());
                let (served, work) = (Served { queue, message, weight, delay }, self.exponential(mean));
                *job = Some(Job { handle, tag, served, work, done_at: free_at + work });
            }
        }
    }

    fn receive(&mut self, connection: ConnectionId, frame: BrokerFrame) {
        match frame {
            BrokerFrame::Deliver(deliver) => {
                let cost =
                    deliver.deliveries.iter().map(|one| delivery_cost(one.envelope.message.len())).sum();
                self.node.manager.handle(Input::Flushed(Peer { connection, handle: deliver.handle }, cost));
                self.node.alarm = Some(Time::default());
                let tagged =
                    (deliver.first..).zip(deliver.deliveries).map(|(tag, one)| (deliver.handle, tag, one));
                self.servers.get_mut(&connection).unwrap().prefetched.extend(tagged);
            }
            BrokerFrame::Receipts(receipts) => {
                for run in receipts.runs {
                    match run.outcome {
                        Outcome::Accepted(Receipt::Shed) => self.period.shed_receipts += u64::from(run.count),
                        Outcome::Refused(_) => self.period.refusals += u64::from(run.count),
                        _ => {}
                    }
                }
            }
            BrokerFrame::StreamOpened(_) | BrokerFrame::ConsumerOpened(_) => {}
            other => panic!("the rig got {other:?}"),
        }
    }
}

fn start(disk: &SimulatedDisk, settings: &Arc<ManagerSettings>) -> Node {
    let directory: Arc<dyn Directory> = Arc::new(disk.clone());
    Node::new(recover(&directory, settings, WallTime(0), &mut Rng::with_seed(0)).unwrap().start(), None)
}
