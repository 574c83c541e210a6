//! The plots in characters: the whole trace, and a bar for each hour of the day.

use super::curves::Curves;
use super::report::Answer;
use crate::program::plot::SAMPLES;
use crate::program::plot::terminal::{axis, chart, step};

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The plots by hour stand side by side, so each takes every other sample.
const NARROW: usize = SAMPLES.div_ceil(2);

pub(super) fn overall(curves: &Curves, answer: &Answer) -> Vec<String> {
    let lines = [('○', &curves.overall.resident[..]), ('●', &curves.overall.hits[..])];
    chart(&lines, curves.place(answer.point.window), &curves.ticks())
}

pub(super) fn by_hour(curves: &Curves) -> Vec<String> {
    let bars =
        |shares: &[f64]| shares.iter().step_by(2).map(|&share| BARS[step(share, 8)]).collect::<String>();
    let row = |first: &str, edge: char, left: &str, right: &str| {
        format!("{first:<5}{edge}{left:<NARROW$}    {edge}{right}")
    };
    let hours = curves.hours.iter();
    let hours = hours
        .map(|(hour, curve)| row(&format!("{hour:02}"), '│', &bars(&curve.hits), &bars(&curve.resident)));
    let [line, labels] = axis(&curves.ticks(), NARROW);
    let foot = [row("", '└', &line, &line), format!("      {labels:<0$}{labels}", NARROW + 5)];
    [row("hour", ' ', "hits", "resident")].into_iter().chain(hours).chain(foot).collect()
}
