//! The bound on a publisher's unanswered messages and bytes.

use tokio::sync::Semaphore;

/// Holds both bounds with one fair semaphore: a message costs its bytes, but never less than an equal
/// share of the whole.
#[derive(Debug)]
pub(crate) struct Window {
    room: Semaphore,
    share: usize,
    total: usize,
}

impl Window {
    pub(crate) fn new(messages: usize, bytes: usize) -> Self {
        let bytes = bytes.min(u32::MAX as usize).min(Semaphore::MAX_PERMITS);
        let share = (bytes / messages).max(1);
        let total = bytes.min(share * messages);
        Self { room: Semaphore::new(total), share, total }
    }

    /// What messages of these lengths cost together. More than fits costs the whole window, and goes alone.
    pub(crate) fn cost(&self, lengths: impl IntoIterator<Item = usize>) -> u32 {
        let sum = lengths.into_iter().fold(0usize, |sum, length| sum.saturating_add(length.max(self.share)));
        sum.min(self.total) as u32
    }

    /// Waits for room and takes it. False if the window was closed.
    pub(crate) async fn take(&self, cost: u32) -> bool {
        self.room.acquire_many(cost).await.map(|permit| permit.forget()).is_ok()
    }

    pub(crate) fn give_back(&self, cost: usize) {
        self.room.add_permits(cost);
    }

    pub(crate) fn close(&self) {
        self.room.close();
    }
}
