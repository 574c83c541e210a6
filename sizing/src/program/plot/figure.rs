//! A plot with a scale of its own on each axis, which can be drawn in characters or as SVG.

use std::path::Path;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::svg::{self, Area, COLOURS, Drawn, FONT, GRID, HEADING_HEIGHT};
use super::terminal::{axis, step};
use super::{SAMPLES, Tick};
use crate::program::failure::Failure;

/// Halves, thirds, quarters and sixths each fall on a row.
const ROWS: usize = 12;
const MARKS: [char; 2] = ['●', '·'];
const HEIGHT: u32 = 360;

pub(crate) struct Figure {
    pub(crate) title: String,
    pub(crate) across: Vec<Tick>,
    pub(crate) up: Vec<Tick>,
    /// The subject, and something to hold it against.
    pub(crate) curves: [Curve; 2],
}

pub(crate) struct Curve {
    pub(crate) label: String,
    /// Places across and up. Those outside 0 to 1 are not drawn.
    pub(crate) points: Vec<(f64, f64)>,
}

impl Curve {
    fn visible(&self) -> impl Iterator<Item = (f64, f64)> {
        self.points.iter().copied().filter(|(x, y)| (0.0..=1.0).contains(x) && (0.0..=1.0).contains(y))
    }
}

impl Figure {
    /// The plot in characters, with its key below.
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut grid = [[' '; SAMPLES]; ROWS + 1];
        for (curve, mark) in self.curves.iter().zip(MARKS).rev() {
            curve.visible().for_each(|(x, y)| grid[step(y, ROWS)][step(x, SAMPLES - 1)] = mark);
        }
        let width = self.up.iter().map(|(_, label)| label.len()).max().unwrap_or(0);
        let rows = grid.iter().enumerate().rev().map(|(row, marks)| {
            let tick = self.up.iter().find(|(place, _)| step(*place, ROWS) == row);
            let (label, edge) = tick.map_or(("", '│'), |(_, label)| (label, '┤'));
            format!("{label:>width$} {edge}{}", String::from_iter(marks))
        });
        let [line, labels] = axis(&self.across, SAMPLES);
        let key = self.curves.iter().zip(MARKS).map(|(curve, mark)| format!("{mark} {}   ", curve.label));
        let foot = [format!("└{line}"), format!(" {labels}"), format!(" {}", String::from_iter(key))];
        rows.chain(foot.map(|line| format!("{:width$} {line}", ""))).collect()
    }

    fn draw(&self, area: &Area<'_>) -> Drawn {
        let (heading, area) = area.split_vertically(HEADING_HEIGHT);
        let key: Vec<_> = self.curves.iter().map(|curve| curve.label.as_str()).zip(COLOURS).collect();
        svg::heading(&heading, &self.title, &key)?;

        let mut builder = ChartBuilder::on(&area);
        builder.margin(10).margin_left(110).margin_right(50).margin_bottom(36);
        let mut chart = builder.build_cartesian_2d(0.0..1.0, 0.0..1.0)?;
        let style = |across, up| TextStyle::from((FONT, 14)).pos(Pos::new(across, up));
        let across = self.across.iter().map(|(x, label)| {
            ([(*x, 0.0), (*x, 1.0)], Text::new(label.clone(), (0, 7), style(HPos::Center, VPos::Top)))
        });
        let up = self.up.iter().map(|(y, label)| {
            ([(0.0, *y), (1.0, *y)], Text::new(label.clone(), (-7, 0), style(HPos::Right, VPos::Center)))
        });
        for (rule, label) in across.chain(up) {
            chart.draw_series(LineSeries::new(rule, GRID))?;
            chart.plotting_area().draw(&(EmptyElement::at(rule[0]) + label))?;
        }
        self.curves.iter().zip(COLOURS).try_for_each(|(curve, colour)| {
            chart.draw_series(LineSeries::new(curve.visible(), colour.stroke_width(2))).map(drop)
        })
    }
}

/// Draws the figures one below another.
pub(crate) fn save(path: &Path, figures: &[Figure]) -> Result<(), Failure> {
    svg::save(path, HEIGHT * figures.len() as u32, |page| {
        let cells = page.split_evenly((figures.len(), 1));
        figures.iter().zip(&cells).try_for_each(|(figure, cell)| figure.draw(cell))
    })
}
