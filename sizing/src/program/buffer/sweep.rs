//! `--sweep`: the same queue, sized at several values of one parameter.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use mq_sizing::units::{
    format_bytes, format_count, format_number, parse_bytes, parse_duration, parse_percentile,
};
use mq_sizing::{Method, Workload};
use serde::Serialize;

use super::Flags;
use super::report::Planned;
use super::text::wait_text;
use crate::program::arguments::{parse_count, parse_number};
use crate::program::failure::Failure;
use crate::program::progress::Progress;
use crate::program::section::{percent, rough_number, rough_seconds, section, table};

const MAX_VALUES: usize = 1000;
/// The steps in a range that states none.
const STEPS: f64 = 10.0;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Count,
    Time,
    Bytes,
    Percentile,
}

type Setter = fn(Workload, f64) -> Workload;

const PARAMETERS: [(&str, Kind, Setter); 11] = [
    ("rate", Kind::Number, |mut workload, rate| {
        workload.rate = rate;
        workload
    }),
    ("stations", Kind::Count, |mut workload, stations| {
        // The workload comes with the rate of one station.
        workload.rate *= stations;
        workload
    }),
    ("service-time", Kind::Time, |mut workload, seconds| {
        workload.service_time = Duration::from_secs_f64(seconds);
        workload
    }),
    ("message-size", Kind::Bytes, |mut workload, bytes| {
        workload.message_size = bytes as u64;
        workload
    }),
    ("cv", Kind::Number, Workload::cv),
    ("percentile", Kind::Percentile, Workload::percentile),
    ("burst", Kind::Number, Workload::burst),
    ("outage", Kind::Time, |workload, seconds| workload.outage(Duration::from_secs_f64(seconds))),
    ("servers", Kind::Count, |workload, servers| workload.servers(servers as u32)),
    ("batch", Kind::Count, |workload, batch| workload.batch(batch as u32)),
    ("capacity", Kind::Count, |workload, capacity| workload.capacity(capacity as u64)),
];

impl Kind {
    fn parse(self, text: &str) -> Result<f64, String> {
        let value = match self {
            Self::Number => parse_number(text)?,
            Self::Count => parse_count(text)? as f64,
            Self::Time => parse_duration(text).map_err(|error| error.to_string())?.as_secs_f64(),
            Self::Bytes => parse_bytes(text).map_err(|error| error.to_string())? as f64,
            Self::Percentile => parse_percentile(text).map_err(|error| error.to_string())?,
        };
        value
            .is_finite()
            .then_some(value)
            .ok_or_else(|| format!("{text} is not finite; write a plain number"))
    }

    fn format(self, value: f64) -> String {
        match self {
            Self::Number | Self::Count => format_number(value),
            Self::Time => rough_seconds(value),
            Self::Bytes => format_bytes(value as u64),
            Self::Percentile => format!("p{}", format_number(value * 100.0)),
        }
    }

    /// Reads `FROM..TO` or `FROM..TO:STEP`.
    fn range(self, from: &str, rest: &str) -> Result<Vec<f64>, String> {
        let (to, step) = rest.split_once(':').map_or((rest, None), |(to, step)| (to, Some(step)));
        let (from, to) = (self.parse(from)?, self.parse(to)?);
        let is_whole = matches!(self, Self::Count | Self::Bytes);
        let step = match step {
            Some(_) if self == Self::Percentile => return Err("percentiles take no step; list them".into()),
            Some(step) => self.parse(step)?,
            None if is_whole => ((to - from) / STEPS).ceil(),
            None => (to - from) / STEPS,
        };
        if !(from < to && step > 0.0 && step.is_finite()) {
            return Err("the range does not rise; write the lower end first, and a step above 0".into());
        }
        let below =
            (0..=MAX_VALUES).map(|n| from + n as f64 * step).take_while(|value| *value < to - step * 1e-6);
        Ok(below.map(|value| format_number(value).parse().unwrap_or(value)).chain([to]).collect())
    }
}

/// The value of `--sweep`.
#[derive(Clone)]
pub(crate) struct Range {
    pub(super) name: &'static str,
    kind: Kind,
    set: Setter,
    pub(crate) values: Vec<f64>,
}

