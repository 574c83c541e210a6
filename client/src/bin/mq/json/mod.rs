//! A message as a line of JSON. What `get --json` writes, `put --jsonl` reads.

mod values;

use std::time::{Duration, SystemTime};

use mq_client::{Delivery, Message, Priority};
use mq_sizing::units::{format_duration, parse_duration};
use serde::{Deserialize, Serialize};

pub(crate) use values::scalar;
use values::{Blob, Pairs};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Line {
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
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    created_us: Option<u64>,
    // Facts about a delivery, which mean nothing to `put`.
    attempt: Option<u32>,
    redelivered: Option<bool>,
}

pub(crate) fn write_delivery(out: &mut Vec<u8>, delivery: &Delivery) -> serde_json::Result<()> {
    let message = delivery.message().clone();
    let age = message.created.and_then(|created| created.duration_since(SystemTime::UNIX_EPOCH).ok());
    let line = Line {
        payload: Blob(message.payload),
        attributes: Some(Pairs(message.attributes)),
        priority: Some(message.priority.level().into()),
        transient: Some(message.transient),
        expiry: message.expiry.map(exact_duration),
        source: message.source,
        kind: message.kind,
        correlation_id: message.correlation_id.map(Blob),
        reply_to: message.reply_to,
        id: message.id.map(|id| format!("{id:032x}")),
        created_us: age.and_then(|age| age.as_micros().try_into().ok()),
        attempt: Some(delivery.attempt()),
        redelivered: Some(delivery.redelivered()),
    };
    serde_json::to_writer(out, &line)
}

/// Reads a line. What it leaves out comes from `template`. The error gives the cause and the fix.
pub(crate) fn read_message(text: &[u8], template: &Message) -> Result<Message, String> {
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
    message.source = line.source.or(message.source);
    message.kind = line.kind.or(message.kind);
    message.correlation_id = line.correlation_id.map(|id| id.0).or(message.correlation_id);
    message.reply_to = line.reply_to.or(message.reply_to);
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
