//! A client's publishes, as one stream to the topics. A stream is answered in order, as MQTT wants it.

use std::sync::atomic::Ordering::Relaxed;

use mq_mqtt::{Ack, ByteString, Publish, Qos, Reason, ServerPacket, Version};
use mq_protocol::frame::{Backing, BrokerFrame, ClientFrame, Envelope};
use mq_protocol::{Fault, MAX_FRAME_BYTES, Outbox, Receipt, TOPICS};
use rustc_hash::FxHashSet;
use tokio::sync::OwnedSemaphorePermit;

use super::{Conversation, STREAM};
use crate::listener::mqtt::guest::{RECEIVE_MAXIMUM, TOPIC_ALIASES};
use crate::listener::mqtt::translation::Inward;
use crate::listener::mqtt::{Door, Ending, names, reason_for};

/// What one connection may have unanswered, unless all of them together have too much.
const WINDOW_BYTES: usize = 512 << 10;

/// The packet that a message's receipt becomes.
#[derive(Clone, Copy, Debug)]
enum Answer {
    None,
    PubAck(u16),
    PubRec(u16),
    PubComp(u16),
}

struct Awaited {
    answer: Answer,
    bytes: usize,
    _permit: Option<OwnedSemaphorePermit>,
}

pub(super) struct Publishing<'a> {
    door: &'a Door,
    outbox: Outbox<Awaited>,
    bytes: usize,
    /// The identifiers that count against the receive maximum.
    unfinished: FxHashSet<u16>,
    aliases: Vec<Option<ByteString>>,
}

impl Publishing<'_> {
    pub(super) fn has_room(&self) -> bool {
        let is_crowded = || self.door.unanswered_bytes.load(Relaxed) >= self.door.max_unanswered_bytes;
        self.bytes == 0 || (self.bytes < WINDOW_BYTES && !is_crowded())
    }

    pub(super) fn take_frames(&mut self, frames: &mut Vec<ClientFrame>) {
        // No packet is too long for a frame, so nothing is answered here.
        frames.extend(std::iter::from_fn(|| self.outbox.next_publish(|_, _| {})).map(ClientFrame::from));
    }

    fn push(&mut self, envelope: Envelope, answer: Answer, permit: Option<OwnedSemaphorePermit>) {
        let bytes = Envelope::window_bytes(envelope.message.len()) as usize + size_of::<Awaited>();
        self.bytes += bytes;
        self.door.unanswered_bytes.fetch_add(bytes, Relaxed);
        self.outbox.push_envelope(envelope, Awaited { answer, bytes, _permit: permit });
    }

    fn resolve_alias(&mut self, publish: &mut Publish) -> Result<(), Ending> {
        let Some(alias) = publish.topic_alias else { return Ok(()) };
        self.aliases.resize(TOPIC_ALIASES.into(), None);
        let beyond =
            || Ending::because(Reason::TOPIC_ALIAS_INVALID, format!("aliases go from 1 to {TOPIC_ALIASES}"));
        let slot = self.aliases.get_mut(usize::from(alias).wrapping_sub(1)).ok_or_else(beyond)?;
        if !publish.topic.is_empty() {
            // A copy of its own, which a topic that is too long to be taken need not fill.
            *slot = Some(
                publish.topic[..publish.topic.floor_char_boundary(2 * mq_routing::MAX_TOPIC_BYTES)].into(),
            );
        }
        let unset = || {
            Ending::because(Reason::PROTOCOL_ERROR, format!("alias {alias} has no topic on this connection"))
        };
        publish.topic = slot.clone().ok_or_else(unset)?;
        Ok(())
    }
}

