//! The results as Markdown, and their place in the manual.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use mq_sizing::units::format_count;

use super::alone::Finding;
use super::load::LEAD;
use super::trial::Standing;
use crate::Result;

const BEGIN: &str = "<!-- tests/compare writes from here -->\n";
const END: &str = "<!-- to here -->\n";

pub(super) const STANDINGS: &str = "| Work | Broker | Receipt | Window | msg/s | p99, µs | CPU, µs | Lead | Target |\n\
                                    |---|---|---|--:|--:|--:|--:|--:|--:|\n";
pub(super) const FINDINGS: &str = "\n| WeirMQ by itself | Measured | Target |\n|---|--:|--:|\n";

/// To three digits, which is more than the machine repeats.
pub(super) fn rounded(figure: f64) -> String {
    let step = 10f64.powf((figure.log10().floor() - 2.0).max(0.0));
    format_count(((figure / step).round() * step) as u64)
}

fn verdict(target: String, is_met: bool) -> String {
    if is_met { target } else { format!("{target}, **missed**") }
}

pub(super) fn standing(standing: &Standing) -> String {
    let (mut text, contest) = (String::new(), &standing.contest);
    for (place, (side, figures)) in contest.sides.iter().zip(&standing.figures).enumerate() {
        let is_peer = side.broker != contest.sides[0].broker;
        let cells = [
            if place == 0 { contest.title.to_owned() } else { String::new() },
            format!("{}, {}", side.broker.name(), side.way()),
            side.receipt().to_owned(),
            format_count(contest.work.window * if side.protocol.has_receipts() { 1 } else { LEAD }),
            rounded(figures.rate),
            rounded(figures.p99_micros),
            figures.cpu_micros.map_or(String::new(), |micros| format!("{micros:.2}")),
            if is_peer { format!("{:.2}×", standing.lead_over(place)) } else { String::new() },
            side.target
                .map_or(String::new(), |target| verdict(format!("{target}×"), !standing.misses(place))),
        ];
        let _ = writeln!(text, "| {} |", cells.join(" | "));
    }
    text
}

pub(super) fn finding(Finding { what, measured, target, is_met }: &Finding) -> String {
    format!("| {what} | {measured} | {} |\n", verdict(target.clone(), *is_met))
}

/// The page's text before and after the results.
pub(super) fn frame(page: &Path) -> Result<[String; 2]> {
    let text = fs::read_to_string(page).map_err(|error| format!("{}: {error}", page.display()))?;
    let parts = text.split_once(BEGIN).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) =
        parts.ok_or_else(|| format!("{} lacks the lines {BEGIN:?} and {END:?}", page.display()))?;
    Ok([format!("{before}{BEGIN}"), format!("{END}{after}")])
}
