//! The report, for people.

use std::time::Duration;

use mq_sizing::units::{format_bytes, format_count, format_duration};
use mq_sizing::window::WindowTuner;

use crate::report::{Outcome, Report, Target};

type Figure = fn(&Outcome) -> Option<String>;

pub(crate) fn render(report: &Report) -> String {
    let sections = [traffic(report), table(report), verdicts(report), scope(report)];
    format!("\n{}", sections.map(|lines| lines.join("\n")).join("\n\n"))
}

fn traffic(report: &Report) -> Vec<String> {
    let scenario = &report.scenario;
    let [vehicles, positions, updates] =
        [scenario.vehicles.into(), report.positions, report.fence_updates].map(format_count);
    let (duration, speed, store) = (format_duration(scenario.duration), scenario.speed, report.store);
    let mut lines = vec![
        format!("{vehicles} vehicles send {positions} positions and {updates} fence updates in {duration}."),
        format!("Time runs {speed} times as fast. The store is {store}."),
    ];
    lines.extend(report.target.as_ref().map(target));
    lines
}

fn target(target: &Target) -> String {
    let delay = time(target.delay_seconds);
    let Some((memory, load)) = target.memory_delay_seconds.zip(target.load_delay_seconds) else {
        return format!("The target delay is {delay}.");
    };
    let need = target.required_hit_rate.map_or("more than all".to_owned(), percent);
    format!(
        "In a trial a hit took {} and a miss {}, so a target of {delay} needs {need} hits.",
        time(memory),
        time(load)
    )
}

fn table(report: &Report) -> Vec<String> {
    let saving = report.saving.as_ref();
    let saved = |share: Option<f64>| share.map(|share| format!("{:.1}%", 100.0 * share));
    let figures: [(&str, Figure, Option<String>); 14] = [
        ("crossings", |run| Some(format_count(run.crossings as u64)), None),
        ("  exits, by selector", |run| Some(format_count(run.exits as u64)), None),
        ("memory, peak", |run| Some(format_bytes(run.measured.peak_bytes)), saved(saving.map(|s| s.peak))),
        (
            "memory, steady",
            |run| Some(format_bytes(run.measured.steady_bytes)),
            saved(saving.map(|s| s.steady)),
        ),
        ("vehicles in RAM, steady", |run| Some(format_count(run.measured.steady_vehicles)), None),
        ("evictions", |run| Some(format_count(run.measured.evictions)), None),
        ("window, simulated", |run| run.steady_window_simulated_seconds.map(time), None),
        ("window, real", |run| run.measured.steady_window_seconds.map(time), None),
        ("hit rate", |run| run.measured.uses.hit_rate.map(percent), None),
        ("  steady", |run| run.measured.steady_uses.hit_rate.map(percent), None),
        ("delay of a hit", |run| run.measured.uses.memory_delay_seconds.map(time), None),
        ("delay of a miss", |run| run.measured.uses.load_delay_seconds.map(time), None),
        ("mean delay", |run| run.measured.uses.mean_delay_seconds.map(time), None),
        ("the traffic took", |run| Some(time(run.measured.real_seconds)), None),
    ];
    let row = |name: &str, off: &str, on: &str, saved: &str| {
        format!("{name:24} {off:>12} {on:>12} {saved:>8}").trim_end().to_owned()
    };
    let mut rows = vec![row("", "eviction off", "eviction on", saving.map_or("", |_| "saved"))];
    for (name, figure, saved) in figures {
        let [off, on] =
            [&report.off, &report.on].map(|run| run.as_ref().and_then(figure).unwrap_or("-".into()));
        rows.push(row(name, &off, &on, &saved.unwrap_or_default()));
    }
    rows
}

fn verdicts(report: &Report) -> Vec<String> {
    let direct = format_count(report.direct_crossings as u64);
    let mut lines = vec![match report.faults.is_empty() {
        true => format!("The crossings are the same, one for one, as the {direct} computed directly."),
        false => format!("The crossings DIFFER from the {direct} computed directly."),
    }];
    let Some((on, target)) = report.on.as_ref().zip(report.target.as_ref()) else { return lines };
    if let Some((mean, outlook)) = on.measured.uses.mean_delay_seconds.zip(on.measured.outlook.as_ref()) {
        let side = if mean <= target.delay_seconds { "within" } else { "over" };
        lines.push(format!("Over the whole run, the mean delay is {side} the target. The container's outlook at the end: {outlook}."));
    }
    if on.measured.steady_window_seconds == Some(WindowTuner::DEFAULT_MIN.as_secs_f64()) {
        lines.push("The window is the shortest that the container allows.".to_owned());
    }
    lines
}

fn scope(report: &Report) -> Vec<String> {
    let store = match report.store {
        "mysql" => "with its connections but not the database server",
        _ => "with the store's cache but not the kernel's",
    };
    vec![
        format!("Memory is the resident set of the checker's process, {store}."),
        format!(
            "The broker, the fleet and the subscribers share another process, which peaked at {}.",
            format_bytes(report.broker_peak_bytes)
        ),
        "Steady figures and the window are means over the second half of the traffic.".to_owned(),
    ]
}

/// To three significant digits.
fn time(seconds: f64) -> String {
    let nanos = Duration::from_secs_f64(seconds).as_nanos();
    let step = 10_u128.pow(nanos.max(1).ilog10().saturating_sub(2));
    format_duration(Duration::from_nanos_u128((nanos + step / 2) / step * step))
}

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}
