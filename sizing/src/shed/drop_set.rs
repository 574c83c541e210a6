//! A fixed choice of places for drops, all of which are paid for.
//!
//! A drop's cost is then just more work for the messages that reach it. That is the problem with free drops,
//! which the greedy moves solve exactly.

use super::envelope::{Line, Piece};
use super::forest::{Drops, Forest};
use super::road::Road;
use super::route::Route;
use super::{ROUNDING, moves};

/// For each stage, whether a drop stands before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct DropSet(Vec<bool>);

impl DropSet {
    pub(super) fn empty(forest: &Forest<'_>) -> Self {
        Self(vec![false; forest.branches.len()])
    }

    pub(super) fn placed(drops: &Drops) -> Self {
        Self(drops.kept.iter().map(|&kept| kept < 1.0).collect())
    }

    pub(super) fn contains(&self, stage: usize) -> bool {
        self.0[stage]
    }

    /// Adds a drop at each of these stages that has none, and takes away the others.
    pub(super) fn toggled(&self, stages: impl IntoIterator<Item = usize>) -> Self {
        let mut set = self.clone();
        stages.into_iter().for_each(|stage| set.0[stage] ^= true);
        set
    }

    /// The least loss against load, as pieces marked with `number`, and the stages visited to find it.
    pub(super) fn curve(&self, forest: &Forest<'_>, number: usize) -> (Vec<Piece>, usize) {
        let (prepaid, mut floor) = self.prepaid(forest);
        let mut steps = Vec::new();
        let visits = moves::each(&prepaid, |step, saved| steps.push((step.price, saved)));
        steps.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        steps.dedup_by(|next, step| {
            let is_tied = next.0 - step.0 <= step.0 * ROUNDING;
            step.1 += if is_tied { next.1 } else { 0.0 };
            is_tied
        });

        // Loads are summed from the bottom and losses from the top, so that small ones keep their digits.
        let mut loss = 0.0;
        let mut pieces = Vec::with_capacity(steps.len());
        for &(price, saved) in &steps {
            pieces.push(Piece { set: number, floor, line: Line { load: floor, loss, price } });
            loss += price * saved;
        }
        for (piece, &(_, saved)) in pieces.iter_mut().zip(&steps).rev() {
            piece.floor = floor;
            floor += saved;
            piece.line.load = floor;
        }
        (pieces, visits)
    }

    /// The plans along that curve.
    pub(super) fn road<'a>(&self, forest: &Forest<'a>) -> Road<'a> {
        let route = Route::new(&self.prepaid(forest).0);
        let mut forest = forest.clone();
        forest.branches.iter_mut().zip(&self.0).for_each(|(branch, &is_in)| branch.takes_drop = is_in);
        Road { forest, route }
    }

    /// A forest with free drops, in which each drop of the set bears all the work down to the next ones, and
    /// their cost. Also gives the load above the first drops, which nothing saves.
    fn prepaid<'a>(&self, forest: &Forest<'a>) -> (Forest<'a>, f64) {
        let (mut prepaid, mut fixed) = (Forest { drop_cost: 0.0, ..forest.clone() }, 0.0);
        for (index, branch) in forest.branches.iter().enumerate().rev() {
            let passed_up = match self.contains(index) {
                true => branch.arrivals * forest.drop_cost,
                false => std::mem::take(&mut prepaid.branches[index].work),
            };
            *branch.parent.map_or(&mut fixed, |parent| &mut prepaid.branches[parent].work) += passed_up;
        }
        (prepaid, fixed)
    }
}
