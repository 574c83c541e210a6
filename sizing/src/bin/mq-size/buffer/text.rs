//! The report for people: every figure comes with the arithmetic behind it.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use comfy_table::{Table, presets};
use mq_sizing::units::{format_bytes, format_count, format_duration, format_number};
use mq_sizing::{BufferSize, Plan};

use super::Report;
use crate::section::{rough_number, section};

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        section(out, &model_name(self.size.workload.cv), model(&self.size))?;
        writeln!(out)?;
        section(out, &format!("Plan for a {} queue", self.storage), self.plan.arithmetic())?;
        writeln!(out)?;
        section(out, "Beside the classic recipe (payload only)", comparison(&self.size, &self.plan).lines())?;
        if !self.warnings.is_empty() {
            writeln!(out)?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {warning}"))
    }
}

fn model_name(cv: f64) -> String {
    match cv {
        0.0 => "M/D/1: Poisson arrivals, constant service, one consumer".into(),
        1.0 => "M/M/1: Poisson arrivals, exponential service, one consumer".into(),
        _ => format!("M/G/1: Poisson arrivals, gamma service with cv {}, one consumer", format_number(cv)),
    }
}

fn model(size: &BufferSize) -> Vec<String> {
    let workload = &size.workload;
    let line = |term: &str, working: String| format!("{term:<15} = {working}");
    let (rate, service) = (format_number(workload.rate), format_duration(workload.service_time));
    let (cv, mean) = (format_number(workload.cv), rough_number(size.mean_messages));
    let depth = format_count(size.percentile_messages);
    let exceeded = rough_number(size.tail_probability * 100.0);

    let mut lines = vec![
        line("utilization ρ", format!("{rate}/s × {service} = {}", format_number(size.utilization))),
        line("mean depth", format!("ρ + ρ² × (1 + {cv}²) / (2 × (1 − ρ)) = {mean}")),
        line(
            &format!("p{} depth", format_number(workload.percentile * 100.0)),
            format!("{depth}, exceeded {exceeded}% of the time"),
        ),
    ];
    if !workload.outage.is_zero() {
        let (outage, drain) = (format_duration(workload.outage), rough_duration(size.drain_seconds));
        let working = format!("({mean} + {rate}/s × {outage}) × {service} / (1 − ρ) = {drain}");
        lines.push(line("mean catch-up", working));
    }
    lines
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

/// An estimate, so whole seconds are enough from ten up.
pub(super) fn rough_duration(seconds: f64) -> String {
    let rounded = if seconds < 10.0 { seconds } else { seconds.round() };
    Duration::try_from_secs_f64(rounded).map_or_else(|_| format!("{seconds:.1e}s"), format_duration)
}
