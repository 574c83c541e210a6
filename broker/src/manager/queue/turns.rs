//! Gives the lower priorities their minimum share of deliveries.

use crate::format::EntryId;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Turns {
    /// The deliveries that the lower priorities are owed.
    owed: f64,
    /// They share those in turns, and this rank is next.
    next_rank: u8,
}

impl Turns {
    /// The next message to deliver, and the turns as they are once it has gone.
    /// `first_from` gives the first message of a rank or a later one.
    pub(super) fn choose(
        self,
        share: f64,
        first_from: impl Fn(u8) -> Option<EntryId>,
    ) -> Option<(EntryId, Self)> {
        let top = first_from(0)?;
        let Some(lower) = (share > 0.0).then(|| first_from(top.rank() + 1)).flatten() else {
            return Some((top, self));
        };
        // Ten shares of 0.1 fall just short of 1 in floating point.
        let owed = self.owed + share + f64::EPSILON;
        if owed < 1.0 {
            return Some((top, Self { owed, ..self }));
        }
        let chosen = first_from(self.next_rank.max(lower.rank())).unwrap_or(lower);
        Some((chosen, Self { owed: owed - 1.0, next_rank: chosen.rank() + 1 }))
    }
}
