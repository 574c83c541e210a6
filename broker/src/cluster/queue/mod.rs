//! A replicated queue, as one broker serves it.

mod admission;
mod channel;
mod delivery;
mod overload;
mod report;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use mq_protocol::admin::Effect;

use self::admission::Level;
pub(crate) use self::admission::{Admission, Hitch};
use self::channel::Channel;
use self::delivery::Consumer;
use self::overload::Overload;
use super::commons::Commons;
use super::jobs::Part;
use super::partition::{Demand, Fate, Grip, Order, OrderId, Partition};
use crate::config::{ClusterSettings, QueueSettings};
use crate::manager::io::Peer;
use crate::measuring::Rate;
use crate::time::Time;

/// A message that is out, and its partition.
pub(crate) type Hold = (usize, Grip);

#[derive(Debug)]
pub(crate) struct Queue {
    cluster: Arc<ClusterSettings>,
    place: usize,
    pub(crate) partitions: Vec<Partition>,
    level: Level,
    peak_depth: u64,
    /// By this broker's publishers.
    offered: Rate,
    overload: Option<Box<Overload>>,
    consumers: BTreeMap<Peer, Consumer>,
    /// Who was served last, and from which partition.
    last_served: (Option<Peer>, usize),
    /// The consumers that have closed, and the commits that must be made before they are told.
    farewells: Vec<(Peer, Vec<u64>)>,
    /// The messages that are to become dead letters, and why.
    pub(crate) parked: VecDeque<(Hold, Arc<str>)>,
    /// When to look whether the first messages have expired, while nobody consumes.
    look_at: Time,
    channel: Channel,
    /// The orders under way: how many partitions have yet to obey, and the messages removed so far.
    orders: BTreeMap<OrderId, (usize, u64)>,
}

impl Queue {
    pub(crate) fn new(place: usize, commons: &Commons) -> Self {
        let own = &commons.settings.queues[place];
        let partition = |partition| Partition::new(Part { queue: place, partition }, commons);
        Self {
            cluster: commons.settings.clone(),
            place,
            partitions: (0..own.partitions as usize).map(partition).collect(),
            level: Level::default(),
            peak_depth: 0,
            offered: Rate::default(),
            overload: own.settings.shed.clone().map(|shed| Overload::new(shed).into()),
            consumers: BTreeMap::new(),
            last_served: (None, 0),
            farewells: Vec::new(),
            parked: VecDeque::new(),
            look_at: Time::default(),
            channel: Channel::default(),
            orders: BTreeMap::new(),
        }
    }

    pub(crate) fn settings(&self) -> &QueueSettings {
        &self.cluster.queues[self.place].settings
    }

    pub(crate) fn name(&self) -> &str {
        &self.cluster.queues[self.place].name
    }

    fn address(&self) -> String {
        self.cluster.address(self.place)
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = Part> + use<> {
        let queue = self.place;
        (0..self.partitions.len()).map(move |partition| Part { queue, partition })
    }

    /// Why the cluster does not serve all of it, if it does not.
    pub(crate) fn trouble(&self) -> Option<String> {
        let why = self.partitions.iter().find_map(|own| own.health.trouble().or(own.legs.trouble()))?;
        Some(format!("{}: {why}", self.address()))
    }

    pub(crate) fn order(&mut self, id: OrderId, order: Order) {
        self.orders.insert(id, (self.partitions.len(), 0));
        self.partitions.iter_mut().for_each(|partition| partition.order(id, order));
    }

    /// The dead-letter queue has a parked message.
    pub(crate) fn buried(&mut self, (partition, grip): Hold) {
        // That of a link which has ended must keep its number, for the next one to send.
        if !self.channel.buried(grip) && self.partitions[partition].may_consume() {
            self.partitions[partition].holdings.settle(grip, Fate::DeadLettered);
        }
    }

    pub(crate) fn advance(&mut self, commons: &mut Commons) {
        self.deliver(commons);
        self.forward(commons);
        let demand = self.demand(commons);
        // A broker that has the wrong number of partitions would find the last ones free for its use.
        let (first, others) = self.partitions.split_at_mut(1);
        first[0].advance(&demand, commons);
        if first[0].health.is_known && !first[0].health.is_foreign {
            others.iter_mut().for_each(|partition| partition.advance(&demand, commons));
        }
        let is_made =
            |gates: &[u64]| self.partitions.iter().zip(gates).all(|(own, &gate)| own.has_made(gate));
        self.farewells
            .extract_if(.., |(_, gates)| is_made(gates))
            .for_each(|(peer, _)| commons.close(peer, None));
        self.report_orders(commons);
    }

    fn demand(&mut self, commons: &mut Commons) -> Demand {
        let credit = self
            .consumers
            .values()
            .map(Consumer::appetite)
            .fold(self.channel.appetite(), u64::saturating_add);
        let credit = credit.max(self.expiry_appetite(commons));
        let has_work =
            |own: &&Partition| own.register.has_claimable(commons.wall) || own.holdings.peek().is_some();
        Demand {
            consumers: self.consumers.len() as u64 + u64::from(self.channel.is_open()),
            credit: credit.div_ceil(self.partitions.iter().filter(has_work).count().max(1) as u64),
            in_flight: self.in_flight_cap(commons.now),
            offered: self.overload.as_ref().map_or(0.0, |overload| overload.stated_rate),
        }
    }

    fn report_orders(&mut self, commons: &mut Commons) {
        for (id, removed) in self.partitions.iter_mut().flat_map(Partition::take_obeyed) {
            self.orders.entry(id).and_modify(|(left, sum)| (*left, *sum) = (*left - 1, *sum + removed));
        }
        for (id, (_, removed)) in self.orders.extract_if(.., |_, (left, _)| *left == 0) {
            let mut effect = Effect::default();
            (effect.queue, effect.messages) = (self.cluster.address(self.place), removed);
            commons.effects.orders.push((id, effect));
        }
    }
}
