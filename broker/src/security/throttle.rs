//! Keeps clients that are turned away from filling the log. Their number is in the metrics.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const LINES: u32 = 100;
const SPAN: Duration = Duration::from_secs(10);

/// A process has one log, however many brokers are in it.
static WRITTEN: Mutex<Option<(Instant, u32)>> = Mutex::new(None);

pub(crate) fn may_log_refusal() -> bool {
    let mut written = WRITTEN.lock();
    let (since, lines) = written.filter(|(since, _)| since.elapsed() < SPAN).unwrap_or((Instant::now(), 0));
    *written = Some((since, lines.saturating_add(1)));
    if lines == LINES {
        tracing::warn!("many clients are being turned away; no more are logged for a few seconds");
    }
    lines < LINES
}
