//! Contests as bars, each scaled to its own longest.

use std::path::Path;

use plotters::prelude::*;

use super::report::rounded;
use super::server::Broker;
use super::trial::{Figures, Standing};
use crate::Result;

const WIDTH: u32 = 900;
const ROW: i32 = 22;
const LEFT: i32 = 400;
const LONGEST: f64 = 400.0;
const OURS: RGBColor = RGBColor(0, 114, 178);
const THEIRS: RGBColor = RGBColor(170, 170, 170);

pub(super) fn save(
    path: &Path,
    title: &str,
    standings: &[&Standing],
    figure: fn(&Figures) -> f64,
) -> Result<()> {
    let rows = 2 + standings.iter().map(|standing| standing.figures.len() + 2).sum::<usize>();
    let page = SVGBackend::new(path, (WIDTH, rows as u32 * ROW as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let write = |text: &str, place, size| page.draw(&Text::new(text.to_owned(), place, ("sans-serif", size)));
    write(title, (16, 12), 24)?;
    let mut y = ROW;
    for Standing { contest, figures } in standings {
        y += 3 * ROW / 2;
        write(contest.title, (16, y), 20)?;
        let longest = figures.iter().map(figure).fold(1.0, f64::max);
        for (side, figure) in contest.sides.iter().zip(figures.iter().map(figure)) {
            y += ROW;
            let end = LEFT + (figure / longest * LONGEST).ceil() as i32;
            let colour = if side.broker == Broker::WeirMq { OURS } else { THEIRS };
            write(&format!("{}, {} ({})", side.broker.name(), side.way(), side.receipt()), (32, y + 2), 17)?;
            page.draw(&Rectangle::new([(LEFT, y), (end, y + ROW - 6)], colour.filled()))?;
            write(&rounded(figure), (end + 8, y + 2), 17)?;
        }
        y += ROW / 2;
    }
    Ok(page.present()?)
}
