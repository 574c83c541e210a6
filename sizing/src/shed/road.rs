//! The drops along a route, and the place on it that meets a budget.

use super::ROUNDING;
use super::forest::{Drops, Forest};
use super::route::Route;

/// Enough to place a plan between two stops to twelve digits.
const HALVINGS: usize = 40;

#[derive(Debug)]
pub(super) struct Road<'a> {
    pub(super) forest: Forest<'a>,
    pub(super) route: Route,
}

impl Road<'_> {
    /// The drops that bring a load above `budget` down to it, or else those that save the most, and
    /// whether they meet it.
    pub(super) fn fit(&self, budget: f64) -> (Drops, bool) {
        let (mut over, mut within) = (0, self.route.last());
        let least = self.drops(within);
        if budget <= 0.0 || least.load >= budget {
            let is_feasible = budget > 0.0 && least.load <= budget * (1.0 + ROUNDING);
            return (least, is_feasible);
        }
        while within - over > 1 {
            let middle = over.midpoint(within);
            *if self.drops(middle).load > budget { &mut over } else { &mut within } = middle;
        }
        (self.between(over, within, budget), true)
    }

    pub(super) fn drops(&self, stop: usize) -> Drops {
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
        if self.forest.drop_cost == 0.0 {
            let (least, most) = (at(0.0).load, at(1.0).load);
            return at(if most > budget { (budget - least) / (most - least) } else { 1.0 });
        }
        // Halving would only come near a stop, and keep a trickle where the stop keeps nothing.
        let mut stops = [over, within].into_iter().map(|stop| self.drops(stop));
        if let Some(stop) = stops.find(|stop| (stop.load - budget).abs() <= budget * ROUNDING / 2.0) {
            return stop;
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
