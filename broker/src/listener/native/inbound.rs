//! Reads frames from a socket, in bounded RAM.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use mq_protocol::frame::ClientFrame;
use mq_protocol::{Codec, CodecError, ErrorCode};
use mq_sizing::units::format_duration;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::codec::Decoder;

use super::End;

/// A quiet connection has a small buffer, and a busy one grows to the largest.
const MIN_READ_BYTES: usize = 2 << 10;
const MAX_READ_BYTES: usize = 128 << 10;

/// A frame, its length, and its share of the RAM for large frames if it needed one.
pub(super) type Received = (ClientFrame, usize, Option<OwnedSemaphorePermit>);

pub(super) struct Inbound<R> {
    socket: R,
    buffer: BytesMut,
    codec: Codec<ClientFrame>,
    read_bytes: usize,
    large_frames: Arc<Semaphore>,
    /// How long the client may be silent.
    patience: Duration,
}

impl<R: AsyncRead + Unpin> Inbound<R> {
    pub(super) fn new(socket: R, large_frames: Arc<Semaphore>, patience: Duration) -> Self {
        Self {
            socket,
            buffer: BytesMut::new(),
            codec: Codec::new(),
            read_bytes: MIN_READ_BYTES,
            large_frames,
            patience,
        }
    }

    pub(super) fn agree(&mut self, max_frame_bytes: u32, patience: Duration) {
        self.codec.set_limit(max_frame_bytes);
        self.patience = patience;
    }

    pub(super) async fn next(&mut self) -> Result<Received, End> {
        let mut permit = None;
        loop {
            let length = self.codec.next_frame_bytes(&self.buffer).map_err(refusal)?.unwrap_or(0);
            if let Some(frame) = self.codec.decode(&mut self.buffer).map_err(refusal)? {
                if permit.is_some() {
                    // What is left would keep the large frame's allocation alive.
                    self.buffer = BytesMut::from(&self.buffer[..]);
                }
                return Ok((frame, length, permit));
            }
            if length > MAX_READ_BYTES && permit.is_none() {
                permit = self.large_frames.clone().acquire_many_owned(length as u32).await.ok();
                self.buffer.reserve(length - self.buffer.len());
            }
            self.fill(permit.is_some()).await?;
        }
    }

    async fn fill(&mut self, reserved: bool) -> Result<(), End> {
        if self.buffer.is_empty()
            && self.read_bytes == MIN_READ_BYTES
            && self.buffer.capacity() > MIN_READ_BYTES
        {
            self.buffer = BytesMut::new();
        }
        if !reserved && self.buffer.capacity() - self.buffer.len() < self.read_bytes / 2 {
            self.buffer.reserve(self.read_bytes);
        }
        let read = match tokio::time::timeout(self.patience, self.socket.read_buf(&mut self.buffer)).await {
            Ok(Ok(0) | Err(_)) => return Err(End::Closed),
            Ok(Ok(read)) => read,
            Err(_) => {
                let text = format!(
                    "nothing came for {}; send a Heartbeat when idle",
                    format_duration(self.patience)
                );
                return Err(End::because(ErrorCode::TimedOut, text));
            }
        };
        self.read_bytes = (2 * read).max(self.read_bytes / 2).clamp(MIN_READ_BYTES, MAX_READ_BYTES);
        Ok(())
    }
}

fn refusal(error: CodecError) -> End {
    match error {
        CodecError::TooLarge { .. } => End::because(
            ErrorCode::FrameTooLarge,
            format!(
                "{error}; speak WeirMQ's native protocol here, and keep to the limit that Welcome states"
            ),
        ),
        _ => End::because(ErrorCode::BadFrame, error.to_string()),
    }
}
