//! The report for people: each hop with its arithmetic, then all of them in a table.

use std::fmt::{self, Display, Formatter};

use mq_sizing::units::{format_bytes, format_count, format_duration, format_number};

use super::Report;
use super::report::{Effect, HopSize};
use crate::program::section::{plan_line as line, rough_number, rough_seconds, section, table};

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for hop in &self.hops {
            section(
                out,
                &title(hop),
                steady(hop).into_iter().chain(failures(hop)).chain(hop.plan.arithmetic()),
            )?;
            writeln!(out)?;
        }
        let header = ["manager", "count", "rate", "utilization", "RAM", "disk", "drain"];
        section(out, "Each manager needs", table(&header, self.hops.iter().map(row)))?;
        let bottleneck = &self.bottleneck;
        writeln!(
            out,
            "\nThe bottleneck is the {} of {}, at {}% utilization. It is overloaded at {} times the traffic.",
            bottleneck.limited_by,
            bottleneck.name,
            rough_number(bottleneck.utilization * 100.0),
            rough_number(bottleneck.growth)
        )?;
        self.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {warning}"))
    }
}

fn title(hop: &HopSize) -> String {
    let group =
        if hop.count > 1 { format!(", each of {}", format_count(hop.count.into())) } else { String::new() };
    format!(
        "{}{group}: a {} queue to {}",
        hop.name,
        hop.storage,
        hop.to.as_deref().unwrap_or("its consumers")
    )
}

fn steady(hop: &HopSize) -> Vec<String> {
    let manager = &hop.manager;
    let own = (manager.rate > 0.0).then(|| format!("{}/s from publishers", rough_number(manager.rate)));
    let received = hop.senders.iter().map(|(name, rate)| format!("{}/s from {name}", rough_number(*rate)));
    let arrivals: Vec<_> = own.into_iter().chain(received).collect();

    let service = manager.service_time.map(|time| format!("{} / {}", manager.servers, format_duration(time)));
    let payload = format_count(hop.workload.message_size);
    let link = manager.bandwidth.map(|bytes| format!("{} B/s / {payload} B", format_number(bytes)));
    let pace = match (service, link) {
        (Some(service), Some(link)) => format!("min({service}, {link})"),
        (service, link) => service.or(link).unwrap_or_default(),
    };
    let (rate, max_rate) = (rough_number(hop.rate), rough_number(hop.max_rate));
    vec![
        line("rate", arrivals.join(" + ")),
        line("max rate", format!("{pace} = {max_rate}/s")),
        line("utilization ρ", format!("{rate}/s / {max_rate}/s = {}", rough_number(hop.utilization))),
    ]
}

fn failures(hop: &HopSize) -> Vec<String> {
    let describe = |effect: &Effect| {
        let is_surge = effect.peak_rate > hop.rate * (1.0 + 1e-9);
        let surge = if is_surge {
            format!(" with a surge of {}/s", rough_number(effect.peak_rate))
        } else {
            String::new()
        };
        format!(
            "{} after a {} {} of {}{surge}; drained in {}",
            format_count(effect.backlog_messages.round() as u64),
            rough_seconds(effect.seconds),
            effect.kind,
            effect.manager,
            rough_seconds(effect.drain_seconds)
        )
    };
    hop.failures.iter().map(|effect| line("mean backlog", describe(effect))).collect()
}

fn row(hop: &HopSize) -> Vec<String> {
    vec![
        hop.name.clone(),
        format_count(hop.count.into()),
        format!("{}/s", rough_number(hop.rate)),
        format!("{}%", rough_number(hop.utilization * 100.0)),
        format_bytes(hop.memory_bytes),
        format_bytes(hop.disk_bytes),
        rough_seconds(hop.drain_seconds),
    ]
}
