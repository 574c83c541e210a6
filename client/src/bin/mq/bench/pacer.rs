//! A fixed schedule for sending. It never slips, so a stall counts against every message that it held up.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::failure::Failure;

/// Keeps time on a thread, because the runtime's timer would add up to a millisecond to every latency.
pub(super) struct Pacer {
    rate: f64,
    /// How many messages are due.
    due: watch::Receiver<u64>,
}

impl Pacer {
    pub(super) fn start(start: Instant, rate: f64, count: u64) -> Result<Self, Failure> {
        let (sender, due) = watch::channel(0);
        let keep_time = move || {
            let mut due = 0;
            while due < count && !sender.is_closed() {
                std::thread::sleep(offset(due, rate).saturating_sub(start.elapsed()));
                due = (due + 1).max((start.elapsed().as_secs_f64() * rate) as u64 + 1);
                sender.send_replace(due);
            }
        };
        std::thread::Builder::new().spawn(keep_time).map_err(Failure::System)?;
        Ok(Self { rate, due })
    }

    /// Waits until this message is due, and returns when that was.
    pub(super) async fn wait_for(&mut self, number: u64) -> Duration {
        // The thread ends only after every message is due.
        let _ = self.due.wait_for(|due| *due > number).await;
        offset(number, self.rate)
    }
}

fn offset(number: u64, rate: f64) -> Duration {
    Duration::from_secs_f64(number as f64 / rate)
}
