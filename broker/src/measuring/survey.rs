//! A queue's traffic over the last several seconds: steady enough to plan from.

use std::time::Duration;

use crate::time::Time;

const MEMORY: Duration = Duration::from_secs(5);
/// Slow traffic is remembered for longer, until there are so many arrivals or so many seconds.
const FEW: f64 = 100.0;
const MAX_SECONDS: f64 = 600.0;
const PLANNED_DESCRIPTOR_BYTES: f64 = 96.0;
/// Fewer seconds or messages than this say nothing.
const LEAST: (f64, f64) = (2.0, 10.0);

/// Sums that fade together.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Survey {
    pub(crate) seconds: f64,
    pub(crate) offered: f64,
    accepted: f64,
    payload_bytes: f64,
    descriptor_bytes: f64,
    /// The arrivals in normal running, and those of them that found the sized buffer full.
    pub(crate) in_normal_running: f64,
    pub(crate) past_buffer: f64,
    /// The verdicts, and the sums of their seconds of work and of the squares.
    pub(crate) served: f64,
    work: f64,
    work_squared: f64,
    /// What has been offered since the sums last faded.
    fresh: f64,
    /// None until something arrives.
    as_of: Option<Time>,
}

impl Survey {
    pub(crate) fn offered(&mut self, count: u64, now: Time) {
        self.as_of.get_or_insert(now);
        self.offered += count as f64;
        self.fresh += count as f64;
    }

    /// `is_past_buffer` is absent in an outage, and during the catch-up.
    pub(crate) fn accepted(&mut self, (bytes, payload_bytes): (usize, usize), is_past_buffer: Option<bool>) {
        self.accepted += 1.0;
        self.payload_bytes += payload_bytes as f64;
        self.descriptor_bytes += (bytes - payload_bytes) as f64;
        self.in_normal_running += f64::from(is_past_buffer.is_some());
        self.past_buffer += f64::from(is_past_buffer == Some(true));
    }

    pub(crate) fn served(&mut self, count: u64, work: Duration) {
        self.served += count as f64;
        self.work += work.as_secs_f64();
        self.work_squared += work.as_secs_f64().powi(2) / count as f64;
    }

    pub(crate) fn age(&self, now: Time) -> Option<Duration> {
        self.as_of.map(|then| now.since(then))
    }

    /// As it is once the time up to now is counted.
    pub(crate) fn at(mut self, now: Time) -> Self {
        let Some(age) = self.age(now) else { return self };
        // Traffic that sets in must not be averaged with the quiet before it.
        if std::mem::take(&mut self.fresh) >= FEW {
            self.seconds = self.seconds.min(MEMORY.as_secs_f64());
        }
        (self.seconds, self.as_of) = (self.seconds + age.as_secs_f64(), Some(now));
        let by_time = (-age.div_duration_f64(MEMORY)).exp();
        let kept = by_time.max(FEW / self.offered).min(MAX_SECONDS / self.seconds).min(1.0);
        for sum in [
            &mut self.seconds,
            &mut self.offered,
            &mut self.accepted,
            &mut self.payload_bytes,
            &mut self.descriptor_bytes,
            &mut self.in_normal_running,
            &mut self.past_buffer,
            &mut self.served,
            &mut self.work,
            &mut self.work_squared,
        ] {
            *sum *= kept;
        }
        self
    }

    pub(crate) fn rate(&self) -> Option<f64> {
        (self.seconds >= LEAST.0 && self.offered >= LEAST.1).then(|| self.offered / self.seconds)
    }

    pub(crate) fn message_bytes(&self) -> Option<f64> {
        (self.accepted >= 1.0).then(|| self.payload_bytes / self.accepted)
    }

    /// The mean payload, with what descriptors take beyond a plan's allowance for them.
    pub(crate) fn costed_bytes(&self) -> Option<f64> {
        Some(
            self.message_bytes()?
                + (self.descriptor_bytes / self.accepted - PLANNED_DESCRIPTOR_BYTES).max(0.0),
        )
    }

    /// The mean seconds of work, and their coefficient of variation.
    pub(crate) fn service(&self) -> Option<(f64, f64)> {
        let mean = self.work / self.served;
        (self.served >= LEAST.1 && mean > 0.0)
            .then(|| (mean, (self.work_squared / self.served / mean.powi(2) - 1.0).max(0.0).sqrt()))
    }
}
