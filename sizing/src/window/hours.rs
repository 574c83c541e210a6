//! Time added up by the hour of the day in which it passed.

const HOUR: u64 = 3_600_000_000_000;
const DAY: u64 = 24 * HOUR;

/// A local time of day.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimeOfDay {
    nanos: u64,
}

impl TimeOfDay {
    pub(super) fn new(unix_nanos: i64, utc_offset_seconds: i32) -> Self {
        let offset = i64::from(utc_offset_seconds) * 1_000_000_000;
        Self { nanos: (unix_nanos.rem_euclid(DAY as i64) + offset).rem_euclid(DAY as i64) as u64 }
    }

    pub(super) fn hour(self) -> usize {
        (self.nanos / HOUR) as usize
    }
}

/// Nanoseconds for each hour of the day.
#[derive(Clone, Debug, Default)]
pub(super) struct HourTotals {
    whole_days: u128,
    rest: [u128; 24],
}

impl HourTotals {
    pub(super) fn add(&mut self, start: TimeOfDay, nanos: u64) {
        self.whole_days += u128::from(nanos / DAY);
        let (mut at, end) = (start.nanos, start.nanos + nanos % DAY);
        while at < end {
            let hour = at / HOUR;
            let until = end.min((hour + 1) * HOUR);
            self.rest[hour as usize % 24] += u128::from(until - at);
            at = until;
        }
    }

    pub(super) fn in_hour(&self, hour: usize) -> u128 {
        self.whole_days * u128::from(HOUR) + self.rest[hour]
    }

    pub(super) fn total(&self) -> u128 {
        (0..24).map(|hour| self.in_hour(hour)).sum()
    }
}
