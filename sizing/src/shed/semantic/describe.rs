//! A predicate in words: what it keeps whole, then what it keeps in part.

use super::entry::Values;
use super::{Cell, Predicate, UtilityTable};
use crate::units::format_number;

const MAX_CLAUSES: usize = 5;
const MAX_LISTED: usize = 5;
const MAX_CHARACTERS: usize = 32;

/// Some values, of which the same whole percentage is kept.
struct Clause {
    percent: u8,
    subject: Subject,
}

enum Subject {
    Numbers(f64, f64),
    Listed(Vec<String>),
    Others,
}

pub(super) fn kept(predicate: &Predicate, table: &UtilityTable, name: &str) -> String {
    let percent = |cell: usize| ((1.0 - predicate.chance_at(cell)) * 100.0).round() as u8;
    let mut clauses = numbers(table, percent);
    let ends =
        clauses.first().zip(clauses.last()).and_then(|ends| match (&ends.0.subject, &ends.1.subject) {
            (&Subject::Numbers(lowest, _), &Subject::Numbers(_, highest)) => Some((lowest, highest)),
            _ => None,
        });
    clauses.extend(listed(table, percent));
    if predicate.has_seen_others {
        clauses.push(Clause { percent: percent(Cell::DEFAULT.index()), subject: Subject::Others });
    }
    if clauses.iter().all(|clause| clause.percent == 100) {
        return "everything".into();
    }
    clauses.retain(|clause| clause.percent > 0);
    clauses.sort_by_key(|clause| clause.percent < 100);

    let name = printable(name);
    let words = clauses.iter().enumerate().map(|(number, clause)| clause.words(&name, number == 0, ends));
    if clauses.is_empty() { "nothing".into() } else { shortened(words, MAX_CLAUSES, " and ") }
}

/// Runs of neighbouring cells that fare alike, rising.
fn numbers(table: &UtilityTable, percent: impl Fn(usize) -> u8) -> Vec<Clause> {
    let cells = table.cells.iter().enumerate();
    let mut cells: Vec<_> = cells.filter_map(|(cell, facts)| Some((facts.numbers?, percent(cell)))).collect();
    cells.sort_by(|((a, _), _), ((b, _), _)| a.total_cmp(b));
    let runs = cells.chunk_by(|((_, end), a), ((start, _), b)| end == start && a == b);
    runs.map(|run| {
        let (((from, _), percent), ((_, to), _)) = (run[0], run[run.len() - 1]);
        Clause { percent, subject: Subject::Numbers(from, to) }
    })
    .collect()
}

fn listed(table: &UtilityTable, percent: impl Fn(usize) -> u8) -> Vec<Clause> {
    let literals = table.entries.iter().zip(&table.spans).filter_map(|(entry, span)| match &entry.values {
        Values::Range(..) => None,
        Values::Text(text) => {
            Some((percent(span.start), format!("'{}'", printable(text).replace('\'', "''"))))
        }
        Values::Bool(truth) => Some((percent(span.start), truth.to_string())),
    });
    let mut literals: Vec<_> = literals.collect();
    literals.sort_by_key(|&(percent, _)| percent);
    let clause = |alike: &[(u8, String)]| Clause {
        percent: alike[0].0,
        subject: Subject::Listed(alike.iter().map(|(_, literal)| literal.clone()).collect()),
    };
    literals.chunk_by(|a, b| a.0 == b.0).map(clause).collect()
}

impl Clause {
    /// A part needs no name once an earlier clause has given it. The table's own `ends` go without saying.
    fn words(&self, name: &str, is_first: bool, ends: Option<(f64, f64)>) -> String {
        let is_named = is_first || self.percent == 100;
        let subject = match &self.subject {
            &Subject::Numbers(from, to) => {
                let (low, high) = (format_number(from), format_number(to));
                let (is_lowest, is_highest) =
                    ends.map_or((false, false), |ends| (from == ends.0, to == ends.1));
                match (from.is_finite(), to.is_finite()) {
                    (false, false) => format!("any number in {name}"),
                    (true, true) if !is_named => format!("[{low}, {high})"),
                    (true, true) if is_lowest == is_highest || self.percent < 100 => {
                        format!("{low} ≤ {name} < {high}")
                    }
                    (true, true) if is_lowest => format!("{name} < {high}"),
                    (false, true) => format!("{name} < {high}"),
                    (true, _) => format!("{name} ≥ {low}"),
                }
            }
            Subject::Listed(literals) => {
                let list = shortened(literals.iter().cloned(), MAX_LISTED, ", ");
                match (is_named, literals.len()) {
                    (true, 1) => format!("{name} = {list}"),
                    (true, _) => format!("{name} in ({list})"),
                    (false, 1) => list,
                    (false, _) => format!("({list})"),
                }
            }
            Subject::Others if is_first => format!("unlisted values of {name}"),
            Subject::Others => "unlisted values".into(),
        };
        if self.percent == 100 { subject } else { format!("{}% of {subject}", self.percent) }
    }
}

fn shortened(items: impl ExactSizeIterator<Item = String>, most: usize, separator: &str) -> String {
    let more = (items.len() > most).then(|| format!("{} more", items.len() - most));
    items.take(most).chain(more).collect::<Vec<_>>().join(separator)
}

/// Cut short, with whatever could upset a terminal or a log line escaped.
fn printable(text: &str) -> String {
    let mut characters = text.chars().flat_map(|character| {
        let is_quote = matches!(character, '\'' | '"');
        character.escape_debug().skip(usize::from(is_quote))
    });
    let shown: String = characters.by_ref().take(MAX_CHARACTERS).collect();
    if characters.next().is_some() { shown + "…" } else { shown }
}
