//! Whether the store works, and when to try it again.

use std::time::Duration;

use crate::store::StoreError;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Health {
    pub(super) last_error: Option<StoreError>,
    pub(super) errors: u64,
    /// Why the last write failed, if it did.
    pub(super) write_error: Option<StoreError>,
    /// Set for as long as the store is failing.
    pub(super) retry_at: Option<Duration>,
    pause: Duration,
}

impl Health {
    /// Many loads may fail at once, so they do not put the retry off.
    pub(super) fn load_failed(&mut self, error: &StoreError, now: Duration) {
        let retry_at = self.retry_at.map(|at| (at, self.pause));
        self.failed(error, now);
        if let Some((at, pause)) = retry_at {
            (self.retry_at, self.pause) = (Some(at), pause);
        }
    }

    pub(super) fn write_failed(&mut self, error: &StoreError, now: Duration) {
        self.write_error = Some(error.clone());
        self.failed(error, now);
    }

    pub(super) fn failed(&mut self, error: &StoreError, now: Duration) {
        if self.retry_at.is_none() {
            tracing::warn!("the store of objects is failing: {error}");
        }
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        (self.last_error, self.retry_at) = (Some(error.clone()), Some(now + self.pause));
        self.errors += 1;
    }

    pub(super) fn worked(&mut self) {
        if self.retry_at.take().is_some() {
            tracing::info!("the store of objects works again");
        }
        (self.write_error, self.pause) = (None, Duration::ZERO);
    }

    pub(super) fn is_retry_due(&self, now: Duration) -> bool {
        self.retry_at.is_some_and(|at| at <= now)
    }
}
