//! The plots as an SVG file: the whole trace above, and a small plot for each hour of the day below.

use std::path::Path;

use plotters::style::{BLACK, Color, RGBColor};

use super::curves::{Curve, Curves};
use super::report::{Answer, Point, Traced};
use super::text::window_text;
use crate::program::failure::Failure;
use crate::program::plot::place_of_sample;
use crate::program::plot::svg::{self, Area, COLOURS, Drawn, HEADING_HEIGHT};

const OVERALL_HEIGHT: u32 = 420;
const HOUR_HEIGHT: u32 = 200;
const HOURS_PER_ROW: usize = 4;
const HITS: RGBColor = COLOURS[0];
const RESIDENT: RGBColor = COLOURS[1];
const REQUIRED: RGBColor = RGBColor(150, 150, 150);

pub(super) fn save(path: &Path, traced: &Traced, required_hit_rate: Option<f64>) -> Result<(), Failure> {
    let rows = traced.hours.len().div_ceil(HOURS_PER_ROW);
    svg::save(path, OVERALL_HEIGHT + rows as u32 * HOUR_HEIGHT, |page| {
        let (top, bottom) = page.split_vertically(OVERALL_HEIGHT);
        let (heading, top) = top.split_vertically(HEADING_HEIGHT);
        let key = [("hits", HITS), ("ids in RAM", RESIDENT), ("required hits", REQUIRED), ("window", BLACK)];
        svg::heading(&heading, "Hit rate and memory against the idle window", &key)?;

        let curves = &traced.curves;
        let plot = Plot { curves, required_hit_rate };
        plot.draw(&top, "Whole trace", &curves.overall, &traced.answer)?;
        let cells = bottom.split_evenly((rows, HOURS_PER_ROW));
        for ((hour, (_, curve)), cell) in traced.hours.iter().zip(&curves.hours).zip(&cells) {
            plot.draw(cell, &format!("{:02}:00", hour.hour), curve, &hour.answer)?;
        }
        Ok(())
    })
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
        let Point { window, hit_rate, resident_share, .. } = answer.point;
        let marked = self.curves.place(window).filter(|_| answer.meets_target);
        let required = self.required_hit_rate.map(|rate| (vec![(0.0, rate), (1.0, rate)], REQUIRED.into()));
        let mut lines: Vec<_> = required.into_iter().chain(marked.map(svg::marker)).collect();
        let curves = [(&curve.resident, resident_share, RESIDENT), (&curve.hits, Some(hit_rate), HITS)];
        for (shares, at_window, colour) in curves {
            let samples = shares.iter().enumerate().map(|(sample, &share)| (place_of_sample(sample), share));
            // Hits often jump at the chosen window, and the samples alone would cut that corner.
            let mut points: Vec<_> = samples.chain(marked.zip(at_window)).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            lines.push((points, colour.stroke_width(2)));
        }
        svg::chart(area, &caption, &self.curves.ticks(), lines)
    }
}
