//! An entry point for each reader of users' text. Any bytes must be read or refused, without a panic.

use std::fmt::Display;
use std::io::Cursor;
use std::num::NonZeroU32;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use mq_sizing::replay::Arrivals;
use mq_sizing::window::{Replay, Use};
use mq_sizing::{MAX_CV, units};
use serde::Serialize;

use crate::program::buffer::{measured, sweep};
use crate::program::source::{self, Mistake, Source};
use crate::program::trace::{self, Ids, Reader, TraceError};
use crate::program::{network, shed};

/// A trace in any format, read with and without the flags that settle doubts, and then replayed.
pub fn trace(data: &[u8]) {
    for flags in ["", "--time-column 1 --date-order dmy --decimal-mark comma --time-unit ms"] {
        if let Err(error) = trace_reader(data, flags).and_then(replay) {
            assert_explains(error);
        }
    }
}

pub(super) fn trace_reader(data: &[u8], flags: &str) -> Result<Reader, TraceError> {
    let words = "fuzz --trace - --max-rows 10000".split(' ').chain(flags.split_whitespace());
    let matches = trace::Flags::augment_args(Command::new("fuzz")).get_matches_from(words);
    let flags = trace::Flags::from_arg_matches(&matches).expect("the flags are valid");
    Reader::new("trace".into(), Box::new(Cursor::new(data.to_vec())), &flags)
}

fn replay(mut reader: Reader) -> Result<(), TraceError> {
    let (mut ids, mut nanos, mut uses) = (Ids::new(&reader, None).ok(), Vec::new(), Vec::new());
    while let Some(time) = reader.next_row()? {
        let id = ids.as_mut().map_or(Ok(0), |ids| ids.number(&reader))?;
        nanos.push(time.unix_nanos);
        uses.push(Use::new(id, time.unix_nanos, time.utc_offset_seconds));
    }
    let second = Duration::from_secs(1);
    if let Some((arrivals, replay)) = Arrivals::new(nanos).zip(Replay::new(uses)) {
        assert_eq!((arrivals.count(), arrivals.span()), (replay.gaps().uses(), replay.span()));
        assert!(arrivals.replay(NonZeroU32::MIN, second, || second).peak_messages <= arrivals.count());
        assert!((0.0..=1.0).contains(&replay.residence(second).share()));
    }
    Ok(())
}

/// A file for `--service-times`.
pub fn service_times(data: &[u8]) {
    for unit in [None, Some(Duration::from_millis(1))] {
        match measured::parse("times", data, unit) {
            Ok(times) => assert!(!times.mean().is_zero() && (0.0..=MAX_CV).contains(&times.cv())),
            Err(error) => assert_explains(error),
        }
    }
}

/// A file for `mq-size shed`, planned and printed.
pub fn shed_file(data: &[u8]) {
    report(data, shed::Report::parse);
}

/// A file for `mq-size network`, sized and printed unless a hop could take a second.
pub fn network_file(data: &[u8]) {
    report(data, |text| {
        let (managers, _) = source::parse::<network::schema::File>(text)?.managers();
        if managers.iter().any(|manager| manager.servers > if manager.cv == 1.0 { 1000 } else { 1 }) {
            return Err(Mistake::anywhere("it is slow to size"));
        }
        network::Report::parse(text)
    });
}

fn report<R: Display + Serialize>(data: &[u8], parse: impl Fn(&str) -> Result<R, Mistake>) {
    let source = Source::new("file".into(), data);
    match source.and_then(|source| parse(&source.text).map_err(|mistake| source.locate(mistake))) {
        Ok(report) => assert!(!report.to_string().is_empty() && serde_json::to_string(&report).is_ok()),
        Err(error) => assert_explains(error),
    }
}

