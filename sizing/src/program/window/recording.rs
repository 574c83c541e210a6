use mq_sizing::window::{Replay, Use};
use serde::Serialize;

use crate::program::failure::Failure;
use crate::program::trace::{Ids, Reader};

/// How a trace was understood. Its fields are the JSON object `trace`.
#[derive(Serialize)]
pub(super) struct Summary {
    pub(super) rows: u64,
    pub(super) ids: u64,
    pub(super) span_seconds: f64,
    pub(super) time_column: String,
    pub(super) id_column: String,
    pub(super) times: String,
    pub(super) title_rows: usize,
}

pub(super) fn read(mut reader: Reader, id_column: Option<&str>) -> Result<(Replay, Summary), Failure> {
    let mut ids = Ids::new(&reader, id_column)?;
    let mut uses = Vec::new();
    while let Some(time) = reader.next_row()? {
        uses.push(Use::new(ids.number(&reader)?, time.unix_nanos, time.utc_offset_seconds));
    }
    let Some(replay) = Replay::new(uses) else {
        return Err(Failure::NoTimePasses { place: format!("{}, {}", reader.file, reader.time_column) });
    };
    let summary = Summary {
        rows: replay.gaps().uses(),
        ids: replay.objects(),
        span_seconds: replay.span().as_secs_f64(),
        time_column: reader.time_column.label(),
        id_column: ids.column.label(),
        times: reader.time_reading(),
        title_rows: reader.title_rows(),
    };
    Ok((replay, summary))
}
