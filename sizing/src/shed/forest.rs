//! A network as the planner sees it: a tree under each input, whose leaves are outputs and the sides of joins.
//!
//! A *level* is the share of its unshed traffic that a stage gets. A stage runs at the highest level of the
//! leaves below it, so the leaves' levels decide every drop.

use super::network::Kind;
use super::{Network, Objective, ShedError};

#[derive(Clone, Debug)]
pub(super) struct Forest<'a> {
    pub(super) network: &'a Network,
    pub(super) objective: Objective,
    pub(super) drop_cost: f64,
    /// One for each stage. Those below a join are in no tree, and do no work of their own.
    pub(super) branches: Vec<Branch>,
    pub(super) load: f64,
}

/// Rates are those with nothing dropped.
#[derive(Clone, Debug, Default)]
pub(super) struct Branch {
    pub(super) parent: Option<usize>,
    pub(super) arrivals: f64,
    /// The stage's own load. A join's side also bears all that it causes further down.
    pub(super) work: f64,
    /// The load that one message brings, here and below.
    pub(super) coefficient: f64,
    /// The messages that reach outputs for each one here.
    pub(super) results: f64,
    pub(super) is_leaf: bool,
    /// Its level is always 1.
    pub(super) is_pinned: bool,
    /// It is an input or follows a split, and a drop before it can save more than it costs.
    pub(super) takes_drop: bool,
    is_joined: bool,
    children: usize,
}

/// The share kept before each stage, and the load that is left.
pub(super) struct Drops {
    pub(super) kept: Vec<f64>,
    pub(super) load: f64,
}

impl<'a> Forest<'a> {
    pub(super) fn new(network: &'a Network, objective: Objective) -> Result<Self, ShedError> {
        network.check(objective)?;
        let branches =
            network.arrivals().into_iter().map(|arrivals| Branch { arrivals, ..Branch::default() });
        let mut forest = Self {
            network,
            objective,
            drop_cost: network.drop_cost,
            branches: branches.collect(),
            load: 0.0,
        };
        forest.sum_upwards();
        forest.link_downwards();
        forest.pin_what_is_free();
        forest.load = forest.branches.iter().fold(0.0, |load, branch| load + branch.work);

        let is_finite =
            |branch: &Branch| (branch.arrivals * (branch.coefficient + branch.results)).is_finite();
        if !(forest.load.is_finite() && forest.branches.iter().all(is_finite)) {
            return Err(ShedError::Overflow);
        }
        for (index, stage) in network.stages.iter().enumerate().filter(|_| objective == Objective::Accuracy) {
            if stage.output().is_some_and(|output| output.aggregate.is_none())
                && !forest.branches[index].is_pinned
            {
                return Err(ShedError::NoAggregate(network.node(index)));
            }
        }
        Ok(forest)
    }

    /// Whether the planner searches for the drops that are worth their cost.
    pub(super) fn chooses_drops(&self) -> bool {
        self.drop_cost > 0.0 && self.objective != Objective::Accuracy
    }

    fn sum_upwards(&mut self) {
        for (index, stage) in self.network.stages.iter().enumerate().rev() {
            let branch = &mut self.branches[index];
            branch.coefficient = stage.cost + stage.selectivity * branch.coefficient;
            branch.results = if stage.output().is_some() { 1.0 } else { stage.selectivity * branch.results };
            branch.is_pinned |= stage.output().map_or(branch.children == 0, |output| output.lossless);
            let Branch { coefficient, results, is_pinned, .. } = *branch;
            for &source in stage.sources() {
                let source = &mut self.branches[source];
                source.coefficient += coefficient;
                source.results += results;
                source.is_pinned |= is_pinned;
                source.children += 1;
            }
        }
    }

    fn link_downwards(&mut self) {
        for (index, stage) in self.network.stages.iter().enumerate() {
            let parent = stage.sources().first().copied();
            let above = parent.map(|parent| &self.branches[parent]);
            let is_joined =
                matches!(stage.kind, Kind::Join(..)) || above.is_some_and(|above| above.is_joined);
            let is_location = above.is_none_or(|above| above.children > 1);
            let is_side = matches!(stage.kind, Kind::Side { .. });

            let branch = &mut self.branches[index];
            branch.is_joined = is_joined;
            if !is_joined {
                branch.parent = parent;
                branch.work = branch.arrivals * if is_side { branch.coefficient } else { stage.cost };
                branch.is_leaf = is_side || branch.children == 0;
                branch.takes_drop = is_location && branch.coefficient > self.drop_cost;
            }
        }
    }

    /// Shedding a leaf saves nothing if all the work on the way to it must be done anyway, unless it lets
    /// one costly drop above it do for several beside it.
    fn pin_what_is_free(&mut self) {
        let mut can_save = Vec::with_capacity(self.branches.len());
        let chooses_drops = self.chooses_drops();
        for branch in &self.branches {
            let shares_drop = chooses_drops && branch.takes_drop && branch.arrivals > 0.0;
            let above = branch.parent.is_some_and(|parent| can_save[parent]);
            can_save.push(above || ((branch.work > 0.0 || shares_drop) && !branch.is_pinned));
        }
        for index in (0..self.branches.len()).rev() {
            let branch = &mut self.branches[index];
            branch.is_pinned |= branch.is_joined || (branch.is_leaf && !can_save[index]);
            if let Some(parent) = branch.parent.filter(|_| branch.is_pinned) {
                self.branches[parent].is_pinned = true;
            }
        }
    }

    /// The earliest drops that bring the leaves to `levels`, less any that cost as much as they save.
    pub(super) fn place_drops(&self, levels: &[f64]) -> Drops {
        let count = self.branches.len();
        let mut flow = vec![0.0_f64; count];
        for (index, branch) in self.branches.iter().enumerate().rev() {
            if branch.is_pinned {
                flow[index] = 1.0;
            } else if branch.is_leaf {
                flow[index] = levels[index];
            }
            if let Some(parent) = branch.parent {
                flow[parent] = flow[parent].max(flow[index]);
            }
        }

        let mut kept = vec![1.0; count];
        for (index, branch) in self.branches.iter().enumerate() {
            let above = branch.parent.map_or(1.0, |parent| flow[parent]);
            match branch.takes_drop && flow[index] < above {
                true => kept[index] = flow[index] / above,
                false => flow[index] = above,
            }
        }

        let (mut below, mut load) = (vec![0.0; count], 0.0);
        for (index, branch) in self.branches.iter().enumerate().rev() {
            let without_drop = branch.work + below[index];
            let with_drop = kept[index] * without_drop + branch.arrivals * self.drop_cost;
            if with_drop >= without_drop {
                kept[index] = 1.0;
            }
            *branch.parent.map_or(&mut load, |parent| &mut below[parent]) += with_drop.min(without_drop);
        }
        Drops { kept, load }
    }
}
