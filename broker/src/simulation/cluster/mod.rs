//! Three gateways on one cluster, whose clients go from one to another as brokers die, freeze and are cut off.

mod broker;
mod clients;
mod model;
mod servers;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use mq_protocol::frame::{BrokerFrame, ClientFrame};
use mq_protocol::status::{ManagerStatus, QueueStatus};
use parking_lot::Mutex;

use self::broker::Broker;
use self::clients::{Client, Consumer, Device, Link, Manner, Sender, Turn};
use self::model::{Model, QUEUES};
use self::servers::{Line, Servers};
use super::tally::Tally;
use crate::Config;
use crate::cluster::Order;
use crate::config::ClusterSettings;
use crate::manager::io::{ConnectionId, Input, Peer};
use crate::time::Time;

const BROKERS: usize = 3;
/// Traffic and faults come in spells. Between some of them, more time passes than the cluster remembers turns.
const SPELLS: usize = 3;
const SPELL: Duration = Duration::from_secs(3);
const LULL: Duration = Duration::from_secs(32);
const CALM: Duration = Duration::from_secs(300);

/// A client, and its connection.
struct Visitor {
    client: Box<dyn Client>,
    /// The broker that it keeps to, if it is one of that broker's own parts.
    home: Option<usize>,
    is_sender: bool,
    connection: Option<(usize, ConnectionId)>,
    up: VecDeque<ClientFrame>,
    down: VecDeque<BrokerFrame>,
    next_turn: Time,
}

pub(super) struct Centre {
    random: Rng,
    now: Time,
    settings: Arc<ClusterSettings>,
    servers: Arc<Mutex<Servers>>,
    brokers: Vec<Broker>,
    visitors: Vec<Visitor>,
    /// The connections that have broken, and when their brokers learn of it.
    zombies: Vec<(Time, usize, ConnectionId)>,
    connections: ConnectionId,
    model: Model,
    is_calm: bool,
}

impl Centre {
    pub(super) fn new(seed: u64, forgets_turns: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let config = format!(
            "[managers.m]
            memory = '4MiB'
            cluster = {{ servers = ['nats://127.0.0.1'], duplicate_window = '30s' }}
            queues.plain = {{ storage = 'replicated', topics = ['to/plain'], max_messages = {}, wait_timeout = '300ms', in_flight = {}, max_attempts = 3 }}
            queues.keyed = {{ storage = 'replicated', topics = ['to/keyed'], partitions = 3, partition_key = 'key', backoff.max = '1s', lease = '20s' }}
            queues.lossy = {{ storage = 'replicated', topics = ['to/lossy'], max_messages = 200, max_delay = '500ms', expiry = '20s', shed.policy = 'random' }}
            queues.onward = {{ storage = 'replicated', topics = ['to/onward'] }}
            channels.up = {{ from = 'onward', to = 'mq://127.0.0.1/far' }}",
            random.u64(20..400),
            [1, 30, 4096][random.usize(..3)],
        );
        let settings = Config::from_toml(&config).unwrap().managers[0].cluster.clone().unwrap();
        let servers = Arc::new(Mutex::new(Servers::new(BROKERS, random.fork())));
        servers.lock().forgets_turns = forgets_turns;
        let start =
            |broker| Broker::start(settings.clone(), Line { servers: servers.clone(), broker }, &mut random);
        let brokers = (0..BROKERS).map(start).collect();
        let visitors = Self::visitors(&mut random);
        let (now, zombies, model) = Default::default();
        Self {
            random,
            now,
            settings,
            servers,
            brokers,
            visitors,
            zombies,
            connections: 0,
            model,
            is_calm: false,
        }
    }

    fn visitors(random: &mut Rng) -> Vec<Visitor> {
        let visitor = |client, home, is_sender| {
            let (connection, up, down, next_turn) = Default::default();
            Visitor { client, home, is_sender, connection, up, down, next_turn }
        };
        let (mut all, far_end) = (vec![visitor(Box::new(Device::new(random)), Some(0), true)], Rc::default());
        for queue in QUEUES {
            for manner in [Manner::Resending, [Manner::Forwarding, Manner::Careless][random.usize(..3) / 2]] {
                all.push(visitor(Box::new(Sender::new(queue, manner, random)), None, true));
            }
        }
        all.extend(
            QUEUES[..3]
                .iter()
                .cycle()
                .take(6)
                .map(|queue| visitor(Box::new(Consumer::new(queue)), None, false)),
        );
        all.extend(
            (0..BROKERS)
                .map(|broker| visitor(Box::new(Link(Rc::clone(&far_end), broker)), Some(broker), false)),
        );
        all
    }