/// The value of a flag or a key: a duration, size, bandwidth, percentile or sweep.
pub fn quantity(data: &[u8]) {
    let text = &*String::from_utf8_lossy(data);
    if let Ok(duration) = units::parse_duration(text) {
        assert_eq!(units::parse_duration(&format!("{}ns", duration.as_nanos())), Ok(duration));
    }
    if let Ok(bytes) = units::parse_bytes(text) {
        assert_eq!(units::parse_bytes(&format!("{bytes}B")), Ok(bytes));
    }
    assert!(units::parse_bandwidth(text).ok().is_none_or(f64::is_finite));
    assert!(units::parse_percentile(text).ok().is_none_or(|share| share > 0.0 && share < 1.0));
    assert!(sweep::parse_range(text).ok().is_none_or(|range| (1..=1000).contains(&range.values.len())));
}

fn assert_explains(error: impl Display) {
    assert!(error.to_string().contains(": "), "no place and cause in: {error}");
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIECES: &str =
        "\0|\"|'|\r|\n|\t| |,|;|.|:|-|#|0|9|e308|e-308|99999999999999999999|é|下午|{|}|[|]|=|..|d|inf";

    /// `MUTATIONS` multiplies the rounds, for a longer run.
    fn mutate(read: fn(&[u8]), rounds: usize, samples: &[&[u8]]) {
        let factor = std::env::var("MUTATIONS").map_or(1, |factor| factor.parse().unwrap());
        let (mut random, pieces) = (fastrand::Rng::with_seed(1), PIECES.split('|').collect::<Vec<_>>());
        for sample in samples.iter().cycle().take(rounds * factor) {
            let mut data = sample.to_vec();
            for _ in 0..random.usize(..4) {
                let at = random.usize(..=data.len());
                let end = data.len().min(at + random.usize(..3));
                match random.u8(..8) {
                    0 => data.insert(at, random.u8(..)),
                    1 => drop(data.drain(at..end)),
                    _ => drop(data.splice(at..end, random.choice(&pieces).unwrap().bytes())),
                }
            }
            let outcome = std::panic::catch_unwind(|| read(&data));
            assert!(outcome.is_ok(), "{}", data.escape_ascii());
        }
    }

    #[test]
    fn a_damaged_trace_is_read_or_refused() {
        let samples: [&[u8]; _] = [
            b"bus_id,time\n7,2017-03-16T08:00:31-05:00\n\"8\",2017-03-16T08:00:01-05:00\n",
            b"Buses\nDatum;Uhrzeit;id\n16.03.2017;8:00:01,5 PM;a\n17.03.2017;9:00:02,0 AM;b\n",
            b"1489651201.5 7\n1489651231.5 8\n",
            b"time\tid\n(ms)\t-\n1,000.5\ta\n2,000.25\tb\n",
            b"{\"at\": {\"t\": 1489651201}, \"id\": \"a\"}\n{\"at\": {\"t\": 1489651202}, \"id\": 1}\n",
            include_bytes!("../../tests/program/files/arrivals.xlsx"),
        ];
        mutate(trace, 300, &samples);
    }

    #[test]
    fn damaged_service_times_are_read_or_refused() {
        mutate(service_times, 2000, &[b"500us\n1.5ms\n4ms\n", b"Time (ms)\r\n4\r\n0,5\r\n\"1.5\""]);
    }

    #[test]
    fn a_damaged_network_is_planned_or_refused() {
        let samples: [&[u8]; _] = [
            include_bytes!("../../../examples/networks/toll.toml"),
            include_bytes!("../../../examples/networks/split.toml"),
            include_bytes!("../../../examples/networks/accuracy.toml"),
            include_bytes!("../../../examples/networks/join.toml"),
        ];
        mutate(shed_file, 400, &samples);
        mutate(network_file, 200, &[include_bytes!("../../../examples/managers/toll.toml")]);
    }

    #[test]
    fn a_damaged_quantity_is_read_or_refused() {
        let samples = ["1h30.5m", "1.5 GiB", "2Mbit/s", "p99.9", "rate=100..900:100", "outage=5m,1h"];
        mutate(quantity, 3000, &samples.map(str::as_bytes));
    }
}
