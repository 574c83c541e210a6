//! A message's bytes, which are the same on the wire and in the log.
//!
//! ```text
//! flags: u8 | descriptor length: varint | (tag: varint, length: varint, value)* | payload
//! ```

use std::time::{Duration, SystemTime};

use bytes::{Buf, BufMut, Bytes};

use super::{Message, Priority, Value, ValueRef};
use crate::MAX_DESCRIPTOR_BYTES;
use crate::wire::{
    DecodeError, Decoded, LONG_DESCRIPTOR, as_text, put_blob, put_varint, take_blob, take_byte, take_varint,
    varint_len,
};

const PRIORITY_BITS: u8 = 0x0f;
const TRANSIENT_BIT: u8 = 0x10;

const RETAIN_MARK: u8 = 1;
const EXACTLY_ONCE_MARK: u8 = 2;
const TEXT_MARK: u8 = 4;

pub(super) const ID: u64 = 1;
pub(super) const CREATED: u64 = 2;
pub(super) const SOURCE: u64 = 3;
pub(super) const KIND: u64 = 4;
pub(super) const EXPIRY: u64 = 5;
pub(super) const CORRELATION_ID: u64 = 6;
pub(super) const REPLY_TO: u64 = 7;
const TOPIC: u64 = 8;
pub(super) const HOP: u64 = 9;
const MARKS: u64 = 10;
const CONTENT_TYPE: u64 = 11;
const REPLY_TOPIC: u64 = 12;
pub(super) const ADDRESSEE: u64 = 13;
pub(super) const BOOL_ATTRIBUTE: u64 = 16;
const INT_ATTRIBUTE: u64 = 17;
const FLOAT_ATTRIBUTE: u64 = 18;
const TEXT_ATTRIBUTE: u64 = 19;
pub(super) const BYTES_ATTRIBUTE: u64 = 20;

/// A descriptor that does not fit in [`MAX_DESCRIPTOR_BYTES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the descriptor takes {bytes} bytes of at most {MAX_DESCRIPTOR_BYTES}; move large values to the payload"
)]
#[non_exhaustive]
pub struct DescriptorTooLarge {
    /// Its encoded length.
    pub bytes: usize,
}

/// What a queue must know about a message, read from its bytes without allocating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// See [`Message::priority`].
    pub priority: Priority,
    /// See [`Message::transient`].
    pub transient: bool,
    /// See [`Message::expiry`].
    pub expiry: Option<Duration>,
    /// See [`Message::retain`].
    pub retain: bool,
    /// Whether it is a copy for one session alone.
    #[doc(hidden)]
    pub is_addressed: bool,
    /// The payload's length.
    pub payload_bytes: usize,
}

impl Summary {
    /// Checks the whole descriptor. [`Message::decode`] accepts exactly what this accepts.
    #[inline]
    pub fn of(encoded: &[u8]) -> Result<Self, DecodeError> {
        walk(encoded, |_| {})
    }
}

impl Message {
    /// The message's bytes.
    pub fn encode(&self) -> Result<Bytes, DescriptorTooLarge> {
        let mut bytes = self.unknown_fields.len();
        self.each_field(|tag, name, value| {
            let len = field_len(name, value);
            bytes += varint_len(tag) + varint_len(len as u64) + len;
        });
        if bytes > MAX_DESCRIPTOR_BYTES {
            return Err(DescriptorTooLarge { bytes });
        }
        let mut out = Vec::with_capacity(1 + varint_len(bytes as u64) + bytes + self.payload.len());
        out.put_u8(self.priority.level() | if self.transient { TRANSIENT_BIT } else { 0 });
        put_varint(&mut out, bytes as u64);
        self.each_field(|tag, name, value| {
            put_varint(&mut out, tag);
            put_varint(&mut out, field_len(name, value) as u64);
            if let Some(name) = name {
                put_blob(&mut out, name.as_bytes());
            }
            out.put_slice(value);
        });
        out.put_slice(&self.unknown_fields);
        out.put_slice(&self.payload);
        Ok(out.into())
    }

    /// Reads a message. Its payload shares `encoded`'s memory.
    pub fn decode(mut encoded: Bytes) -> Result<Self, DecodeError> {
        let mut message = Self::default();
        let summary = walk(&encoded, |field| message.absorb(field))?;
        message.priority = summary.priority;
        message.transient = summary.transient;
        encoded.advance(encoded.len() - summary.payload_bytes);
        message.payload = encoded;
        Ok(message)
    }

