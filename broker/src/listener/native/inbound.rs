//! Reads frames from a socket, in bounded RAM.

use std::time::Duration;

use bytes::{BufMut, BytesMut};
use mq_protocol::frame::ClientFrame;
use mq_protocol::{Codec, CodecError, ErrorCode};
use mq_sizing::units::format_duration;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout};
use tokio_util::codec::Decoder;

use super::End;
use crate::listener::buffers::{Buffers, LARGE_BYTES};
use crate::listener::router::Received;

/// A connection waits with a small buffer, and gets a full one only while there is more to read at once.
const SMALL_BYTES: usize = 2 << 10;
const FULL_BYTES: usize = LARGE_BYTES;
/// While other large frames wait for RAM, one gets this long, and a second more for each so many bytes that come.
const LARGE_GRACE: Duration = Duration::from_secs(3);
const LARGE_BYTES_PER_SECOND: usize = 64 << 10;
const LARGE_CHECK: Duration = Duration::from_secs(1);

pub(super) struct Inbound<'a, R> {
    socket: R,
    buffer: BytesMut,
    codec: Codec<ClientFrame>,
    buffers: &'a Buffers,
    /// Held while the buffer is a full one.
    turn: Option<OwnedSemaphorePermit>,
    /// Whether the last read took all that it could, so that more is likely there.
    more: bool,
    /// How long the client may be silent.
    patience: Duration,
}

impl<'a, R: AsyncRead + Unpin> Inbound<'a, R> {
    pub(super) fn new(socket: R, buffers: &'a Buffers, patience: Duration) -> Self {
        Self {
            socket,
            buffer: BytesMut::new(),
            codec: Codec::new(),
            buffers,
            turn: None,
            more: false,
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
                if self.buffer.is_empty() && length > SMALL_BYTES {
                    self.buffer = BytesMut::new();
                }
                return Ok((frame, length, permit));
            }
            if length > FULL_BYTES {
                self.rest();
                permit = self.buffers.large_frame(length).await;
                self.read_large(length).await?;
            } else if !self.more || !self.read_at_once(length).await? {
                self.rest();
                // Growing by what has come so far, a slow frame is copied only a few times.
                let bytes = length.saturating_sub(self.buffer.len()).min(self.buffer.len()).max(SMALL_BYTES);
                timeout(self.patience, self.read(bytes)).await.map_err(|_| self.silence())??;
            }
        }
    }

    /// Gives up the full buffer, before a wait that may be long.
    pub(super) fn rest(&mut self) {
        if self.turn.take().is_some() {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
    }

    /// Reads what is there now, if anything is. A turn ends with the frame that its first read cut short.
    async fn read_at_once(&mut self, length: usize) -> Result<bool, End> {
        let bytes = match self.turn.is_some() && length > 0 {
            true => length - self.buffer.len(),
            false => {
                self.rest();
                self.turn = self.buffers.turn().await;
                FULL_BYTES
            }
        };
        tokio::select! {
            biased;
            read = unconstrained(self.read(bytes)) => read.map(|()| true),
            () = std::future::ready(()) => Ok(false),
        }
    }

    async fn read_large(&mut self, length: usize) -> Result<(), End> {
        let (started, mut heard) = (Instant::now(), Instant::now());
        while self.buffer.len() < length {
            match timeout(LARGE_CHECK.min(self.patience), self.read(length - self.buffer.len())).await {
                Ok(read) => heard = read.map(|()| Instant::now())?,
                Err(_) if heard.elapsed() >= self.patience => return Err(self.silence()),
                Err(_) => {}
            }
            let allowed =
                LARGE_GRACE + Duration::from_secs((self.buffer.len() / LARGE_BYTES_PER_SECOND) as u64);
            if self.buffer.len() < length && started.elapsed() > allowed && self.buffers.is_contended() {
                let text = format!(
                    "a frame of {length} bytes comes too slowly while others wait; send smaller messages"
                );
                return Err(End::because(ErrorCode::TimedOut, text));
            }
        }
        Ok(())
    }

    async fn read(&mut self, bytes: usize) -> Result<(), End> {
        self.buffer.reserve(bytes);
        let read = self.socket.read_buf(&mut (&mut self.buffer).limit(bytes)).await;
        self.more = read.ok().filter(|&read| read > 0).ok_or(End::Closed)? == bytes;
        Ok(())
    }

    fn silence(&self) -> End {
        let text = format!("nothing came for {}; send a Heartbeat when idle", format_duration(self.patience));
        End::because(ErrorCode::TimedOut, text)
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
