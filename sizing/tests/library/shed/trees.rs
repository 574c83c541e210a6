//! Seeded random forests, kept in a form that the tests can evaluate without the planner.

use fastrand::Rng;
use mq_sizing::shed::{Aggregate, Network, Node, Output, Plan, Tolerance};

pub(crate) struct Trees {
    pub(crate) network: Network,
    /// Each comes after its parent.
    pub(crate) parts: Vec<Part>,
}

pub(crate) struct Part {
    pub(crate) node: Node,
    pub(crate) parent: Option<usize>,
    pub(crate) is_location: bool,
    /// Messages a second that enter it, unshed.
    pub(crate) rate: f64,
    pub(crate) cost: f64,
    pub(crate) end: Option<End>,
}

pub(crate) struct End {
    pub(crate) is_lossless: bool,
    pub(crate) importance: f64,
    pub(crate) tolerance: Tolerance,
    pub(crate) aggregate: Aggregate,
}

impl Trees {
    /// Odd seeds draw from a few round figures, zero among them, so that ties are common.
    pub(crate) fn new(seed: u64, depth: u32) -> Self {
        let mut draw = Draw { random: Rng::with_seed(seed), is_round: seed % 2 == 1 };
        let mut trees = Self { network: Network::new(), parts: Vec::new() };
        for _ in 0..draw.random.u32(1..=3) {
            let rate = 10.0 + draw.up_to(1000.0);
            let node = trees.network.input(rate);
            trees.parts.push(Part { node, parent: None, is_location: true, rate, cost: 0.0, end: None });
            trees.grow(&mut draw, rate, depth);
        }
        trees
    }

    /// Gives the latest part its children.
    fn grow(&mut self, draw: &mut Draw, rate: f64, depth: u32) {
        let (parent, children) = (self.parts.len() - 1, if depth == 0 { 1 } else { draw.random.u32(1..=3) });
        let (from, parent, is_location) = (self.parts[parent].node, Some(parent), children > 1);
        for _ in 0..children {
            if depth == 0 || draw.random.u32(..5) == 0 {
                let end = draw.end();
                let node = self.network.output(from, end.output());
                self.parts.push(Part { node, parent, is_location, rate, cost: 0.0, end: Some(end) });
            } else {
                let (cost, selectivity) = (draw.up_to(0.01), 0.25 + draw.up_to(1.0));
                let node = self.network.operator(from, cost, selectivity);
                self.parts.push(Part { node, parent, is_location, rate, cost, end: None });
                self.grow(draw, rate * selectivity, depth - 1);
            }
        }
    }

    /// Sends the traffic through the plan's drops, checks what the plan claims, and gives the load.
    pub(crate) fn replay(&self, plan: &Plan, drop_cost: f64) -> f64 {
        let (mut flows, mut load) = (Vec::new(), 0.0);
        for part in &self.parts {
            let (above, kept) = (part.parent.map_or(1.0, |parent| flows[parent]), plan.kept(part.node));
            assert!(kept == 1.0 || (part.is_location && (0.0..1.0).contains(&kept)));
            assert!((above * kept - plan.delivered(part.node)).abs() < 1e-12);
            assert!(above * kept == 1.0 || part.end.as_ref().is_none_or(|end| !end.is_lossless));
            load += part.rate * above * (kept * part.cost + if kept < 1.0 { drop_cost } else { 0.0 });
            flows.push(above * kept);
        }
        assert!((load - plan.load()).abs() <= 1e-9 * load, "{load} is not {}", plan.load());
        load
    }
}

impl End {
    fn output(&self) -> Output {
        let output = if self.is_lossless { Output::lossless() } else { Output::sheddable() };
        output
            .with_importance(self.importance)
            .with_tolerance(self.tolerance.clone())
            .with_aggregate(self.aggregate)
    }
}

struct Draw {
    random: Rng,
    is_round: bool,
}

impl Draw {
    fn up_to(&mut self, most: f64) -> f64 {
        most * if self.is_round { f64::from(self.random.u32(0..=4)) / 4.0 } else { self.random.f64() }
    }

    fn end(&mut self) -> End {
        let mut segments: Vec<_> =
            (0..self.random.u32(1..=4)).map(|_| (1.0 + self.up_to(4.0), 0.1 + self.up_to(2.0))).collect();
        segments.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut sum = (0.0, 0.0);
        let mut extend = |&(width, slope): &(f64, f64)| {
            sum = (sum.0 + width, sum.1 + width * slope);
            sum
        };
        let corners: Vec<_> = segments.iter().map(&mut extend).collect();
        let points: Vec<_> = corners.iter().map(|corner| (corner.0 / sum.0, corner.1 / sum.1)).collect();
        End {
            is_lossless: self.random.u32(..10) == 0,
            importance: self.up_to(4.0),
            tolerance: Tolerance::new(&points).unwrap(),
            aggregate: Aggregate::sum(1000.0 + self.up_to(1e5), 1.0, self.up_to(2.0)),
        }
    }
}
