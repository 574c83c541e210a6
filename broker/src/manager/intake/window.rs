//! How much a sender is asked to have unanswered.
//!
//! Messages that must wait take RAM, and those for which there is none are sent again. Left alone, senders at a
//! full queue would send their whole windows over and over. So once a stream stalls, it is told its share of the
//! waiting room, and that grows again as its messages pass without waiting.

use crate::manager::commons::Budget;

/// A sender may always have one message or atomic batch unanswered, whatever this says.
const MIN_BYTES: u64 = 1 << 10;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Window(Option<u64>);

impl Window {
    /// As the protocol states it.
    pub(super) fn announced(self) -> Option<u32> {
        self.0.map(|bytes| bytes.try_into().unwrap_or(u32::MAX))
    }

    /// Half of the waiting room is shared out as windows.
    pub(super) fn narrow(&mut self, budget: &mut Budget) {
        budget.narrowed += u64::from(self.0.is_none());
        self.0 = Some((budget.shares.waiting / 2 / budget.narrowed).max(MIN_BYTES));
    }

    pub(super) fn widen(&mut self, bytes: u64, budget: &mut Budget) {
        match self.0.map(|window| window + bytes) {
            Some(wider) if wider > budget.shares.waiting => self.lift(budget),
            wider => self.0 = wider,
        }
    }

    pub(super) fn lift(&mut self, budget: &mut Budget) {
        budget.narrowed -= u64::from(self.0.take().is_some());
    }

    /// The bytes that a stream may add to the waiting room, when it has so many there. The other half goes to
    /// whoever comes first, and the shared half is kept for streams that stay within their windows.
    pub(super) fn room(self, held: u64, budget: &Budget) -> u64 {
        let own = self
            .0
            .unwrap_or(0)
            .saturating_sub(held)
            .min(budget.shares.waiting.saturating_sub(budget.waiting));
        own.max((budget.shares.waiting / 2).saturating_sub(budget.waiting))
    }
}