    pub(super) fn run(mut self) -> Tally {
        for _ in 0..SPELLS {
            for _ in 0..8 {
                let span = SPELL.mul_f64(self.random.f64() / 4.0);
                self.run_for(span);
                self.strike();
            }
            if self.random.bool() {
                self.keep_senders_away();
            }
        }
        (self.is_calm, self.servers.lock().is_calm) = (true, true);
        let end = self.now + CALM;
        while let Some(unrest) = self.unrest() {
            assert!(self.now < end, "it never comes to rest: {unrest}");
            self.run_for(Duration::from_secs(1));
        }
        self.status(0).1.iter().for_each(|queue| self.model.audit(queue));
        let servers = self.servers.lock();
        self.model.tally.note_many("turns lost to an earlier bundle", servers.lost_turns);
        self.model.tally.note_many("requests carried out after their time", servers.late_writes);
        self.model.tally.note_many("leaders deposed for their numbering", servers.deposals);
        self.model.tally
    }

    fn status(&self, broker: usize) -> (ManagerStatus, Vec<QueueStatus>) {
        let ramp = |name: &str| {
            let mut status = QueueStatus::default();
            status.name = name.to_owned();
            status
        };
        self.brokers[broker].gateway.status((ManagerStatus::default(), QUEUES.map(ramp).into()))
    }

    /// Why not, until all is answered and consumed, RAM and logs are given back, and no late request is left.
    fn unrest(&self) -> Option<String> {
        let is_drained = |(manager, queues): &(ManagerStatus, Vec<QueueStatus>)| {
            manager.memory_bytes == 0
                && manager.alarms.iter().all(|alarm| alarm.kind == "dead-letter")
                && queues.iter().all(|queue| queue.books.depth == 0)
        };
        let servers = self.servers.lock();
        if let Some(index) = self.visitors.iter().position(|visitor| !visitor.client.is_finished()) {
            Some(format!("client {index} has not finished"))
        } else if let Some(status) =
            (0..BROKERS).map(|broker| self.status(broker)).find(|own| !is_drained(own))
        {
            Some(format!("a broker is not drained: {status:?}"))
        } else if servers.longest_log() > 64 {
            Some(format!("a log keeps {} bundles", servers.longest_log()))
        } else {
            let is_quiet = self.zombies.is_empty() && servers.is_quiet_for(Duration::from_secs(4));
            (!is_quiet).then(|| "requests are still under way".to_owned())
        }
    }

    fn strike(&mut self) {
        let (broker, span) =
            (self.random.usize(..BROKERS), Duration::from_millis(1 << self.random.u8(6..14)));
        match self.random.u8(..12) {
            0 | 1 => self.restart(broker),
            2 => {
                self.brokers[broker].gateway.stop();
                (self.brokers[broker].deadline, self.brokers[broker].is_nudged) =
                    (Some(self.now + SPELL), true);
            }
            3 | 4 if self.servers.lock().skewed_at <= self.now => {
                (self.brokers[broker].frozen_until, self.brokers[broker].is_shaken) = (self.now + span, true)
            }
            5 => {
                (self.servers.lock().cut_until[broker], self.brokers[broker].is_shaken) =
                    (self.now + span, true)
            }
            6 => {
                self.servers.lock().elect(span);
                self.brokers.iter_mut().for_each(|broker| broker.is_shaken = true);
            }
            8 if self.random.bool() && self.brokers.iter().all(|broker| broker.frozen_until < self.now) => {
                self.servers.lock().elect_skewed();
                self.brokers.iter_mut().for_each(|broker| broker.is_shaken = true);
            }
            7 if self.random.bool() => {
                self.brokers[broker].gateway.order(0, self.random.u64(..), Order::Purge);
                (self.brokers[broker].is_nudged, self.model.is_purged) = (true, true);
                self.brokers.iter_mut().for_each(|broker| broker.is_shaken = true);
            }
            _ => {}
        }
        for index in 0..self.visitors.len() {
            let is_there = self.visitors[index].connection.is_some_and(|(own, _)| own == broker);
            if self.random.u8(..12) < if is_there { 5 } else { 1 } {
                self.hang_up(index);
            }
        }
    }

    /// They come back with their unanswered messages when the cluster has forgotten their turns.
    fn keep_senders_away(&mut self) {
        for index in (0..self.visitors.len()).collect::<Vec<_>>() {
            self.hang_up(index);
            // Others stay away too, or the lull would take long to simulate.
            let part = if self.visitors[index].is_sender { 1.0 } else { 0.95 };
            self.visitors[index].next_turn = self.now + LULL.mul_f64(part);
        }
        self.model.tally.note("resends after the cluster's window");
        self.run_for(LULL);
    }

