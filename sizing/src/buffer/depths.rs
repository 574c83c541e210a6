use std::sync::OnceLock;

use super::{SizingError, Workload};
use crate::model::{Occupancy, Solution};
use crate::simulation;

/// A longer list is not kept: it may take 32 MiB, and a sweep or a network holds hundreds of sizes.
const MAX_KEPT: usize = 1 << 14;

/// The distribution of the depth that an arriving message finds. A large one is solved for again on first use.
#[derive(Debug)]
pub(super) struct Depths {
    workload: Workload,
    seen: OnceLock<Occupancy>,
}

impl Depths {
    pub(super) fn new(workload: &Workload, seen: Occupancy) -> Self {
        let seen = if seen.states() <= MAX_KEPT { seen.into() } else { OnceLock::new() };
        Self { workload: workload.clone(), seen }
    }

    pub(super) fn tail(&self, depth: u64) -> f64 {
        let again = || solve(&self.workload).expect("it was solved before, from the same seed").0.seen;
        self.seen.get_or_init(again).tail(depth)
    }
}

impl PartialEq for Depths {
    fn eq(&self, other: &Self) -> bool {
        self.workload == other.workload
    }
}

/// `workload` has passed its checks. If it has to be simulated, the run's percentile wait comes too.
pub(super) fn solve(workload: &Workload) -> Result<(Solution, Option<f64>), SizingError> {
    let system = workload.system();
    if system.is_exact() {
        return Ok((system.solve().ok_or(SizingError::CapacityTooLarge)?, None));
    }
    let (queue, wait) = simulation::settle(&system, workload.percentile)?;
    Ok((system.solution(queue), Some(wait)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_large_distribution_takes_memory_only_once_it_is_read() {
        let workload = Workload::new(1.0, Duration::from_secs(1), 1).capacity(99_999);
        let depths = Depths::new(&workload, solve(&workload).unwrap().0.seen);
        assert!(depths.seen.get().is_none());
        // At full load every depth is as likely as any other.
        assert!((depths.tail(74_999) - 0.25).abs() < 1e-9);
    }
}
