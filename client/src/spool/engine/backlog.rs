//! The messages that have no number yet: which goes next, and which is dropped first.
//!
//! Each has a *rank*, and both sending and dropping take the oldest of a rank. The rank is the priority, except
//! under random drop, where it is drawn so that each rank is reached by 92% of those that reach the one below.
//! Dropping from the lowest rank then leaves a sample in which every message had a known chance, and those
//! chances differ by one such step at most.

use std::collections::VecDeque;
use std::time::Duration;

use mq_log::Position;
use mq_protocol::Weight;

use crate::spool::state::{Extent, Marks, Stamped, State};

/// The chance of reaching a rank halves with every so many.
const RANKS_PER_HALVING: f64 = 8.0;
/// A rank keeps room for this many messages when its backlog is gone.
const IDLE_CAPACITY: usize = 64;

/// All that a held message costs in RAM.
#[derive(Clone, Copy)]
pub(in crate::spool) struct Held {
    pub(in crate::spool) extent: Extent,
    /// On the spool's clock.
    pub(in crate::spool) expires_ms: u64,
}

const _: () = assert!(size_of::<Held>() == 24);

#[derive(Default)]
struct Rank {
    messages: VecDeque<Held>,
    payload_bytes: u64,
    marks: Marks,
}

impl Rank {
    fn take(&mut self) -> Option<Extent> {
        let Held { extent, .. } = self.messages.pop_front()?;
        self.payload_bytes -= u64::from(extent.payload_bytes);
        self.marks.taken = extent.position.into();
        if self.messages.capacity() > IDLE_CAPACITY.max(4 * self.messages.len()) {
            self.messages.shrink_to(IDLE_CAPACITY.max(2 * self.messages.len()));
        }
        Some(extent)
    }
}

pub(in crate::spool) struct Backlog {
    ranks: Vec<Rank>,
}

impl Backlog {
    pub(in crate::spool) fn new(marks: &[Marks]) -> Self {
        Self { ranks: marks.iter().map(|&marks| Rank { marks, ..Rank::default() }).collect() }
    }

    /// Adds the newest message, unless the marks say that it has left.
    pub(in crate::spool) fn push(&mut self, rank: u8, held: Held) -> bool {
        let rank = usize::from(rank);
        self.ranks.resize_with(self.ranks.len().max(rank + 1), Rank::default);
        let Rank { messages, payload_bytes, marks } = &mut self.ranks[rank];
        let is_held = u64::from(held.extent.position) > marks.taken;
        if is_held {
            messages.push_back(held);
            *payload_bytes += u64::from(held.extent.payload_bytes);
        }
        is_held
    }

    /// The payload of the messages of this rank and those below, if there are any.
    pub(super) fn bytes_up_to(&self, rank: u8) -> Option<u64> {
        let filled = self.ranks.iter().take(usize::from(rank) + 1).filter(|rank| !rank.messages.is_empty());
        filled.map(|rank| rank.payload_bytes).reduce(|sum, bytes| sum + bytes)
    }

    /// The oldest message that the spool holds, in flight or here.
    pub(in crate::spool) fn oldest_held(&self, state: &State) -> Option<Position> {
        let waiting = self.ranks.iter().filter_map(|rank| rank.messages.front()).map(|held| held.extent);
        let in_flight = state.stamped.front().map(|stamped| stamped.extent);
        waiting.chain(in_flight).map(|extent| extent.position).min()
    }

    pub(super) fn marks(&self) -> Vec<Marks> {
        self.ranks.iter().map(|rank| rank.marks).collect()
    }

    pub(super) fn extents(&self) -> impl Iterator<Item = Extent> {
        self.ranks.iter().flat_map(|rank| &rank.messages).map(|held| held.extent)
    }

    pub(super) fn positions_in(&self, segment: u32) -> impl Iterator<Item = Position> {
        self.ranks.iter().flat_map(move |Rank { messages, .. }| {
            let start = messages.partition_point(|held| held.extent.position.segment() < segment);
            let positions = messages.range(start..).map(|held| held.extent.position);
            positions.take_while(move |position| position.segment() == segment)
        })
    }

