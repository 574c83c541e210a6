//! Finds a number's cell. A broker does that for every message, so it narrows the search by arithmetic first.

use super::Cell;

const SECTIONS: usize = 1024;

/// The number line. Each cell holds from its number to the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct NumberLine {
    cells: Vec<(f64, Cell)>,
    origin: f64,
    sections_per_unit: f64,
    /// How many cells start before each of the equal sections between the finite ends, and then all of them.
    before: Vec<u16>,
}

impl NumberLine {
    /// Of two cells that start at one number, the first counts.
    pub(super) fn new(mut cells: Vec<(f64, Cell)>) -> Self {
        // The sort is stable, and adding 0 makes −0 equal to 0 for it.
        cells.sort_by(|a, b| (a.0 + 0.0).total_cmp(&(b.0 + 0.0)));
        cells.dedup_by_key(|&mut (from, _)| from);
        let mut ends = cells.iter().map(|&(from, _)| from).filter(|from| from.is_finite());
        let origin = ends.next().unwrap_or(0.0);
        let width = ends.next_back().map_or(1.0, |last| last - origin);
        let sections_per_unit = (SECTIONS as f64 / width).clamp(f64::MIN_POSITIVE, f64::MAX);
        let line = Self { cells, origin, sections_per_unit, before: Vec::new() };
        let before = |section| line.cells.partition_point(|&(from, _)| line.section(from) < section) as u16;
        Self { before: (0..=SECTIONS).map(before).collect(), ..line }
    }

    /// It never falls as the number rises, which is all that the search needs of it.
    fn section(&self, number: f64) -> usize {
        (((number - self.origin) * self.sections_per_unit) as usize).min(SECTIONS - 1)
    }

    pub(super) fn cell(&self, number: f64) -> Option<Cell> {
        let section = self.section(number);
        let (first, end) = (usize::from(self.before[section]), usize::from(self.before[section + 1]));
        let above = first + self.cells[first..end].partition_point(|&(from, _)| from <= number);
        above.checked_sub(1).map(|at| self.cells[at].1)
    }
}
