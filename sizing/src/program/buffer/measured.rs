//! Reads `--service-times`: one time to a line, with or without a heading.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::time::Duration;

use mq_sizing::ServiceTimes;
use mq_sizing::units::parse_duration;

use crate::program::failure::Failure;
use crate::program::input;

const MAX_LINES: usize = 10_000_000;
const MAX_LINE_BYTES: u64 = 1024;

/// `unit` is that of bare numbers. Without it, the heading must name one.
pub(crate) fn read(path: &Path, unit: Option<Duration>) -> Result<ServiceTimes, Failure> {
    let name = input::name(path);
    let times = input::open(path).map_err(|error| unreadable(&name, &error));
    times
        .and_then(|file| parse(&name, file.bytes, unit))
        .map_err(|cause| Failure::Flag { flag: "--service-times", cause })
}

fn unreadable(name: &str, error: &io::Error) -> String {
    format!("{name}: cannot read it: {error}; check the path")
}

pub(crate) fn parse(name: &str, file: impl Read, unit: Option<Duration>) -> Result<ServiceTimes, String> {
    let (mut reader, mut line) = (BufReader::new(input::text(file)), Vec::new());
    let mut column = Column { unit, has_heading: false, times: Vec::new() };
    for number in 1.. {
        line.clear();
        let read = (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
        let taken = match read.map_err(|error| unreadable(name, &error))? {
            0 => break,
            _ if number > MAX_LINES => Err("there are over ten million lines; give a sample of them".into()),
            _ if line.trim_ascii().contains(&b'\r') && !line.contains(&0) => {
                Err("lines end in a lone carriage return; save the file with LF or CRLF".into())
            }
            length if length as u64 == MAX_LINE_BYTES || line.contains(&0) => {
                Err("this is not a line of text; give plain text with one time to a line".into())
            }
            _ => column.take(String::from_utf8_lossy(&line).trim()),
        };
        taken.map_err(|cause| format!("{name}:{number}: {cause}"))?;
    }
    ServiceTimes::new(column.times).map_err(|error| format!("{name}: {error}"))
}

struct Column {
    unit: Option<Duration>,
    has_heading: bool,
    times: Vec<Duration>,
}

impl Column {
    fn take(&mut self, line: &str) -> Result<(), String> {
        let cell = line.trim_matches('"');
        let is_words = cell.starts_with(|first: char| !first.is_ascii_digit() && !"+-.,".contains(first));
        if cell.is_empty() {
            Ok(())
        } else if cell.contains([';', '\t']) || is_words && cell.contains(',') {
            Err("there are several columns; keep only the one with the service times".into())
        } else if may_be_grouped(cell) {
            Err(format!(
                "the comma in {cell} may mark thousands or decimals; write the number with a point, or with no mark"
            ))
        } else if is_words && !self.has_heading && self.times.is_empty() && !is_no_value(cell) {
            self.has_heading = true;
            self.unit = self.unit.or_else(|| unit_in(cell));
            Ok(())
        } else {
            // Below a single heading, a comma that no quotes protect can only be a decimal mark.
            let cell = if self.has_heading && cell == line { cell.replace(',', ".") } else { cell.into() };
            self.times.push(self.time(&cell)?);
            Ok(())
        }
    }

    fn time(&self, cell: &str) -> Result<Duration, String> {
        let Ok(number) = cell.parse::<f64>() else {
            return parse_duration(cell).map_err(|error| error.to_string());
        };
        let unit = self
            .unit
            .ok_or_else(|| format!("{cell} has no unit; give one with --service-unit, such as ms"))?;
        Duration::try_from_secs_f64(number * unit.as_secs_f64())
            .map_err(|_| format!("{cell} is not a usable time; give one of zero or more"))
    }
}

fn may_be_grouped(cell: &str) -> bool {
    let is_group =
        |digits: &str| (1..=3).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
    cell.split_once(',').is_some_and(|(high, low)| {
        is_group(high) && !high.starts_with('0') && is_group(low) && low.len() == 3
    })
}

/// What a program writes where it has no figure, which is no heading.
fn is_no_value(cell: &str) -> bool {
    cell.parse::<f64>().is_ok()
        || ["n/a", "na", "null", "none", "error"].contains(&cell.to_lowercase().as_str())
}

/// The unit that ends a heading such as `service_ms` or `Time (s)`.
fn unit_in(heading: &str) -> Option<Duration> {
    let word = heading.rsplit(|letter: char| !letter.is_alphabetic()).find(|word| !word.is_empty())?;
    parse_unit(&word.to_lowercase()).ok()
}

pub(super) fn parse_unit(text: &str) -> Result<Duration, &'static str> {
    let unit = parse_duration(&format!("1{text}")).ok().filter(|_| text.chars().all(char::is_alphabetic));
    unit.ok_or("not a unit of time; write ns, us, ms or s")
}
