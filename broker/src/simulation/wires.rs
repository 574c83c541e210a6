//! The connections to sites, which delay frames, fall silent and break.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use mq_protocol::frame::{BrokerFrame, ClientFrame};

use super::scenario::pick;
use super::site::Site;
use crate::compression::unpack;
use crate::manager::io::{ConnectionId, Input, Peer, delivery_cost};
use crate::time::Time;

#[derive(Debug, Default)]
struct Wire {
    site: usize,
    to_broker: VecDeque<Input>,
    to_client: VecDeque<BrokerFrame>,
    silent_until: Time,
    /// Once its client has let go, the broker reads what is left and then learns of the end.
    is_abandoned: bool,
}

pub(super) struct Wires {
    wires: BTreeMap<ConnectionId, Wire>,
    next: ConnectionId,
    /// Against a wire being cut or falling silent when it is next used.
    odds: u32,
    pub(super) is_calm: bool,
}

impl Wires {
    pub(super) fn new(odds: u32) -> Self {
        Self { wires: BTreeMap::new(), next: 0, odds, is_calm: false }
    }

    pub(super) fn connect(&mut self, site: usize) -> ConnectionId {
        self.next += 1;
        self.wires.insert(self.next, Wire { site, ..Wire::default() });
        self.next
    }

    pub(super) fn is_up(&self, id: ConnectionId) -> bool {
        self.wires.get(&id).is_some_and(|wire| !wire.is_abandoned)
    }

    /// Whether the broker has learnt of its end. A client that came back sooner would overtake itself.
    pub(super) fn is_gone(&self, id: ConnectionId) -> bool {
        !self.wires.contains_key(&id)
    }

    pub(super) fn hang_up(&mut self, id: ConnectionId) {
        self.wires.entry(id).and_modify(|wire| wire.is_abandoned = true);
    }

    /// Ends all the connections to a broker.
    pub(super) fn sever(&mut self, site: usize) {
        self.wires.retain(|_, wire| wire.site != site);
    }

    pub(super) fn send(&mut self, id: ConnectionId, frame: impl Into<ClientFrame>) {
        let frame = match frame.into() {
            ClientFrame::Compressed(frame) => unpack(&frame).unwrap().into(),
            plain => plain,
        };
        self.wires.entry(id).and_modify(|wire| wire.to_broker.push_back(Input::Frame(id, frame)));
    }

    pub(super) fn receive(&mut self, id: ConnectionId, now: Time) -> Option<BrokerFrame> {
        let wire = self.wires.get_mut(&id).filter(|wire| wire.silent_until <= now && !wire.is_abandoned)?;
        let frame = wire.to_client.pop_front()?;
        if let BrokerFrame::Deliver(deliver) = &frame {
            let cost = deliver.deliveries.iter().map(|one| delivery_cost(one.envelope.message.len())).sum();
            wire.to_broker.push_back(Input::Flushed(Peer { connection: id, handle: deliver.handle }, cost));
        }
        Some(frame)
    }

    pub(super) fn post(&mut self, frames: Vec<(ConnectionId, BrokerFrame)>) {
        for (id, frame) in frames {
            self.wires.entry(id).and_modify(|wire| wire.to_client.push_back(frame));
        }
    }

    /// Gives a broker some of a wire's frames, or does that wire harm.
    pub(super) fn carry(&mut self, sites: &mut [Site], now: Time, random: &mut Rng) {
        let is_busy =
            |wire: &Wire| wire.silent_until <= now && (wire.is_abandoned || !wire.to_broker.is_empty());
        let busy: Vec<_> = self.wires.iter_mut().filter(|(_, wire)| is_busy(wire)).collect();
        let Some((&id, wire)) = random.choice(busy) else { return };
        if sites[wire.site].is_down() {
            self.wires.remove(&id);
        } else if !self.is_calm && random.u32(..self.odds) == 0 {
            wire.silent_until = now + Duration::from_millis(pick(random, [0, 20, 3000]));
            if random.bool() {
                wire.to_broker.truncate(random.usize(..=wire.to_broker.len()));
                wire.is_abandoned = true;
            }
        } else if let Some(manager) = sites[wire.site].manager() {
            let frames = random.usize(1..4).min(wire.to_broker.len());
            wire.to_broker.drain(..frames).for_each(|input| manager.handle(input));
            if frames == 0 {
                manager.handle(Input::Disconnected(id));
                self.wires.remove(&id);
            }
        }
    }
}
