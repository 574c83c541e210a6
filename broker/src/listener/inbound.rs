//! Reads frames from a socket, in bounded RAM.

use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::{unconstrained, yield_now};
use tokio::time::{Instant, timeout};

use super::buffers::{Buffers, FULL_BYTES, LARGE_BYTES, LARGE_CHECK};

/// Why no more frames come.
#[derive(Clone, Copy, Debug)]
pub(super) enum Halt {
    Closed,
    /// Nothing came for so long.
    Silent(Duration),
    /// A frame of this length comes too slowly while others wait for its RAM.
    Slow(usize),
}

/// A whole frame, and its share of the RAM for large frames if it needed one.
pub(super) type Arrival = (Bytes, Option<OwnedSemaphorePermit>);

/// A frame that keeps its buffer's loan open for as long as any part of it lives.
struct Lent {
    frame: Bytes,
    _loan: Arc<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.frame
    }
}

pub(super) struct Inbound<'a, R> {
    socket: R,
    buffer: BytesMut,
    buffers: &'a Buffers,
    /// Held while the buffer is a full one.
    turn: Option<OwnedSemaphorePermit>,
    /// That buffer's, once a frame of it is lent.
    loan: Option<Arc<OwnedSemaphorePermit>>,
    /// Whether the last read took all that it could, so that more is likely there.
    more: bool,
    /// How long the client may be silent.
    pub(super) patience: Duration,
    /// It waits with a buffer of this size, and gets a full one only while there is more to read at once.
    small_bytes: usize,
}

impl<'a, R: AsyncRead + Unpin> Inbound<'a, R> {
    pub(super) fn new(socket: R, buffers: &'a Buffers, patience: Duration, small_bytes: usize) -> Self {
        Self {
            socket,
            buffer: BytesMut::new(),
            buffers,
            turn: None,
            loan: None,
            more: false,
            patience,
            small_bytes,
        }
    }

    /// `measure` gives the length of the frame that begins a buffer, once that can be told.
    pub(super) async fn next<E: From<Halt>>(
        &mut self,
        measure: impl Fn(&[u8]) -> Result<Option<usize>, E>,
    ) -> Result<Arrival, E> {
        let mut permit = None;
        loop {
            let length = measure(&self.buffer)?.unwrap_or(0);
            if (1..=self.buffer.len()).contains(&length) {
                return Ok((self.cut(length), permit));
            }
            if length > LARGE_BYTES {
                self.rest();
                permit = self.buffers.large_frame(length).await;
                Box::pin(self.read_large(length)).await?;
            } else if !self.more || !Box::pin(self.read_at_once(length)).await? {
                self.rest();
                // Growing by what has come so far, a slow frame is copied only a few times.
                let bytes =
                    length.saturating_sub(self.buffer.len()).min(self.buffer.len()).max(self.small_bytes);
                timeout(self.patience, self.read(bytes)).await.map_err(|_| Halt::Silent(self.patience))??;
            }
        }
    }

    /// The next frame, if it has been read already.
    pub(super) fn next_at_hand<E>(
        &mut self,
        measure: impl Fn(&[u8]) -> Result<Option<usize>, E>,
    ) -> Option<Result<Arrival, E>> {
        let length = measure(&self.buffer).map(|length| length.filter(|&length| length <= self.buffer.len()));
        Some(length.transpose()?.map(|length| (self.cut(length), None)))
    }

    /// Lets parts of the latest frame be kept as they are, if its buffer is a full one and a loan is to be had.
    pub(super) fn lend(&mut self, frame: &Bytes) -> Option<Bytes> {
        self.turn.as_ref()?;
        self.loan = self.loan.take().or_else(|| self.buffers.loan().map(Arc::new));
        Some(Bytes::from_owner(Lent { _loan: self.loan.clone()?, frame: frame.clone() }))
    }

    fn cut(&mut self, length: usize) -> Bytes {
        let frame = self.buffer.split_to(length).freeze();
        if self.buffer.is_empty() && length > self.small_bytes {
            self.buffer = BytesMut::new();
        }
        frame
    }

