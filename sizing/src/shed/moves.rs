//! Aurora's greedy choice of drops, in a form that is exact for trees.
//!
//! A move at a stage lowers only the leaves tied for the highest level below it, as far as the next knee or
//! the next leaf's level. That relaxes the drops further down instead of stacking a new one on them.

use super::Objective;
use super::forest::Forest;
use super::tolerance::LINEAR;

/// Lowers the highest leaves below `stage` from one level to another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Move {
    pub(super) stage: usize,
    pub(super) from: f64,
    pub(super) to: f64,
    /// Loss for each unit of load saved.
    pub(super) price: f64,
}

/// The leaves tied for the highest level below a stage, and what lowering them does for each unit of level.
#[derive(Clone, Copy, Default)]
struct Front {
    level: f64,
    floor: f64,
    loss: f64,
    gain: f64,
}

impl Front {
    fn absorb(&mut self, other: Self) {
        if other.level > self.level {
            *self = Self { floor: other.floor.max(self.level), ..other };
        } else if other.level < self.level {
            self.floor = self.floor.max(other.level);
        } else {
            self.floor = self.floor.max(other.floor);
            self.loss += other.loss;
            self.gain += other.gain;
        }
    }
}

/// Every move from no shedding to all that can be shed, cheapest first.
pub(super) fn cheapest_first(forest: &Forest<'_>) -> Vec<Move> {
    let mut moves = Vec::new();
    each(forest, |step, _| moves.push(step));
    moves.sort_unstable_by(|a, b| a.price.total_cmp(&b.price));
    moves
}

/// Hands over every move, tree by tree, with the work that it saves. Gives the number of visits to a stage.
pub(super) fn each(forest: &Forest<'_>, mut take: impl FnMut(Move, f64)) -> usize {
    let count = forest.branches.len();
    let mut search =
        Search { forest, levels: vec![1.0; count], fronts: vec![Front::default(); count], visits: 0 };
    for tree in independent_trees(forest).chunk_by(|a, b| a.0 == b.0) {
        search.exhaust(tree, &mut take);
    }
    search.visits
}

/// `(root, stage)` pairs in order. Trees that share no work that can be saved are searched apart, which keeps
/// the time for a wide, flat network nearly linear.
fn independent_trees(forest: &Forest<'_>) -> Vec<(usize, usize)> {
    let mut roots: Vec<Option<usize>> = Vec::with_capacity(forest.branches.len());
    for (index, branch) in forest.branches.iter().enumerate() {
        let is_shared = !branch.is_pinned && (branch.work > 0.0 || forest.drop_cost > 0.0);
        roots.push(branch.parent.and_then(|parent| roots[parent]).or(is_shared.then_some(index)));
    }
    let mut members: Vec<_> =
        roots.into_iter().zip(0..).filter_map(|(root, stage)| Some((root?, stage))).collect();
    members.sort_unstable();
    members
}

struct Search<'a> {
    forest: &'a Forest<'a>,
    /// The highest level that the moves so far allow at each stage.
    levels: Vec<f64>,
    fronts: Vec<Front>,
    visits: usize,
}

impl Search<'_> {
    fn exhaust(&mut self, tree: &[(usize, usize)], take: &mut impl FnMut(Move, f64)) {
        let mut price = 0.0_f64;
        while let Some((next, gain)) = self.cheapest(tree) {
            // Sorting by price must not reorder a tree's moves, whatever rounding or a drop's cost does.
            price = price.max(next.price);
            take(Move { price, ..next }, gain * (next.from - next.to));
            self.visits += tree.len();
            self.levels[next.stage] = next.to;
            for &(_, stage) in tree {
                let above = self.forest.branches[stage].parent.map_or(1.0, |parent| self.levels[parent]);
                self.levels[stage] = self.levels[stage].min(above);
                self.fronts[stage] = Front::default();
            }
        }
    }

    /// The next move, and the work that it saves for each unit of level.
    fn cheapest(&mut self, tree: &[(usize, usize)]) -> Option<(Move, f64)> {
        let drop_cost = self.forest.drop_cost;
        let mut best: Option<(Move, f64)> = None;
        for &(root, stage) in tree.iter().rev() {
            let branch = &self.forest.branches[stage];
            let mut front = if branch.is_leaf { self.leaf(stage) } else { self.fronts[stage] };
            front.gain += branch.work;
            if let Some(parent) = branch.parent.filter(|_| stage != root) {
                self.fronts[parent].absorb(front);
            }
            if front.level > 0.0 && front.gain > 0.0 && (branch.takes_drop || drop_cost == 0.0) {
                // A drop costs the same however much it drops. For ranking, that is spread over all it could.
                let gain = front.gain * (1.0 - drop_cost / branch.coefficient);
                let price = (front.loss / gain).min(f64::MAX);
                // On a tie the stage nearer the input wins, since it also saves the work between the two.
                if best.is_none_or(|(best, _)| price <= best.price) {
                    best = Some((Move { stage, from: front.level, to: front.floor, price }, front.gain));
                }
            }
        }
        best
    }

    fn leaf(&self, stage: usize) -> Front {
        let (branch, level) = (&self.forest.branches[stage], self.levels[stage]);
        let (tolerance, weight) = match self.forest.network.stages[stage].output() {
            Some(output) if self.forest.objective == Objective::Utility => {
                (&output.tolerance, output.importance)
            }
            _ => (&LINEAR, branch.arrivals * branch.results),
        };
        let (slope, floor) = tolerance.descent(level);
        Front { level, floor, loss: weight * slope, gain: 0.0 }
    }
}