    /// Visits each descriptor field as its tag, its name if it is an attribute, and its value.
    fn each_field(&self, mut visit: impl FnMut(u64, Option<&str>, &[u8])) {
        if let Some(id) = self.id {
            visit(ID, None, &id.to_be_bytes());
        }
        if let Some(created) = self.created {
            let age = created.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            visit(CREATED, None, &micros(age));
        }
        if let Some(expiry) = self.expiry {
            visit(EXPIRY, None, &micros(expiry));
        }
        if let Some(id) = &self.correlation_id {
            visit(CORRELATION_ID, None, id);
        }
        let marks =
            [(self.retain, RETAIN_MARK), (self.exactly_once, EXACTLY_ONCE_MARK), (self.is_text, TEXT_MARK)];
        if let marks @ 1.. = marks.into_iter().map(|(is_set, mark)| u8::from(is_set) * mark).sum() {
            visit(MARKS, None, &[marks]);
        }
        let texts = [
            (SOURCE, &self.source),
            (KIND, &self.kind),
            (REPLY_TO, &self.reply_to),
            (TOPIC, &self.topic),
            (CONTENT_TYPE, &self.content_type),
            (REPLY_TOPIC, &self.reply_topic),
        ];
        for (tag, text) in texts {
            if let Some(text) = text {
                visit(tag, None, text.as_bytes());
            }
        }
        for (name, value) in self.attributes.iter() {
            match value {
                Value::Bool(flag) => visit(BOOL_ATTRIBUTE, Some(name), &[u8::from(*flag)]),
                Value::Int(int) => visit(INT_ATTRIBUTE, Some(name), &int.to_le_bytes()),
                Value::Float(float) => visit(FLOAT_ATTRIBUTE, Some(name), &float.to_le_bytes()),
                Value::Text(text) => visit(TEXT_ATTRIBUTE, Some(name), text.as_bytes()),
                Value::Bytes(bytes) => visit(BYTES_ATTRIBUTE, Some(name), bytes),
            }
        }
    }

    fn absorb(&mut self, field: Field<'_>) {
        match field {
            Field::Id(id) => self.id = Some(id),
            Field::Created(age) => self.created = SystemTime::UNIX_EPOCH.checked_add(age),
            Field::Source(text) => self.source = Some(text.to_owned()),
            Field::Kind(text) => self.kind = Some(text.to_owned()),
            Field::Expiry(expiry) => self.expiry = Some(expiry),
            Field::CorrelationId(id) => self.correlation_id = Some(Bytes::copy_from_slice(id)),
            Field::ReplyTo(text) => self.reply_to = Some(text.to_owned()),
            Field::Topic(text) => self.topic = Some(text.to_owned()),
            Field::Attribute(name, value) => self.attributes.append(name, value),
            Field::ContentType(text) => self.content_type = Some(text.to_owned()),
            Field::ReplyTopic(text) => self.reply_topic = Some(text.to_owned()),
            Field::Marks(marks) => {
                [self.retain, self.exactly_once, self.is_text] =
                    [RETAIN_MARK, EXACTLY_ONCE_MARK, TEXT_MARK].map(|mark| marks & mark != 0);
            }
            Field::Addressee(_) | Field::Unknown(HOP, _) => {}
            Field::Unknown(tag, value) => {
                put_varint(&mut self.unknown_fields, tag);
                put_blob(&mut self.unknown_fields, value);
            }
        }
    }
}

fn field_len(name: Option<&str>, value: &[u8]) -> usize {
    name.map_or(0, |name| varint_len(name.len() as u64) + name.len()) + value.len()
}

pub(super) fn micros(duration: Duration) -> [u8; 8] {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX).to_le_bytes()
}

