use super::forest::Forest;
use super::road::Road;
use super::route::Route;
use super::set_search::BestSets;
use super::{Node, Objective, Plan, ShedError};

/// A network's plans for all budgets, from no shedding to all that can be shed.
#[derive(Debug)]
pub struct RoadMap<'a> {
    greedy: Road<'a>,
    /// Takes the place of `greedy` when drops have a cost.
    best_sets: Option<BestSets<'a>>,
}

impl<'a> RoadMap<'a> {
    pub(super) fn new(forest: Forest<'a>) -> Self {
        let greedy = Road { route: Route::new(&forest), forest };
        let best_sets = greedy.forest.chooses_drops().then(|| BestSets::search(&greedy)).flatten();
        Self { greedy, best_sets }
    }

    /// The plans at which the way of shedding changes. The first sheds nothing, and each saves more load
    /// than the one before.
    pub fn entries(&self) -> impl Iterator<Item = Plan> {
        let last_stop = if self.best_sets.is_some() { 0 } else { self.greedy.route.last() };
        let stops = (0..=last_stop).map(|stop| Plan::new(&self.greedy.forest, self.greedy.drops(stop), true));
        let mut lowest = f64::INFINITY;
        stops.chain(self.best_sets.iter().flat_map(|best| self.corners(best))).filter(move |plan| {
            let saves_more = plan.load() < lowest;
            lowest = lowest.min(plan.load());
            saves_more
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
        let forest = &self.greedy.forest;
        if budget > 0.0 && forest.load <= budget {
            return Ok(Plan::unshed(forest));
        }
        let road = self.best_sets.as_ref().map_or(&self.greedy, |best| best.road(budget));
        let (drops, is_feasible) = road.fit(budget);
        Ok(Plan::new(forest, drops, is_feasible))
    }

    /// The work that one message entering `node` brings, there and below, when nothing is dropped.
    pub fn load_coefficient(&self, node: Node) -> f64 {
        self.greedy.forest.branches.get(node.0).map_or(0.0, |branch| branch.coefficient)
    }

    /// A search cut short can leave a corner that loses more than a later one, and that is no entry.
    fn corners(&self, best: &BestSets<'_>) -> Vec<Plan> {
        let forest = &self.greedy.forest;
        let mut plans: Vec<Plan> = Vec::new();
        let harm = |plan: &Plan| match forest.objective {
            Objective::Throughput => -plan.output_rate(),
            _ => plan.loss(),
        };
        for load in best.corners() {
            let plan = Plan::new(forest, best.road(load).fit(load).0, true);
            while plans.pop_if(|last| harm(last) > harm(&plan) && last.load() > plan.load()).is_some() {}
            plans.push(plan);
        }
        plans
    }
}
