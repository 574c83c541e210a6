//! A message as a line of JSON. `mq get --json` and `mq-broker dump` write it, and `mq put --jsonl` reads it.

mod given;
mod values;

use std::time::{Duration, SystemTime};

use mq_sizing::units::{format_duration, parse_duration};
use serde::{Deserialize, Serialize};

pub use self::values::scalar;
use self::values::{Blob, Pairs};
use crate::{Message, Priority, Weight};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    payload: Blob,
    attributes: Option<Pairs>,
    priority: Option<i64>,
    transient: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expiry: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id: Option<Blob>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_text: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retain: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exactly_once: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    created_us: Option<u64>,
    // Where it was found, which means nothing to a reader.
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<String>,
    attempt: Option<u32>,
    redelivered: Option<bool>,
    weight: Option<f64>,
}

/// Why a line is not a message. The text gives the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LineError(String);

/// Appends a message as one object, with its delivery's attempt and weight, and perhaps its queue.
#[doc(hidden)]
pub fn write(out: &mut Vec<u8>, message: Message, attempt: u32, weight: Weight, queue: Option<&str>) {
    let age = message.created.and_then(|created| created.duration_since(SystemTime::UNIX_EPOCH).ok());
    let line = Line {
        topic: message.topic,
        payload: Blob(message.payload),
        attributes: Some(Pairs(message.attributes)),
        priority: Some(message.priority.level().into()),
        transient: Some(message.transient),
        expiry: message.expiry.map(exact_duration),
        source: message.source,
        kind: message.kind,
        correlation_id: message.correlation_id.map(Blob),
        reply_to: message.reply_to,
        reply_topic: message.reply_topic,
        content_type: message.content_type,
        is_text: message.is_text.then_some(true),
        retain: message.retain.then_some(true),
        exactly_once: message.exactly_once.then_some(true),
        id: message.id.map(|id| format!("{id:032x}")),
        created_us: age.and_then(|age| age.as_micros().try_into().ok()),
        queue: queue.map(str::to_owned),
        attempt: Some(attempt),
        redelivered: Some(attempt > 1),
        weight: Some(weight.get()),
    };
    serde_json::to_writer(out, &line).expect("every key is text, and a Vec takes all bytes");
}

/// The same object as a value.
#[doc(hidden)]
pub fn to_value(message: Message, attempt: u32, weight: Weight) -> serde_json::Value {
    let mut line = Vec::new();
    write(&mut line, message, attempt, weight, None);
    serde_json::from_slice(&line).unwrap_or_default()
}

/// Reads a line. What it leaves out comes from `template`.
pub fn read(text: &[u8], template: &Message) -> Result<Message, LineError> {
    fill_in(text, template).map_err(LineError)
}

fn fill_in(text: &[u8], template: &Message) -> Result<Message, String> {
    let line: Line = serde_json::from_slice(text).map_err(|error| explain(&error))?;
    let mut message = template.clone();
    message.payload = line.payload.0;
    if let Some(Pairs(attributes)) = line.attributes {
        template.attributes.iter().filter(|(name, _)| attributes.get(name).is_some()).for_each(
            |(name, _)| {
                message.attributes.remove(name);
            },
        );
        attributes.iter().for_each(|(name, value)| message.attributes.append(name, value.clone()));
    }
    if let Some(level) = line.priority {
        let priority = Priority::new(level.try_into().unwrap_or(u8::MAX));
        message.priority = priority.map_err(|error| format!("priority {level}: {error}"))?;
    }
    if let Some(expiry) = line.expiry {
        message.expiry = Some(parse_duration(&expiry).map_err(|error| format!("expiry: {error}"))?);
    }
    if let Some(id) = line.id {
        let bad = |_| "id: write up to 32 hexadecimal digits, or leave it out".to_owned();
        message.id = Some(u128::from_str_radix(&id, 16).map_err(bad)?);
    }
    message.created =
        line.created_us.and_then(|us| SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(us)));
    message.transient = line.transient.unwrap_or(message.transient);
    message.topic = line.topic.or(message.topic);
    message.source = line.source.or(message.source);
    message.kind = line.kind.or(message.kind);
    message.correlation_id = line.correlation_id.map(|id| id.0).or(message.correlation_id);
    message.reply_to = line.reply_to.or(message.reply_to);
    message.reply_topic = line.reply_topic.or(message.reply_topic);
    message.content_type = line.content_type.or(message.content_type);
    message.is_text = line.is_text.unwrap_or(message.is_text);
    message.retain = line.retain.unwrap_or(message.retain);
    message.exactly_once = line.exactly_once.unwrap_or(message.exactly_once);
    Ok(message)
}

/// The parser sees one line at a time, so its own line number would mislead.
fn explain(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    let example = r#"{"payload": "text", "attributes": {"lane": 3}, "priority": 4}"#;
    format!("column {}: {cause}; write one object per line, such as {example}", error.column())
}

/// The readable form where that loses nothing. Durations past 584 years cannot be read, and are cut.
fn exact_duration(duration: Duration) -> String {
    let text = format_duration(duration);
    if parse_duration(&text) == Ok(duration) {
        return text;
    }
    format!("{}us", duration.as_micros().min((u64::MAX / 1000).into()))
}
