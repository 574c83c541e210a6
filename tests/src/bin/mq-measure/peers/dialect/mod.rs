//! The protocols, each spoken bare, so that no side pays for a client library.

mod mqtt;
mod native;
mod nats;
mod redis;

use bytes::BytesMut;

use super::payload::Source;
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    /// To the queue of this name.
    Native(&'static str),
    Mqtt {
        qos: u8,
        is_clean: bool,
        /// Messages take turns among so many topics.
        topics: u8,
    },
    /// To a stream of this storage, or with `replicated` on the files of three servers.
    JetStream(&'static str),
    Redis,
}

/// Each has its number among its kind.
#[derive(Clone, Copy, Debug)]
pub(super) enum Role {
    Publisher(usize),
    /// It may have so many messages unacknowledged.
    Subscriber(usize, u64),
}

pub(super) enum Heard<'a> {
    Ready,
    Receipts(u64),
    Message(&'a [u8]),
}

pub(super) type Sink<'a> = &'a mut dyn FnMut(Heard<'_>);

/// One end of one connection. Whatever it has to say, it appends to `out`.
pub(super) trait Dialect {
    /// Begins the exchange that ends with [`Heard::Ready`].
    fn greet(&mut self, out: &mut BytesMut);

    fn publish(&mut self, count: u64, source: &mut Source, out: &mut BytesMut);

    /// Takes the first frame, and gives its length, unless it is not whole yet.
    fn hear(&mut self, input: &[u8], out: &mut BytesMut, sink: Sink<'_>) -> Result<Option<usize>>;

    /// All that has arrived is heard, so what can be acknowledged together is.
    fn pause(&mut self, _out: &mut BytesMut) {}
}

impl Protocol {
    pub(super) fn speak(self, role: Role) -> Box<dyn Dialect> {
        match self {
            Self::Native(queue) => Box::new(native::Native::new(queue, role)),
            Self::Mqtt { qos, is_clean, topics } => Box::new(mqtt::Mqtt::new(qos, is_clean, topics, role)),
            Self::JetStream(storage) => Box::new(nats::JetStream::new(storage, role)),
            Self::Redis => Box::new(redis::Redis::new(role)),
        }
    }

    pub(super) fn has_receipts(self) -> bool {
        !matches!(self, Self::Mqtt { qos: 0, .. })
    }
}

/// A line without its CRLF, and its length with that.
fn line(input: &[u8]) -> Option<(&[u8], usize)> {
    let end = input.iter().position(|&byte| byte == b'\n')?;
    Some((&input[..end.saturating_sub(1)], end + 1))
}

/// Seven bits to a byte, the lowest first, as both MQTT and the native protocol have it.
fn put_varint(mut value: u64, out: &mut BytesMut) {
    while value >= 0x80 {
        out.extend_from_slice(&[value as u8 | 0x80]);
        value >>= 7;
    }
    out.extend_from_slice(&[value as u8]);
}

fn take_varint(input: &mut &[u8]) -> Option<usize> {
    let last = input.iter().take(9).position(|&byte| byte < 0x80)?;
    let bytes = input.split_off(..=last)?;
    Some(bytes.iter().rfold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
}

fn take_blob<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_varint(input)?;
    input.split_off(..length)
}
