//! A manager's sessions taken together, as `mq sessions` and `mq status` show them.

use std::fmt;
use std::time::Duration;

use mq_client::status::{Books, SessionsStatus, WindowStatus};
use mq_sizing::units::{format_bytes, format_count, format_duration};

use crate::output::{printable, tally};

type Fate = (&'static str, fn(&Books) -> u64);

/// Shown only where they are not 0.
pub(super) const RARE_FATES: [Fate; 6] = [
    ("expired", |books| books.expired),
    ("shed", |books| books.shed),
    ("dead-lettered", |books| books.dead_lettered),
    ("moved", |books| books.moved),
    ("purged", |books| books.purged),
    ("lost", |books| books.lost),
];

pub(crate) struct Totals<'a>(pub(crate) &'a SessionsStatus);

impl fmt::Display for Totals<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(all) = self;
        let states =
            tally([("ready", all.ready), ("inactive", all.inactive), ("connected", all.connected)], []);
        let events =
            tally([("evictions", all.evictions), ("restores", all.restores)], [("expired", all.expired)]);
        let (count, memory) = (format_count(all.count), format_bytes(all.memory_bytes));
        writeln!(f, "sessions: {count} ({states}), memory {memory}; {events}")?;
        writeln!(f, "their messages: {}", books_line(&all.books))?;
        if !all.books.balance() {
            writeln!(f, "ALARM the books of the sessions do not balance")?;
        }
        write_window(f, &all.window)
    }
}

fn write_window(f: &mut fmt::Formatter<'_>, window: &WindowStatus) -> fmt::Result {
    let percent = |rate: f64| format!("{:.2}%", rate * 100.0);
    write!(f, "idle window: {}", window.seconds.map_or("unlimited".into(), seconds))?;
    if let Some(rate) = window.hit_rate {
        write!(f, ", {} hits", percent(rate))?;
    }
    for (delay, place) in [(window.memory_delay_seconds, "RAM"), (window.load_delay_seconds, "disk")] {
        if let Some(delay) = delay {
            write!(f, ", {} from {place}", seconds(delay))?;
        }
    }
    let Some(target) = window.target_delay_seconds else { return Ok(()) };
    write!(f, "; target {}", seconds(target))?;
    if let Some(rate) = window.required_hit_rate {
        write!(f, " needs {} hits", percent(rate))?;
    }
    write!(f, ": {}", printable(&window.outlook))
}

pub(super) fn books_line(books: &Books) -> String {
    let usual = [("accepted", books.accepted), ("acked", books.acked), ("depth", books.depth)];
    tally(usual, RARE_FATES.map(|(name, count)| (name, count(books))))
}

/// The number comes from the broker, and may be no duration at all.
pub(super) fn seconds(seconds: f64) -> String {
    Duration::try_from_secs_f64(seconds).map_or("?".into(), format_duration)
}
