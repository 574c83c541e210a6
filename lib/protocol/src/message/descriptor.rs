//! Reading an encoded message's descriptor in place.

use std::iter;
use std::time::Duration;

use super::encoding::{
    ADDRESSEE, BOOL_ATTRIBUTE, BYTES_ATTRIBUTE, CORRELATION_ID, CREATED, Field, ID, KIND, REPLY_TO, SOURCE,
    attribute_value, field, walk,
};
use super::{Summary, ValueRef};
use crate::wire::{DecodeError, take_blob, take_varint};

/// A checked view of an encoded message's descriptor, which never allocates.
///
/// It agrees with [`Message::decode`](super::Message::decode) on every field. The summary and the
/// topic are at hand; each other accessor scans the descriptor.
///
/// ```
/// use mq_protocol::{Descriptor, Message, ValueRef};
///
/// let encoded = Message::new("").with_topic("toll/17").with_attribute("lane", 3).encode()?;
/// let descriptor = Descriptor::of(&encoded)?;
/// assert_eq!(descriptor.topic(), Some("toll/17"));
/// assert_eq!(descriptor.attribute("lane"), Some(ValueRef::Int(3)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Descriptor<'a> {
    summary: Summary,
    topic: Option<&'a str>,
    fields: &'a [u8],
}

/// The value of the last field with this tag, which is the one that decoding keeps.
macro_rules! last {
    ($descriptor:expr, $tag:ident, $variant:ident) => {
        match $descriptor.last($tag)? {
            Field::$variant(value) => Some(value),
            _ => None,
        }
    };
}

impl<'a> Descriptor<'a> {
    /// Checks the whole descriptor, accepting exactly what [`Summary::of`] accepts.
    pub fn of(encoded: &'a [u8]) -> Result<Self, DecodeError> {
        let mut topic = None;
        let summary = walk(encoded, |field| {
            if let Field::Topic(found) = field {
                topic = Some(found);
            }
        })?;
        let fields = take_blob(&mut &encoded[1..])?;
        Ok(Self { summary, topic, fields })
    }

    /// The priority, persistence, expiry and payload length.
    pub fn summary(&self) -> Summary {
        self.summary
    }

    /// The topic under which the message was published.
    pub fn topic(&self) -> Option<&'a str> {
        self.topic
    }

    /// The message's id.
    pub fn id(&self) -> Option<u128> {
        last!(self, ID, Id)
    }

    /// When the message was made, as the time since the Unix epoch.
    pub fn created(&self) -> Option<Duration> {
        last!(self, CREATED, Created)
    }

    /// Who or what made the message.
    pub fn source(&self) -> Option<&'a str> {
        last!(self, SOURCE, Source)
    }

    /// The message's type.
    pub fn kind(&self) -> Option<&'a str> {
        last!(self, KIND, Kind)
    }

    /// What ties a reply to its request.
    pub fn correlation_id(&self) -> Option<&'a [u8]> {
        last!(self, CORRELATION_ID, CorrelationId)
    }

    /// The queue to which a reply should go.
    pub fn reply_to(&self) -> Option<&'a str> {
        last!(self, REPLY_TO, ReplyTo)
    }

    /// The session that it is [for alone](crate::address).
    #[doc(hidden)]
    pub fn addressee(&self) -> Option<&'a str> {
        self.summary.is_addressed.then_some(())?;
        last!(self, ADDRESSEE, Addressee)
    }

    /// The first attribute of this name.
    pub fn attribute(&self, name: &str) -> Option<ValueRef<'a>> {
        let mut attributes =
            self.tagged().filter(|(tag, _)| (BOOL_ATTRIBUTE..=BYTES_ATTRIBUTE).contains(tag));
        let (tag, value) = attributes.find_map(|(tag, mut rest)| {
            (take_blob(&mut rest).ok()? == name.as_bytes()).then_some((tag, rest))
        })?;
        attribute_value(tag, value).ok()
    }

    fn last(&self, wanted: u64) -> Option<Field<'a>> {
        let (tag, value) = self.tagged().filter(|&(tag, _)| tag == wanted).last()?;
        field(tag, value).ok()
    }

    /// Each field's tag and bytes. They were checked, so only their end stops this.
    fn tagged(&self) -> impl Iterator<Item = (u64, &'a [u8])> {
        let mut rest = self.fields;
        iter::from_fn(move || Some((take_varint(&mut rest).ok()?, take_blob(&mut rest).ok()?)))
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use proptest::prelude::*;

    use super::*;
    use crate::{Message, Value};

    fn assert_agrees(encoded: &[u8]) {
        let descriptor = Descriptor::of(encoded);
        assert_eq!(descriptor.as_ref().ok().map(Descriptor::summary), Summary::of(encoded).ok());
        let Ok(descriptor) = descriptor else { return };
        let message = Message::decode(encoded.to_vec().into()).unwrap();
        assert_eq!(descriptor.topic(), message.topic.as_deref());
        assert_eq!(descriptor.id(), message.id);
        assert_eq!(descriptor.created().map(|age| SystemTime::UNIX_EPOCH + age), message.created);
        assert_eq!(descriptor.source(), message.source.as_deref());
        assert_eq!(descriptor.kind(), message.kind.as_deref());
        assert_eq!(descriptor.correlation_id(), message.correlation_id.as_deref());
        assert_eq!(descriptor.reply_to(), message.reply_to.as_deref());
        for name in ["lane", "plate", "absent"] {
            assert_eq!(descriptor.attribute(name).map(Value::from).as_ref(), message.attributes.get(name));
        }
    }

    proptest! {
        #[test]
        fn a_view_agrees_with_decoding_even_on_altered_bytes(at: prop::sample::Index, byte in 0..24u8) {
            let mut message = Message::new("payload").with_topic("a/b").with_source("s").with_kind("k");
            message = message.with_correlation_id("c").with_reply_to("r").with_attribute("lane", 3);
            message.attributes.append("lane", "second");
            message.attributes.append("plate", "X");
            message.id = Some(7);
            message.created = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(9));
            let mut encoded = message.encode().unwrap().to_vec();
            assert_agrees(&encoded);
            *at.get_mut(&mut encoded) = byte;
            assert_agrees(&encoded);
        }
    }
}
