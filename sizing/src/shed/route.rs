//! The way from no shedding to all that can be shed, as a list of stops. Between two neighbouring stops,
//! every leaf's level changes in a straight line.

use super::forest::Forest;
use super::moves::{self, Move};
use super::{Objective, ROUNDING};

/// Keeps an aggregate that no sample can estimate on the route, as the last to give way.
const ERROR_RANGE: (f64, f64) = (1e-12, 1e12);

#[derive(Debug)]
pub(super) enum Route {
    /// Takes moves in order of loss for gain.
    Cheapest { moves: Vec<Move>, stops: Vec<Stop> },
    /// Keeps the share C/ε for each leaf, so that all have the error ε. `constants` holds each stage's C.
    EqualError { constants: Vec<f64>, errors: Vec<f64> },
}

/// The moves before `taken` are made in full, and the tied ones from there to `tied` down to `level`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stop {
    taken: usize,
    tied: usize,
    level: f64,
}

impl Route {
    pub(super) fn new(forest: &Forest<'_>) -> Self {
        match forest.objective {
            Objective::Utility | Objective::Throughput => Self::cheapest(moves::cheapest_first(forest)),
            Objective::Accuracy => Self::equal_error(forest),
        }
    }

    /// Moves of one price go down together, level by level, so that none of their leaves starves first.
    fn cheapest(moves: Vec<Move>) -> Self {
        let mut stops = vec![Stop { taken: 0, tied: 0, level: 1.0 }];
        let (mut taken, mut levels) = (0, Vec::new());
        for tie in moves.chunk_by(|a, b| b.price - a.price <= a.price * ROUNDING) {
            levels.clear();
            levels.extend(tie.iter().flat_map(|step| [step.from, step.to]));
            levels.sort_unstable_by(|a, b| b.total_cmp(a));
            levels.dedup();
            let tied = taken + tie.len();
            stops.extend(levels[1..].iter().map(|&level| Stop { taken, tied, level }));
            taken = tied;
        }
        Self::Cheapest { moves, stops }
    }

    fn equal_error(forest: &Forest<'_>) -> Self {
        let aggregates = forest.network.stages.iter().map(|stage| stage.output()?.aggregate);
        let constants = aggregates.map(|aggregate| aggregate.map_or(1.0, |known| known.relative_error(1.0)));
        let constants: Vec<_> =
            constants.map(|constant| constant.clamp(ERROR_RANGE.0, ERROR_RANGE.1)).collect();
        let leaves =
            constants.iter().zip(&forest.branches).filter(|(_, leaf)| leaf.is_leaf && !leaf.is_pinned);
        let mut errors: Vec<_> = leaves.map(|(&constant, _)| constant).chain([f64::INFINITY]).collect();
        errors.sort_unstable_by(f64::total_cmp);
        errors.dedup();
        Self::EqualError { constants, errors }
    }

    /// The number of the stop that sheds the most. Stop 0 sheds nothing.
    pub(super) fn last(&self) -> usize {
        match self {
            Self::Cheapest { stops, .. } => stops.len() - 1,
            Self::EqualError { errors, .. } => errors.len() - 1,
        }
    }

    /// A level for each stage, of which only those of the leaves that are not pinned count.
    pub(super) fn levels(&self, forest: &Forest<'_>, stop: usize) -> Vec<f64> {
        match self {
            Self::Cheapest { moves, stops } => {
                let Stop { taken, tied, level } = stops[stop];
                let mut levels = vec![1.0_f64; forest.branches.len()];
                for (number, step) in moves[..tied].iter().enumerate() {
                    let reached = if number < taken { step.to } else { step.to.max(level) };
                    if reached < step.from {
                        levels[step.stage] = levels[step.stage].min(reached);
                    }
                }
                for (index, branch) in forest.branches.iter().enumerate() {
                    levels[index] = levels[index].min(branch.parent.map_or(1.0, |parent| levels[parent]));
                }
                levels
            }
            Self::EqualError { constants, errors } => {
                constants.iter().map(|constant| (constant / errors[stop]).min(1.0)).collect()
            }
        }
    }
}
