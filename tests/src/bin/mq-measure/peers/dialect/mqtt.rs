//! MQTT 3.1.1, which every broker speaks.

use bytes::{BufMut, BytesMut};

use super::{Dialect, Heard, Role, Sink, Source, put_varint, take_blob};
use crate::Result;

/// With its length, and without its last byte, which tells the topics apart.
const TOPIC: &[u8] = b"\0\x06load/";
const CONNECT: u8 = 0x10;
const CONNACK: u8 = 0x20;
const PUBLISH: u8 = 0x30;
const PUBACK: u8 = 0x40;
const SUBSCRIBE: u8 = 0x82;
const SUBACK: u8 = 0x90;
const KEEP_ALIVE_SECONDS: u16 = 600;

pub(super) struct Mqtt {
    qos: u8,
    is_clean: bool,
    topics: u8,
    role: Role,
    last_id: u16,
}

impl Mqtt {
    pub(super) fn new(qos: u8, is_clean: bool, topics: u8, role: Role) -> Self {
        Self { qos, is_clean, topics, role, last_id: 0 }
    }
}

fn put_packet(first: u8, parts: &[&[u8]], out: &mut BytesMut) {
    out.put_u8(first);
    put_varint(parts.iter().map(|part| part.len() as u64).sum(), out);
    parts.iter().for_each(|part| out.put_slice(part));
}

impl Dialect for Mqtt {
    fn greet(&mut self, out: &mut BytesMut) {
        let (id, is_clean) = match self.role {
            Role::Publisher(number) => (format!("publisher{number}"), true),
            Role::Subscriber(number, _) => (format!("subscriber{number}"), self.is_clean),
        };
        let (flags, length) = ([u8::from(is_clean) << 1], (id.len() as u16).to_be_bytes());
        let parts =
            [b"\0\x04MQTT\x04", &flags[..], &KEEP_ALIVE_SECONDS.to_be_bytes(), &length, id.as_bytes()];
        put_packet(CONNECT, &parts, out);
    }

    fn publish(&mut self, count: u64, source: &mut Source, out: &mut BytesMut) {
        let id_bytes = 2 * usize::from(self.qos);
        for _ in 0..count {
            self.last_id = self.last_id % u16::MAX + 1;
            out.put_u8(PUBLISH | self.qos << 1);
            put_varint((TOPIC.len() + 1 + id_bytes + source.bytes()) as u64, out);
            out.put_slice(TOPIC);
            out.put_u8(b'a' + (self.last_id % u16::from(self.topics)) as u8);
            out.put_slice(&self.last_id.to_be_bytes()[..id_bytes]);
            source.put_next(out);
        }
    }

    fn hear(&mut self, input: &[u8], out: &mut BytesMut, sink: Sink<'_>) -> Result<Option<usize>> {
        let Some((&first, mut rest)) = input.split_first() else { return Ok(None) };
        let Some(body) = take_blob(&mut rest) else { return Ok(None) };
        match (first, body, body.strip_prefix(TOPIC), self.role) {
            (PUBACK, [_, _], ..) => sink(Heard::Receipts(1)),
            (PUBLISH, _, Some([_, payload @ ..]), _) if self.qos == 0 => sink(Heard::Message(payload)),
            (_, _, Some([_, high, low, payload @ ..]), _) if first == PUBLISH | 2 => {
                out.put_slice(&[PUBACK, 2, *high, *low]);
                sink(Heard::Message(payload));
            }
            (CONNACK, [0, 0], _, Role::Subscriber(..)) => put_packet(
                SUBSCRIBE,
                &[&[0, 1], TOPIC, &[if self.topics > 1 { b'+' } else { b'a' }, self.qos]],
                out,
            ),
            (CONNACK, [0, 0], ..) => sink(Heard::Ready),
            (SUBACK, &[0, 1, granted], ..) if granted == self.qos => sink(Heard::Ready),
            _ => {
                return Err(format!(
                    "the broker sent a packet {first:#x}: {:x?}",
                    &body[..body.len().min(16)]
                )
                .into());
            }
        }
        Ok(Some(input.len() - rest.len()))
    }
}