    /// Reads and drops all that comes. Closing with bytes unread would reset the connection, which can wipe out the
    /// last that was written before it is read.
    pub(super) async fn drain(&mut self) {
        drop(tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await);
    }

    /// Gives up the full buffer, before a wait that may be long.
    pub(super) fn rest(&mut self) {
        if self.turn.take().is_some() {
            self.move_to(self.buffer.len());
        }
    }

    /// Goes on in a new buffer of this length.
    fn move_to(&mut self, bytes: usize) {
        let unread = std::mem::replace(&mut self.buffer, BytesMut::with_capacity(bytes));
        self.buffer.extend_from_slice(&unread);
        self.loan = None;
    }

    /// Reads what is there now, if anything is. A turn ends with the frame that its first read cut short.
    async fn read_at_once(&mut self, length: usize) -> Result<bool, Halt> {
        let goal = match self.turn.is_some() && length > 0 {
            true => length,
            false => {
                if self.turn.is_some() {
                    self.rest();
                    // What it has read goes on its way while that is in the processor's cache.
                    yield_now().await;
                }
                self.turn = self.buffers.turn().await;
                LARGE_BYTES
            }
        };
        if self.buffer.capacity() < goal {
            self.move_to(FULL_BYTES);
        }
        let bytes = goal - self.buffer.len();
        tokio::select! {
            biased;
            read = unconstrained(self.read(bytes)) => read.map(|()| true),
            () = std::future::ready(()) => Ok(false),
        }
    }

    async fn read_large(&mut self, length: usize) -> Result<(), Halt> {
        let (started, mut heard) = (Instant::now(), Instant::now());
        while self.buffer.len() < length {
            match timeout(LARGE_CHECK.min(self.patience), self.read(length - self.buffer.len())).await {
                Ok(read) => heard = read.map(|()| Instant::now())?,
                Err(_) if heard.elapsed() >= self.patience => return Err(Halt::Silent(self.patience)),
                Err(_) => {}
            }
            if self.buffer.len() < length && self.buffers.is_held_up_by(self.buffer.len(), started.elapsed())
            {
                return Err(Halt::Slow(length));
            }
        }
        Ok(())
    }

    async fn read(&mut self, bytes: usize) -> Result<(), Halt> {
        self.buffer.reserve(bytes);
        let read = self.socket.read_buf(&mut (&mut self.buffer).limit(bytes)).await;
        self.more = read.ok().filter(|&read| read > 0).ok_or(Halt::Closed)? == bytes;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its first two bytes are a frame's length in hundreds.
    fn measure(buffer: &[u8]) -> Result<Option<usize>, Halt> {
        Ok(buffer.first_chunk().map(|&hundreds| 100 * usize::from(u16::from_le_bytes(hundreds))))
    }

    #[tokio::test]
    async fn frames_come_whole_and_keep_no_more_buffers_than_are_lent() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut compose = |_| {
            let hundreds = rng.u16(1..1500);
            let mut frame = vec![rng.u8(..); 100 * usize::from(hundreds)];
            frame[..2].copy_from_slice(&hundreds.to_le_bytes());
            frame
        };
        let frames: Vec<_> = (0..200).map(&mut compose).collect();
        let (bytes, buffers) = (frames.concat(), Buffers::new(32 * 3 * FULL_BYTES as u64, 1 << 20));
        let mut inbound = Inbound::new(&bytes[..], &buffers, Duration::from_secs(60), 128);
        for half in frames.chunks(100) {
            let mut kept = Vec::new();
            for expected in half {
                let (frame, _) = inbound.next(measure).await.unwrap();
                assert!(frame == expected);
                kept.extend(inbound.lend(&frame));
            }
            assert!(kept.len() >= 3 && buffers.loan().is_none());
            assert!(kept.iter().map(Bytes::len).sum::<usize>() <= 3 * FULL_BYTES);
        }
        inbound.rest();
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| buffers.loan())).len(), 3);
    }
}
