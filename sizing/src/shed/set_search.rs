//! Which drops are worth their cost, at each budget.
//!
//! One search serves all budgets, so that a plan always agrees with the road map.

use std::collections::{BTreeMap, HashSet};

use super::ROUNDING;
use super::drop_set::DropSet;
use super::envelope::{self, Piece};
use super::forest::Forest;
use super::road::Road;

/// With no more places for a drop than this, every set of them is tried.
const FEW_PLACES: usize = 10;
/// The search ends after about this many visits to a stage. Unlike a time limit, it gives repeatable plans.
const MAX_VISITS: usize = 20_000_000;
/// What trying a set takes for each stage and each piece, besides its moves, in visits.
const OVERHEAD: usize = 3;

/// The best set of drops found for each stretch of loads.
#[derive(Debug)]
pub(super) struct BestSets<'a> {
    pieces: Vec<Piece>,
    roads: BTreeMap<usize, Road<'a>>,
}

impl<'a> BestSets<'a> {
    /// Starts from the drops along `greedy`. `None` if no drop is found to save anything.
    pub(super) fn search(greedy: &Road<'a>) -> Option<Self> {
        let forest = &greedy.forest;
        let mut search = Search::new(forest);
        // Whether it ends or runs out of visits, the best so far stands.
        let _ = search.run(greedy);
        let Search { pieces, sets, .. } = search;
        let mut roads = BTreeMap::new();
        for piece in &pieces {
            roads.entry(piece.set).or_insert_with(|| sets[piece.set].road(forest));
        }
        (!pieces.is_empty()).then_some(Self { pieces, roads })
    }

    /// The road that loses least within `budget`, or else the one that saves most.
    pub(super) fn road(&self, budget: f64) -> &Road<'a> {
        let piece = self.pieces.partition_point(|piece| piece.floor > budget * (1.0 + ROUNDING / 2.0));
        &self.roads[&self.pieces[piece.min(self.pieces.len() - 1)].set]
    }

    /// The loads at which the set or its way of shedding changes, highest first.
    pub(super) fn corners(&self) -> impl Iterator<Item = f64> {
        self.pieces.iter().map(|piece| piece.floor)
    }
}

struct Search<'s, 'a> {
    forest: &'s Forest<'a>,
    places: Vec<usize>,
    /// The sets that have been the best at some load, by number.
    sets: Vec<DropSet>,
    tried: HashSet<DropSet>,
    pieces: Vec<Piece>,
    visits: usize,
}

struct OutOfVisits;

impl<'s, 'a> Search<'s, 'a> {
    fn new(forest: &'s Forest<'a>) -> Self {
        let is_place =
            |&stage: &usize| forest.branches[stage].takes_drop && !forest.branches[stage].is_pinned;
        let places = (0..forest.branches.len()).filter(is_place).collect();
        Self { forest, places, sets: Vec::new(), tried: HashSet::new(), pieces: Vec::new(), visits: 0 }
    }

    fn run(&mut self, greedy: &Road<'_>) -> Result<(), OutOfVisits> {
        // From the last stop, then coarse to fine, so that a search cut short still covers all budgets.
        let last = greedy.route.last();
        let mut stops: Vec<_> = (0..=last).collect();
        stops.sort_unstable_by_key(|stop| (last - stop).reverse_bits());
        stops.into_iter().try_for_each(|stop| self.offer(DropSet::placed(&greedy.drops(stop))))?;
        if self.places.len() <= FEW_PLACES { self.offer_all() } else { self.climb() }
    }

    fn offer_all(&mut self) -> Result<(), OutOfVisits> {
        (0..1_usize << self.places.len()).try_for_each(|bits| {
            let chosen = self.places.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
            self.offer(DropSet::empty(self.forest).toggled(chosen.map(|(_, &place)| place)))
        })
    }

    /// Varies each set that is the best at some load. Swaps are many, so they wait until nothing else helps.
    fn climb(&mut self) -> Result<(), OutOfVisits> {
        let (mut toggled, mut swapped) = (HashSet::new(), HashSet::new());
        let places = self.places.clone();
        loop {
            if let Some(set) = self.next_best(&mut toggled) {
                places.iter().try_for_each(|&place| self.offer(set.toggled([place])))?;
            } else if let Some(set) = self.next_best(&mut swapped) {
                let (used, unused): (Vec<_>, Vec<_>) = places.iter().partition(|&&place| set.contains(place));
                for from in used {
                    unused.iter().try_for_each(|&to| self.offer(set.toggled([from, to])))?;
                }
            } else {
                return Ok(());
            }
        }
    }

    /// The oldest of the best sets that is not `done`, which it then is.
    fn next_best(&self, done: &mut HashSet<usize>) -> Option<DropSet> {
        let number = self.pieces.iter().map(|piece| piece.set).filter(|set| !done.contains(set)).min()?;
        done.insert(number);
        Some(self.sets[number].clone())
    }

    /// Lets `set` take over the loads at which it loses less than the best so far.
    fn offer(&mut self, set: DropSet) -> Result<(), OutOfVisits> {
        let stages = self.forest.branches.len();
        self.visits += stages;
        if self.tried.insert(set.clone()) {
            let number = self.sets.len();
            let (curve, visits) = set.curve(self.forest, number);
            self.visits += visits + OVERHEAD * (stages + curve.len() + self.pieces.len());
            self.pieces = envelope::lower(&self.pieces, &curve, self.forest.load);
            if self.pieces.iter().any(|piece| piece.set == number) {
                self.sets.push(set);
            }
        }
        if self.visits < MAX_VISITS { Ok(()) } else { Err(OutOfVisits) }
    }
}
