//! Reads frames from a socket, in bounded RAM.

use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadHalf, WriteHalf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::{unconstrained, yield_now};
use tokio::time::{Instant, timeout};

use super::buffers::{Allowance, Buffers, FULL_BYTES, LARGE_BYTES, PACE_CHECK, SMALL_BYTES};

/// Why no more frames come.
#[derive(Clone, Copy, Debug)]
pub(super) enum Halt {
    Closed,
    /// Nothing came for so long.
    Silent(Duration),
    /// A frame of this length comes too slowly while others wait for its RAM.
    Slow(usize),
}

/// A whole frame, and its share of RAM if it is a large one or a long greeting.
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
    /// How long the client may be silent, once it has been let in.
    patience: Option<Duration>,
    /// It waits with a buffer of this size, and gets a full one only while there is more to read at once.
    small_bytes: usize,
}

impl<'a, S: AsyncRead + AsyncWrite> Inbound<'a, S> {
    pub(super) fn split(self) -> (Inbound<'a, ReadHalf<S>>, WriteHalf<S>) {
        let Self { socket, buffer, buffers, turn, loan, more, patience, small_bytes } = self;
        let (socket, writer) = tokio::io::split(socket);
        (Inbound { socket, buffer, buffers, turn, loan, more, patience, small_bytes }, writer)
    }
}

impl<'a, R: AsyncRead + Unpin> Inbound<'a, R> {
    pub(super) fn new(socket: R, buffers: &'a Buffers, small_bytes: usize) -> Self {
        Self {
            socket,
            buffer: BytesMut::new(),
            buffers,
            turn: None,
            loan: None,
            more: false,
            patience: None,
            small_bytes,
        }
    }

    /// The client has signed in, and may be silent for so long. Until then it is not read ahead, and its caller keeps
    /// the time.
    pub(super) fn admit(&mut self, patience: Duration) {
        self.patience = Some(patience);
    }

    pub(super) fn socket(&self) -> &R {
        &self.socket
    }

    /// What has come of the next frame.
    pub(super) fn unread(&self) -> &[u8] {
        &self.buffer
    }

    /// `measure` gives the length of the frame that begins a buffer, once that can be told.
    pub(super) async fn next<E: From<Halt>>(
        &mut self,
        measure: impl Fn(&[u8]) -> Result<Option<usize>, E>,
    ) -> Result<Arrival, E> {
        let (mut share, is_admitted, buffers) = (None, self.patience.is_some(), self.buffers);
        loop {
            let length = measure(&self.buffer)?.unwrap_or(0);
            if (1..=self.buffer.len()).contains(&length) {
                return Ok((self.cut(length), share));
            }
            if is_admitted
                && self.more
                && length <= LARGE_BYTES
                && Box::pin(self.read_at_once(length)).await?
            {
                continue;
            }
            self.rest();
            if length <= SMALL_BYTES {
                self.read_small(length).await?;
            } else if is_admitted && length <= LARGE_BYTES {
                // Its share ends here, or a full queue could keep all of them for as long as its publishers wait.
                drop(Box::pin(self.read_whole(length, &buffers.medium_frames)).await?);
            } else {
                let allowance = if is_admitted { &buffers.large_frames } else { &buffers.greetings };
                share = Box::pin(self.read_whole(length, allowance)).await?;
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
        (self.buffer, self.turn, self.loan) = Default::default();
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
                if self.buffers.is_short() {
                    return Ok(false);
                }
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
            () = std::future::ready(()) => {
                self.more = false;
                Ok(false)
            }
        }
    }

    async fn read_small(&mut self, length: usize) -> Result<(), Halt> {
        // Growing by what has come so far, a slow frame is copied only a few times.
        let bytes = match self.patience {
            Some(_) if self.more => SMALL_BYTES,
            _ => length.saturating_sub(self.buffer.len()).min(self.buffer.len()).max(self.small_bytes),
        };
        let patience = self.patience.unwrap_or(Duration::MAX);
        timeout(patience, self.read(bytes)).await.map_err(|_| Halt::Silent(patience))?
    }

    /// Reads the rest of a frame under a share, and gives that.
    async fn read_whole(
        &mut self,
        length: usize,
        allowance: &Allowance,
    ) -> Result<Option<OwnedSemaphorePermit>, Halt> {
        let ((share, mut pace), patience) =
            (allowance.share(length).await, self.patience.unwrap_or(Duration::MAX));
        loop {
            match timeout(PACE_CHECK.min(patience), self.read(length - self.buffer.len())).await {
                Ok(read) => pace.heard = read.map(|()| Instant::now())?,
                Err(_) if pace.heard.elapsed() >= patience => return Err(Halt::Silent(patience)),
                Err(_) => {}
            }
            if self.buffer.len() == length {
                return Ok(share);
            }
            if allowance.is_held_up_by(self.buffer.len(), pace) {
                return Err(Halt::Slow(length));
            }
        }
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
        let mut inbound = Inbound::new(&bytes[..], &buffers, 128);
        inbound.admit(Duration::from_secs(60));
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
