use super::{Cell, Predicate, UtilityEntry, UtilityTable};
use crate::shed::{ROUNDING, Tolerance};

/// A count that decays below this is forgotten, before arithmetic on it turns slow.
const FORGOTTEN: f64 = 1e-30;

/// How often each cell of one [`UtilityTable`] has been seen. With another table it counts as empty.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueHistogram {
    counts: Vec<f64>,
}

impl ValueHistogram {
    /// Has seen nothing.
    pub fn new(table: &UtilityTable) -> Self {
        Self { counts: vec![0.0; table.cells.len()] }
    }

    /// Has seen each of the table's entries with the frequency given for it, spread evenly over a range, and
    /// values in no entry with the frequency `other`. A frequency is a share from 0 to 1.
    pub fn from_frequencies(table: &UtilityTable, frequencies: &[f64], other: f64) -> Self {
        let share = |frequency: f64| if frequency > 0.0 { frequency.min(1.0) } else { 0.0 };
        let mut histogram = Self::new(table);
        histogram.counts[Cell::DEFAULT.index()] = share(other);
        for (span, &frequency) in table.spans.iter().zip(frequencies) {
            span.clone().for_each(|cell| histogram.counts[cell] = share(frequency) * table.cells[cell].share);
        }
        histogram
    }

    /// Counts one message.
    pub fn record(&mut self, cell: Cell) {
        if let Some(count) = self.counts.get_mut(cell.index()) {
            *count += 1.0;
        }
    }

    /// Scales what has been seen by a factor from 0 to 1, so that later messages count for more.
    pub fn decay(&mut self, factor: f64) {
        if factor < 1.0 {
            for count in &mut self.counts {
                *count = if *count * factor < FORGOTTEN { 0.0 } else { *count * factor };
            }
        }
    }

    /// The share of the utility that survives when the least useful messages go first. It is linear if
    /// nothing of any worth has been seen.
    pub fn tolerance(&self, table: &UtilityTable) -> Tolerance {
        let Some(counts) = self.counts(table) else { return Tolerance::linear() };
        let highest = table.tiers.last().map_or(0.0, |tier| tier.utility);
        let (mut messages, mut worth) = (0.0, 0.0);
        let mut sums = Vec::with_capacity(table.tiers.len());
        for tier in table.tiers.iter().rev() {
            let count = tier.total(counts);
            (messages, worth) = (messages + count, worth + count * (tier.utility / highest));
            sums.push((messages, worth));
        }
        if !worth.is_normal() {
            return Tolerance::linear();
        }
        let mut knees = vec![(0.0, 0.0)];
        for knee in sums.into_iter().map(|sum| (sum.0 / messages, sum.1 / worth)) {
            // The slope of a sliver would be mostly rounding error.
            if knees.last().is_some_and(|last| knee.0 - last.0 > ROUNDING) && 1.0 - knee.0 > ROUNDING {
                knees.push(knee);
            }
        }
        knees.push((1.0, 1.0));
        Tolerance::from_knees(knees)
    }

    /// The test that drops this share of messages like those seen, the least useful first.
    ///
    /// If none has been seen, the values in the table's entries are taken to be equally likely.
    pub fn predicate(&self, table: &UtilityTable, drop_fraction: f64) -> Predicate {
        match self.counts(table) {
            Some(counts) => Predicate::new(table, counts, drop_fraction),
            None => Predicate::new(table, &Self::uniform(table).counts, drop_fraction),
        }
    }

    fn counts(&self, table: &UtilityTable) -> Option<&[f64]> {
        let is_usable =
            self.counts.len() == table.cells.len() && self.counts.iter().any(|&count| count > 0.0);
        is_usable.then_some(&self.counts)
    }

    /// Every entry gets an equal part, and the bounded ranges share theirs by width.
    fn uniform(table: &UtilityTable) -> Self {
        let entries = table.entries.len() as f64;
        let width = |entry: &UtilityEntry| entry.bounds().map(|(from, to)| (to - from).min(1e300));
        let widths = || table.entries.iter().filter_map(width);
        let mean_width = widths().sum::<f64>() / widths().count() as f64;
        let parts = table.entries.iter().map(|entry| width(entry).map_or(1.0, |width| width / mean_width));
        let frequencies: Vec<_> = parts.map(|part| part / entries).collect();
        Self::from_frequencies(table, &frequencies, if frequencies.is_empty() { 1.0 } else { 0.0 })
    }
}
