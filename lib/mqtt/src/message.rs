//! What a PUBLISH and a will have in common.

use bytes::Bytes;

use crate::error::{Decoded, Error};
use crate::property::{self, Property};
use crate::reader::Reader;
use crate::writer::Writer;
use crate::{ByteString, Reason};

/// How hard the two sides try to deliver a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Qos {
    /// QoS 0: never acknowledged.
    #[default]
    AtMostOnce = 0,
    /// QoS 1: answered by PUBACK.
    AtLeastOnce,
    /// QoS 2: answered by PUBREC, and finished by PUBREL and PUBCOMP.
    ExactlyOnce,
}

impl Qos {
    /// The QoS with this number.
    pub const fn from_byte(byte: u8) -> Option<Self> {
        match byte {
            0 => Some(Self::AtMostOnce),
            1 => Some(Self::AtLeastOnce),
            2 => Some(Self::ExactlyOnce),
            _ => None,
        }
    }
}

/// The properties that travel with a message from its publisher to its subscribers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MessageProperties {
    /// Whether the publisher says that the payload is UTF-8. The codec does not check the claim.
    pub is_utf8: Option<bool>,
    /// The seconds that the message has left to live.
    pub expiry: Option<u32>,
    /// The payload's format, often a MIME type.
    pub content_type: Option<ByteString>,
    /// Where to publish a response.
    pub response_topic: Option<ByteString>,
    /// What a response should carry, to be matched with this request.
    pub correlation_data: Option<Bytes>,
    /// Names and values, in order. A name may repeat.
    pub user_properties: Vec<(ByteString, ByteString)>,
}

impl MessageProperties {
    /// Reads one property's value, or refuses one that is not a message's.
    pub(crate) fn read_value(&mut self, property: Property, r: &mut Reader) -> Decoded<()> {
        let name = property.name();
        match property {
            property::PAYLOAD_FORMAT => self.is_utf8 = Some(r.flag(name)?),
            property::MESSAGE_EXPIRY => self.expiry = Some(r.u32(name)?),
            property::CONTENT_TYPE => self.content_type = Some(r.string(name)?),
            property::RESPONSE_TOPIC => {
                let topic = r.string(name)?;
                check_topic(&topic, name, Reason::PROTOCOL_ERROR)?;
                self.response_topic = Some(topic);
            }
            property::CORRELATION_DATA => self.correlation_data = Some(r.binary(name)?),
            property::USER_PROPERTY => r.user_property(&mut self.user_properties)?,
            _ => return Err(property.misplaced()),
        }
        Ok(())
    }

    pub(crate) fn write(&self, w: &mut Writer) {
        w.property(property::PAYLOAD_FORMAT, self.is_utf8, Writer::flag);
        w.property(property::MESSAGE_EXPIRY, self.expiry, Writer::u32);
        w.property(property::CONTENT_TYPE, self.content_type.as_deref(), Writer::string);
        w.property(property::RESPONSE_TOPIC, self.response_topic.as_deref(), Writer::string);
        w.property(property::CORRELATION_DATA, self.correlation_data.as_deref(), Writer::binary);
        w.user_properties(&self.user_properties);
    }
}

pub(crate) fn check_topic(topic: &str, field: &'static str, reason: Reason) -> Decoded<()> {
    if topic.is_empty() {
        return Err(Error::new(reason, field, "a topic cannot be empty"));
    }
    if topic.bytes().any(|byte| matches!(byte, b'+' | b'#')) {
        return Err(Error::new(reason, field, "the wildcards + and # are only for filters"));
    }
    Ok(())
}