    /// Takes the oldest message for sending, unless it has expired.
    pub(super) fn take_next(&mut self, now: Duration) -> Option<Result<Stamped, Extent>> {
        let rank = self.rank_of_oldest()?;
        let has_expired = has_expired(rank, now);
        let extent = rank.take()?;
        Some(if has_expired {
            Err(extent)
        } else {
            Ok(Stamped { extent, weight: self.weight(extent.position) })
        })
    }

    /// Takes a message that has expired, if one is the oldest of its rank.
    pub(super) fn take_expired(&mut self, now: Duration) -> Option<Extent> {
        self.ranks.iter_mut().find(|rank| has_expired(rank, now))?.take()
    }

    pub(super) fn take_oldest(&mut self) -> Option<Extent> {
        self.rank_of_oldest()?.take()
    }

    pub(super) fn take_lowest(&mut self) -> Option<Extent> {
        self.lowest_rank()?.take()
    }

    /// As [`Self::take_lowest`], and notes what it took to survive, for the weights of those that did.
    pub(super) fn take_unlucky(&mut self, newest: Position) -> Option<Extent> {
        let rank = self.lowest_rank()?;
        let victim = rank.take()?;
        (rank.marks.victim, rank.marks.newest) = (victim.position.into(), newest.into());
        Some(victim)
    }

    /// The inverse of the message's chance to be still here. To outlast a drop, it needed the victim's rank if it
    /// is the newer of the two, and one more if it is the older.
    fn weight(&self, position: Position) -> Weight {
        let position = u64::from(position);
        let Some(rank) = self.ranks.iter().rposition(|rank| position <= rank.marks.newest) else {
            return Weight::ONE;
        };
        let needed = rank + usize::from(position < self.ranks[rank].marks.victim);
        Weight::new((needed as f64 / RANKS_PER_HALVING).exp2())
    }

    fn rank_of_oldest(&mut self) -> Option<&mut Rank> {
        let filled = self.ranks.iter_mut().filter(|rank| !rank.messages.is_empty());
        filled.min_by_key(|rank| rank.messages[0].extent.position)
    }

    fn lowest_rank(&mut self) -> Option<&mut Rank> {
        self.ranks.iter_mut().find(|rank| !rank.messages.is_empty())
    }
}

fn has_expired(rank: &Rank, now: Duration) -> bool {
    rank.messages.front().is_some_and(|held| Duration::from_millis(held.expires_ms) <= now)
}

pub(super) fn random_rank(random: &mut fastrand::Rng) -> u8 {
    (-random.f64().log2() * RANKS_PER_HALVING) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offers 2,000 messages to a backlog of 100 that sends one for every 50, and sums the weights by quarter.
    fn weights_by_quarter(seed: u64) -> [f64; 4] {
        let (mut backlog, mut random) = (Backlog::new(&[]), fastrand::Rng::with_seed(seed));
        let mut sent = Vec::new();
        for number in 0..2000 {
            let extent = Extent { position: Position::new(1, number), record_bytes: 0, payload_bytes: 0 };
            backlog.push(random_rank(&mut random), Held { extent, expires_ms: u64::MAX });
            if backlog.extents().count() > 100 {
                backlog.take_unlucky(extent.position);
            }
            if number % 50 == 0 {
                sent.extend(backlog.take_next(Duration::ZERO));
            }
        }
        sent.extend(std::iter::from_fn(|| backlog.take_next(Duration::ZERO)));
        let mut sums = [0.0; 4];
        for Stamped { extent, weight } in sent.into_iter().flatten() {
            sums[extent.position.offset() as usize / 500] += weight.get();
        }
        sums
    }

    #[test]
    fn the_weights_of_a_sample_add_up_to_what_was_offered_in_each_period() {
        let runs: Vec<_> = (0..400).map(weights_by_quarter).collect();
        for quarter in 0..4 {
            let mean = runs.iter().map(|sums| sums[quarter]).sum::<f64>() / runs.len() as f64;
            assert!((485.0..515.0).contains(&mean), "quarter {quarter} is estimated at {mean}");
        }
    }
}
