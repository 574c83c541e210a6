//! NATS JetStream, with a durable push consumer that acknowledges all that it has read at once.

use std::fmt::Write;

use bytes::{BufMut, BytesMut};

use super::{Dialect, Heard, Role, Sink, Source, line};
use crate::Result;

pub(super) struct JetStream {
    storage: &'static str,
    role: Role,
    /// Whether it has yet to make the consumer.
    lacks_consumer: bool,
    /// Where to acknowledge the latest message, unless that is done.
    ack_subject: String,
}

impl JetStream {
    pub(super) fn new(storage: &'static str, role: Role) -> Self {
        Self { storage, role, lacks_consumer: true, ack_subject: String::new() }
    }

    fn answered(&mut self, out: &mut BytesMut, sink: Sink<'_>) {
        match self.role {
            Role::Publisher(_) => sink(Heard::Receipts(1)),
            Role::Subscriber(_, window) if std::mem::take(&mut self.lacks_consumer) => {
                let config = serde_json::json!({
                    "durable_name": "c", "deliver_subject": "in", "ack_policy": "all", "max_ack_pending": window
                });
                let request = serde_json::json!({ "stream_name": "load", "config": config });
                ask("CONSUMER.DURABLE.CREATE.load.c", &request, out);
            }
            Role::Subscriber(..) => sink(Heard::Ready),
        }
    }
}

fn ask(api: &str, request: &serde_json::Value, out: &mut BytesMut) {
    let request = request.to_string();
    let _ = write!(out, "PUB $JS.API.{api} api {}\r\n{request}\r\n", request.len());
}

impl Dialect for JetStream {
    fn greet(&mut self, out: &mut BytesMut) {
        out.put_slice(b"CONNECT {\"verbose\":false}\r\n");
        match self.role {
            Role::Publisher(number) => _ = write!(out, "SUB r{number} 1\r\nPING\r\n"),
            Role::Subscriber(..) => {
                out.put_slice(b"SUB api 1\r\nSUB in 2\r\n");
                let (storage, replicas) =
                    if self.storage == "replicated" { ("file", 3) } else { (self.storage, 1) };
                let stream = serde_json::json!({
                    "name": "load", "subjects": ["load"], "storage": storage, "num_replicas": replicas
                });
                ask("STREAM.CREATE.load", &stream, out);
            }
        }
    }

    fn publish(&mut self, count: u64, source: &mut Source, out: &mut BytesMut) {
        let (Role::Publisher(number) | Role::Subscriber(number, _)) = self.role;
        let head = format!("PUB load r{number} {}\r\n", source.bytes());
        for _ in 0..count {
            out.put_slice(head.as_bytes());
            source.put_next(out);
            out.put_slice(b"\r\n");
        }
    }

    fn hear(&mut self, input: &[u8], out: &mut BytesMut, sink: Sink<'_>) -> Result<Option<usize>> {
        let Some((head, mut length)) = line(input) else { return Ok(None) };
        let mut words = str::from_utf8(head)?.split_ascii_whitespace();
        match words.next() {
            Some("MSG") => {
                let bytes: usize = words.next_back().unwrap_or_default().parse()?;
                let Some(body) = input.get(length..length + bytes + 2) else { return Ok(None) };
                length += body.len();
                // The subject and the subscription come before where to acknowledge.
                if let Some(subject) = words.nth(2) {
                    subject.clone_into(&mut self.ack_subject);
                    sink(Heard::Message(&body[..bytes]));
                } else if str::from_utf8(body)?.contains("\"error\"") {
                    return Err(format!("JetStream refused: {}", body.escape_ascii()).into());
                } else {
                    self.answered(out, sink);
                }
            }
            Some("PING") => out.put_slice(b"PONG\r\n"),
            Some("PONG") => sink(Heard::Ready),
            Some("INFO") => {}
            _ => return Err(format!("the server sent {}", head.escape_ascii()).into()),
        }
        Ok(Some(length))
    }

    fn pause(&mut self, out: &mut BytesMut) {
        if !self.ack_subject.is_empty() {
            let _ = write!(out, "PUB {} 0\r\n\r\n", self.ack_subject);
            self.ack_subject.clear();
        }
    }
}
