//! The report, for people.

use std::time::Duration;

use mq_sizing::units::{format_bytes, format_count, format_duration, format_number};

use crate::drivers::Drivers;
use crate::passage::PAYLOAD_BYTES;
use crate::plan::Figures;
use crate::report::Report;
use crate::scenario::{self, LANES_PER_STATION, MOST_STATIONS, SERVICE_SECONDS, STATIONS};
use crate::telemetry::{Counts, READINGS_PER_SECOND, Rush, SPEED_LIMIT};

const WIDTH: usize = 100;

pub(crate) fn render(report: &Report) -> String {
    let sections = [
        plan(report),
        phases(report),
        notes(report),
        drivers(&report.drivers),
        rush(&report.rush),
        accounts(report),
    ];
    format!("\n{}", sections.map(|lines| lines.join("\n")).join("\n\n"))
}

/// To a tenth of a second below a minute, and to whole seconds from there.
pub(crate) fn time(seconds: f64) -> String {
    Duration::try_from_secs_f64((seconds * 10.0).round() / 10.0)
        .map_or_else(|_| "never".into(), format_duration)
}

fn plan(report: &Report) -> Vec<String> {
    let queue = &report.queue;
    let outage = queue.plan.as_ref().map_or(0, |plan| plan.outage_messages);
    let [ram, outage, limit] =
        [queue.ram_messages, outage, queue.limit_messages.unwrap_or(0)].map(format_count);
    vec![
        format!(
            "{STATIONS} stations × {LANES_PER_STATION} lanes send {:.1} passages/s of {PAYLOAD_BYTES} B; \
             the centre takes {} for each.",
            scenario::rate(STATIONS),
            format_duration(Duration::from_secs_f64(SERVICE_SECONDS)),
        ),
        format!("The broker sized the queue: {ram} messages in RAM + {outage} for an outage = {limit}."),
    ]
}

fn phases(report: &Report) -> Vec<String> {
    let row = |[phase, accepted, refused, figure, planned, observed]: [&str; 6]| {
        format!("{phase:16} {accepted:>8} {refused:>8}   {figure:26} {planned:>10} {observed:>10}")
    };
    let mut rows = vec![row(["phase", "accepted", "refused", "", "planned", "observed"])];
    for phase in &report.phases {
        let mut lead = [phase.phase.title(), format_count(phase.accepted), format_count(phase.refused)];
        let [planned, observed] =
            [phase.planned, phase.observed].map(|side| figures(side, report.percentile));
        for ((figure, planned), (_, observed)) in planned.iter().zip(&observed) {
            let [title, accepted, refused] = std::mem::take(&mut lead);
            rows.push(row([&title, &accepted, &refused, figure, planned, observed]));
        }
    }
    let (queue, peaks) = (&report.queue, &report.peaks);
    let plan = queue.plan.clone().unwrap_or_default();
    let [accepted, refused, limit, peak] =
        [queue.books.accepted, queue.refused, queue.limit_messages.unwrap_or(0), queue.peak_depth]
            .map(format_count);
    let bytes =
        |figure, planned, peak| row(["", "", "", figure, &format_bytes(planned), &format_bytes(peak)]);
    rows.push(row(["whole run", &accepted, &refused, "depth, at most", &limit, &peak]));
    rows.push(bytes("message RAM, at most", plan.memory_bytes, peaks.memory_bytes));
    rows.push(bytes("disk, at most", plan.disk_bytes, peaks.disk_bytes));
    rows
}

/// Each figure's name and value.
fn figures(figures: Figures, percentile: f64) -> Vec<(String, String)> {
    match figures {
        Figures::Steady { mean_depth, percentile_depth } => vec![
            ("mean depth".into(), format!("{mean_depth:.2}")),
            (format!("p{} depth", format_number(percentile * 100.0)), format_count(percentile_depth)),
        ],
        Figures::Backlog { final_depth } => vec![("depth at its end".into(), format_count(final_depth))],
        Figures::Drain { drain_seconds } => vec![("back to normal after".into(), time(drain_seconds))],
        Figures::Growth { growth_per_second, full_after_seconds } => vec![
            ("depth grows by".into(), format!("{growth_per_second:.0}/s")),
            ("would be full after".into(), time(full_after_seconds)),
        ],
    }
}

