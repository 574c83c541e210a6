//! A benchmark's figures.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use mq_client::Receipt;
use mq_sizing::units::{format_bytes, format_count, format_duration};
use serde::Serialize;

use super::Flags;

/// In microseconds, to three significant digits.
pub(super) struct Latencies(Histogram<u64>);

impl Latencies {
    pub(super) fn new() -> Self {
        const DAY_US: u64 = 86_400_000_000;
        Self(Histogram::new_with_max(DAY_US, 3).expect("the bounds are valid"))
    }

    pub(super) fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_micros().try_into().unwrap_or(u64::MAX));
    }
}

#[derive(Serialize)]
pub(super) struct Report {
    queue: String,
    messages: u64,
    message_bytes: u64,
    window: u32,
    rate: Option<f64>,
    receipt: &'static str,
    seconds: f64,
    messages_per_second: f64,
    bytes_per_second: f64,
    latency_seconds: Percentiles,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Report {
    pub(super) fn new(flags: &Flags, receipt: Receipt, elapsed: Duration, latencies: &Latencies) -> Self {
        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|q| latencies.0.value_at_quantile(q) as f64 / 1e6);
        let (messages, seconds) = (latencies.0.len(), elapsed.as_secs_f64());
        Self {
            queue: flags.queue.clone(),
            messages,
            message_bytes: flags.message_size as u64,
            window: flags.window,
            rate: flags.rate,
            receipt: receipt.name(),
            seconds,
            messages_per_second: messages as f64 / seconds,
            bytes_per_second: messages as f64 * flags.message_size as f64 / seconds,
            latency_seconds: Percentiles { p50, p90, p99, p999, max },
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queue, receipt, seconds, window, .. } = self;
        let (messages, size) = (format_count(self.messages), format_bytes(self.message_bytes));
        writeln!(f, "{queue}: {messages} messages of {size} {receipt}, delivered in order and acknowledged")?;
        let rate = format_count(self.messages_per_second.round() as u64);
        let bytes = format_bytes(self.bytes_per_second as u64);
        writeln!(
            f,
            "throughput  {rate} messages/s, {bytes}/s, over {seconds:.2}s with a window of {window}"
        )?;
        let Percentiles { p50, p90, p99, p999, max } = self.latency_seconds;
        let [p50, p90, p99, p999, max] =
            [p50, p90, p99, p999, max].map(|seconds| format_duration(Duration::from_secs_f64(seconds)));
        write!(f, "latency     p50 {p50}, p90 {p90}, p99 {p99}, p99.9 {p999}, max {max}")
    }
}
