//! The message: a descriptor and an opaque payload.

mod attribute;
mod descriptor;
mod encoding;
mod hops;
mod priority;
mod weight;

use std::time::{Duration, SystemTime};

pub use attribute::{Attributes, Value, ValueRef};
use bytes::Bytes;
pub use descriptor::Descriptor;
pub use encoding::{DescriptorTooLarge, Summary};
pub use hops::{HopError, address, hop};
pub use priority::{Priority, PriorityError};
pub use weight::Weight;

/// A payload, and the descriptor that says how to treat it.
///
/// ```
/// use mq_protocol::{Message, Priority};
///
/// let message = Message::new("passage").with_priority(Priority::HIGHEST).with_attribute("lane", 3);
/// assert_eq!(Message::decode(message.encode()?)?, message);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// Identifies the message for its whole life. `mq-client` fills it in if it is absent.
    pub id: Option<u128>,
    /// When it was made, by the sender's clock, to the microsecond. The broker never acts on it.
    pub created: Option<SystemTime>,
    /// The topic under which it was published, such as `toll/17/passage`.
    pub topic: Option<String>,
    /// Who or what made it, such as `station-17/lane-3`.
    pub source: Option<String>,
    /// Its type, such as `passage`.
    pub kind: Option<String>,
    /// Higher priorities leave a queue first.
    pub priority: Priority,
    /// Whether a hybrid queue may hold it in RAM alone.
    pub transient: bool,
    /// How long it may wait once a queue has accepted it, to the microsecond. A channel passes on what is left.
    pub expiry: Option<Duration>,
    /// Ties a reply to its request.
    pub correlation_id: Option<Bytes>,
    /// The queue to which a reply should go.
    pub reply_to: Option<String>,
    /// The topic to which a reply should go.
    pub reply_topic: Option<String>,
    /// The payload's media type, such as `application/json`.
    pub content_type: Option<String>,
    /// Whether the payload is said to be UTF-8.
    pub is_text: bool,
    /// Whether it stays as its topic's last word, for MQTT clients that subscribe later. With no payload it clears that.
    pub retain: bool,
    /// Whether MQTT subscribers may have it at QoS 2.
    pub exactly_once: bool,
    /// Named, typed values.
    pub attributes: Attributes,
    /// The content, which the broker passes on untouched.
    pub payload: Bytes,
    /// Descriptor fields of later versions, kept so that passing a message on loses nothing.
    unknown_fields: Vec<u8>,
}

impl Message {
    /// A persistent message of the default priority.
    pub fn new(payload: impl Into<Bytes>) -> Self {
        Self { payload: payload.into(), ..Self::default() }
    }

    /// Sets [`topic`](Self::topic).
    #[must_use]
    pub fn with_topic(self, topic: impl Into<String>) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    /// Sets [`source`](Self::source).
    #[must_use]
    pub fn with_source(self, source: impl Into<String>) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    /// Sets [`kind`](Self::kind).
    #[must_use]
    pub fn with_kind(self, kind: impl Into<String>) -> Self {
        Self { kind: Some(kind.into()), ..self }
    }

    /// Sets [`priority`](Self::priority).
    #[must_use]
    pub fn with_priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Sets [`transient`](Self::transient).
    #[must_use]
    pub fn with_transient(self, transient: bool) -> Self {
        Self { transient, ..self }
    }

    /// Sets [`expiry`](Self::expiry).
    #[must_use]
    pub fn with_expiry(self, expiry: Duration) -> Self {
        Self { expiry: Some(expiry), ..self }
    }

    /// Sets [`correlation_id`](Self::correlation_id).
    #[must_use]
    pub fn with_correlation_id(self, id: impl Into<Bytes>) -> Self {
        Self { correlation_id: Some(id.into()), ..self }
    }

    /// Sets [`reply_to`](Self::reply_to).
    #[must_use]
    pub fn with_reply_to(self, queue: impl Into<String>) -> Self {
        Self { reply_to: Some(queue.into()), ..self }
    }

    /// Sets [`retain`](Self::retain).
    #[must_use]
    pub fn with_retain(self, retain: bool) -> Self {
        Self { retain, ..self }
    }

    /// Sets one attribute, replacing any of the same name.
    #[must_use]
    pub fn with_attribute(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.attributes.set(name, value);
        self
    }
}

macro_rules! from_payload {
    ($($payload:ty),*) => {$(
        impl From<$payload> for Message {
            fn from(payload: $payload) -> Self {
                Self::new(payload)
            }
        }
    )*};
}
from_payload!(Bytes, Vec<u8>, String);

impl From<&[u8]> for Message {
    fn from(payload: &[u8]) -> Self {
        Self::new(payload.to_vec())
    }
}

impl From<&str> for Message {
    fn from(payload: &str) -> Self {
        payload.as_bytes().into()
    }
}
