//! The road map and the loss-tolerance graphs, sampled once for both kinds of plot.

use std::path::Path;

use mq_sizing::shed::{Plan, RoadMap, ShedError};
use plotters::style::{BLACK, Color};

use super::model::Model;
use crate::program::failure::Failure;
use crate::program::plot::svg::{self, COLOURS, HEADING_HEIGHT};
use crate::program::plot::{SAMPLES, Tick, place_of_sample, terminal};
use crate::program::section::rough_number;

const MARKS: [char; COLOURS.len()] = ['●', '○', '■', '□', '▲'];
const CHART_HEIGHT: u32 = 350;
/// What fits between two entries of the SVG's key.
const KEY_CHARACTERS: usize = 16;

/// A curve in each chart for each of the first few outputs that can be shed.
pub(super) struct Charts {
    names: Vec<String>,
    left_out: usize,
    charts: [Chart; 2],
}

struct Chart {
    title: &'static str,
    ticks: Vec<Tick>,
    marked: Option<f64>,
    curves: Vec<Curve>,
}

struct Curve {
    samples: Vec<f64>,
    /// The samples alone would cut these.
    corners: Vec<(f64, f64)>,
}

impl Charts {
    pub(super) fn new(
        model: &Model,
        road_map: &RoadMap<'_>,
        entries: &[Plan],
        plan: &Plan,
    ) -> Result<Self, ShedError> {
        let (load, last) = (model.network.load(), entries.last().unwrap_or(plan));
        let mut outputs: Vec<_> =
            model.outputs.iter().filter(|(node, _)| last.delivered(*node) < 1.0).collect();
        let left_out = outputs.len().saturating_sub(MARKS.len());
        outputs.truncate(MARKS.len());

        let place = |plan: &Plan| if last.saved() > 0.0 { plan.saved() / last.saved() } else { 0.0 };
        let samples = (0..SAMPLES).map(|sample| road_map.plan(load - last.saved() * place_of_sample(sample)));
        let samples = samples.collect::<Result<Vec<_>, _>>()?;
        let deliveries = outputs.iter().map(|&&(node, _)| Curve {
            samples: samples.iter().map(|plan| plan.delivered(node)).collect(),
            corners: entries.iter().map(|plan| (place(plan), plan.delivered(node))).collect(),
        });
        let tolerances = outputs.iter().map(|(_, demand)| Curve {
            samples: (0..SAMPLES).map(|sample| demand.tolerance.utility(place_of_sample(sample))).collect(),
            corners: demand.tolerance.knees().into(),
        });
        let charts = [
            Chart {
                title: "Road map: share delivered against servers saved",
                ticks: quarters(|place| rough_number(place * last.saved())),
                marked: Some(place(plan)),
                curves: deliveries.collect(),
            },
            Chart {
                title: "Loss tolerance: utility against share delivered",
                ticks: quarters(|place| format!("{}%", place * 100.0)),
                marked: None,
                curves: tolerances.collect(),
            },
        ];
        Ok(Self { names: outputs.iter().map(|(node, _)| model.name(*node)).collect(), left_out, charts })
    }

    /// A title and lines for each chart; none if nothing can be shed.
    pub(super) fn in_characters(&self) -> impl Iterator<Item = (&str, Vec<String>)> {
        self.charts.iter().filter(|_| !self.names.is_empty()).map(|chart| {
            let curves: Vec<_> =
                MARKS.into_iter().zip(chart.curves.iter().map(|curve| &curve.samples[..])).collect();
            let mut key: Vec<_> =
                MARKS.iter().zip(&self.names).map(|(mark, name)| format!("{mark} {name}")).collect();
            key.extend((self.names.len() > 1).then(|| "◉ several".into()));
            key.extend(chart.marked.map(|_| "┊ the plan".into()));
            key.extend(self.omission());
            let mut lines = terminal::chart(&curves, chart.marked, &chart.ticks);
            lines.push(format!("      {}", key.join("   ")));
            (chart.title, lines)
        })
    }

    pub(super) fn save(&self, path: &Path) -> Result<(), Failure> {
        svg::save(path, HEADING_HEIGHT + 2 * CHART_HEIGHT, |page| {
            let (heading, body) = page.split_vertically(HEADING_HEIGHT);
            let labels: Vec<_> = self.names.iter().map(|name| key_label(name)).collect();
            let key: Vec<_> =
                labels.iter().map(String::as_str).zip(COLOURS).chain([("the plan", BLACK)]).collect();
            svg::heading(
                &heading,
                &format!("What each output gives up {}", self.omission().unwrap_or_default()),
                &key,
            )?;
            for (chart, area) in self.charts.iter().zip(body.split_evenly((2, 1))) {
                // Outputs that give way together share a line, so each is drawn narrower than the one beneath.
                let widths = (2..chart.curves.len() as u32 * 2 + 2).step_by(2).rev();
                let styles = COLOURS.iter().zip(widths).map(|(colour, width)| colour.stroke_width(width));
                let curves = chart.curves.iter().map(Curve::points).zip(styles);
                svg::chart(
                    &area,
                    chart.title,
                    &chart.ticks,
                    chart.marked.map(svg::marker).into_iter().chain(curves).collect(),
                )?;
            }
            Ok(())
        })
    }

    fn omission(&self) -> Option<String> {
        (self.left_out > 0).then(|| format!("({} more not drawn)", self.left_out))
    }
}

impl Curve {
    fn points(&self) -> Vec<(f64, f64)> {
        let samples =
            self.samples.iter().enumerate().map(|(sample, &share)| (place_of_sample(sample), share));
        let mut points: Vec<_> = samples.chain(self.corners.iter().copied()).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points
    }
}

fn quarters(label: impl Fn(f64) -> String) -> Vec<Tick> {
    [0.0, 0.25, 0.5, 0.75, 1.0].map(|place| (place, label(place))).into()
}

fn key_label(name: &str) -> String {
    name.char_indices().nth(KEY_CHARACTERS).map_or(name.into(), |(end, _)| format!("{}…", &name[..end]))
}
