//! The plots in characters. They use no colour, so that they survive a pipe.

use mq_sizing::units::format_duration;

use super::curves::{Curves, SAMPLES};
use super::report::Answer;

const ROWS: usize = 10;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The plots by hour stand side by side, so each takes every other sample.
const NARROW: usize = SAMPLES.div_ceil(2);

pub(super) fn overall(curves: &Curves, answer: &Answer) -> Vec<String> {
    let mut grid = [[' '; SAMPLES]; ROWS + 1];
    if let Some(place) = curves.place(answer.point.window) {
        // Rounded up, to a column that has at least the window's hits.
        let column = ((place * (SAMPLES - 1) as f64).ceil() as usize).min(SAMPLES - 1);
        grid.iter_mut().for_each(|row| row[column] = '┊');
    }
    for (column, (&hits, &resident)) in curves.overall.hits.iter().zip(&curves.overall.resident).enumerate() {
        let (hits, resident) = (step(hits, ROWS), step(resident, ROWS));
        grid[resident][column] = '○';
        grid[hits][column] = if hits == resident { '◉' } else { '●' };
    }
    let rows = grid.iter().enumerate().rev();
    let rows = rows.map(|(row, marks)| format!("{:>3}% ┤{}", row * 100 / ROWS, String::from_iter(marks)));
    let [line, labels] = axis(curves, SAMPLES);
    rows.chain([format!("     └{line}"), format!("      {labels}")]).collect()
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
    let [line, labels] = axis(curves, NARROW);
    let foot = [row("", '└', &line, &line), format!("      {labels:<0$}{labels}", NARROW + 5)];
    [row("hour", ' ', "hits", "resident")].into_iter().chain(hours).chain(foot).collect()
}

/// A line with ticks, and the labels that fit below it.
fn axis(curves: &Curves, width: usize) -> [String; 2] {
    let (mut line, mut labels) = (vec!['─'; width], String::new());
    for (place, window) in curves.ticks() {
        let column = step(place, width - 1);
        if labels.is_empty() || labels.len() < column {
            line[column] = '┬';
            labels = format!("{labels:<column$}{}", format_duration(window));
        }
    }
    [String::from_iter(line), labels]
}

/// The nearest of 0 to `last` for a share from 0 to 1.
fn step(share: f64, last: usize) -> usize {
    ((share * last as f64).round() as usize).min(last)
}
