//! Holds a flow to a rate.

use std::time::Duration;

use crate::time::Time;

/// How much unused time may be made up for, so that late timers cost nothing.
const CREDIT: Duration = Duration::from_millis(50);

/// Many small things pass together this often, rather than each with a wake-up of its own.
pub(crate) const TICK: Duration = Duration::from_millis(10);

/// Anything may pass once all that passed before is paid for, however large it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pacer {
    per_second: u64,
    paid_until: Time,
}

impl Pacer {
    pub(crate) fn new(per_second: u64) -> Self {
        Self { per_second: per_second.max(1), paid_until: Time::default() }
    }

    pub(crate) fn ready_at(&self) -> Time {
        self.paid_until
    }

    pub(crate) fn spend(&mut self, amount: u64, now: Time) {
        self.paid_until = self.paid_until.max(now.minus(CREDIT)) + self.time_for(amount);
    }

    pub(crate) fn time_for(&self, amount: u64) -> Duration {
        Duration::from_micros(amount.saturating_mul(1_000_000).div_ceil(self.per_second))
    }

    /// What passes in this time, and at least 1.
    pub(crate) fn amount_in(&self, span: Duration) -> u64 {
        ((self.per_second as f64 * span.as_secs_f64()) as u64).max(1)
    }
}
