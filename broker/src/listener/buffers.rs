//! Bounds what all connections together take to read and to reply, however many there are.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::runtime::Unread;

/// Any connection may wait for the rest of a frame that is no longer than this.
pub(super) const SMALL_BYTES: usize = 8 << 10;
/// A frame that is longer than this needs a share of the RAM for large ones, even if it has all come.
pub(super) const LARGE_BYTES: usize = 128 << 10;
/// While others wait for its RAM, a frame may pause this long. It gets as long to begin with.
pub(super) const GRACE: Duration = Duration::from_secs(3);
/// How often that is checked while nothing comes.
pub(super) const PACE_CHECK: Duration = Duration::from_secs(1);
/// So many connections at a time may have a full read buffer.
const TURNS: usize = 16;
/// The length of such a buffer. It has room to finish the frame that a read of [`LARGE_BYTES`] has cut short.
pub(super) const FULL_BYTES: usize = LARGE_BYTES + (72 << 10);
/// Turns are held while a manager is congested, and one that stays so must not hold up the others' clients.
const TURN_PATIENCE: Duration = Duration::from_secs(2);
/// The most that TLS holds of a handshake, and how many may be under way.
pub(super) const TLS_BYTES: usize = 64 << 10;
const TLS_HANDSHAKES: usize = 1024;
const GREETINGS_BYTES: usize = 8 << 20;
const LEAST_MEDIUM_BYTES: usize = 16 << 20;
const LEAST_UNREAD_BYTES: usize = 16 << 20;

/// Each kind of input has an allowance of its own, so that strangers cannot hold up those who are in.
#[derive(Debug)]
pub(crate) struct Buffers {
    turns: Arc<Semaphore>,
    pub(super) tls_handshakes: Allowance,
    /// For first frames that are not small.
    pub(super) greetings: Allowance,
    /// For those between small and large, while the rest of one is waited for.
    pub(super) medium_frames: Allowance,
    pub(super) large_frames: Allowance,
    pub(super) unread: Arc<Unread>,
    /// The full buffers that messages may keep alive. Stragglers can hold them all, which only costs the others a copy.
    loans: Arc<Semaphore>,
}

impl Buffers {
    /// `memory` is all the managers' budgets together.
    pub(crate) fn new(memory: u64, max_frame_bytes: usize) -> Self {
        let (eighth, lent_bytes) = ((memory / 8).min(1 << 28) as usize, (memory / 32).min(8 << 20) as usize);
        let [turns, loans] = [TURNS, lent_bytes / FULL_BYTES].map(Semaphore::new).map(Arc::new);
        Self {
            turns,
            tls_handshakes: Allowance::new(TLS_HANDSHAKES * TLS_BYTES, 1),
            greetings: Allowance::new(GREETINGS_BYTES, 64 << 10),
            // A station's usual frames are of this kind, and its line may be very slow.
            medium_frames: Allowance::new(eighth.max(LEAST_MEDIUM_BYTES), 1 << 10),
            large_frames: Allowance::new(eighth.max(2 * max_frame_bytes), 64 << 10),
            unread: Unread::new(eighth.max(LEAST_UNREAD_BYTES)),
            loans,
        }
    }

    pub(super) fn loan(&self) -> Option<OwnedSemaphorePermit> {
        self.loans.clone().try_acquire_owned().ok()
    }

    pub(super) async fn turn(&self) -> Option<OwnedSemaphorePermit> {
        tokio::time::timeout(TURN_PATIENCE, self.turns.clone().acquire_owned()).await.ok()?.ok()
    }

    /// Whether frames wait for RAM. To read ahead then would let each hold some that it has no share for.
    pub(super) fn is_short(&self) -> bool {
        self.medium_frames.is_wanted() || self.large_frames.is_wanted()
    }
}

/// RAM that connections have shares of, in the order in which they ask.
#[derive(Debug)]
pub(super) struct Allowance {
    free: Arc<Semaphore>,
    /// What must come each second after the grace, while others wait.
    least_rate: usize,
}

/// When a share was granted, and when bytes last came for it.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    granted: Instant,
    pub(super) heard: Instant,
}

impl Allowance {
    fn new(bytes: usize, least_rate: usize) -> Self {
        // The odd byte is taken only by one who waits, since that one takes whatever is free.
        Self { free: Semaphore::new(bytes + 1).into(), least_rate }
    }

    pub(super) async fn share(&self, bytes: usize) -> (Option<OwnedSemaphorePermit>, Pace) {
        let (share, granted) =
            (self.free.clone().acquire_many_owned(bytes as u32).await.ok(), Instant::now());
        (share, Pace { granted, heard: granted })
    }

    fn is_wanted(&self) -> bool {
        self.free.available_permits() == 0
    }

    /// Whether a share, for which so much has come, is used too slowly for the others that wait.
    pub(super) fn is_held_up_by(&self, bytes: usize, pace: Pace) -> bool {
        let earned = Duration::from_secs((bytes / self.least_rate) as u64);
        self.is_wanted() && (pace.heard.elapsed() >= GRACE || pace.granted.elapsed() >= GRACE + earned)
    }
}
