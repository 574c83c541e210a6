//! A Redis stream, with a consumer group that acknowledges each batch that it reads.

use std::fmt::Write;

use bytes::{BufMut, BytesMut};

use super::{Dialect, Heard, Role, Sink, Source, line};
use crate::Result;

pub(super) struct Redis {
    role: Role,
    /// The values that the present reply has yet to bring, and the strings that it has brought.
    missing: usize,
    strings: usize,
    /// Its messages' ids, as they go into a command.
    ids: BytesMut,
}

impl Redis {
    pub(super) fn new(role: Role) -> Self {
        Self { role, missing: 0, strings: 0, ids: BytesMut::new() }
    }

    fn read_on(&mut self, out: &mut BytesMut) {
        let Role::Subscriber(_, window) = self.role else { return };
        if !self.ids.is_empty() {
            put_command("XACK load g", self.strings / 3, out);
            out.put(self.ids.split());
        }
        put_command(&format!("XREADGROUP GROUP g c COUNT {window} BLOCK 0 STREAMS load >"), 0, out);
        self.strings = 0;
    }
}

/// Begins a command of these words and so many more.
fn put_command(words: &str, more: usize, out: &mut BytesMut) {
    let _ = write!(out, "*{}\r\n", words.split(' ').count() + more);
    words.split(' ').for_each(|word| _ = write!(out, "${}\r\n{word}\r\n", word.len()));
}

impl Dialect for Redis {
    fn greet(&mut self, out: &mut BytesMut) {
        match self.role {
            Role::Publisher(_) => put_command("PING", 0, out),
            Role::Subscriber(..) => put_command("XGROUP CREATE load g $ MKSTREAM", 0, out),
        }
    }

    fn publish(&mut self, count: u64, source: &mut Source, out: &mut BytesMut) {
        let head = format!("*5\r\n$4\r\nXADD\r\n$4\r\nload\r\n$1\r\n*\r\n$1\r\nm\r\n${}\r\n", source.bytes());
        for _ in 0..count {
            out.put_slice(head.as_bytes());
            source.put_next(out);
            out.put_slice(b"\r\n");
        }
    }

    fn hear(&mut self, input: &[u8], out: &mut BytesMut, sink: Sink<'_>) -> Result<Option<usize>> {
        let Some((head, mut length)) = line(input) else { return Ok(None) };
        let number = || Result::Ok(str::from_utf8(&head[1..])?.parse::<usize>()?);
        match (head.first(), self.role) {
            (Some(b'+'), _) => {
                sink(Heard::Ready);
                self.read_on(out);
            }
            (Some(b':'), _) => {}
            (Some(b'*'), _) => self.missing = self.missing.max(1) - 1 + number()?,
            (Some(b'$'), role) => {
                let Some(whole) = input.get(..length + number()? + 2) else { return Ok(None) };
                // The stream's name is followed by an id, a field and a payload for each message.
                match (role, self.strings % 3) {
                    (Role::Publisher(_), _) => sink(Heard::Receipts(1)),
                    (_, 1) => self.ids.put_slice(whole),
                    (_, 0) if self.strings > 0 => sink(Heard::Message(&whole[length..whole.len() - 2])),
                    _ => {}
                }
                (length, self.strings) = (whole.len(), self.strings + 1);
                self.missing = self.missing.saturating_sub(1);
                if self.missing == 0 {
                    self.read_on(out);
                }
            }
            _ => return Err(format!("the server sent {}", head.escape_ascii()).into()),
        }
        Ok(Some(length))
    }
}
