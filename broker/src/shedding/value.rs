//! Reads the value by which a message is judged.

use mq_protocol::{Descriptor, ValueRef};
use mq_sizing::shed::Reading;

use super::json;
use crate::config::Source;

/// Shows `judge` a message's value. One that is absent, or no number, text or truth, is missing.
pub(super) fn read<T>(
    source: &Source,
    descriptor: &Descriptor<'_>,
    payload: &[u8],
    judge: impl Fn(Reading<'_>) -> T,
) -> T {
    match source {
        Source::Attribute(name) => judge(attribute(descriptor, name).unwrap_or(Reading::Missing)),
        Source::Field(path) => json::read(payload, path, &judge).unwrap_or_else(|| judge(Reading::Missing)),
    }
}

/// As in a selector, the descriptor's own fields hide attributes of their names.
fn attribute<'a>(descriptor: &Descriptor<'a>, name: &str) -> Option<Reading<'a>> {
    match name {
        "priority" => Some(Reading::Number(descriptor.summary().priority.level().into())),
        "source" => descriptor.source().map(Reading::Text),
        "topic" => descriptor.topic().map(Reading::Text),
        "type" => descriptor.kind().map(Reading::Text),
        _ => match descriptor.attribute(name)? {
            ValueRef::Bool(truth) => Some(Reading::Bool(truth)),
            ValueRef::Int(int) => Some(Reading::Number(int as f64)),
            ValueRef::Float(float) => Some(Reading::Number(float)),
            ValueRef::Text(text) => Some(Reading::Text(text)),
            ValueRef::Bytes(bytes) => str::from_utf8(bytes).ok().map(Reading::Text),
            _ => None,
        },
    }
}
