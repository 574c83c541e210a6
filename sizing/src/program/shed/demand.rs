//! What an output's keys ask for: no loss, a graph, an aggregate, or a utility table.

use mq_sizing::shed::{
    Aggregate, MAX_ENTRIES, Output, ShedError, Tolerance, UtilityEntry, UtilityTable, ValueHistogram,
};
use mq_sizing::units::format_number;
use toml::{Spanned, Value};

use super::schema::{self, Entry, Point};
use crate::program::source::Mistake;

/// Lets three thirds be written as 0.333 each.
const FREQUENCY_SLACK: f64 = 0.005;

pub(super) struct Demand {
    pub(super) is_lossless: bool,
    pub(super) tolerance: Tolerance,
    pub(super) aggregate: Option<Aggregate>,
    pub(super) semantic: Option<Semantic>,
    importance: f64,
}

pub(super) struct Semantic {
    attribute: String,
    table: UtilityTable,
    values: ValueHistogram,
}

impl Demand {
    pub(super) fn new(keys: &schema::Output) -> Result<Self, Mistake> {
        check_combination(keys)?;
        let semantic = keys.utility.as_ref().map(|entries| Semantic::new(keys, entries)).transpose()?;
        let tolerance = match (&keys.tolerance, &semantic) {
            (Some(points), _) => tolerance(points)?,
            (None, Some(semantic)) => semantic.values.tolerance(&semantic.table),
            (None, None) => Tolerance::linear(),
        };
        Ok(Self {
            is_lossless: keys.lossless,
            tolerance,
            aggregate: keys.aggregate.as_ref().map(aggregate).transpose()?,
            semantic,
            importance: keys.importance.as_ref().map_or(1.0, |importance| importance.get_ref().0),
        })
    }

    pub(super) fn output(&self) -> Output {
        let output = if self.is_lossless { Output::lossless() } else { Output::sheddable() };
        let output = output.with_tolerance(self.tolerance.clone()).with_importance(self.importance);
        self.aggregate.into_iter().fold(output, Output::with_aggregate)
    }
}

/// Refuses a key that would have no effect.
fn check_combination(keys: &schema::Output) -> Result<(), Mistake> {
    let importance = keys.importance.as_ref().map(Spanned::span);
    let tolerance = keys.tolerance.as_ref().map(Spanned::span);
    let aggregate = keys.aggregate.as_ref().map(Spanned::span);
    let utility = keys.utility.as_ref().map(Spanned::span);
    let attribute = keys.attribute.as_ref().map(Spanned::span);
    let default = keys.default.as_ref().map(Spanned::span);
    let has_table = utility.is_some();
    let rules = [
        (
            keys.lossless,
            importance.or(tolerance.clone()).or(utility),
            "a lossless output loses nothing; remove this or `lossless`",
        ),
        (has_table, tolerance, "the `utility` table already gives the tolerance; remove one of them"),
        (
            has_table,
            aggregate,
            "an aggregate needs a random sample, and `utility` drops by value; remove one of them",
        ),
        (
            !has_table,
            attribute.or(default),
            "this has no effect without a `utility` table; add one, or remove this",
        ),
    ];
    let broken =
        rules.into_iter().find_map(|(applies, span, cause)| Some((span.filter(|_| applies)?, cause)));
    broken.map_or(Ok(()), |(span, cause)| Err(Mistake::at(span, cause)))
}

fn tolerance(listed: &Spanned<Vec<Spanned<Point>>>) -> Result<Tolerance, Mistake> {
    let spanned = listed.get_ref();
    if let Some(extra) = spanned.get(MAX_ENTRIES) {
        return Err(Mistake::at(
            extra.span(),
            format!("a graph has at most {MAX_ENTRIES} points; give fewer"),
        ));
    }
    let points = spanned.iter().map(|point| (point.get_ref().delivered.0, point.get_ref().utility.0));
    let points: Vec<_> = points.collect();
    Tolerance::new(&points).map_err(|error| {
        let is_at_fault = |given: &_| matches!(&error, ShedError::Tolerance { point, .. } if point == given);
        Mistake::at(
            points.iter().rposition(is_at_fault).map_or(listed.span(), |at| spanned[at].span()),
            error,
        )
    })
}

fn aggregate(spanned: &Spanned<schema::Aggregate>) -> Result<Aggregate, Mistake> {
    let keys = spanned.get_ref();
    let aggregate = match (keys.mean, keys.deviation) {
        (None, None) => Aggregate::count(keys.window.0),
        (Some(mean), Some(deviation)) => Aggregate::sum(keys.window.0, mean.0, deviation.0),
        _ => {
            return Err(Mistake::at(
                spanned.span(),
                "give both `mean` and `deviation` for a sum, or neither for a count",
            ));
        }
    };
    Ok(keys.failure.map_or(aggregate, |failure| aggregate.with_failure(failure.0)))
}

impl Semantic {
    fn new(keys: &schema::Output, listed: &Spanned<Vec<Spanned<Entry>>>) -> Result<Self, Mistake> {
        let spanned = listed.get_ref();
        let entries = spanned.iter().map(entry).collect::<Result<_, _>>()?;
        let default = keys.default.as_ref().map(|utility| utility.get_ref().0);
        let table = UtilityTable::new(entries, default.unwrap_or(0.0)).map_err(|error| {
            Mistake::at(error.entry().map_or(listed.span(), |at| spanned[at].span()), error)
        })?;

        let frequencies: Vec<_> = spanned.iter().map(|entry| entry.get_ref().frequency.0).collect();
        let total = frequencies.iter().fold(0.0, |total, frequency| total + frequency);
        if total > 1.0 + FREQUENCY_SLACK || (total < 1.0 - FREQUENCY_SLACK && default.is_none()) {
            let fix = if total < 1.0 { ", or give `default` for the rest" } else { "" };
            let cause =
                format!("the frequencies add up to {}; make them add up to 1{fix}", format_number(total));
            return Err(Mistake::at(listed.span(), cause));
        }
        let rest = default.map(|_| 1.0 - total).filter(|&rest| rest > 1e-9).unwrap_or(0.0);
        Ok(Self {
            attribute: keys.attribute.as_ref().map_or("value".into(), |name| name.get_ref().0.clone()),
            values: ValueHistogram::from_frequencies(&table, &frequencies, rest),
            table,
        })
    }

    /// The values that make up the share `delivered`, in words.
    pub(super) fn keeping(&self, delivered: f64) -> String {
        self.values.predicate(&self.table, 1.0 - delivered).describe(&self.table, &self.attribute)
    }
}

fn entry(spanned: &Spanned<Entry>) -> Result<UtilityEntry, Mistake> {
    let Entry { from, to, is, value, .. } = spanned.get_ref();
    let (from, to) = (from.map(|bound| bound.0), to.map(|bound| bound.0));
    let refuse = |cause| Err(Mistake::at(spanned.span(), cause));
    match (is, from.or(to)) {
        (None, Some(_)) => Ok(UtilityEntry::range(from, to, value.0)),
        (Some(Value::String(text)), None) => Ok(UtilityEntry::text(text.clone(), value.0)),
        (Some(Value::Boolean(truth)), None) => Ok(UtilityEntry::boolean(*truth, value.0)),
        (Some(_), None) => refuse("`is` takes text, true or false; for numbers give `from` and `to`"),
        (Some(_), Some(_)) => refuse("this entry has both `is` and a range; make it two entries"),
        (None, None) => refuse("this entry names no values; give `from`, `to` or both, or `is`"),
    }
}
