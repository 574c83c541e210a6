//! The report for people: every figure comes with the arithmetic behind it.

use std::fmt::{self, Display, Formatter};

use comfy_table::{Table, presets};
use mq_sizing::units::{format_bytes, format_count, format_duration, format_number};
use mq_sizing::{BufferSize, Method, Plan};

use super::charts::percentile_name;
use super::report::{Planned, Report, Single};
use super::warnings::recipe_applies;
use crate::program::section::{percent, plan_line as line, rough_number, rough_seconds, section};

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Single(single) => single.fmt(out),
            Self::Sweep(sweep) => sweep.fmt(out),
        }
    }
}

impl Display for Single {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if let Some(toml) = &self.toml {
            self.warnings.iter().try_for_each(|warning| writeln!(out, "# warning: {warning}"))?;
            return out.write_str(toml);
        }
        let Planned { size, storage, plan, .. } = &self.planned;
        let drain = drain(size).filter(|_| self.trace.is_none());
        section(out, &model_name(size), depths(size).into_iter().chain(waits(size)).chain(drain))?;
        if let Some(verify) = &self.verify {
            write!(out, "\n{verify}")?;
        }
        let mut title = format!("\nPlan for a {storage} queue");
        if let Some(trace) = &self.trace {
            write!(out, "\n{trace}")?;
            title += ", as recommended";
        }
        section(out, &title, plan.arithmetic().into_iter().chain(disk_writes(&self.planned)))?;
        if self.trace.is_none() && recipe_applies(size) {
            section(out, "\nBeside the classic recipe (payload only)", comparison(size, plan).lines())?;
        }
        for figure in &self.figures {
            section(out, &format!("\n{}", figure.title), figure.lines())?;
        }
        if !self.warnings.is_empty() {
            writeln!(out)?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {warning}"))
    }
}

fn model_name(size: &BufferSize) -> String {
    let workload = &size.workload;
    let (source, arrivals) = match workload.batch {
        1 => ("M".to_owned(), "Poisson arrivals".to_owned()),
        batch => (format!("M[{batch}]"), format!("Poisson arrivals in batches of {batch}")),
    };
    let (letter, service) = match (&workload.service_times, workload.cv) {
        (Some(_), cv) => ('G', format!("measured service with cv {}", rough_number(cv))),
        (None, 0.0) => ('D', "constant service".into()),
        (None, 1.0) => ('M', "exponential service".into()),
        (None, cv) => ('G', format!("gamma service with cv {}", format_number(cv))),
    };
    let servers = workload.servers;
    let consumers = if servers == 1 { "one consumer".into() } else { format!("{servers} consumers") };
    let (bound, room) = workload.capacity.map_or_else(Default::default, |capacity| {
        (format!("/{capacity}"), format!(", room for {}", format_count(capacity)))
    });
    let method = if size.method == Method::Simulated { " (simulated: there is no exact model)" } else { "" };
    format!("{source}/{letter}/{servers}{bound}: {arrivals}, {service}, {consumers}{room}{method}")
}

fn depths(size: &BufferSize) -> Vec<String> {
    let workload = &size.workload;
    let (rate, service) = (format_number(workload.rate), format_duration(workload.service_time));
    let shared = if workload.servers > 1 { format!(" / {}", workload.servers) } else { String::new() };
    let (cv, mean) = (rough_number(workload.cv), rough_number(size.mean_messages));
    let mean = match (recipe_applies(size), workload.batch) {
        (true, 1) => format!("ρ + ρ² × (1 + {cv}²) / (2 × (1 − ρ)) = {mean}"),
        (true, batch) => format!("ρ + (ρ² × (1 + {cv}²) + ρ × ({batch} − 1)) / (2 × (1 − ρ)) = {mean}"),
        (false, _) => mean,
    };
    let (depth, exceeded) = (format_count(size.percentile_messages), percent(size.tail_probability));
    let depth = match &size.batches {
        None => format!("{depth}, exceeded {exceeded} of the time"),
        Some(batches) => format!(
            "{depth} as messages find it, exceeded for {exceeded} of them ({} over time)",
            format_count(batches.time_percentile_messages)
        ),
    };
    let mut lines = vec![
        line("utilization ρ", format!("{rate}/s × {service}{shared} = {}", format_number(size.utilization))),
        line("mean depth", mean),
        line(&format!("{} depth", percentile_name(size)), depth),
    ];
    lines.extend(size.blocking.map(|blocking| {
        let refused = rough_number(blocking * workload.rate);
        line("refused", format!("{} of the messages, or {refused}/s", percent(blocking)))
    }));
    lines
}

