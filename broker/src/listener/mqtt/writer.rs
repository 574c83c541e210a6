//! Packets on their way to a socket.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use mq_mqtt::{Publish, ServerPacket, Version};
use mq_protocol::frame::Handle;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

/// A longer payload is written from where it is. A shorter one costs less to copy than to write apart.
const COPIED_BYTES: usize = 8 << 10;
/// For how long a client may take nothing of what waits for it.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Output {
    pieces: VecDeque<Bytes>,
    tail: BytesMut,
    pieces_bytes: usize,
    /// The cost of the deliveries among them, which their manager is to hear of once they have left.
    pub(super) costs: Vec<(Handle, u64)>,
}

impl Output {
    pub(super) fn bytes(&self) -> usize {
        self.pieces_bytes + self.tail.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes() == 0 && self.costs.is_empty()
    }

    pub(super) fn push(&mut self, packet: &ServerPacket, version: Version) {
        packet.encode(version, &mut self.tail);
    }

    pub(super) fn push_publish(&mut self, publish: Publish, version: Version) {
        publish.encode_head(version, &mut self.tail);
        if publish.payload.len() <= COPIED_BYTES {
            return self.tail.extend_from_slice(&publish.payload);
        }
        self.pieces_bytes += self.tail.len() + publish.payload.len();
        self.pieces.extend([self.tail.split().freeze(), publish.payload]);
    }

    pub(super) fn charge(&mut self, handle: Handle, cost: u64) {
        match self.costs.last_mut() {
            Some((last, sum)) if *last == handle => *sum += cost,
            _ => self.costs.push((handle, cost)),
        }
    }

    #[cfg(test)]
    pub(super) fn into_bytes(self) -> BytesMut {
        self.pieces.iter().flatten().chain(&self.tail).collect()
    }

    /// Writes it all, and says whether that worked. If it is cancelled, it holds what is left.
    pub(super) async fn write(&mut self, socket: &mut (impl AsyncWrite + Unpin)) -> bool {
        while self.bytes() > 0 {
            let next = self.pieces.front().map_or(&self.tail[..], |piece| &piece[..]);
            let Ok(Ok(written @ 1..)) = timeout(PATIENCE, socket.write(next)).await else { return false };
            match self.pieces.front_mut() {
                Some(piece) => {
                    piece.advance(written);
                    self.pieces_bytes -= written;
                    self.pieces.pop_front_if(|piece| piece.is_empty());
                }
                None => self.tail.advance(written),
            }
        }
        matches!(timeout(PATIENCE, socket.flush()).await, Ok(Ok(())))
    }
}