pub(crate) fn parse_range(text: &str) -> Result<Range, String> {
    let (name, values) = text.split_once('=').ok_or("not a sweep; write one such as rate=100..900:100")?;
    let wanted = name.trim().replace('_', "-");
    let (name, kind, set) = PARAMETERS.into_iter().find(|(name, ..)| *name == wanted).ok_or_else(|| {
        format!("{name:?} cannot be swept; use one of {}", PARAMETERS.map(|(name, ..)| name).join(", "))
    })?;
    let values = match values.split_once("..") {
        Some((from, rest)) => kind.range(from, rest)?,
        None => values.split(',').map(|value| kind.parse(value)).collect::<Result<_, _>>()?,
    };
    if values.len() > MAX_VALUES {
        return Err(format!("there are over {MAX_VALUES} values; take a longer step"));
    }
    Ok(Range { name, kind, set, values })
}

#[derive(Serialize)]
pub(crate) struct Sweep {
    parameter: &'static str,
    rows: Vec<Row>,
    #[serde(skip)]
    kind: Kind,
}

#[derive(Serialize)]
struct Row {
    /// In seconds, bytes or a fraction, where the parameter has a unit.
    value: f64,
    #[serde(flatten)]
    sized: Option<Planned>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Sweep {
    /// A value that cannot be sized gets a row that says why, unless none can.
    pub(super) fn new(range: &Range, flags: &Flags) -> Result<Self, Failure> {
        let (workload, shape) = (flags.workload(None)?, flags.shape());
        let mut progress = Progress::new("Sweeping", range.values.len() as u64);
        let (mut rows, mut first_failure) = (Vec::new(), None);
        for &value in &range.values {
            rows.push(match Planned::new(&(range.set)(workload.clone(), value), &shape) {
                Ok(sized) => Row { value, sized: Some(sized), error: None },
                Err(failure) => {
                    let error = Some(failure.to_string());
                    first_failure.get_or_insert(failure);
                    Row { value, sized: None, error }
                }
            });
            progress.step();
        }
        match first_failure {
            Some(failure) if rows.iter().all(|row| row.sized.is_none()) => Err(failure),
            _ => Ok(Self { parameter: range.name, rows, kind: range.kind }),
        }
    }
}

type Column = (&'static str, fn(&Planned) -> Option<String>);

/// A column with nothing to say in any row is left out.
const COLUMNS: [Column; 10] = [
    ("ρ", |row| Some(rough_number(row.size.utilization))),
    ("mean", |row| Some(rough_number(row.size.mean_messages))),
    ("percentile", |row| Some(format_count(row.size.percentile_messages))),
    ("its wait", |row| Some(wait_text(&row.size))),
    ("refused", |row| row.size.blocking.map(percent)),
    ("backlog", |row| (!row.size.workload.outage.is_zero()).then(|| format_count(row.size.outage_messages))),
    ("drain", |row| (!row.size.workload.outage.is_zero()).then(|| rough_seconds(row.size.drain_seconds))),
    ("RAM", |row| Some(format_bytes(row.plan.memory_bytes))),
    ("disk", |row| (row.plan.disk_bytes > 0).then(|| format_bytes(row.plan.disk_bytes))),
    ("method", |row| (row.size.method == Method::Simulated).then(|| "simulated".into())),
];

impl Display for Sweep {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let cell = |row: &Row, column: &Column| row.sized.as_ref().and_then(column.1);
        let is_used = |column: &&Column| self.rows.iter().any(|row| cell(row, column).is_some());
        let columns: Vec<_> = COLUMNS.iter().filter(is_used).collect();
        let header: Vec<_> =
            [self.parameter].into_iter().chain(columns.iter().map(|column| column.0)).collect();
        let rows = self.rows.iter().map(|row| {
            let cells = columns.iter().map(|column| cell(row, column).unwrap_or_else(|| "-".into()));
            [self.kind.format(row.value)].into_iter().chain(cells).collect()
        });
        section(out, &format!("Sizes by {}", self.parameter), table(&header, rows))?;
        let mut failed = self.rows.iter().filter_map(|row| Some((row.value, row.error.as_ref()?)));
        failed
            .try_for_each(|(value, error)| writeln!(out, "warning: at {}, {error}", self.kind.format(value)))
    }
}
