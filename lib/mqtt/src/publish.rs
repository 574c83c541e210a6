//! PUBLISH.

use bytes::{Bytes, BytesMut};

use crate::error::{Decoded, Error};
use crate::message::check_topic;
use crate::packet::Sender;
use crate::reader::Reader;
use crate::writer::Writer;
use crate::{ByteString, MessageProperties, Qos, Reason, Version, header, property};

const RETAIN: u8 = 0x01;
const QOS_SHIFT: u8 = 1;
const DUP: u8 = 0x08;

/// A message, in either direction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Publish {
    /// Whether this may have been sent before. It is never encoded at QoS 0.
    pub dup: bool,
    /// The QoS of this hop.
    pub qos: Qos,
    /// Whether the message is to be retained, or was.
    pub retain: bool,
    /// The topic, which is empty only if an alias stands for it.
    pub topic: ByteString,
    /// What the acknowledgements will quote, or 0 at QoS 0.
    pub packet_id: u16,
    /// A number, never 0, that stands for the topic on this connection.
    pub topic_alias: Option<u16>,
    /// The identifiers of the subscriptions that matched. Only a server sends them.
    pub subscription_ids: Vec<u32>,
    /// The properties that are passed on to subscribers.
    pub properties: MessageProperties,
    /// More of them, as [`Self::encode_properties`] has left them. Decoding leaves this empty.
    pub encoded_properties: Bytes,
    /// The application's bytes.
    pub payload: Bytes,
}

impl Publish {
    /// Encodes its properties now, once for all its clones. Each clone may add others of its own.
    pub fn encode_properties(&mut self) {
        let mut out = BytesMut::from(&self.encoded_properties[..]);
        std::mem::take(&mut self.properties).write(&mut Writer::new(Version::V5, &mut out));
        self.encoded_properties = out.freeze();
    }

    /// Appends all of the packet but its payload, which the caller must send next. Many subscribers
    /// can thus share one payload.
    ///
    /// If [`Self::encoded_len`] is over [`MAX_PACKET_BYTES`](crate::MAX_PACKET_BYTES), this appends
    /// nothing, and the payload must not be sent.
    pub fn encode_head(&self, version: Version, out: &mut BytesMut) {
        Writer::new(version, out)
            .packet_head(self.first_byte(), self.payload.len(), |w| self.write_fields(w));
    }

    /// The length of the whole packet, payload included.
    pub fn encoded_len(&self, version: Version) -> usize {
        Writer::measure(version, |w| self.write(w))
    }

    pub(crate) fn write(&self, w: &mut Writer) {
        w.packet(self.first_byte(), |w| {
            self.write_fields(w);
            w.raw(&self.payload);
        });
    }

    fn first_byte(&self) -> u8 {
        let dup = if self.dup && self.qos != Qos::AtMostOnce { DUP } else { 0 };
        header::PUBLISH | dup | (self.qos as u8) << QOS_SHIFT | if self.retain { RETAIN } else { 0 }
    }

    fn write_fields(&self, w: &mut Writer) {
        w.string(&self.topic);
        if self.qos != Qos::AtMostOnce {
            w.u16(self.packet_id);
        }
        w.properties(|w| {
            w.property(property::TOPIC_ALIAS, self.topic_alias, Writer::u16);
            w.subscription_ids(&self.subscription_ids);
            w.raw(&self.encoded_properties);
            self.properties.write(w);
        });
    }

    #[inline]
    pub(crate) fn read(first: u8, sender: Sender, r: &mut Reader) -> Decoded<Self> {
        let qos = Qos::from_byte(first >> QOS_SHIFT & 3).ok_or(Error::malformed("QoS", "it cannot be 3"))?;
        let dup = first & DUP != 0;
        if dup && qos == Qos::AtMostOnce {
            return Err(Error::malformed("DUP flag", "it cannot be set at QoS 0"));
        }
        let topic = r.string("topic name")?;
        let packet_id = if qos == Qos::AtMostOnce { 0 } else { r.packet_id()? };
        let mut publish = Self { dup, qos, retain: first & RETAIN != 0, topic, packet_id, ..Self::default() };
        r.properties(|property, name, r| {
            match property {
                property::TOPIC_ALIAS => match r.u16(name)? {
                    0 => return Err(Error::new(Reason::TOPIC_ALIAS_INVALID, name, "it cannot be 0")),
                    alias => publish.topic_alias = Some(alias),
                },
                property::SUBSCRIPTION_ID if sender == Sender::Client => {
                    return Err(Error::protocol(name, "a client cannot publish with one"));
                }
                property::SUBSCRIPTION_ID => publish.subscription_ids.push(r.nonzero(Reader::varint, name)?),
                _ => publish.properties.read_value(property, r)?,
            }
            Ok(())
        })?;
        if !publish.topic.is_empty() {
            check_topic(&publish.topic, "topic name", Reason::TOPIC_NAME_INVALID)?;
        } else if publish.topic_alias.is_none() {
            return Err(Error::protocol("topic name", "it is empty, and no alias stands for it"));
        }
        publish.payload = r.rest();
        Ok(publish)
    }
}
