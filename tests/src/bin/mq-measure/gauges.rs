//! What the benchmarks read from outside a broker: its RAM, its disk and its CPU time.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mq_tests::{Site, anonymous_bytes};

use crate::Result;

pub(crate) const MIB: u64 = 1 << 20;
const SAMPLE_EVERY: Duration = Duration::from_millis(2);
const NO_PROC: &str = "cannot read RssAnon from /proc";

pub(crate) fn mebibytes(bytes: u64) -> String {
    format!("{:.1}", bytes as f64 / MIB as f64)
}

/// Disk use, once it has stayed the same for three seconds.
pub(crate) async fn settled_disk(site: &Site) -> u64 {
    loop {
        let before = site.disk_bytes();
        tokio::time::sleep(Duration::from_secs(3)).await;
        if site.disk_bytes() == before {
            return before;
        }
    }
}

/// Samples a process's anonymous resident memory.
pub(crate) struct Watch {
    done: Arc<AtomicBool>,
    sampler: JoinHandle<Option<u64>>,
}

impl Watch {
    pub(crate) fn start(pid: u32) -> Self {
        let done = Arc::new(AtomicBool::new(false));
        let seen = done.clone();
        let sampler = thread::spawn(move || {
            let mut peak = anonymous_bytes(pid);
            while !seen.load(Ordering::Relaxed) {
                thread::sleep(SAMPLE_EVERY);
                peak = peak.max(anonymous_bytes(pid));
            }
            peak
        });
        Self { done, sampler }
    }

    pub(crate) fn peak(self) -> Result<u64> {
        self.done.store(true, Ordering::Relaxed);
        Ok(self.sampler.join().ok().flatten().ok_or(NO_PROC)?)
    }
}

/// The anonymous resident memory of a site's broker.
pub(crate) fn memory_now(site: &Site) -> Result<u64> {
    Ok(anonymous_bytes(site.pid()).ok_or(NO_PROC)?)
}

/// The time for which a process's threads have run, in the kernel too.
pub(crate) fn cpu_time(pid: u32) -> Option<Duration> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let nanos = |figures: String| figures.split(' ').next()?.parse::<u64>().ok();
    let times = threads.filter_map(|thread| nanos(fs::read_to_string(thread.path().join("schedstat")).ok()?));
    Some(Duration::from_nanos(times.sum())).filter(|time| !time.is_zero())
}
