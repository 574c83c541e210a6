//! The plots as an SVG file: the whole trace above, and a small plot for each hour of the day below.

use std::path::Path;
use std::{fs, io};

use mq_sizing::units::format_duration;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::curves::{Curve, Curves, place_of_sample};
use super::report::{Answer, Point, Traced};
use super::text::window_text;
use crate::failure::Failure;

const WIDTH: u32 = 1100;
const OVERALL_HEIGHT: u32 = 420;
const HOUR_HEIGHT: u32 = 200;
const HOURS_PER_ROW: usize = 4;
const FONT: &str = "sans-serif";
// Blue and orange stay apart in every common kind of colour blindness.
const HITS: RGBColor = RGBColor(0, 114, 178);
const RESIDENT: RGBColor = RGBColor(213, 94, 0);
const REQUIRED: RGBColor = RGBColor(150, 150, 150);
const GRID: RGBColor = RGBColor(230, 230, 230);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

pub(super) fn save(path: &Path, traced: &Traced, required_hit_rate: Option<f64>) -> Result<(), Failure> {
    let mut svg = String::new();
    let drawn = draw(&mut svg, traced, required_hit_rate).map_err(io::Error::other);
    drawn.and_then(|()| fs::write(path, svg)).map_err(|error| Failure::Plot { path: path.into(), error })
}

fn draw(svg: &mut String, traced: &Traced, required_hit_rate: Option<f64>) -> Drawn {
    let rows = traced.hours.len().div_ceil(HOURS_PER_ROW);
    let size = (WIDTH, OVERALL_HEIGHT + rows as u32 * HOUR_HEIGHT);
    let page = SVGBackend::with_string(svg, size).into_drawing_area();
    page.fill(&WHITE)?;
    let (top, bottom) = page.split_vertically(OVERALL_HEIGHT);
    let (key, top) = top.split_vertically(70);
    heading(&key)?;

    let curves = &traced.curves;
    let plot = Plot { curves, required_hit_rate };
    plot.draw(&top, "Whole trace", &curves.overall, &traced.answer)?;
    let cells = bottom.split_evenly((rows, HOURS_PER_ROW));
    for ((hour, (_, curve)), cell) in traced.hours.iter().zip(&curves.hours).zip(&cells) {
        plot.draw(cell, &format!("{:02}:00", hour.hour), curve, &hour.answer)?;
    }
    page.present()
}

fn heading(area: &Area<'_>) -> Drawn {
    area.draw(&Text::new("Hit rate and memory against the idle window", (56, 14), (FONT, 26)))?;
    let entries = [("hits", HITS), ("ids in RAM", RESIDENT), ("required hits", REQUIRED), ("window", BLACK)];
    for ((label, colour), x) in entries.into_iter().zip((56..).step_by(160)) {
        area.draw(&PathElement::new([(x, 56), (x + 24, 56)], colour.stroke_width(2)))?;
        area.draw(&Text::new(label, (x + 32, 50), (FONT, 17)))?;
    }
    Ok(())
}

/// What all the plots share.
struct Plot<'a> {
    curves: &'a Curves,
    required_hit_rate: Option<f64>,
}

impl Plot<'_> {
    fn draw(&self, area: &Area<'_>, title: &str, curve: &Curve, answer: &Answer) -> Drawn {
        let caption = match answer.meets_target {
            true => format!("{title}, window {}", window_text(answer.point.window)),
            false => format!("{title}, target cannot be met"),
        };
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
        for (place, window) in self.curves.ticks() {
            chart.draw_series(LineSeries::new([(place, 0.0), (place, 1.0)], GRID))?;
            let (x, _) = chart.backend_coord(&(place, 0.0));
            if x >= free_from {
                let label = Text::new(format_duration(window), (0, 7), &below);
                chart.plotting_area().draw(&(EmptyElement::at((place, 0.0)) + label))?;
                free_from = x + 32;
            }
        }
        if let Some(rate) = self.required_hit_rate {
            chart.draw_series(LineSeries::new([(0.0, rate), (1.0, rate)], REQUIRED))?;
        }
        let Point { window, hit_rate, resident_share, .. } = answer.point;
        let marked = self.curves.place(window).filter(|_| answer.meets_target);
        if let Some(place) = marked {
            chart.draw_series(LineSeries::new([(place, 0.0), (place, 1.0)], BLACK))?;
        }
        let lines = [(&curve.resident, resident_share, RESIDENT), (&curve.hits, Some(hit_rate), HITS)];
        for (shares, at_window, colour) in lines {
            let samples = shares.iter().enumerate().map(|(sample, &share)| (place_of_sample(sample), share));
            // Hits often jump at the chosen window, and the samples alone would cut that corner.
            let mut points: Vec<_> = samples.chain(marked.zip(at_window)).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
        }
        Ok(())
    }
}