impl Drop for Publishing<'_> {
    fn drop(&mut self) {
        self.door.unanswered_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

impl<'a> Conversation<'a> {
    /// Opens the stream on first use. A named session's keeps the identifiers of QoS 2, in the batches of their messages.
    fn publishing(&mut self) -> &mut Publishing<'a> {
        self.publishing.get_or_insert_with(|| {
            let epoch = if self.guest.is_temporary { 0 } else { self.birth.max(1) };
            let mut outbox =
                Outbox::new(self.door.address(TOPICS), names::client_session(&self.guest.client_id), epoch);
            let mut open = outbox.open(STREAM);
            open.has_tokens = true;
            self.frames.push(open.into());
            Box::new(Publishing {
                door: self.door,
                outbox,
                bytes: 0,
                unfinished: FxHashSet::default(),
                aliases: Vec::new(),
            })
        })
    }

    pub(super) fn is_published(&self) -> bool {
        self.publishing.as_ref().is_none_or(|own| own.outbox.is_empty())
    }

    pub(super) fn publish(
        &mut self,
        publish: &mut Publish,
        permit: Option<OwnedSemaphorePermit>,
        inward: &mut Inward,
    ) -> Result<(), Ending> {
        let (id, counts) =
            (publish.packet_id, self.guest.version == Version::V5 && publish.qos != Qos::AtMostOnce);
        let publishing = self.publishing();
        publishing.resolve_alias(publish)?;
        if counts && publishing.unfinished.insert(id) && publishing.unfinished.len() > RECEIVE_MAXIMUM.into()
        {
            let text = format!("more than {RECEIVE_MAXIMUM} messages are unfinished; wait for their answers");
            return Err(Ending::because(Reason::RECEIVE_MAXIMUM_EXCEEDED, text));
        }
        let (answer, token) = match publish.qos {
            Qos::AtMostOnce => (Answer::None, None),
            Qos::AtLeastOnce => (Answer::PubAck(id), None),
            Qos::ExactlyOnce => (Answer::PubRec(id), Some(id)),
        };
        let mut envelope = Envelope::new(inward.message(publish, &self.guest.client_id)?);
        (envelope.token, envelope.backing) = (token, Backing::Own);
        // Version 3.1.1 sends a refused message again, which must not find later ones ahead of it.
        envelope.is_chained = self.guest.version == Version::V311 && !matches!(answer, Answer::None);
        self.publishing().push(envelope, answer, permit);
        Ok(())
    }

    /// PUBCOMP waits until the identifier is free for good, or a crash could make its next message look like a resend.
    pub(super) fn release(&mut self, id: u16) {
        let mut void = Envelope::void();
        void.token = Some(id);
        self.publishing().push(void, Answer::PubComp(id), None);
    }

    pub(in crate::listener::mqtt) fn publish_will(&mut self) {
        if let Some((message, _)) = self.guest.will.take() {
            self.publishing().push(Envelope::new(message), Answer::None, None);
        }
    }

    pub(super) fn stream_heard(&mut self, frame: &BrokerFrame) {
        // It is taken out, so that each receipt can be answered as it is read.
        let Some(mut publishing) = self.publishing.take() else { return };
        let (Publishing { outbox, bytes, unfinished, .. }, mut freed) = (&mut *publishing, 0);
        let heard = match frame {
            BrokerFrame::StreamOpened(opened) => {
                outbox.opened(opened, MAX_FRAME_BYTES, |_, _| {});
                Ok(())
            }
            BrokerFrame::Receipts(receipts) => outbox.receipts(receipts, |awaited, result| {
                freed += awaited.bytes;
                self.answer(awaited.answer, &result, unfinished);
            }),
            BrokerFrame::Resend(resend) => outbox.resend(resend),
            _ => Ok(()),
        };
        if outbox.is_empty() {
            outbox.shrink();
        }
        *bytes -= freed;
        self.door.unanswered_bytes.fetch_sub(freed, Relaxed);
        self.publishing = Some(publishing);
        if let Err(error) = heard {
            self.fail(Ending::because(Reason::UNSPECIFIED_ERROR, error.to_string()));
        }
    }

    fn answer(&mut self, answer: Answer, result: &Result<Receipt, Fault>, unfinished: &mut FxHashSet<u16>) {
        let (packet_id, packet): (_, fn(Ack) -> ServerPacket) = match answer {
            Answer::None => return,
            Answer::PubAck(id) => (id, ServerPacket::PubAck),
            Answer::PubRec(id) => (id, ServerPacket::PubRec),
            Answer::PubComp(id) => (id, ServerPacket::PubComp),
        };
        if result.is_err() || !matches!(answer, Answer::PubRec(_)) {
            unfinished.remove(&packet_id);
        }
        let reason = match result {
            Ok(Receipt::Shed) => Reason::NO_MATCHING_SUBSCRIBERS,
            Ok(_) => Reason::SUCCESS,
            // It has no way to refuse, and must never acknowledge what it has not kept.
            Err(fault) if self.guest.version == Version::V311 => {
                return self.fail(Ending::because(reason_for(fault.code), &fault.text));
            }
            Err(fault) => reason_for(fault.code),
        };
        let text = result.as_ref().err().filter(|_| self.guest.wants_problems).map(|fault| &*fault.text);
        self.say(self.guest.fitting(|reason_string| packet(Ack { packet_id, reason, reason_string }), text));
    }
}
