//! Writes frames to a socket, many at a time.

use std::time::Duration;

use bytes::BytesMut;
use mq_protocol::frame::{BrokerFrame, Frame, Handle, Heartbeat};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::End;
use crate::listener::Router;
use crate::listener::buffers::GRACE;
use crate::manager::io::delivery_cost;
use crate::runtime::Outflow;

/// A write stops gathering frames here.
const WRITE_BYTES: usize = 128 << 10;

pub(super) struct Outbound<W> {
    socket: W,
    buffer: BytesMut,
    /// The cost of the deliveries in the buffer.
    deliveries: Vec<(Handle, u64)>,
}

impl<W: AsyncWrite + Unpin> Outbound<W> {
    pub(super) fn new(socket: W) -> Self {
        Self { socket, buffer: BytesMut::new(), deliveries: Vec::new() }
    }

    pub(super) fn push(&mut self, frame: impl Into<BrokerFrame>) {
        frame.into().encode(&mut self.buffer);
    }

    /// The receipts among these spare the client a resend. Long answers are left out, as no limit would cover them.
    pub(super) fn push_last(&mut self, outflow: &mut Outflow) {
        while let Some(frame) = outflow.try_next() {
            if self.buffer.len() < WRITE_BYTES || !matches!(frame, BrokerFrame::Answer(_)) {
                self.push(frame);
            }
        }
    }

    /// Writes what the managers send, and heartbeats when they send nothing, until the client stops reading.
    pub(super) async fn pump(
        &mut self,
        outflow: &mut Outflow,
        router: &Router<'_>,
        heartbeat: Duration,
    ) -> End {
        loop {
            if let Err(end) = self.flush(3 * heartbeat, || outflow.is_in_the_way()).await {
                return end;
            }
            self.deliveries.drain(..).for_each(|(handle, cost)| router.flushed(handle, cost));
            let mut next = outflow.try_next();
            if next.is_none() {
                self.buffer = BytesMut::new();
                next = timeout(heartbeat, outflow.next()).await.ok();
            }
            if next.is_none() {
                self.push(Heartbeat);
            }
            while let Some(frame) = next {
                self.gather(frame, router);
                next = (self.buffer.len() < WRITE_BYTES).then(|| outflow.try_next()).flatten();
            }
        }
    }

    fn gather(&mut self, frame: BrokerFrame, router: &Router<'_>) {
        match &frame {
            BrokerFrame::Deliver(frame) => {
                let cost = frame.deliveries.iter().map(|one| delivery_cost(one.envelope.message.len())).sum();
                self.buffer.reserve(cost as usize);
                self.deliveries.push((frame.handle, cost));
            }
            BrokerFrame::Closed(frame) => {
                // The manager has written these off, and the handle may soon mean another consumer.
                self.deliveries.retain(|&(handle, _)| handle != frame.handle);
                router.release(frame.handle);
            }
            _ => {}
        }
        self.push(frame);
    }

    /// Writes the buffer. If it is cancelled, the buffer holds what is left.
    async fn flush(&mut self, patience: Duration, is_in_the_way: impl Fn() -> bool) -> Result<(), End> {
        let (oversized, mut stalled) = (self.buffer.len() > 4 * WRITE_BYTES, Duration::ZERO);
        while !self.buffer.is_empty() {
            let wait = GRACE.min(patience - stalled);
            match timeout(wait, self.socket.write_buf(&mut self.buffer)).await {
                Ok(Ok(1..)) => stalled = Duration::ZERO,
                Err(_) if stalled + wait < patience && !is_in_the_way() => stalled += wait,
                _ => return Err(End::Closed),
            }
        }
        if oversized {
            self.buffer = BytesMut::new();
        }
        // TLS may still hold some.
        timeout(patience, self.socket.flush()).await.ok().and_then(Result::ok).ok_or(End::Closed)
    }

    /// Writes what is in the buffer, and closes this direction.
    pub(super) async fn finish(&mut self, patience: Duration) {
        if self.flush(patience, || false).await.is_ok() {
            drop(self.socket.shutdown().await);
        }
    }
}