    fn restart(&mut self, broker: usize) {
        let line = Line { servers: self.servers.clone(), broker };
        self.brokers[broker] = Broker::start(self.settings.clone(), line, &mut self.random);
        self.brokers[broker].is_shaken =
            self.now < self.servers.lock().away_until(broker) || self.model.is_purged;
        self.visitors
            .iter_mut()
            .for_each(|visitor| _ = visitor.connection.take_if(|(own, _)| *own == broker));
        self.zombies.retain(|&(_, own, _)| own != broker);
        self.model.tally.note("gateways restarted");
    }

    /// What a client has sent still arrives. One of a broker's own parts is known to be gone at once.
    fn hang_up(&mut self, index: usize) {
        let visitor = &mut self.visitors[index];
        let Some((broker, connection)) = visitor.connection.take() else { return };
        let inputs = &mut self.brokers[broker].inputs;
        inputs.extend(
            visitor
                .up
                .drain(..self.random.usize(..=visitor.up.len()))
                .map(|frame| Input::Frame(connection, frame)),
        );
        match visitor.home {
            Some(_) => inputs.push_back(Input::Disconnected(connection)),
            None => self.zombies.push((
                self.now + Duration::from_millis(1 << self.random.u8(..14)),
                broker,
                connection,
            )),
        }
        visitor.next_turn = self.now + Duration::from_millis(self.random.u64(1..200));
    }

    fn run_for(&mut self, span: Duration) {
        let end = self.now + span;
        while self.now < end {
            self.step();
            let times = self.brokers.iter().map(|broker| broker.next_turn(self.now));
            let times = times.chain(self.visitors.iter().map(|visitor| visitor.next_turn));
            let times = times.chain(self.zombies.iter().map(|&(time, ..)| time));
            self.now =
                times.fold(end.min(self.servers.lock().next_event()), Time::min).max(Time(self.now.0 + 200));
        }
    }

    fn step(&mut self) {
        let (bundles, news) = {
            let mut servers = self.servers.lock();
            servers.advance(self.now);
            (std::mem::take(&mut servers.bundles), std::mem::take(&mut servers.news))
        };
        bundles.into_iter().for_each(|bundle| self.model.stored(bundle));
        news.into_iter().for_each(|(broker, news)| self.brokers[broker].news.push_back(news));
        for (_, broker, connection) in self.zombies.extract_if(.., |(time, ..)| *time <= self.now) {
            self.brokers[broker].inputs.push_back(Input::Disconnected(connection));
        }
        for broker in 0..BROKERS {
            for (connection, frame) in self.brokers[broker].turn(self.now, &mut self.model, &mut self.random)
            {
                let visitor =
                    self.visitors.iter_mut().find(|own| own.connection == Some((broker, connection)));
                visitor.into_iter().zip([frame]).for_each(|(visitor, frame)| visitor.down.push_back(frame));
            }
            let own = &self.brokers[broker];
            if own.deadline.is_some_and(|time| time <= self.now || own.gateway.has_stopped()) {
                self.restart(broker);
            }
        }
        (0..self.visitors.len()).for_each(|index| self.visit(index));
    }

    fn visit(&mut self, index: usize) {
        let Self { visitors, brokers, model, random, is_calm, .. } = self;
        let Visitor { client, home, connection, up, down, next_turn, .. } = &mut visitors[index];
        if self.now < *next_turn {
            return;
        }
        *next_turn = self.now + Duration::from_micros(random.u64(1..60_000));
        let is_new = connection.is_none();
        let (broker, id) = *connection.get_or_insert_with(|| {
            (self.connections, *up, *down) = (self.connections + 1, VecDeque::new(), VecDeque::new());
            (home.unwrap_or(random.usize(..BROKERS)), self.connections)
        });
        let Broker { inputs, is_shaken, .. } = &mut brokers[broker];
        inputs.extend(up.drain(..).map(|frame| Input::Frame(id, frame)));
        let mut turn = Turn { out: up, model, random, is_calm: *is_calm, is_current: !*is_shaken };
        if is_new {
            client.connect(&mut turn);
        }
        while let Some(frame) = down.pop_front() {
            let Some(cost) = client.hear(frame, &mut turn) else { return self.hang_up(index) };
            inputs.extend((cost > 0).then_some(Input::Flushed(Peer { connection: id, handle: 0 }, cost)));
        }
        client.act(&mut turn);
    }
}
