//! The report for people: the answer, why the next step fails, and the queue at the answer.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use mq_sizing::units::{format_bytes, format_count, format_duration, format_number};
use mq_sizing::{BufferSize, Method, RAM_OVERHEAD_BYTES};

use super::Report;
use super::report::Value;
use crate::program::section::{percent, plan_line as line, rough_number, rough_seconds, section};

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let question = match self.answer {
            Value::Rate(_) => "Highest rate",
            Value::OutageSeconds(_) => "Longest outage",
            Value::Consumers(_) => "Fewest consumers",
            Value::Capacity(_) => "Smallest capacity",
        };
        let next = match (&self.next, self.answer) {
            (Some(step), _) => Some(format!("With {} the queue {}.", step.value, step.miss)),
            (None, Value::Rate(_) | Value::OutageSeconds(_)) => {
                Some("The search ends here; more may fit.".into())
            }
            (None, _) => None,
        };
        section(out, &format!("{question}: {}", self.answer), next)?;
        let method =
            if self.size.method == Method::Exact { "" } else { " (simulated, so with sampling error)" };
        section(
            out,
            &format!("\nWith {}{method}", self.answer),
            figures(&self.size).into_iter().chain(self.full_buffer()),
        )?;
        self.cost.iter().try_for_each(|cost| {
            section(out, &format!("\nPlan for a {} queue", cost.storage), cost.plan.arithmetic())
        })
    }
}

impl Report {
    fn full_buffer(&self) -> Option<String> {
        let (bytes, workload) = (self.capacity_bytes?, &self.size.workload);
        let [messages, payload, total] = [workload.capacity?, workload.message_size, bytes].map(format_count);
        let working = format!(
            "{messages} × ({payload} + {RAM_OVERHEAD_BYTES}) B = {total} bytes ({})",
            format_bytes(bytes)
        );
        Some(line("capacity_bytes", working))
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let counted = |count: u64, noun: &str| {
            format!("{} {noun}{}", format_count(count), if count == 1 { "" } else { "s" })
        };
        out.write_str(&match *self {
            Self::Rate(rate) => format!("{}/s", format_number(rate)),
            Self::OutageSeconds(seconds) => format_duration(Duration::from_secs(seconds)),
            Self::Consumers(count) => counted(count.into(), "consumer"),
            Self::Capacity(count) => counted(count, "message"),
        })
    }
}

fn figures(size: &BufferSize) -> Vec<String> {
    let workload = &size.workload;
    let (rate, service) = (format_number(workload.rate), format_duration(workload.service_time));
    let shared = if workload.servers > 1 { format!(" / {}", workload.servers) } else { String::new() };
    let percentile = format_number(workload.percentile * 100.0);
    let mut lines = vec![
        line("utilization ρ", format!("{rate}/s × {service}{shared} = {}", rough_number(size.utilization))),
        line(&format!("p{percentile} depth"), format_count(size.percentile_messages)),
        line("mean wait", rough_seconds(size.mean_wait_seconds)),
    ];
    // A bounded queue's percentile may be only a bound, which `buffer` explains.
    if size.percentile_wait_method == size.method {
        lines.push(line(&format!("p{percentile} wait"), rough_seconds(size.percentile_wait_seconds)));
    }
    if !workload.outage.is_zero() {
        lines.push(line("drain time", rough_seconds(size.drain_seconds)));
    }
    lines.extend(size.blocking.map(|share| line("refused", percent(share))));
    lines
}
