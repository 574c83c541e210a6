//! Picks a column by its name or number, or by itself when only one fits.

use std::fmt::{self, Display, Formatter};

use super::error::{Cause, excerpt};
use super::layout::{Layout, most};
use super::number::Decimal;
use super::time::looks_like_date;

const TIME_WORDS: [&str; 8] = ["time", "timestamp", "ts", "t", "datetime", "date", "epoch", "seconds"];
/// Things whose state is kept, unlike a trip or a request, which also have ids.
const OBJECT_WORDS: [&str; 10] =
    ["vehicle", "device", "client", "session", "consumer", "user", "sensor", "object", "plate", "key"];
const MAX_LISTED: usize = 20;

#[derive(Clone)]
pub(crate) struct Column {
    pub(super) index: usize,
    pub(super) name: Option<String>,
}

impl Column {
    /// What to give a flag to choose this column.
    pub(crate) fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| (self.index + 1).to_string())
    }

    /// The words of its name, in lower case.
    pub(super) fn words(&self) -> Vec<String> {
        words(self.name.as_deref().unwrap_or_default())
    }
}

impl Display for Column {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "column {}", self.index + 1)?;
        self.name.iter().try_for_each(|name| write!(out, " ({:?})", excerpt(name)))
    }
}

impl Layout {
    pub(super) fn time_column(&self, name: Option<&str>, format: Option<&str>) -> Result<Column, Cause> {
        let flag = "--time-column";
        if let Some(name) = name {
            return self.named(flag, name);
        }
        let holds_dates =
            |column: &Column| most(&self.sample, |row| looks_like_date(&row.text(column.index), format));
        let named_so =
            |column: &Column| column.words().iter().any(|word| TIME_WORDS.contains(&word.as_str()));
        let counts_up = |column: &Column| self.header.is_none() && self.counts_up(column);
        let alone = |_: &Column| self.columns == 1;
        self.guess(
            flag,
            "times",
            &[&holds_dates, &named_so, &|column| self.holds_epochs(column), &counts_up, &alone],
        )
    }

    pub(super) fn id_column(&self, name: Option<&str>, time: &Column) -> Result<Column, Cause> {
        let flag = "--id-column";
        if let Some(name) = name {
            return self.named(flag, name);
        }
        let in_use = |column: &Column| {
            column.index != time.index && self.sample.iter().any(|row| !row.field(column.index).is_empty())
        };
        if !self.all().any(|column| in_use(&column)) {
            return Err(Cause::NoIds);
        }
        let names_object = |column: &Column| {
            let name = column.words().concat();
            name == "id" || OBJECT_WORDS.contains(&name.strip_suffix("id").unwrap_or(&name))
        };
        let ends_in_id = |column: &Column| column.words().last().is_some_and(|word| word == "id");
        self.guess(flag, "ids", &[&names_object, &ends_in_id, &in_use])
    }

    fn all(&self) -> impl Iterator<Item = Column> {
        let name =
            |index| Some(self.header.as_ref()?.text(index).into_owned()).filter(|name| !name.is_empty());
        (0..self.columns).map(move |index| Column { index, name: name(index) })
    }

    fn named(&self, flag: &'static str, name: &str) -> Result<Column, Cause> {
        let exact = |column: &Column| column.name.as_deref() == Some(name);
        let similar = |column: &Column| column.name.as_deref().is_some_and(|own| same_name(own, name));
        let numbered = |column: &Column| name.trim().parse() == Ok(column.index + 1);
        match self.first_fitting(&[&exact, &similar, &numbered]).as_slice() {
            [column] => Ok(column.clone()),
            [] => Err(Cause::UnknownColumn { flag, name: name.into(), choices: self.list(self.all()) }),
            _ => Err(Cause::RepeatedColumn { flag, name: name.into() }),
        }
    }

    fn guess(&self, flag: &'static str, holds: &'static str, tests: &[Test<'_>]) -> Result<Column, Cause> {
        let choices = match self.first_fitting(tests).as_slice() {
            [column] => return Ok(column.clone()),
            [] => self.list(self.all()),
            several => self.list(several.iter().cloned()),
        };
        Err(Cause::UnclearColumn { flag, holds, choices })
    }

    /// The columns that pass the first test that any passes.
    fn first_fitting(&self, tests: &[Test<'_>]) -> Vec<Column> {
        let mut passing =
            tests.iter().map(|test| self.all().filter(|column| test(column)).collect::<Vec<_>>());
        passing.find(|columns| !columns.is_empty()).unwrap_or_default()
    }

    fn list(&self, columns: impl Iterator<Item = Column>) -> String {
        let describe = |column: Column| match (&column.name, self.sample.first()) {
            (Some(name), _) => format!("{:?}", excerpt(name)),
            (None, Some(row)) => format!("{} (holds {:?})", column.label(), excerpt(&row.text(column.index))),
            (None, None) => column.label(),
        };
        let mut listed: Vec<_> = columns.take(MAX_LISTED + 1).map(describe).collect();
        listed.iter_mut().skip(MAX_LISTED).for_each(|rest| *rest = "…".into());
        listed.join(", ")
    }

    fn holds_epochs(&self, column: &Column) -> bool {
        most(&self.sample, |row| {
            Decimal::parse(&row.text(column.index)).and_then(Decimal::epoch_unit).is_some()
        })
    }

    fn counts_up(&self, column: &Column) -> bool {
        let values =
            self.sample.iter().map(|row| Decimal::parse(&row.text(column.index)).map(Decimal::rough));
        let values: Vec<_> = values.collect::<Option<_>>().unwrap_or_default();
        // Whole numbers that count up are as likely to be ids.
        values.is_sorted()
            && values.first() < values.last()
            && values.iter().any(|value| value.fract() != 0.0)
    }
}

type Test<'a> = &'a dyn Fn(&Column) -> bool;

/// Whether they differ only in case, spaces and punctuation.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    let a = words(a).concat();
    !a.is_empty() && a == words(b).concat()
}

fn words(name: &str) -> Vec<String> {
    name.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}
