//! A manager's clock readings.

use std::ops::Add;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Microseconds on a manager's own clock, which never goes back and carries on across restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Time(pub(crate) u64);

impl Time {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    /// The time since the clock's zero.
    pub(crate) fn elapsed(self) -> Duration {
        self.since(Self::default())
    }

    pub(crate) fn at(elapsed: Duration) -> Self {
        Self(micros(elapsed))
    }

    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(micros(span)))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(micros(span)))
    }
}

/// Microseconds since 1970 by the system's clock, which may be wrong and may jump.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WallTime(pub(crate) i64);

impl WallTime {
    /// A clock that shows a time before 2020 has not been set.
    const EARLIEST: i64 = 1_577_836_800_000_000;
    /// A longer downtime is more likely a wrong clock.
    const MAX_DOWNTIME: Duration = Duration::from_secs(180 * 24 * 3600);

    pub(crate) fn now() -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self(micros(since_1970).try_into().unwrap_or(i64::MAX))
    }

    /// How far this is ahead of a manager's time.
    pub(crate) fn offset_from(self, time: Time) -> i64 {
        self.0.saturating_sub_unsigned(time.0)
    }

    /// The time at which a manager starts again. Its downtime counts only if the clock is believable, since
    /// a message that expires late does less harm than a queue that expires all at once.
    pub(crate) fn resume(self, last_seen: Time, offset_then: i64) -> Time {
        let then = offset_then.saturating_add_unsigned(last_seen.0);
        let downtime = u64::try_from(self.0.saturating_sub(then)).ok().map(Duration::from_micros);
        let believable =
            downtime.filter(|&downtime| then >= Self::EARLIEST && downtime <= Self::MAX_DOWNTIME);
        last_seen + believable.unwrap_or_default()
    }
}

fn micros(span: Duration) -> u64 {
    span.as_micros().try_into().unwrap_or(u64::MAX)
}
