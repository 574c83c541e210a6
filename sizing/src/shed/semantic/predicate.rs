use super::{Cell, UtilityTable, describe};
use crate::shed::ROUNDING;

const MIN_ROUNDED_CELLS: usize = 10;

/// The chance of dropping a message, by its cell.
///
/// The least useful go first. Entries of equal utility each lose the same share, and a range loses its low end.
#[derive(Clone, Debug, PartialEq)]
pub struct Predicate {
    chances: Vec<f64>,
    /// Values in no entry are worth a mention only if there are some.
    pub(super) has_seen_others: bool,
}

impl Predicate {
    pub(super) fn new(table: &UtilityTable, counts: &[f64], drop_fraction: f64) -> Self {
        let mut chances = vec![0.0; counts.len()];
        let totals = table.tiers.iter().map(|tier| tier.total(counts));
        for (tier, share) in table.tiers.iter().zip(take_in_order(totals, drop_fraction)) {
            for span in &tier.spans {
                let is_seen = counts[span.clone()].iter().any(|&count| count > 0.0);
                let weights =
                    span.clone().map(|cell| if is_seen { counts[cell] } else { table.cells[cell].share });
                span.clone()
                    .zip(take_in_order(weights, share))
                    .for_each(|(cell, chance)| chances[cell] = chance);
            }
        }
        Self { chances, has_seen_others: counts[Cell::DEFAULT.index()] > 0.0 }
    }

    /// 1 below the cut and 0 above it. On it the chance lies between, and the caller draws lots.
    pub fn drop_chance(&self, cell: Cell) -> f64 {
        self.chance_at(cell.index())
    }

    /// What is kept, in a line of bounded length: `speed ≥ 25`, or
    /// `type in ('alarm', 'fix') and 40% of 'position'`. `name` is what the value is called.
    pub fn describe(&self, table: &UtilityTable, name: &str) -> String {
        describe::kept(self, table, name)
    }

    /// The same with a cut inside a range moved to the nearer end of its cell, which takes fewer words to describe.
    #[must_use]
    pub fn rounded(&self, table: &UtilityTable) -> Self {
        let mut rounded = self.clone();
        // A range of a few cells, such as one priority, would be misstated.
        for cell in table.spans.iter().filter(|span| span.len() >= MIN_ROUNDED_CELLS).cloned().flatten() {
            rounded.chances.get_mut(cell).into_iter().for_each(|chance| *chance = chance.round());
        }
        rounded
    }

    pub(super) fn chance_at(&self, index: usize) -> f64 {
        self.chances.get(index).copied().unwrap_or(0.0)
    }
}

/// The part to take of each weight, so as to take `share` of their sum from the front.
fn take_in_order(weights: impl Iterator<Item = f64> + Clone, share: f64) -> impl Iterator<Item = f64> {
    let total: f64 = weights.clone().sum();
    let (mut left, slack) = (total * share, total * ROUNDING);
    weights.map(move |weight| {
        let wanted = left;
        left -= weight;
        if share >= 1.0 || (wanted > slack && left >= -slack) {
            1.0
        } else if wanted > slack {
            wanted / weight
        } else {
            0.0
        }
    })
}