fn notes(report: &Report) -> Vec<String> {
    let samples = format_count(report.phases.first().map_or(0, |normal| normal.samples as u64));
    let mut lines = wrap(&format!(
        "Observed depths are the broker's own, read while the simulated clock stands still, so syncs do not \
         add to them as they would in real time. Normal load is a sample of {samples} readings, so its \
         percentile varies from run to run."
    ));
    if let Some(objection) = &report.overload_sizing {
        lines.push(String::new());
        lines.extend(wrap(&format!(
            "For {MOST_STATIONS} stations the sizing gives no plan: \"{objection}\"."
        )));
    }
    lines
}

fn drivers(drivers: &Drivers) -> Vec<String> {
    let Drivers { idle, sessions, .. } = drivers;
    let [count, inactive, ready, returned, billed, waiting] =
        [drivers.count, idle.inactive, idle.ready, drivers.returned, drivers.billed, sessions.books.depth]
            .map(format_count);
    let (window, memory) =
        (time(idle.window.seconds.unwrap_or(f64::INFINITY)), format_bytes(idle.memory_bytes));
    vec![
        format!("Idle   {count} drivers subscribed to their bills, and went offline."),
        format!(
            "       Idle for {window}, {inactive} sessions were evicted to disk and {ready} stayed. All took {memory} of RAM."
        ),
        format!(
            "       Each was sent a bill. {returned} drivers came back, {billed} got theirs, and {waiting} bills wait on disk."
        ),
    ]
}

fn rush(rush: &Rush) -> Vec<String> {
    let arrived =
        |Counts { sent, arrived }| format!("{} of {} arrived", format_count(arrived), format_count(sent));
    let waits = rush.queue.measured.as_ref().and_then(|measured| measured.wait_seconds).unwrap_or_default();
    vec![
        format!(
            "Rush   For {}, {} speed readings/s joined {} passages, for a load of {:.0}%.",
            time(rush.seconds),
            format_count(READINGS_PER_SECOND as u64),
            format_count(rush.passages),
            100.0 * rush.load
        ),
        format!("       The broker was {}.", rush.plan),
        format!(
            "       Readings: {}, 99% of them within {}, and {} were shed.",
            arrived(rush.readings),
            time(waits.p99),
            format_count(rush.queue.books.shed)
        ),
        format!("       Readings of {SPEED_LIMIT} or more: {}.", arrived(rush.speeding)),
    ]
}

fn accounts(report: &Report) -> Vec<String> {
    let (books, passages) = (&report.queue.books, &report.passages);
    let terms = |terms: &[(u64, &str)], joint| {
        terms
            .iter()
            .map(|(count, name)| format!("{} {name}", format_count(*count)))
            .collect::<Vec<_>>()
            .join(joint)
    };
    let kept = terms(&[(books.acked, "acked"), (books.depth, "depth"), (books.expired, "expired")], " + ");
    let gone = [
        (books.shed, "shed"),
        (books.dead_lettered, "dead-lettered"),
        (books.moved, "moved"),
        (books.purged, "purged"),
        (books.lost, "lost"),
    ];
    let checks = [
        (passages.charged, "charged"),
        (passages.missing, "missing"),
        (passages.doubled, "doubled"),
        (passages.out_of_order, "out of order"),
    ];
    let verdict = match report.faults.is_empty() {
        true => "The books balance, and every accepted passage arrived once and in its lane's order.",
        false => "The run FAILED.",
    };
    let equals = if books.balance() { "=" } else { "≠" };
    vec![
        format!(
            "Lanes  {} sent from {} lanes: {}",
            format_count(passages.sent),
            format_count(passages.lanes),
            terms(&checks, ", ")
        ),
        format!("Books  {} accepted {equals} {kept}", format_count(books.accepted)),
        format!("       + {}", terms(&gone, " + ")),
        format!("{verdict} ({:.1}s)", report.real_seconds),
    ]
}

fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < WIDTH => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
