//! A PUBLISH as a message, and a message as a PUBLISH.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mq_mqtt::{ByteString, MessageProperties, Publish, Qos, Reason};
use mq_protocol::frame::Delivery;
use mq_protocol::{Message, QUEUE_TOPIC, Summary, Value};
use mq_routing::check_topic;
use parking_lot::Mutex;

use super::Ending;
use crate::descriptor::LastDescriptor;

/// So many of the latest messages keep their translations, if their descriptors are no longer than this.
const CACHED: usize = 512;
const MAX_CACHED_BYTES: usize = 1024;

/// Turns one client's packets into messages. A run that differs only in its payloads shares the work.
#[derive(Debug, Default)]
pub(super) struct Inward {
    /// A packet, and its message up to the payload.
    last: Option<(Publish, Bytes)>,
}

impl Inward {
    /// The encoded message, in a buffer of its own. The packet's alias must have been resolved.
    pub(super) fn message(&mut self, publish: &Publish, client_id: &str) -> Result<Bytes, Ending> {
        let is_alike = |last: &Publish| {
            (last.qos, last.retain, &last.topic, &last.properties)
                == (publish.qos, publish.retain, &publish.topic, &publish.properties)
        };
        if let Some((_, descriptor)) = self.last.as_ref().filter(|(last, _)| is_alike(last)) {
            return Ok([&descriptor[..], &publish.payload].concat().into());
        }
        let message = encode(publish, client_id)?;
        let descriptor = message.slice(..message.len() - publish.payload.len());
        self.last = Some((publish.clone(), descriptor));
        Ok(message)
    }
}

fn encode(
    Publish { qos, retain, topic, properties, payload, .. }: &Publish,
    client_id: &str,
) -> Result<Bytes, Ending> {
    let mut message =
        Message::new(payload.clone()).with_topic(&**topic).with_source(client_id).with_retain(*retain);
    (message.transient, message.exactly_once) = (*qos == Qos::AtMostOnce, *qos == Qos::ExactlyOnce);
    message.is_text = properties.is_utf8 == Some(true);
    message.expiry = properties.expiry.map(|seconds| Duration::from_secs(seconds.into()));
    message.content_type = properties.content_type.as_deref().map(String::from);
    message.correlation_id = properties.correlation_data.clone();
    if let Some(topic) = properties.response_topic.as_deref() {
        match topic.strip_prefix(QUEUE_TOPIC) {
            Some(queue) => message.reply_to = Some(queue.to_owned()),
            None => message.reply_topic = Some(topic.into()),
        }
    }
    properties.user_properties.iter().for_each(|(name, value)| message.attributes.append(&**name, &**value));
    message.encode().map_err(|error| Ending::because(Reason::PACKET_TOO_LARGE, error.to_string()))
}

/// All of a message that is the same for every subscriber, but for its payload.
#[derive(Debug)]
pub(super) struct Translation {
    /// With the QoS at which it was published.
    pub(super) publish: Publish,
    pub(super) source: Option<String>,
    /// Whether it is a copy for one session.
    pub(super) is_addressed: bool,
    descriptor: LastDescriptor,
}

impl Translation {
    fn of(encoded: &Bytes, summary: Summary) -> Option<Self> {
        let message = Message::decode(encoded.clone()).ok()?;
        let qos = match (message.transient, message.exactly_once) {
            (true, _) => Qos::AtMostOnce,
            (false, false) => Qos::AtLeastOnce,
            (false, true) => Qos::ExactlyOnce,
        };
        // A queue's name needs no manager here, since a topic reaches only its own.
        let queue = message.reply_to.as_deref().and_then(|address| address.split('@').next());
        let response_topic = message.reply_topic.or(queue.map(|queue| format!("{QUEUE_TOPIC}{queue}")));
        let attributes = message.attributes.iter();
        let properties = MessageProperties {
            is_utf8: message.is_text.then_some(true),
            expiry: None,
            content_type: message.content_type.map(ByteString::from),
            response_topic: response_topic.filter(|topic| check_topic(topic).is_ok()).map(ByteString::from),
            correlation_data: message.correlation_id,
            user_properties: attributes
                .filter_map(|(name, value)| Some((name.into(), as_text(value)?.into())))
                .collect(),
        };
        let topic = message.topic.unwrap_or_default().into();
        let mut publish = Publish { qos, retain: message.retain, topic, properties, ..Publish::default() };
        publish.encode_properties();
        let mut descriptor = LastDescriptor::default();
        descriptor.set(encoded, summary);
        Some(Self { publish, source: message.source, is_addressed: summary.is_addressed, descriptor })
    }
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::Text(text) => Some(text.clone()),
        Value::Bool(truth) => Some(truth.to_string()),
        Value::Int(int) => Some(int.to_string()),
        Value::Float(float) => Some(format!("{float:?}")),
        Value::Bytes(bytes) => str::from_utf8(bytes).ok().map(str::to_owned),
        _ => None,
    }
}

type Slot = Mutex<Option<Arc<Translation>>>;

/// Lets a message's subscribers share one translation.
#[derive(Debug)]
pub(super) struct Translations(Box<[Slot]>);

impl Default for Translations {
    fn default() -> Self {
        Self((0..CACHED).map(|_| Slot::default()).collect())
    }
}

impl Translations {
    /// None for a message that is malformed, which only damage can cause.
    pub(super) fn of(&self, delivery: &Delivery) -> Option<(Arc<Translation>, Summary)> {
        // The number only picks the slot, since managers and partitions each count by themselves.
        let (mut slot, encoded) =
            (self.0[delivery.sequence as usize % CACHED].lock(), &delivery.envelope.message);
        if let Some(known) = &*slot
            && let Some(summary) = known.descriptor.recognise(encoded)
        {
            return Some((known.clone(), summary));
        }
        let summary = Summary::of(encoded).ok()?;
        let translation = Arc::new(Translation::of(encoded, summary)?);
        if translation.descriptor.end() <= MAX_CACHED_BYTES {
            *slot = Some(translation.clone());
        }
        Some((translation, summary))
    }
}
