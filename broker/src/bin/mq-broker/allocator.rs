//! The program's allocator.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// The broker is quiet if it has used less of a core than this between two looks.
const QUIET: Duration = Duration::from_millis(50);

/// The allocator gives freed memory back only while it is busy, so left alone a quiet broker would stay at its peak.
pub(crate) async fn return_memory_when_quiet() {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let before = cpu_time();
    tokio::time::sleep(LOOK_EVERY).await;
    if cpu_time().saturating_sub(before) < QUIET {
        mimalloc::collect(true);
    }
}
