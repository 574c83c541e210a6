use super::forest::{Drops, Forest};
use super::route::Route;
use super::{Node, Plan, ROUNDING, ShedError};

/// Enough to place a plan between two stops to twelve digits.
const HALVINGS: usize = 40;

/// A network's plans for all budgets, from no shedding to all that can be shed.
#[derive(Debug)]
pub struct RoadMap<'a> {
    forest: Forest<'a>,
    route: Route,
}

impl<'a> RoadMap<'a> {
    pub(super) fn new(forest: Forest<'a>) -> Self {
        Self { route: Route::new(&forest), forest }
    }

    /// The plans at which the way of shedding changes. The first sheds nothing, and each saves more load
    /// than the one before.
    pub fn entries(&self) -> impl Iterator<Item = Plan> {
        let mut lowest = f64::INFINITY;
        (0..=self.route.last()).filter_map(move |stop| {
            let drops = self.drops(stop);
            (drops.load < lowest).then(|| {
                lowest = drops.load;
                Plan::new(&self.forest, drops, true)
            })
        })
    }

    /// The plan for one budget, as from [`Network::plan`](super::Network::plan). It lies between two
    /// entries, so that no more is shed than must be.
    pub fn plan(&self, budget: f64) -> Result<Plan, ShedError> {
        if budget.is_nan() {
            return Err(ShedError::Parameter {
                node: None,
                parameter: "budget",
                value: budget,
                expected: "a number",
            });
        }
        if budget > 0.0 && self.forest.load <= budget {
            return Ok(Plan::unshed(&self.forest));
        }
        let (mut over, mut within) = (0, self.route.last());
        let least = self.drops(within);
        if budget <= 0.0 || least.load >= budget {
            let is_feasible = budget > 0.0 && least.load <= budget * (1.0 + ROUNDING);
            return Ok(Plan::new(&self.forest, least, is_feasible));
        }
        while within - over > 1 {
            let middle = over.midpoint(within);
            *if self.drops(middle).load > budget { &mut over } else { &mut within } = middle;
        }
        Ok(Plan::new(&self.forest, self.between(over, within, budget), true))
    }

    /// The work that one message entering `node` brings, there and below, when nothing is dropped.
    pub fn load_coefficient(&self, node: Node) -> f64 {
        self.forest.branches.get(node.0).map_or(0.0, |branch| branch.coefficient)
    }

    fn drops(&self, stop: usize) -> Drops {
        self.forest.place_drops(&self.route.levels(&self.forest, stop))
    }

    fn between(&self, over: usize, within: usize, budget: f64) -> Drops {
        let [high, low] = [over, within].map(|stop| self.route.levels(&self.forest, stop));
        // Measured from the low end, where a tiny level would otherwise be lost in rounding.
        let at = |share: f64| {
            let levels: Vec<_> =
                low.iter().zip(&high).map(|(low, high)| low + (high - low) * share).collect();
            self.forest.place_drops(&levels)
        };
        if self.forest.network.drop_cost == 0.0 {
            let (least, most) = (at(0.0).load, at(1.0).load);
            return at(if most > budget { (budget - least) / (most - least) } else { 1.0 });
        }
        // Drops come and go as they start to pay, so the load is not a straight line.
        let (mut fits, mut exceeds) = (0.0_f64, 1.0);
        for _ in 0..HALVINGS {
            let middle = fits.midpoint(exceeds);
            *if at(middle).load > budget { &mut exceeds } else { &mut fits } = middle;
        }
        at(fits)
    }
}