/// A checked descriptor field that still borrows from the message's bytes.
pub(super) enum Field<'a> {
    Id(u128),
    Created(Duration),
    Source(&'a str),
    Kind(&'a str),
    Expiry(Duration),
    CorrelationId(&'a [u8]),
    ReplyTo(&'a str),
    Topic(&'a str),
    Marks(u8),
    ContentType(&'a str),
    ReplyTopic(&'a str),
    Addressee(&'a str),
    Attribute(&'a str, ValueRef<'a>),
    Unknown(u64, &'a [u8]),
}

#[inline]
pub(super) fn walk<'a>(mut input: &'a [u8], mut visit: impl FnMut(Field<'a>)) -> Decoded<Summary> {
    let flags = take_byte(&mut input).map_err(|e| e.at("flags"))?;
    let priority = Priority::new(flags & PRIORITY_BITS)
        .map_err(|_| DecodeError::new("the priority is above 9").at("flags"))?;
    if flags & !(PRIORITY_BITS | TRANSIENT_BIT) != 0 {
        return Err(DecodeError::new("a reserved bit is set").at("flags"));
    }
    let mut descriptor = take_blob(&mut input).map_err(|e| e.at("descriptor"))?;
    if descriptor.len() > MAX_DESCRIPTOR_BYTES {
        return Err(LONG_DESCRIPTOR);
    }
    let (mut expiry, mut retain, mut is_addressed) = (None, false, false);
    while !descriptor.is_empty() {
        let field = take_field(&mut descriptor).map_err(|e| e.at("descriptor"))?;
        match field {
            Field::Expiry(found) => expiry = Some(found),
            Field::Marks(marks) => retain = marks & RETAIN_MARK != 0,
            Field::Addressee(_) => is_addressed = true,
            _ => {}
        }
        visit(field);
    }
    Ok(Summary {
        priority,
        transient: flags & TRANSIENT_BIT != 0,
        expiry,
        retain,
        is_addressed,
        payload_bytes: input.len(),
    })
}

fn take_field<'a>(input: &mut &'a [u8]) -> Decoded<Field<'a>> {
    let tag = take_varint(input)?;
    field(tag, take_blob(input)?)
}

#[inline]
pub(super) fn field(tag: u64, value: &[u8]) -> Decoded<Field<'_>> {
    let duration = || fixed(value).map(|micros| Duration::from_micros(u64::from_le_bytes(micros)));
    match tag {
        ID => fixed(value).map(|id| Field::Id(u128::from_be_bytes(id))).map_err(|e| e.at("id")),
        CREATED => duration().map(Field::Created).map_err(|e| e.at("created")),
        SOURCE => as_text(value).map(Field::Source).map_err(|e| e.at("source")),
        KIND => as_text(value).map(Field::Kind).map_err(|e| e.at("type")),
        EXPIRY => duration().map(Field::Expiry).map_err(|e| e.at("expiry")),
        CORRELATION_ID => Ok(Field::CorrelationId(value)),
        REPLY_TO => as_text(value).map(Field::ReplyTo).map_err(|e| e.at("reply-to")),
        TOPIC => as_text(value).map(Field::Topic).map_err(|e| e.at("topic")),
        MARKS => fixed(value).map(|[marks]| Field::Marks(marks)).map_err(|e| e.at("marks")),
        CONTENT_TYPE => as_text(value).map(Field::ContentType).map_err(|e| e.at("content type")),
        REPLY_TOPIC => as_text(value).map(Field::ReplyTopic).map_err(|e| e.at("reply topic")),
        ADDRESSEE => as_text(value).map(Field::Addressee).map_err(|e| e.at("addressee")),
        BOOL_ATTRIBUTE..=BYTES_ATTRIBUTE => attribute(tag, value).map_err(|e| e.at("attribute")),
        _ => Ok(Field::Unknown(tag, value)),
    }
}

fn attribute(tag: u64, mut value: &[u8]) -> Decoded<Field<'_>> {
    let name = as_text(take_blob(&mut value)?)?;
    Ok(Field::Attribute(name, attribute_value(tag, value)?))
}

#[inline]
pub(super) fn attribute_value(tag: u64, value: &[u8]) -> Decoded<ValueRef<'_>> {
    Ok(match tag {
        BOOL_ATTRIBUTE => ValueRef::Bool(fixed(value)? != [0]),
        INT_ATTRIBUTE => ValueRef::Int(i64::from_le_bytes(fixed(value)?)),
        FLOAT_ATTRIBUTE => ValueRef::Float(f64::from_le_bytes(fixed(value)?)),
        TEXT_ATTRIBUTE => ValueRef::Text(as_text(value)?),
        _ => ValueRef::Bytes(value),
    })
}

fn fixed<const N: usize>(value: &[u8]) -> Decoded<[u8; N]> {
    value.try_into().map_err(|_| DecodeError::new("the value has the wrong length for its type"))
}
