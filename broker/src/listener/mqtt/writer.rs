//! Packets on their way to a socket.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use mq_mqtt::{Publish, ServerPacket, Version};
use mq_protocol::frame::Handle;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

/// With so much to write, no more deliveries are added, and with twice as much no packet is read.
pub(super) const OUTPUT_BYTES: usize = 128 << 10;
/// What a PUBLISH without properties takes beyond its topic and its payload.
const HEAD_BYTES: usize = 8;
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

    /// Makes room at once for so many packets like this, which spares copying the first ones as it grows.
    pub(super) fn expect(&mut self, like: &Publish, count: usize) {
        if self.tail.capacity() == 0 && like.payload.len() <= COPIED_BYTES {
            let bytes = HEAD_BYTES + like.topic.len() + like.payload.len();
            self.tail.reserve(bytes * count.min(2 + OUTPUT_BYTES / bytes));
        }
    }

    pub(super) fn push_publish(&mut self, publish: &Publish, version: Version) {
        publish.encode_head(version, &mut self.tail);
        if publish.payload.len() <= COPIED_BYTES {
            return self.tail.extend_from_slice(&publish.payload);
        }
        self.pieces_bytes += self.tail.len() + publish.payload.len();
        self.pieces.extend([self.tail.split().freeze(), publish.payload.clone()]);
    }

    pub(super) fn charge(&mut self, handle: Handle, cost: u64) {
        match self.costs.last_mut() {
            Some((last, sum)) if *last == handle => *sum += cost,
            _ => self.costs.push((handle, cost)),
        }
    }

    #[cfg(any(test, feature = "fuzzing"))]
    pub(super) fn into_bytes(self) -> BytesMut {
        self.pieces.iter().flatten().chain(&self.tail).collect()
    }

    /// Writes it all, and says whether that worked. If it is cancelled, it holds what is left.
    pub(super) async fn write(&mut self, socket: &mut (impl AsyncWrite + Unpin)) -> bool {
        while self.bytes() > 0 {
            let Ok(Ok(1..)) = timeout(PATIENCE, socket.write_buf(self)).await else { return false };
        }
        matches!(timeout(PATIENCE, socket.flush()).await, Ok(Ok(())))
    }
}

/// So that all its pieces leave in one system call.
impl Buf for Output {
    fn remaining(&self) -> usize {
        self.bytes()
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&self.tail, |piece| piece)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let chunks = self
            .pieces
            .iter()
            .map(|piece| &piece[..])
            .chain([&self.tail[..]])
            .filter(|chunk| !chunk.is_empty());
        slices.iter_mut().zip(chunks).map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count()
    }

    fn advance(&mut self, mut bytes: usize) {
        while let Some(piece) = self.pieces.front_mut().filter(|_| bytes > 0) {
            let taken = bytes.min(piece.len());
            piece.advance(taken);
            (bytes, self.pieces_bytes) = (bytes - taken, self.pieces_bytes - taken);
            self.pieces.pop_front_if(|piece| piece.is_empty());
        }
        self.tail.advance(bytes);
    }
}
