//! The names in a selector, and their values in a message.

use std::cell::OnceCell;
use std::time::Duration;

use mq_protocol::{Descriptor, ValueRef};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::heap_bytes_of;
use crate::scalar::{Number, Scalar};

/// The hexadecimal digits in a message's id.
pub(crate) const ID_DIGITS: usize = 32;

/// A field of the descriptor. Signatures store these by their place, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Builtin {
    Topic,
    Source,
    Type,
    Priority,
    Persistent,
    Transient,
    CorrelationId,
    ReplyTo,
    Id,
    Created,
    Expiry,
}

impl Builtin {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "topic" => Self::Topic,
            "source" => Self::Source,
            "type" | "JMSType" => Self::Type,
            "priority" | "JMSPriority" => Self::Priority,
            "persistent" => Self::Persistent,
            "transient" => Self::Transient,
            "correlation_id" | "JMSCorrelationID" => Self::CorrelationId,
            "reply_to" => Self::ReplyTo,
            "id" => Self::Id,
            "created" | "created_us" => Self::Created,
            "expiry" | "expiry_us" => Self::Expiry,
            _ => return None,
        })
    }
}

/// Something that a message may have a value for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Field {
    Builtin(Builtin),
    Attribute(SmolStr),
}

impl Field {
    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Self::Builtin(_) => 0,
            Self::Attribute(name) => heap_bytes_of(name),
        }
    }
}

/// A message as selectors see it.
pub(crate) struct Facts<'a> {
    descriptor: &'a Descriptor<'a>,
    /// The id is text to a selector, and that text needs somewhere to be borrowed from.
    id: OnceCell<[u8; ID_DIGITS]>,
}

impl<'a> Facts<'a> {
    pub(crate) fn new(descriptor: &'a Descriptor<'a>) -> Self {
        Self { descriptor, id: OnceCell::new() }
    }

    pub(crate) fn get(&self, field: &Field) -> Option<Scalar<'_>> {
        match field {
            Field::Builtin(builtin) => self.builtin(*builtin),
            Field::Attribute(name) => Some(match self.descriptor.attribute(name)? {
                ValueRef::Bool(flag) => Scalar::Bool(flag),
                ValueRef::Int(int) => Scalar::Number(Number::Int(int)),
                ValueRef::Float(float) => Scalar::Number(Number::Float(float)),
                ValueRef::Text(text) => Scalar::Text(text),
                ValueRef::Bytes(bytes) => from_bytes(bytes),
                _ => Scalar::Opaque,
            }),
        }
    }

    fn builtin(&self, builtin: Builtin) -> Option<Scalar<'_>> {
        let (descriptor, summary) = (self.descriptor, self.descriptor.summary());
        match builtin {
            Builtin::Topic => descriptor.topic().map(Scalar::Text),
            Builtin::Source => descriptor.source().map(Scalar::Text),
            Builtin::Type => descriptor.kind().map(Scalar::Text),
            Builtin::Priority => Some(Scalar::Number(Number::Int(summary.priority.level().into()))),
            Builtin::Persistent => Some(Scalar::Bool(!summary.transient)),
            Builtin::Transient => Some(Scalar::Bool(summary.transient)),
            Builtin::CorrelationId => descriptor.correlation_id().map(from_bytes),
            Builtin::ReplyTo => descriptor.reply_to().map(Scalar::Text),
            Builtin::Id => descriptor.id().map(|id| from_bytes(self.id.get_or_init(|| hex(id)))),
            Builtin::Created => descriptor.created().map(micros),
            Builtin::Expiry => summary.expiry.map(micros),
        }
    }
}

fn from_bytes(bytes: &[u8]) -> Scalar<'_> {
    str::from_utf8(bytes).map_or(Scalar::Opaque, Scalar::Text)
}

fn micros(duration: Duration) -> Scalar<'static> {
    Scalar::Number(Number::Int(duration.as_micros().try_into().unwrap_or(i64::MAX)))
}

fn hex(id: u128) -> [u8; ID_DIGITS] {
    std::array::from_fn(|at| b"0123456789abcdef"[(id >> (4 * (ID_DIGITS - 1 - at))) as usize & 0xf])
}
