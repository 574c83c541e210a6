//! The report for people: the answer first, then the tables and plots behind it.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use mq_sizing::units::{format_count, format_duration};
use mq_sizing::window::NEARLY_ALL;

use super::recording::Summary;
use super::report::{Hour, Point, Traced};
use super::{Report, terminal};
use crate::program::section::{self, line, section};

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let title = format!("Window for a mean delay of {}", format_duration(self.target_delay));
        let found = self.traced.iter().filter(|traced| traced.answer.meets_target);
        let found = found.flat_map(|traced| self.working("window", &traced.answer.point, &traced.trace));
        section(out, &title, self.requirement().into_iter().chain(found))?;
        if let Some(why) = self.verdict.0 {
            writeln!(out, "  The target cannot be met: {why}.")?;
        }
        self.traced.iter().try_for_each(|traced| self.traced(out, traced))
    }
}

impl Report {
    fn requirement(&self) -> Option<String> {
        let [memory, load, target] =
            [self.delays.memory, self.delays.load, self.target_delay].map(format_duration);
        let working = match self.required_hit_rate? {
            0.0 => format!("0%: a load takes only {load}, so any window meets the target"),
            rate => format!("({load} − {target}) / ({load} − {memory}) = {}", percent(rate, 2)),
        };
        Some(line("required hits", working))
    }

    fn working(&self, term: &str, point: &Point, trace: &Summary) -> [String; 3] {
        let [memory, load, mean] =
            [self.delays.memory, self.delays.load, point.mean_delay].map(format_duration);
        let (hits, misses) = (percent(point.hit_rate, 2), percent(1.0 - point.hit_rate, 2));
        let resident = percent(point.resident_share.unwrap_or_default(), 1);
        [
            line(term, format!("{}, with {hits} hits", window_text(point.window))),
            line("mean delay", format!("{hits} × {memory} + {misses} × {load} = {mean}")),
            line("resident", format!("{resident} of the {} ids, on average", format_count(trace.ids))),
        ]
    }

    fn traced(&self, out: &mut Formatter<'_>, traced: &Traced) -> fmt::Result {
        let mut next =
            |title: &str, lines: Vec<String>| writeln!(out).and_then(|()| section(out, title, lines));
        let Traced { answer, trace, curves, .. } = traced;
        if !answer.meets_target {
            let title = format!(
                "Fallback: the smallest window with {} of the reachable hits",
                percent(NEARLY_ALL, 0)
            );
            next(&title, self.working("fallback", &answer.point, trace).into())?;
        }
        next("Trace", summary(trace))?;
        next("By window", table(&[], traced.windows.iter().map(|point| cells(point).into())))?;
        let marked = if answer.meets_target { "window" } else { "fallback" };
        let title = format!("Hits (●) and resident share (○) against the window; ┊ marks the {marked}");
        next(&title, terminal::overall(curves, answer))?;
        next("Window needed by hour of day", hours(&traced.hours))?;
        next("Against the window, by hour of day; a full bar is 100%", terminal::by_hour(curves))
    }
}

fn summary(trace: &Summary) -> Vec<String> {
    let span = format_duration(Duration::from_secs_f64(trace.span_seconds));
    let mut lines = vec![
        line("rows", format!("{} over {span}", format_count(trace.rows))),
        line("ids", format!("{} in column {:?}", format_count(trace.ids), trace.id_column)),
        line("times", format!("column {:?}, read as {}", trace.time_column, trace.times)),
    ];
    if trace.title_rows > 0 {
        lines.push(line("title rows", format!("{} above the table, passed over", trace.title_rows)));
    }
    lines
}

fn hours(hours: &[Hour]) -> Vec<String> {
    let row = |hour: &Hour| {
        [format!("{:02}", hour.hour), format_count(hour.uses)]
            .into_iter()
            .chain(cells(&hour.answer.point))
            .collect()
    };
    let mut lines = table(&["hour", "uses"], hours.iter().map(row));
    for (line, hour) in lines.iter_mut().skip(1).zip(hours) {
        if !hour.answer.meets_target {
            line.push_str("target cannot be met; fallback shown");
        }
    }
    lines
}

/// Each row ends with the [`cells`] of a point.
fn table(leading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    section::table(&[leading, &["window", "hits", "resident", "mean delay"]].concat(), rows)
}

fn cells(point: &Point) -> [String; 4] {
    let resident = point.resident_share.map_or("-".into(), |share| percent(share, 1));
    [window_text(point.window), percent(point.hit_rate, 1), resident, format_duration(point.mean_delay)]
}

/// Rounded up, because a window just short of a common gap loses all of its hits.
pub(super) fn window_text(window: Duration) -> String {
    let nanos = window.as_nanos();
    let shown = match nanos {
        ..1_000_000 => 1,
        1_000_000..1_000_000_000 => 1_000,
        1_000_000_000..60_000_000_000 => 1_000_000,
        _ => 1_000_000_000,
    };
    format_duration(Duration::from_nanos_u128(nanos.next_multiple_of(shown)))
}

fn percent(share: f64, decimals: usize) -> String {
    format!("{:.decimals$}%", share * 100.0)
}
