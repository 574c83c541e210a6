use std::ops::Range;

use super::entry::Values;
use super::line::NumberLine;
use super::{BANDS, Reading, TableError, UtilityEntry, error, grid};

/// Shared among the ranges that have both ends.
const RANGE_CELLS: usize = 1024;

/// Values that one [`UtilityTable`] does not tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell(u16);

impl Cell {
    /// Holds the values that no entry covers.
    pub(super) const DEFAULT: Self = Self(0);

    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

/// What a message is worth, by the value that it carries.
#[derive(Clone, Debug, PartialEq)]
pub struct UtilityTable {
    pub(super) entries: Vec<UtilityEntry>,
    /// The cells of each entry, from its low end.
    pub(super) spans: Vec<Range<usize>>,
    /// The cells of the default and of each entry, grouped by rising utility.
    pub(super) tiers: Vec<Tier>,
    pub(super) cells: Vec<CellFacts>,
    numbers: NumberLine,
    texts: Vec<(String, Cell)>,
    booleans: [Cell; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Tier {
    pub(super) utility: f64,
    pub(super) spans: Vec<Range<usize>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct CellFacts {
    utility: f64,
    band: u8,
    /// The numbers that it holds, if it is part of a range.
    pub(super) numbers: Option<(f64, f64)>,
    /// Its part of its entry, if the entry's values are spread evenly.
    pub(super) share: f64,
}

impl UtilityTable {
    /// `default` is the utility of a value that is missing, of another type, not a number or in no entry.
    pub fn new(entries: Vec<UtilityEntry>, default: f64) -> Result<Self, TableError> {
        error::check(&entries, default)?;
        let mut table = Self {
            entries: Vec::new(),
            spans: Vec::new(),
            tiers: Vec::new(),
            cells: Vec::new(),
            numbers: NumberLine::default(),
            texts: Vec::new(),
            booleans: [Cell::DEFAULT; 2],
        };
        table.add_cell(default, None, 1.0);
        let cells_each = RANGE_CELLS / entries.iter().filter_map(UtilityEntry::bounds).count().max(1);
        for entry in entries {
            table.add_entry(entry, cells_each);
        }
        table.texts.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        table.lay_out_numbers();
        table.rank();
        Ok(table)
    }

    /// The cell that holds this value.
    pub fn cell(&self, reading: Reading<'_>) -> Cell {
        let found = match reading {
            Reading::Number(number) => self.numbers.cell(number),
            Reading::Text(text) => self
                .texts
                .binary_search_by(|(known, _)| known.as_str().cmp(text))
                .ok()
                .map(|at| self.texts[at].1)
                .or_else(|| self.spelt(text)),
            Reading::Bool(truth) => Some(self.booleans[usize::from(truth)]),
            Reading::Missing => None,
        };
        found.unwrap_or(Cell::DEFAULT)
    }

    /// Some senders have only text, in which to write a number or a truth.
    fn spelt(&self, text: &str) -> Option<Cell> {
        match text.parse::<bool>() {
            Ok(truth) => Some(self.booleans[usize::from(truth)]),
            Err(_) => self.numbers.cell(text.parse().ok().filter(|number: &f64| number.is_finite())?),
        }
    }

    /// What a message in this cell is worth.
    pub fn utility(&self, cell: Cell) -> f64 {
        self.facts(cell).utility
    }

    /// The rank of the cell's utility, from 0 for the lowest to below [`BANDS`]. Neighbouring utilities share
    /// a band only if there are more than that, the default included.
    pub fn band(&self, cell: Cell) -> u8 {
        self.facts(cell).band
    }

    /// The lowest utility in a band, or `None` if the table does not use it.
    pub fn band_utility(&self, band: u8) -> Option<f64> {
        (0..self.tiers.len()).find(|&rank| self.band_of(rank) == band).map(|rank| self.tiers[rank].utility)
    }

    fn facts(&self, cell: Cell) -> &CellFacts {
        self.cells.get(cell.index()).unwrap_or(&self.cells[Cell::DEFAULT.index()])
    }

    fn band_of(&self, rank: usize) -> u8 {
        (rank * usize::from(BANDS) / self.tiers.len().max(BANDS.into())) as u8
    }

    fn add_cell(&mut self, utility: f64, numbers: Option<(f64, f64)>, share: f64) -> Cell {
        self.cells.push(CellFacts { utility, band: 0, numbers, share });
        Cell((self.cells.len() - 1) as u16)
    }

    fn add_entry(&mut self, entry: UtilityEntry, most_cells: usize) {
        let first = self.cells.len();
        match entry.values {
            Values::Range(from, to) => {
                let mut ends = entry.bounds().map_or(vec![from], |_| grid::low_ends(from, to, most_cells));
                ends.push(to);
                for &[low, high] in ends.array_windows() {
                    // Halved, so that the width of the widest range is finite.
                    let share = (high / 2.0 - low / 2.0) / (to / 2.0 - from / 2.0);
                    self.add_cell(entry.utility, Some((low, high)), share.min(1.0));
                }
            }
            Values::Text(ref text) => {
                let cell = self.add_cell(entry.utility, None, 1.0);
                self.texts.push((text.clone(), cell));
            }
            Values::Bool(truth) => {
                self.booleans[usize::from(truth)] = self.add_cell(entry.utility, None, 1.0)
            }
        }
        self.spans.push(first..self.cells.len());
        self.entries.push(entry);
    }

    /// Gives the default whatever follows a range, unless another range starts there.
    fn lay_out_numbers(&mut self) {
        let ends = self.entries.iter().filter_map(|entry| match entry.values {
            Values::Range(_, to) if to.is_finite() => Some((to, Cell::DEFAULT)),
            _ => None,
        });
        let starts = (0..).zip(&self.cells).filter_map(|(at, facts)| Some((facts.numbers?.0, Cell(at))));
        self.numbers = NumberLine::new(starts.chain(ends).collect());
    }

    fn rank(&mut self) {
        let mut spans: Vec<_> = std::iter::once(0..1).chain(self.spans.iter().cloned()).collect();
        let utility = |span: &Range<usize>| self.cells[span.start].utility;
        spans.sort_by(|a, b| utility(a).total_cmp(&utility(b)));
        let tiers = spans.chunk_by(|a, b| utility(a) == utility(b));
        self.tiers = tiers.map(|spans| Tier { utility: utility(&spans[0]), spans: spans.to_vec() }).collect();
        for (rank, tier) in self.tiers.iter().enumerate() {
            let band = self.band_of(rank);
            tier.spans.iter().cloned().flatten().for_each(|cell| self.cells[cell].band = band);
        }
    }
}

impl Tier {
    pub(super) fn total(&self, counts: &[f64]) -> f64 {
        self.spans.iter().flat_map(|span| &counts[span.clone()]).sum()
    }
}
