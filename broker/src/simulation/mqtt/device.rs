//! A client that keeps to the specification, and uses its few packet identifiers again as soon as it may.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;
use mq_mqtt::{
    Ack, ClientPacket, Connect, Publish, Qos, ServerPacket, Subscribe, SubscriptionOptions, Version,
};

use super::model::{Model, PUBLISHERS};
use crate::simulation::scenario::pick;

const SUBSCRIBE_ID: u16 = 1000;

#[derive(Debug)]
pub(super) struct Device {
    /// Past the publishers, it is the visitor.
    place: usize,
    version: Version,
    window: u16,
    is_connected: bool,
    has_session: bool,
    is_subscribed: bool,
    is_subscribing: bool,
    /// Its unfinished publishes in order, each with whether it has had its PUBREC.
    outgoing: VecDeque<(Publish, bool)>,
    /// The identifiers of the deliveries at QoS 2 that await their PUBREL.
    incoming: BTreeSet<u16>,
}

impl Device {
    pub(super) fn new(place: usize, random: &mut Rng) -> Self {
        Self {
            place,
            version: pick(random, [Version::V311, Version::V5]),
            window: pick(random, [1, 3, 20]),
            is_connected: false,
            has_session: false,
            is_subscribed: false,
            is_subscribing: false,
            outgoing: VecDeque::new(),
            incoming: BTreeSet::new(),
        }
    }

    fn is_visitor(&self) -> bool {
        self.place == PUBLISHERS
    }

    pub(super) fn is_idle(&self, model: &Model) -> bool {
        self.is_connected && self.is_subscribed && self.outgoing.is_empty() && model.has_retained(self.place)
    }

    pub(super) fn connect(&mut self) -> Connect {
        (self.is_connected, self.is_subscribing) = (false, false);
        if self.is_visitor() {
            (self.has_session, self.is_subscribed, self.incoming) = Default::default();
        }
        Connect {
            version: self.version,
            client_id: format!("device-{}", self.place).into(),
            clean_start: self.is_visitor(),
            session_expiry: (!self.is_visitor()).then_some(u32::MAX),
            ..Connect::default()
        }
    }

    /// What it sends of its own accord.
    pub(super) fn act(&mut self, model: &mut Model, random: &mut Rng) -> Option<ClientPacket> {
        if !self.is_connected {
            return None;
        }
        let wants_retained = model.is_last_look_due(self.place) || (!model.is_calm && random.u8(..200) == 0);
        if !self.is_subscribing && (!self.is_subscribed || wants_retained) {
            self.is_subscribing = true;
            model.subscribing(self.place);
            let filters =
                vec![("t/#".into(), SubscriptionOptions { qos: Qos::ExactlyOnce, ..Default::default() })];
            return Some(ClientPacket::Subscribe(Subscribe {
                packet_id: SUBSCRIBE_ID,
                filters,
                ..Subscribe::default()
            }));
        }
        let is_free = |id: &u16| self.outgoing.iter().all(|(publish, _)| publish.packet_id != *id);
        let wants = !model.is_calm && !self.is_visitor() && random.u8(..20) == 0;
        let packet_id = (1..=self.window).find(is_free).filter(|_| wants)?;
        let publish = Publish { packet_id, ..model.create(self.place, random) };
        self.outgoing.push_back((publish.clone(), false));
        Some(ClientPacket::Publish(publish))
    }

    /// Its answers to a packet.
    pub(super) fn take(&mut self, packet: ServerPacket, model: &mut Model) -> Vec<ClientPacket> {
        let answer = match packet {
            ServerPacket::ConnAck(welcome) => {
                assert!(welcome.session_present || !self.has_session, "{}'s session is lost", self.place);
                (self.is_connected, self.has_session) = (true, true);
                model.connected(self.place);
                return self.outgoing.iter().map(|own| resend(own, model)).collect();
            }
            ServerPacket::SubAck(ack) => {
                assert!(!ack.reasons[0].is_error());
                (self.is_subscribing, self.is_subscribed) = (false, true);
                model.subscribed(self.place);
                None
            }
            ServerPacket::Publish(publish) => Some(self.receive(&publish, model)),
            ServerPacket::PubRel(ack) => {
                model.tally.note_many("PUBRELs sent again", u64::from(!self.incoming.remove(&ack.packet_id)));
                Some(ClientPacket::PubComp(ack))
            }
            ServerPacket::PubRec(ack) => {
                let place = self.answered(&ack, model);
                self.outgoing[place].1 = true;
                Some(ClientPacket::PubRel(Ack::new(ack.packet_id)))
            }
            ServerPacket::PubAck(ack) | ServerPacket::PubComp(ack) => {
                let place = self.answered(&ack, model);
                self.outgoing.remove(place);
                None
            }
            other => panic!("{other:?} is not due"),
        };
        answer.into_iter().collect()
    }

    fn answered(&self, ack: &Ack, model: &mut Model) -> usize {
        assert!(!ack.reason.is_error(), "{ack:?}");
        let place = self.outgoing.iter().position(|(publish, _)| publish.packet_id == ack.packet_id).unwrap();
        model.answered(self.place, &self.outgoing[place].0);
        place
    }

    fn receive(&mut self, publish: &Publish, model: &mut Model) -> ClientPacket {
        let ack = Ack::new(publish.packet_id);
        if publish.qos == Qos::ExactlyOnce && !self.incoming.insert(publish.packet_id) {
            model.tally.note("QoS 2 deliveries sent again");
        } else {
            model.arrived(self.place, publish);
        }
        if publish.qos == Qos::ExactlyOnce { ClientPacket::PubRec(ack) } else { ClientPacket::PubAck(ack) }
    }
}

fn resend((publish, is_received): &(Publish, bool), model: &mut Model) -> ClientPacket {
    if *is_received {
        return ClientPacket::PubRel(Ack::new(publish.packet_id));
    }
    model.tally.note("MQTT publishes sent again");
    ClientPacket::Publish(Publish { dup: true, ..publish.clone() })
}
