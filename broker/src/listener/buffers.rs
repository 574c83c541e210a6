//! Bounds what all connections together take to read, however many there are.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A frame that is longer than this needs a share of the RAM for large ones.
pub(super) const LARGE_BYTES: usize = 128 << 10;
/// While other large frames wait for RAM, one gets this long, and a second more for each so many bytes that come.
const LARGE_GRACE: Duration = Duration::from_secs(3);
const LARGE_BYTES_PER_SECOND: usize = 64 << 10;
/// How often that is checked while nothing comes.
pub(super) const LARGE_CHECK: Duration = Duration::from_secs(1);
/// So many connections at a time may have a full read buffer.
const TURNS: usize = 16;
/// The length of such a buffer. It has room to finish the frame that a read of [`LARGE_BYTES`] has cut short.
pub(super) const FULL_BYTES: usize = LARGE_BYTES + (72 << 10);
/// Turns are held while a manager is congested, and one that stays so must not hold up the others' clients.
const TURN_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Buffers {
    turns: Arc<Semaphore>,
    /// The bytes of the large frames that are being read.
    large_frames: Arc<Semaphore>,
    /// The full buffers that messages may keep alive. Stragglers can hold them all, which only costs the others a copy.
    loans: Arc<Semaphore>,
}

impl Buffers {
    /// `memory` is all the managers' budgets together.
    pub(crate) fn new(memory: u64, max_frame_bytes: usize) -> Self {
        let large_bytes = ((memory / 8).min(1 << 28) as usize).max(2 * max_frame_bytes);
        let lent_bytes = (memory / 32).min(8 << 20) as usize;
        let [turns, large_frames, loans] =
            [TURNS, large_bytes, lent_bytes / FULL_BYTES].map(Semaphore::new).map(Arc::new);
        Self { turns, large_frames, loans }
    }

    pub(super) fn loan(&self) -> Option<OwnedSemaphorePermit> {
        self.loans.clone().try_acquire_owned().ok()
    }

    pub(super) async fn turn(&self) -> Option<OwnedSemaphorePermit> {
        tokio::time::timeout(TURN_PATIENCE, self.turns.clone().acquire_owned()).await.ok()?.ok()
    }

    pub(super) async fn large_frame(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.large_frames.clone().acquire_many_owned(bytes as u32).await.ok()
    }

    /// Whether a large frame, of which so much has come in this time, is too slow for the others that wait for its RAM.
    pub(super) fn is_held_up_by(&self, bytes: usize, time: Duration) -> bool {
        // A waiter takes whatever is free.
        self.large_frames.available_permits() == 0
            && time > LARGE_GRACE + Duration::from_secs((bytes / LARGE_BYTES_PER_SECOND) as u64)
    }
}
