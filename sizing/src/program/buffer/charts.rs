//! The plots of one sized queue.

use mq_sizing::units::{format_count, format_number};
use mq_sizing::{BufferSize, Plan};

use crate::program::plot::figure::{Curve, Figure};
use crate::program::plot::{SAMPLES, Tick, place_of_sample};
use crate::program::progress::Progress;
use crate::program::section::rough_seconds;

/// A simulated point is slow, so only one sample in this many is taken.
const SIMULATED_STRIDE: usize = 6;

pub(super) fn of(size: &BufferSize, plan: &Plan) -> Vec<Figure> {
    let outage = (!size.workload.outage.is_zero()).then(|| backlog(size, plan));
    [tail(size), against_load(size)].into_iter().chain(outage).collect()
}

fn tail(size: &BufferSize) -> Figure {
    let risk = 1.0 - size.workload.percentile;
    let decades = decades(100.0 / risk);
    let height = |probability: f64| 1.0 + probability.log10() / decades;
    let mut deepest = size.percentile_messages.max(1) as f64;
    while deepest < 1e18 && height(size.tail(deepest as u64)) > 0.0 {
        deepest *= 1.1;
    }
    let (deepest, across) = counts(deepest);
    Figure {
        title: "Share of messages that find more than a given depth".into(),
        across,
        up: powers(decades, |power| format_number(10f64.powf(power - decades))),
        curves: [
            sampled("tail", |place| height(size.tail((place * deepest) as u64))),
            sampled(&percentile_name(size), |_| height(risk)),
        ],
    }
}

fn against_load(size: &BufferSize) -> Figure {
    let stride = if size.workload.is_exact() { 1 } else { SIMULATED_STRIDE };
    let loads = (stride..SAMPLES - 1).step_by(stride).map(place_of_sample);
    let mut progress = Progress::new("Plotting", loads.len() as u64);
    let mut workload = size.workload.clone().outage(Default::default());
    let sized = loads.filter_map(|load| {
        progress.step();
        workload.rate = size.workload.rate * load / size.utilization;
        workload.size().ok().map(|size| (load, size.percentile_messages.max(1) as f64))
    });
    let mut points: Vec<_> = sized.collect();
    let decades = decades(points.iter().fold(1.0, |deepest, &(_, depth)| depth.max(deepest)));
    points.iter_mut().for_each(|(_, depth)| *depth = depth.log10() / decades);
    let marker = (0..SAMPLES).map(|sample| (size.utilization, place_of_sample(sample))).collect();
    Figure {
        title: format!("{} depth against utilization", percentile_name(size)),
        across: (0..=10)
            .map(|tenth| f64::from(tenth) / 10.0)
            .map(|load| (load, format_number(load)))
            .collect(),
        up: powers(decades, |power| format_count(10f64.powf(power).round() as u64)),
        curves: [
            Curve { label: "depth".into(), points },
            Curve { label: "this queue".into(), points: marker },
        ],
    }
}

fn backlog(size: &BufferSize, plan: &Plan) -> Figure {
    let workload = &size.workload;
    let (outage, normal) = (workload.outage.as_secs_f64(), size.mean_messages);
    let limit = workload.capacity.unwrap_or(plan.limit_messages) as f64;
    let filled = |seconds: f64| (normal + workload.rate * seconds).min(limit);
    let depth = |seconds: f64| match seconds - outage {
        ..=0.0 => filled(seconds),
        since => (filled(outage) * (1.0 - since / size.drain_seconds)).max(normal),
    };
    // Ticks at multiples of the outage, or of a half or quarter of it, read as round times.
    let needed = (outage + size.drain_seconds) * 1.05;
    let tick = outage / 4.0 * (needed / (2.0 * outage)).max(1.0).log2().ceil().exp2();
    let ticks = (needed / tick).ceil();
    let (highest, up) = counts(limit);
    let mut mean = sampled("mean depth", |place| depth(place * ticks * tick) / highest);
    mean.points.push((outage / (ticks * tick), filled(outage) / highest));
    mean.points.sort_by(|a, b| a.0.total_cmp(&b.0));
    Figure {
        title: "Backlog through the outage and the catch-up".into(),
        across: (0..=ticks as u32).map(f64::from).map(|n| (n / ticks, rough_seconds(n * tick))).collect(),
        up,
        curves: [mean, sampled("limit", |_| limit / highest)],
    }
}

pub(super) fn percentile_name(size: &BufferSize) -> String {
    format!("p{}", format_number(size.workload.percentile * 100.0))
}

fn sampled(label: &str, height: impl Fn(f64) -> f64) -> Curve {
    let points = (0..SAMPLES).map(place_of_sample).map(|place| (place, height(place)));
    Curve { label: label.into(), points: points.collect() }
}

/// The end of a linear axis that reaches `needed` in four round steps, and its ticks.
fn counts(needed: f64) -> (f64, Vec<Tick>) {
    let unit = 10f64.powf((needed / 4.0).log10().floor().max(0.0));
    let step = (needed / 4.0 / unit).ceil().max(1.0) * unit;
    (4.0 * step, (0..=4).map(f64::from).map(|n| (n / 4.0, format_count((n * step) as u64))).collect())
}

/// The powers of ten on an axis that spans this ratio, such that its ticks are evenly spaced in rows.
fn decades(ratio: f64) -> f64 {
    let needed = ratio.log10() - 1e-3;
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0].into_iter().find(|&decades| decades >= needed).unwrap_or(18.0)
}

fn powers(decades: f64, label: impl Fn(f64) -> String) -> Vec<Tick> {
    let powers = (0..=decades as u32).step_by((decades / 6.0).ceil() as usize).map(f64::from);
    powers.map(|power| (power / decades, label(power))).collect()
}
