//! The form of a dead letter, and of its reason.

use std::sync::Arc;

use bytes::Bytes;
use mq_protocol::Message;

use crate::format::session_name;

/// The attributes of a dead letter: its queue, or else its session, its reason and its attempts.
pub(crate) const LETTER_NOTES: [&str; 4] =
    ["dead-letter.queue", "dead-letter.session", "dead-letter.reason", "dead-letter.attempts"];
const MAX_REASON_BYTES: usize = 256;

/// A message with where it came from and why. It loses its expiry, which was meant for its first queue.
pub(crate) fn dead_letter_of(body: Bytes, source: &str, reason: &str, attempts: u32) -> Bytes {
    let Ok(mut message) = Message::decode(body.clone()) else { return body };
    message.expiry = None;
    // A sender's own would steer a replay.
    LETTER_NOTES.into_iter().for_each(|name| message.attributes.remove(name));
    let plain = message.clone();
    let [queue, session, why, tries] = LETTER_NOTES;
    match session_name(source) {
        Some(name) => message.attributes.set(session, name),
        None => message.attributes.set(queue, source),
    }
    message.attributes.set(why, reason);
    message.attributes.set(tries, attempts);
    // A descriptor that is already at its limit has no room for them.
    message.encode().or_else(|_| plain.encode()).unwrap_or(body)
}

pub(crate) fn rejection(reason: &str) -> Arc<str> {
    format!("rejected: {}", clipped(reason)).into()
}

pub(crate) fn clipped(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]
}
