//! Plots as an SVG file.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::builder::{PathBufValueParser, TypedValueParser};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::Tick;
use crate::program::failure::Failure;

const WIDTH: u32 = 1100;
pub(crate) const HEADING_HEIGHT: u32 = 70;
pub(super) const FONT: &str = "sans-serif";
/// These stay apart in every common kind of colour blindness, the first two best.
pub(crate) const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
];
pub(super) const GRID: RGBColor = RGBColor(230, 230, 230);

pub(crate) type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub(crate) type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;
/// `(place, share)` points, and how to join them.
pub(crate) type Line = (Vec<(f64, f64)>, ShapeStyle);

/// Reads the value of `--plot`. It also keeps a slip of the hand from overwriting the command's input.
pub(crate) fn path_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
        is_svg.then_some(path).ok_or("plots are drawn as SVG; give a name that ends in .svg")
    })
}

pub(crate) fn save(path: &Path, height: u32, draw: impl FnOnce(&Area<'_>) -> Drawn) -> Result<(), Failure> {
    let mut svg = String::new();
    let drawn = {
        let page = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        page.fill(&WHITE).and_then(|()| draw(&page)).and_then(|()| page.present()).map_err(io::Error::other)
    };
    drawn.and_then(|()| fs::write(path, svg)).map_err(|error| Failure::Write {
        flag: "--plot",
        path: path.into(),
        error,
    })
}

/// A title, and below it the key to the colours.
pub(crate) fn heading(area: &Area<'_>, title: &str, key: &[(&str, RGBColor)]) -> Drawn {
    area.draw(&Text::new(title, (56, 14), (FONT, 26)))?;
    for (&(label, colour), x) in key.iter().zip((56..).step_by(160)) {
        area.draw(&PathElement::new([(x, 56), (x + 24, 56)], colour.stroke_width(2)))?;
        area.draw(&Text::new(label, (x + 32, 50), (FONT, 17)))?;
    }
    Ok(())
}

/// A black line from bottom to top.
pub(crate) fn marker(place: f64) -> Line {
    (vec![(place, 0.0), (place, 1.0)], BLACK.into())
}

pub(crate) fn chart(area: &Area<'_>, caption: &str, ticks: &[Tick], lines: Vec<Line>) -> Drawn {
    let mut chart = ChartBuilder::on(area)
        .caption(caption, (FONT, 17))
        .margin(10)
        .margin_right(20)
        .x_label_area_size(20)
        .y_label_area_size(46)
        .build_cartesian_2d(0.0..1.0, 0.0..1.0)?;
    chart
        .configure_mesh()
        .x_labels(0)
        .y_labels(6)
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style((FONT, 14))
        .y_label_formatter(&|share| format!("{:.0}%", share * 100.0))
        .draw()?;

    // The library's own logarithmic axis would put its ticks at 1m40s and 16m40s.
    let below = TextStyle::from((FONT, 14)).pos(Pos::new(HPos::Center, VPos::Top));
    let mut free_from = i32::MIN;
    for &(place, ref label) in ticks {
        chart.draw_series(LineSeries::new([(place, 0.0), (place, 1.0)], GRID))?;
        let (x, _) = chart.backend_coord(&(place, 0.0));
        if x >= free_from {
            let label = Text::new(label.clone(), (0, 7), &below);
            chart.plotting_area().draw(&(EmptyElement::at((place, 0.0)) + label))?;
            free_from = x + 32;
        }
    }
    lines
        .into_iter()
        .try_for_each(|(points, style)| chart.draw_series(LineSeries::new(points, style)).map(drop))
}
