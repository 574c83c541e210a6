//! WeirMQ's own protocol. Resends are recognised, as they are for the client library.

use bytes::{BufMut, Bytes, BytesMut};
use mq_protocol::frame::{
    BrokerFrame, ClientFrame, Frame, Hello, OpenConsumer, OpenStream, Progress, Settle, SettleRun, Verdict,
};
use mq_protocol::{Outcome, Priority, Receipt};

use super::{Dialect, Heard, Role, Sink, Source, put_varint, take_blob, take_varint};
use crate::Result;

const HANDLE: u32 = 1;
const PUBLISH: u8 = 4;
const DELIVER: u8 = 70;
/// Longer than any run, so that none is due.
const HEARTBEAT_MS: u32 = 60_000;

pub(super) struct Native {
    queue: &'static str,
    role: Role,
    /// The messages sent or received, and how many of those are answered.
    count: u64,
    answered: u64,
}

impl Native {
    pub(super) fn new(queue: &'static str, role: Role) -> Self {
        Self { queue, role, count: 0, answered: 0 }
    }

    fn deliver(&mut self, mut body: &[u8], sink: Sink<'_>) -> Option<()> {
        let [_handle, _first, count] = [(); 3].map(|()| take_varint(&mut body));
        for _ in 0..count? {
            let (_attempt, _extensions) = (take_varint(&mut body)?, take_blob(&mut body)?);
            let mut message = take_blob(&mut body)?.get(1..)?;
            take_blob(&mut message)?;
            sink(Heard::Message(message));
            self.count += 1;
        }
        Some(())
    }
}

impl Dialect for Native {
    fn greet(&mut self, out: &mut BytesMut) {
        let queue = self.queue.to_owned();
        ClientFrame::from(Hello::new(HEARTBEAT_MS, "load".to_owned())).encode(out);
        let open: ClientFrame = match self.role {
            Role::Publisher(number) => {
                let (origin, epoch) = (format!("publisher-{number}"), fastrand::u64(1..));
                OpenStream::new(HANDLE, queue, origin, epoch, Progress::default(), None, None).into()
            }
            Role::Subscriber(_, window) => OpenConsumer::new(HANDLE, queue, window as u32).into(),
        };
        open.encode(out);
    }

    fn publish(&mut self, count: u64, source: &mut Source, out: &mut BytesMut) {
        let start = out.len();
        out.put_slice(&[0, 0, 0, 0, PUBLISH]);
        let is_atomic = 0;
        for field in [HANDLE.into(), self.count, self.answered, is_atomic, count] {
            put_varint(field, out);
        }
        for _ in 0..count {
            // Neither the envelope nor the descriptor has a field.
            out.put_u8(0);
            put_varint(2 + source.bytes() as u64, out);
            out.put_slice(&[Priority::default().level(), 0]);
            source.put_next(out);
        }
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_le_bytes());
        self.count += count;
    }

    fn hear(&mut self, input: &[u8], _: &mut BytesMut, sink: Sink<'_>) -> Result<Option<usize>> {
        let length = input.first_chunk().map(|length| 4 + u32::from_le_bytes(*length) as usize);
        let Some(length) = length.filter(|&length| length <= input.len()) else { return Ok(None) };
        if let [DELIVER, body @ ..] = &input[4..length] {
            self.deliver(body, sink).ok_or("a Deliver is malformed")?;
            return Ok(Some(length));
        }
        let promised = match self.queue {
            "memory" => Receipt::Buffered,
            "replicated" => Receipt::Replicated,
            _ => Receipt::Stored,
        };
        let is_kept = |outcome| outcome == Outcome::Accepted(promised);
        match BrokerFrame::decode(Bytes::copy_from_slice(&input[4..length]))? {
            BrokerFrame::Welcome(_) | BrokerFrame::Heartbeat(_) => {}
            BrokerFrame::StreamOpened(_) | BrokerFrame::ConsumerOpened(_) => sink(Heard::Ready),
            BrokerFrame::Receipts(receipts) if receipts.runs.iter().all(|run| is_kept(run.outcome)) => {
                let count = receipts.runs.iter().map(|run| u64::from(run.count)).sum();
                self.answered += count;
                sink(Heard::Receipts(count));
            }
            other => return Err(format!("the broker sent {other:?}").into()),
        }
        Ok(Some(length))
    }

    fn pause(&mut self, out: &mut BytesMut) {
        if let (Role::Subscriber(..), count @ 1..) = (self.role, (self.count - self.answered) as u32) {
            let run = SettleRun::new(self.answered, count, Verdict::Ack);
            ClientFrame::from(Settle::new(HANDLE, count, vec![run])).encode(out);
            self.answered = self.count;
        }
    }
}
