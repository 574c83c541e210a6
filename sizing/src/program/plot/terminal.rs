//! Plots in characters. They use no colour, so that they survive a pipe.

use super::{SAMPLES, Tick};

const ROWS: usize = 10;

/// Each curve is a mark and its samples. `◉` stands where curves meet, and `┊` at the `marked` place.
pub(crate) fn chart(curves: &[(char, &[f64])], marked: Option<f64>, ticks: &[Tick]) -> Vec<String> {
    let mut grid = [[' '; SAMPLES]; ROWS + 1];
    if let Some(place) = marked {
        // Rounded up, to a column by which the marked place has been reached.
        let column = ((place * (SAMPLES - 1) as f64).ceil() as usize).min(SAMPLES - 1);
        grid.iter_mut().for_each(|row| row[column] = '┊');
    }
    for &(mark, shares) in curves {
        for (column, &share) in shares.iter().enumerate() {
            let cell = &mut grid[step(share, ROWS)][column];
            *cell = if matches!(cell, ' ' | '┊') { mark } else { '◉' };
        }
    }
    let rows = grid.iter().enumerate().rev();
    let rows = rows.map(|(row, marks)| format!("{:>3}% ┤{}", row * 100 / ROWS, String::from_iter(marks)));
    let [line, labels] = axis(ticks, SAMPLES);
    rows.chain([format!("     └{line}"), format!("      {labels}")]).collect()
}

/// A line with ticks, and the labels that fit below it.
pub(crate) fn axis(ticks: &[Tick], width: usize) -> [String; 2] {
    let (mut line, mut labels) = (vec!['─'; width], String::new());
    for (place, label) in ticks {
        let column = step(*place, width - 1);
        if labels.is_empty() || labels.len() < column {
            line[column] = '┬';
            labels = format!("{labels:<column$}{label}");
        }
    }
    [String::from_iter(line), labels]
}

/// The nearest of 0 to `last` for a share from 0 to 1.
pub(crate) fn step(share: f64, last: usize) -> usize {
    ((share * last as f64).round() as usize).min(last)
}
