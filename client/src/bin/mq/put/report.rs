//! What became of each line.

use std::collections::BTreeMap;
use std::fmt;

use mq_client::spool::SpoolStatus;
use mq_client::{Error, Receipt};
use mq_sizing::units::format_count;
use serde::Serialize;

use super::flags::Target;
use crate::failure::Failure;
use crate::output::printable;
use crate::spool::Summary;

/// The text names no more ranges than this of each fate. The JSON has them all.
const RANGES_SHOWN: usize = 20;

/// The first and the last line of a run with one fate.
type Range = [u64; 2];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Accepted,
    Refused,
    Unknown,
}

#[derive(Default, Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    target: Option<Target>,
    accepted: u64,
    refused: u64,
    unknown: u64,
    receipts: BTreeMap<&'static str, u64>,
    accepted_lines: Vec<Range>,
    refused_lines: Vec<Range>,
    unknown_lines: Vec<Range>,
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spool: Option<SpoolStatus>,
    #[serde(skip)]
    last: Option<(u64, Fate)>,
    #[serde(skip)]
    failure: Option<Failure>,
}

impl Report {
    pub(super) fn new(target: Target) -> Self {
        Self { target: Some(target), ..Self::default() }
    }

    /// Lines must be recorded in order.
    pub(super) fn record(&mut self, line: u64, answer: Result<Receipt, Error>) {
        let (fate, count, ranges) = match &answer {
            Ok(_) => (Fate::Accepted, &mut self.accepted, &mut self.accepted_lines),
            Err(error) if error.may_be_stored() => {
                (Fate::Unknown, &mut self.unknown, &mut self.unknown_lines)
            }
            Err(_) => (Fate::Refused, &mut self.refused, &mut self.refused_lines),
        };
        *count += 1;
        match ranges.last_mut() {
            Some(range) if self.last == Some((range[1], fate)) => range[1] = line,
            _ => ranges.push([line, line]),
        }
        self.last = Some((line, fate));
        match answer {
            Ok(receipt) => *self.receipts.entry(receipt.name()).or_default() += 1,
            Err(error) => self.fail(Failure::Unaccepted { line, error }),
        }
    }

    pub(super) fn record_spool(&mut self, status: SpoolStatus) {
        self.spool = Some(status);
    }

    /// Keeps the first failure.
    pub(super) fn fail(&mut self, failure: Failure) {
        if self.failure.is_none() {
            self.error = Some(failure.to_string());
            self.failure = Some(failure);
        }
    }

    pub(super) fn shed(&self) -> u64 {
        self.receipts.get(Receipt::Shed.name()).copied().unwrap_or(0)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub(super) fn into_outcome(self) -> Result<(), Failure> {
        self.failure.map_or(Ok(()), Err)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let receipts = self.receipts.iter().map(|(name, count)| format!("{} {name}", format_count(*count)));
        let receipts = receipts.collect::<Vec<_>>().join(", ");
        let target = match &self.target {
            Some(Target::Queue(name) | Target::Topic(Some(name))) => printable(name),
            _ => "topics".into(),
        };
        write!(f, "{target}: {}", if receipts.is_empty() { "nothing accepted" } else { &receipts })?;
        if let Some(status) = &self.spool {
            write!(f, "\n{}", Summary(status))?;
        }
        let Some((last_line, _)) = self.last.filter(|_| self.has_failed()) else { return Ok(()) };
        write_ranges(f, "accepted", &self.accepted_lines)?;
        write_ranges(f, "not accepted", &self.refused_lines)?;
        write_ranges(f, "may or may not be stored", &self.unknown_lines)?;
        write!(f, "\nnothing after line {last_line} was sent")
    }
}

fn write_ranges(f: &mut fmt::Formatter<'_>, fate: &str, ranges: &[Range]) -> fmt::Result {
    let lines = match ranges {
        [] => return Ok(()),
        [[first, last]] if first == last => "line",
        _ => "lines",
    };
    let show =
        |[first, last]: &Range| if first == last { first.to_string() } else { format!("{first}-{last}") };
    let shown: Vec<_> = ranges.iter().take(RANGES_SHOWN).map(show).collect();
    let rest = if ranges.len() > RANGES_SHOWN { " and more, which --json lists" } else { "" };
    write!(f, "\n{fate}: {lines} {}{rest}", shown.join(", "))
}
