//! Picks a column by its name or number, or by itself when only one fits.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use super::date::{kind_of, looks_like_date};
use super::error::{Cause, choices, excerpt};
use super::layout::{Layout, most};
use super::marks::plain;
use super::number::Decimal;
use super::records::Record;

const TIME_WORDS: [&str; 8] = ["time", "timestamp", "ts", "t", "datetime", "date", "epoch", "seconds"];
/// These are parts of longer words.
const TIME_STEMS: [&str; 3] = ["时间", "时刻", "zeit"];
/// With one of these, a time is how long something took.
const SPAN_WORDS: [&str; 8] =
    ["response", "service", "processing", "wait", "waiting", "latency", "duration", "taken"];
/// Things whose state is kept, unlike a trip or a request, which also have ids.
const OBJECT_WORDS: [&str; 10] =
    ["vehicle", "device", "client", "session", "consumer", "user", "sensor", "object", "plate", "key"];
/// The most columns that make up one time. Each part of a date and a time may have its own.
const MAX_JOINED: usize = 10;

#[derive(Clone)]
pub(crate) struct Column {
    pub(super) index: usize,
    pub(super) name: Option<String>,
    /// The columns that go on with its value, as a time of day does a date.
    rest: Vec<Column>,
}

impl Column {
    /// What to give a flag to choose this column.
    pub(crate) fn label(&self) -> String {
        let own = self.name.clone().unwrap_or_else(|| (self.index + 1).to_string());
        self.rest.iter().fold(own, |label, next| format!("{label}+{}", next.label()))
    }

    pub(super) fn includes(&self, index: usize) -> bool {
        self.index == index || self.rest.iter().any(|next| next.index == index)
    }

    pub(super) fn text<'a>(&self, row: &'a Record) -> Cow<'a, str> {
        self.rest.iter().fold(row.text(self.index), |text, next| {
            // A workbook's dates all have a time of day.
            format!("{} {}", text.trim_end_matches("T00:00:00.000"), row.text(next.index)).into()
        })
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
            let whole = self.named(flag, name).map(|column| self.with_clock(column));
            return whole.or_else(|cause| self.joined(flag, name).ok_or(cause));
        }
        let holds_dates = |column: &Column| {
            let column = self.with_clock(column.clone());
            most(&self.sample, |row| looks_like_date(&plain(&column.text(row)), format))
        };
        let named_so = |column: &Column| {
            column.name.as_deref().is_some_and(names_time)
                && !column.words().iter().any(|word| SPAN_WORDS.contains(&word.as_str()))
        };
        // A name such as `drive_time` may be of a span too, so a column of epochs beside it leaves the choice open.
        let is_doubtful =
            |column: Column| named_so(&column) && column.words().len() > 1 && !self.holds_epochs(&column);
        let has_doubt = self.all().any(is_doubtful);
        let counts_up = |column: &Column| self.header.is_none() && self.counts_up(column);
        let in_use: Vec<_> = self.all().filter(|column| self.in_use(column)).take(2).collect();
        let alone = |column: &Column| in_use.iter().all(|other| other.index == column.index);
        let tests: [Test<'_>; 6] = [
            &holds_dates,
            &|column| named_so(column) || (has_doubt && self.holds_epochs(column)),
            &|column| self.holds_epochs(column),
            &|column| self.holds_clocks(column),
            &counts_up,
            &alone,
        ];
        self.guess(flag, "times", &tests).map(|column| self.with_clock(column))
    }

    pub(super) fn id_column(&self, name: Option<&str>, time: &Column) -> Result<Column, Cause> {
        let flag = "--id-column";
        if let Some(name) = name {
            return self.named(flag, name);
        }
        let in_use = |column: &Column| !time.includes(column.index) && self.in_use(column);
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
        self.columns_from(0)
    }

    fn columns_from(&self, first: usize) -> impl Iterator<Item = Column> {
        let name =
            |index| Some(self.header.as_ref()?.text(index).into_owned()).filter(|name| !name.is_empty());
        (first..self.columns).map(move |index| Column { index, name: name(index), rest: Vec::new() })
    }

    fn in_use(&self, column: &Column) -> bool {
        self.sample.iter().any(|row| !row.field(column.index).is_empty())
    }

    /// The columns that `date+time` names, as one.
    fn joined(&self, flag: &'static str, names: &str) -> Option<Column> {
        let mut columns = names.splitn(MAX_JOINED, '+').map(|name| self.named(flag, name).ok());
        let first = columns.next()??;
        Some(Column { rest: columns.collect::<Option<_>>()?, ..first })
    }

    /// Adds to a column of dates the next one, if that has times of day, and to those their AM or PM.
    fn with_clock(&self, column: Column) -> Column {
        let is_day = |row: &Record| {
            let text = row.text(column.index);
            let text = text.trim_end_matches("T00:00:00.000");
            !text.contains(':') && kind_of(text, None).is_some_and(|written| written.time.is_none())
        };
        let halves_day = |next: &Column| {
            most(&self.sample, |row| ["am", "pm"].contains(&row.text(next.index).to_lowercase().as_str()))
        };
        let mut after = self.columns_from(column.index + 1).peekable();
        let clock = after.next_if(|next| most(&self.sample, is_day) && self.holds_clocks(next));
        let half = after.next_if(|next| halves_day(next) && (clock.is_some() || self.holds_clocks(&column)));
        Column { rest: clock.into_iter().chain(half).collect(), ..column }
    }

    fn holds_clocks(&self, column: &Column) -> bool {
        most(&self.sample, |row| {
            let text = row.text(column.index);
            text.contains(':') && kind_of(&text, None).is_some_and(|written| written.date.is_none())
        })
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
        choices(columns.map(describe))
    }

    fn holds_epochs(&self, column: &Column) -> bool {
        most(&self.sample, |row| {
            Decimal::parse_grouped(&row.text(column.index)).and_then(Decimal::epoch_unit).is_some()
        })
    }

    fn counts_up(&self, column: &Column) -> bool {
        let values = self.sample.iter().filter_map(|row| Decimal::parse_grouped(&row.text(column.index)));
        let values: Vec<_> = values.map(Decimal::rough).collect();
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

pub(super) fn names_time(name: &str) -> bool {
    let is_time = |word: &String| {
        TIME_WORDS.contains(&word.as_str()) || TIME_STEMS.iter().any(|stem| word.contains(stem))
    };
    words(name).iter().any(is_time)
}

fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in plain(name).chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}
