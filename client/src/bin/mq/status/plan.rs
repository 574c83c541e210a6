//! The line of `mq status` that holds a queue's plan against its traffic.

use std::time::Duration;

use mq_client::status::{PlanStatus, QueueStatus};
use mq_sizing::units::{format_count, format_duration, format_measured, format_number};

use crate::output::printable;

/// Nothing for a queue that has neither a plan nor traffic.
pub(super) fn line(queue: &QueueStatus) -> Option<String> {
    let survival = queue.outage_survival_seconds.map(|seconds| {
        let planned = queue.plan.as_ref().filter(|plan| plan.outage_seconds > 0.0);
        let planned = planned.map(|plan| format!(" (planned {})", time(plan.outage_seconds)));
        format!("an outage starting now is survived for {}{}", time(seconds), planned.unwrap_or_default())
    });
    let parts: Vec<_> = [queue.plan.as_ref().map(comparison), survival].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("{} plan: {}", printable(&queue.name), parts.join("; ")))
}

fn comparison(plan: &PlanStatus) -> String {
    let observed =
        plan.observed_percentile_messages.map(|depth| format!(", observed {}", format_count(depth)));
    format!(
        "{}for {}/s; p{} depth {}{}",
        if plan.auto { "automatic, " } else { "" },
        if plan.auto { format_measured(plan.rate) } else { format_number(plan.rate) },
        format_number(100.0 * plan.percentile),
        format_count(plan.percentile_messages),
        observed.unwrap_or_default()
    )
}

/// To a tenth of a second below a minute, and to whole seconds from there.
fn time(seconds: f64) -> String {
    const YEAR: f64 = 365.0 * 24.0 * 3600.0;
    match Duration::try_from_secs_f64((seconds * 10.0).floor() / 10.0) {
        Ok(span) if seconds < YEAR => format_duration(span),
        _ => "over a year".to_owned(),
    }
}
