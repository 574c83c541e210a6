//! Sends a client its messages, and turns its answers into verdicts.

use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use bytes::Buf;
use mq_mqtt::{Ack, ByteString, Publish, Qos, Reason, ServerPacket};
use mq_protocol::Weight;
use mq_protocol::frame::{ClientFrame, Delivery, Handle, Subscribe, Verdict};

use super::flights::{Awaiting, Ticket, Waiting};
use super::{Conversation, OUTPUT_BYTES, Phase, SESSION};
use crate::descriptor::LastDescriptor;
use crate::manager::io::delivery_cost;

/// The user properties that say how many messages a survivor of sampling stands for, and what topic a queue's had.
const WEIGHT: ByteString = ByteString::from_static("mq-weight");
const TOPIC: ByteString = ByteString::from_static("mq-topic");
/// Shorter topics gain nothing by an alias, and longer ones would take RAM for it.
const ALIASED_BYTES: std::ops::RangeInclusive<usize> = 4..=256;

/// It follows from the message, so it is the same after any reconnection or crash without being written down.
fn packet_id(delivery: &Delivery) -> u16 {
    (delivery.sequence % u64::from(u16::MAX)) as u16 + 1
}

/// A packet, which with another payload and identifier also serves the deliveries that are like its own.
#[derive(Default)]
struct Draft {
    publish: Publish,
    handle: Handle,
    descriptor: LastDescriptor,
    /// The longest message that it surely serves, which is none if anything but the descriptor has shaped it.
    max_bytes: usize,
}

impl Draft {
    fn serves(&self, Waiting { ticket, delivery, .. }: &Waiting) -> bool {
        let message = &delivery.envelope.message;
        ticket.handle == self.handle
            && is_plain(delivery)
            && message.len() <= self.max_bytes
            && self.descriptor.recognise(message).is_some()
    }
}

fn is_plain(delivery: &Delivery) -> bool {
    delivery.attempt == 1 && delivery.envelope.weight == Weight::ONE
}

