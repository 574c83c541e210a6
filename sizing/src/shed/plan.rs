use super::Node;
use super::forest::{Drops, Forest};

/// A place for a drop: an input, or an arc that leaves a split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location {
    /// The split, or `None` at an input.
    pub after: Option<Node>,
    /// The node that the survivors enter.
    pub before: Node,
}

/// The drops to make, and what comes of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    delivered: Vec<f64>,
    drops: Vec<(Location, f64)>,
    load: f64,
    saved: f64,
    loss: f64,
    output_rate: f64,
    relative_error: Option<f64>,
    is_feasible: bool,
}

impl Plan {
    pub(super) fn unshed(forest: &Forest<'_>) -> Self {
        Self::new(forest, Drops { kept: vec![1.0; forest.branches.len()], load: forest.load }, true)
    }

    pub(super) fn new(forest: &Forest<'_>, Drops { kept, load }: Drops, is_feasible: bool) -> Self {
        let mut plan = Self {
            delivered: Vec::with_capacity(kept.len()),
            drops: Vec::new(),
            load,
            saved: 0.0,
            loss: 0.0,
            output_rate: 0.0,
            relative_error: None,
            is_feasible,
        };
        for (index, stage) in forest.network.stages.iter().enumerate() {
            let branch = &forest.branches[index];
            let delivered = kept[index] * plan.reaching(forest, stage.sources());
            plan.delivered.push(delivered);
            if kept[index] < 1.0 {
                let location =
                    Location { after: branch.parent.map(Node), before: forest.network.node(index) };
                plan.drops.push((location, kept[index]));
            }
            let Some(output) = stage.output() else { continue };
            plan.loss += output.loss(delivered);
            plan.output_rate += branch.arrivals * delivered;
            if let Some(aggregate) = output.aggregate {
                let error = if delivered < 1.0 { aggregate.relative_error(delivered) } else { 0.0 };
                plan.relative_error = Some(plan.relative_error.map_or(error, |worst| worst.max(error)));
            }
        }
        if !plan.drops.is_empty() {
            plan.saved = (forest.load - load).max(0.0);
        }
        plan
    }

    /// The share of their unshed messages that these stages pass on together.
    fn reaching(&self, forest: &Forest<'_>, sources: &[usize]) -> f64 {
        if let [only] = sources {
            return self.delivered[*only];
        }
        let rate = |side: usize| forest.branches[side].arrivals * forest.network.stages[side].selectivity;
        let unshed: f64 = sources.iter().map(|&side| rate(side)).sum();
        let shed: f64 = sources.iter().map(|&side| rate(side) * self.delivered[side]).sum();
        if unshed > 0.0 { shed / unshed } else { 1.0 }
    }

    /// The share of its messages that an output, or any other node, gets.
    pub fn delivered(&self, output: Node) -> f64 {
        self.delivered.get(output.0).copied().unwrap_or(1.0)
    }

    /// Each drop, with the share that it keeps of the messages that reach it.
    pub fn drops(&self) -> &[(Location, f64)] {
        &self.drops
    }

    /// The share kept by the drop just before an input, operator or output; 1 if there is none.
    ///
    /// A join has two sides, which [`drops`](Self::drops) tells apart.
    pub fn kept(&self, before: Node) -> f64 {
        let first = self.drops.partition_point(|(location, _)| location.before < before);
        self.drops.get(first).filter(|(location, _)| location.before == before).map_or(1.0, |&(_, kept)| kept)
    }

    /// The load that is left, the drops' own included.
    pub fn load(&self) -> f64 {
        self.load
    }

    /// The load that the drops take away.
    pub fn saved(&self) -> f64 {
        self.saved
    }

    /// The utility lost, weighted by importance and summed over the outputs, whatever the objective.
    pub fn loss(&self) -> f64 {
        self.loss
    }

    /// The messages delivered a second, over all outputs.
    pub fn output_rate(&self) -> f64 {
        self.output_rate
    }

    /// The worst error bound among the outputs' aggregates, or `None` if they have none. An aggregate that
    /// gets every message has no error.
    pub fn relative_error(&self) -> Option<f64> {
        self.relative_error
    }

    /// False if there is no budget, or what cannot be shed exceeds it. The plan then sheds all it can.
    pub fn is_feasible(&self) -> bool {
        self.is_feasible
    }
}