fn waits(size: &BufferSize) -> [String; 2] {
    let rate = rough_number(size.admitted_rate());
    let waiting = rough_number(size.mean_wait_seconds * size.admitted_rate());
    [
        line(
            "mean wait",
            format!("{waiting} waiting / {rate}/s = {}", rough_seconds(size.mean_wait_seconds)),
        ),
        line(&format!("{} wait", percentile_name(size)), wait_text(size)),
    ]
}

pub(super) fn wait_text(size: &BufferSize) -> String {
    let wait = rough_seconds(size.percentile_wait_seconds);
    match size.percentile_wait_method {
        _ if size.percentile_wait_seconds.is_infinite() => "unknown".into(),
        Method::UpperBound => format!("at most {wait}"),
        method if method != size.method => format!("{wait} (simulated)"),
        _ => wait,
    }
}

fn drain(size: &BufferSize) -> Option<String> {
    let workload = &size.workload;
    let (rate, service) = (format_number(workload.rate), format_duration(workload.service_time));
    let (outage, drain) = (format_duration(workload.outage), rough_seconds(size.drain_seconds));
    let backlog = format!("{} + {rate}/s × {outage}", rough_number(size.mean_messages));
    let working = match (workload.capacity, workload.servers) {
        (Some(_), _) => format!("at most {drain}"),
        (None, 1) => format!("({backlog}) × {service} / (1 − ρ) = {drain}"),
        (None, servers) => {
            format!("({backlog} − {})⁺ × {service} / ({servers} × (1 − ρ)) = {drain}", servers - 1)
        }
    };
    (!workload.outage.is_zero()).then(|| line("drain time", working))
}

fn disk_writes(Planned { plan, .. }: &Planned) -> Option<String> {
    let (total, each) = (plan.disk_writes_per_day_bytes, plan.disk_bytes_per_message);
    let messages = format_count(total.checked_div(each)?);
    Some(line(
        "writes a day",
        format!("{messages} messages × {} B = {}", format_count(each), format_bytes(total)),
    ))
}

fn comparison(size: &BufferSize, plan: &Plan) -> Table {
    let (classic, workload) = (&size.classic, &size.workload);
    let payload = workload.message_size;
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["", "classic", "right"]);
    let mut row = |term: &str, working: String, classic_bytes: u64, messages: u64| {
        let right = format_bytes(messages.saturating_mul(payload));
        table.add_row([
            term.to_owned(),
            format!("{working} = {} bytes", short_count(classic_bytes)),
            format!("{} × {} B = {right}", format_count(messages), short_count(payload)),
        ]);
    };

    let working = format!("{} × {} B", rough_number(classic.percentile_messages), short_count(payload));
    row("percentile", working, classic.percentile_bytes, size.percentile_messages);
    let working = format!("{} × {}", short_count(classic.percentile_bytes), format_number(workload.burst));
    row("burst", working, classic.burst_bytes, plan.burst_messages);
    if !workload.outage.is_zero() {
        let seconds = format_number(workload.outage.as_secs_f64());
        let working = format!("{} × {seconds}s", short_count(classic.burst_bytes));
        row("outage", working, classic.outage_bytes, size.outage_messages);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table
}

/// Leaves four digits ungrouped, as the classic figures are usually quoted.
fn short_count(count: u64) -> String {
    if count < 10_000 { count.to_string() } else { format_count(count) }
}