impl Conversation<'_> {
    /// Sends what waits, in order, as far as the client's window and the output allow.
    pub(in crate::listener::mqtt) fn send_deliveries(&mut self, now: Instant) {
        // A new subscription's first messages may come before it is known here.
        if self.phase != Phase::Open || self.is_saving() || self.deliveries.is_flowing() {
            return;
        }
        let mut draft = Draft::default();
        while self.output.bytes() < OUTPUT_BYTES
            && let Some(waiting) = self.deliveries.waiting.front()
        {
            let (id, is_received) = (packet_id(&waiting.delivery), waiting.delivery.is_received);
            let needs_draft = !is_received && !draft.serves(waiting);
            let verdict = needs_draft.then(|| self.compose(waiting, now, &mut draft).err()).flatten();
            let flies = is_received || (verdict.is_none() && draft.publish.qos != Qos::AtMostOnce);
            if flies
                && (self.deliveries.flights.len() >= self.guest.window.into() || !self.deliveries.claim(id))
            {
                return;
            }
            let Some(Waiting { ticket, delivery, .. }) = self.deliveries.waiting.pop_front() else { return };
            self.output.charge(ticket.handle, delivery_cost(delivery.envelope.message.len()));
            if is_received {
                self.deliveries.flights.insert(id, (ticket, Awaiting::PubComp));
                self.say(ServerPacket::PubRel(Ack::new(id)));
            } else if let Some(verdict) = verdict {
                self.deliveries.settle(ticket, verdict);
            } else {
                (draft.publish.packet_id, draft.publish.payload) = (id, delivery.envelope.message);
                draft.publish.payload.advance(draft.descriptor.end());
                self.send(ticket, &mut draft.publish);
            }
        }
    }

    /// Drafts the packet for a delivery, or gives the verdict on one that is not to be sent.
    fn compose(
        &self,
        Waiting { ticket, delivery, since }: &Waiting,
        now: Instant,
        draft: &mut Draft,
    ) -> Result<(), Verdict> {
        let (message, summary) = self
            .door
            .translations
            .of(delivery)
            .ok_or_else(|| Verdict::Reject("it is malformed".to_owned()))?;
        let is_again = delivery.attempt > 1;
        let unwanted = if ticket.handle == SESSION { Verdict::Ack } else { Verdict::Release };
        let grant = self.grant(ticket.handle, &message, is_again).ok_or(unwanted)?;
        let left = summary.expiry.map(|expiry| expiry.saturating_sub(delivery.age + (now - *since)));
        if left == Some(Duration::ZERO) && !is_again {
            // Its queue counts it as expired.
            return Err(Verdict::Release);
        }
        let encoded = &delivery.envelope.message;
        let mut publish = Publish {
            dup: is_again && grant.qos != Qos::AtMostOnce && ticket.handle == SESSION,
            qos: grant.qos,
            retain: grant.retain,
            subscription_ids: grant.ids,
            payload: encoded.slice(encoded.len() - summary.payload_bytes..),
            ..message.publish.clone()
        };
        publish.properties.expiry = left.map(|left| left.as_secs_f64().ceil() as u32);
        let notes = &mut publish.properties.user_properties;
        if let Some(queue) = grant.queue.filter(|&queue| *queue != *publish.topic) {
            notes.extend(
                Some(std::mem::replace(&mut publish.topic, queue.into()))
                    .filter(|own| !own.is_empty())
                    .map(|own| (TOPIC, own)),
            );
        }
        if delivery.envelope.weight != Weight::ONE {
            notes.push((WEIGHT, format!("{:?}", delivery.envelope.weight).into()));
        }
        let is_limited = self.guest.max_packet_bytes < usize::MAX;
        if is_limited && publish.encoded_len(self.guest.version) > self.guest.max_packet_bytes {
            let too_large =
                || Verdict::Reject("it is over its MQTT consumer's maximum packet size".to_owned());
            return Err(if ticket.handle == SESSION { Verdict::Ack } else { too_large() });
        }
        (draft.publish, draft.handle) = (publish, ticket.handle);
        draft.descriptor.set(encoded, summary);
        draft.max_bytes = match is_plain(delivery) && left.is_none() {
            true if is_limited => encoded.len(),
            true => usize::MAX,
            false => 0,
        };
        Ok(())
    }

    fn send(&mut self, ticket: Ticket, publish: &mut Publish) {
        match publish.qos {
            Qos::AtMostOnce => self.deliveries.settle(ticket, Verdict::Ack),
            qos => {
                let awaiting = if qos == Qos::AtLeastOnce { Awaiting::PubAck } else { Awaiting::PubRec };
                self.deliveries.flights.insert(publish.packet_id, (ticket, awaiting));
            }
        }
        self.abbreviate(publish);
        self.output.expect(publish, 1 + self.deliveries.waiting.len());
        self.output.push_publish(publish, self.guest.version);
    }

    /// The first topics get the aliases, and keep them.
    fn abbreviate(&mut self, publish: &mut Publish) {
        let aliases = &mut self.deliveries.aliases;
        if let Some(place) = aliases.iter().position(|topic| **topic == *publish.topic) {
            (publish.topic, publish.topic_alias) = (ByteString::new(), Some(place as u16 + 1));
        } else if aliases.len() < self.guest.topic_aliases.into()
            && ALIASED_BYTES.contains(&publish.topic.len())
        {
            publish.topic_alias = Some(aliases.len() as u16 + 1);
            match publish.encoded_len(self.guest.version) <= self.guest.max_packet_bytes {
                true => aliases.push((*publish.topic).into()),
                false => publish.topic_alias = None,
            }
        }
    }

    /// Ends a flight that awaits this packet. Any other answer is one for an earlier connection, and is ignored.
    fn land(&mut self, ack: &Ack, awaiting: Awaiting) {
        let ticket = match self.deliveries.flights.entry(ack.packet_id) {
            Entry::Occupied(flight) if flight.get().1 == awaiting => flight.remove().0,
            _ => return,
        };
        if awaiting == Awaiting::PubComp && !self.guest.is_temporary {
            self.deliveries.to_sync.completed.push(ack.packet_id);
        }
        let verdict = match ack.reason.is_error() && ticket.handle != SESSION {
            true => Verdict::Reject(format!(
                "{} {}",
                ack.reason,
                ack.reason_string.as_deref().unwrap_or_default()
            )),
            false => Verdict::Ack,
        };
        self.deliveries.settle(ticket, verdict);
    }

    pub(super) fn acknowledged(&mut self, ack: &Ack) {
        self.land(ack, Awaiting::PubAck);
    }

    pub(super) fn completed(&mut self, ack: &Ack) {
        self.land(ack, Awaiting::PubComp);
    }

    pub(super) fn received(&mut self, ack: &Ack) {
        if ack.reason.is_error() {
            return self.land(ack, Awaiting::PubRec);
        }
        let release = match self.deliveries.flights.get_mut(&ack.packet_id) {
            Some((ticket, awaiting @ Awaiting::PubRec)) if !self.guest.is_temporary => {
                let ticket = *ticket;
                *awaiting = Awaiting::Sync;
                self.deliveries.note_receipt(ticket);
                return self.deliveries.to_sync.received.push(ack.packet_id);
            }
            Some((_, awaiting @ (Awaiting::PubRec | Awaiting::PubComp))) => {
                *awaiting = Awaiting::PubComp;
                Ack::new(ack.packet_id)
            }
            Some(_) => return,
            // It may answer a PUBLISH of an earlier connection that is about to be sent again.
            None if !self.guest.is_temporary => return,
            None => Ack { reason: Reason::PACKET_IDENTIFIER_NOT_FOUND, ..Ack::new(ack.packet_id) },
        };
        self.say(ServerPacket::PubRel(release));
    }

    /// Asks the session to say when the answers so far are durable, unless it owes an answer already.
    pub(super) fn barrier(&mut self) -> Option<ClientFrame> {
        let unsynced = &self.deliveries.to_sync;
        if (unsynced.received.is_empty() && !unsynced.holds_one_up)
            || self.deliveries.is_syncing()
            || self.is_saving()
            || self.phase != Phase::Open
        {
            return None;
        }
        self.deliveries.syncing = Some(std::mem::take(&mut self.deliveries.to_sync));
        Some(Subscribe::new(SESSION, Vec::new(), Vec::new()).into())
    }

    pub(super) fn synced(&mut self) {
        for id in self.deliveries.syncing.take().unwrap_or_default().received {
            self.deliveries.flights.entry(id).and_modify(|(_, awaiting)| *awaiting = Awaiting::PubComp);
            self.say(ServerPacket::PubRel(Ack::new(id)));
        }
    }
}
