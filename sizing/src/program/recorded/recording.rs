use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::Offset;
use mq_sizing::Workload;
use mq_sizing::replay::Arrivals;
use mq_sizing::units::format_duration;
use serde::Serialize;

use super::Report;
use crate::program::failure::Failure;
use crate::program::trace::{self, Reader};

/// The arrivals in a trace.
pub(crate) struct Recording {
    pub(super) arrivals: Arrivals,
    pub(super) reading: Reading,
    /// The first row's offset from UTC, if the times are dates.
    offset: Option<Offset>,
}

/// How the file was understood.
#[derive(Clone, Serialize)]
pub(super) struct Reading {
    pub(super) time_column: String,
    pub(super) times: String,
    pub(super) title_rows: usize,
}

/// A point in the trace.
#[derive(Serialize)]
pub(super) struct Moment {
    /// From the first arrival.
    seconds: f64,
    /// As the trace's clock had it.
    pub(super) time: String,
}

impl Recording {
    /// `None` if the flags name no trace.
    pub(crate) fn read(flags: &trace::Flags) -> Result<Option<Self>, Failure> {
        let Some(mut reader) = Reader::open(flags)? else { return Ok(None) };
        let (mut nanos, mut offset) = (Vec::new(), None);
        while let Some(time) = reader.next_row()? {
            nanos.push(time.unix_nanos);
            offset.get_or_insert(time.utc_offset_seconds);
        }
        let Some(arrivals) = Arrivals::new(nanos) else {
            return Err(Failure::NoTimePasses { place: format!("{}, {}", reader.file, reader.time_column) });
        };
        let reading = Reading {
            time_column: reader.time_column.label(),
            times: reader.time_reading(),
            title_rows: reader.title_rows(),
        };
        let offset =
            offset.filter(|_| reader.has_dates()).and_then(|offset| Offset::from_seconds(offset).ok());
        Ok(Some(Self { arrivals, reading, offset }))
    }

    /// Mean arrivals per second.
    pub(crate) fn rate(&self) -> f64 {
        self.arrivals.rate()
    }

    /// Replays the trace through the consumers of `workload`, in constant time unless its cv was stated.
    pub(crate) fn analyse(&self, workload: &Workload, cv_is_stated: bool) -> Result<Report, Failure> {
        Report::new(self, workload, cv_is_stated)
    }

    pub(super) fn moment(&self, elapsed: Duration) -> Moment {
        let nanos = i128::from(self.arrivals.origin_nanos()) + elapsed.as_nanos() as i128;
        let time = match self.offset.zip(Timestamp::from_nanosecond(nanos).ok()) {
            Some((offset, instant)) => offset.to_datetime(instant).strftime("%F %T").to_string(),
            None => format!("start + {}", format_duration(elapsed)),
        };
        Moment { seconds: elapsed.as_secs_f64(), time }
    }
}
