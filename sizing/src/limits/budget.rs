//! What a given memory and disk survive.

use std::time::Duration;

use super::search::Search;
use super::{Answer, LimitError, Miss};
use crate::{BufferSize, Plan, QueueShape, Storage, Workload};

/// Rates have four significant digits, so each power of ten has 9,000 of them.
const RATES_PER_DECADE: u64 = 9000;
/// From 10⁻⁹ to 10¹⁸ messages a second.
const RATE_DECADES: u64 = 27;
/// The most that a duration can be written as.
const MAX_OUTAGE_SECONDS: u64 = u64::MAX / 1_000_000_000;

/// The bytes that one queue may use. The default limits nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// RAM.
    pub memory: Option<u64>,
    /// Disk.
    pub disk: Option<u64>,
}

impl Budget {
    /// Limits the RAM.
    #[must_use]
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Limits the disk.
    #[must_use]
    pub fn disk(self, bytes: u64) -> Self {
        Self { disk: Some(bytes), ..self }
    }

    /// How `plan` exceeds the budget, if it does.
    pub fn miss(&self, plan: &Plan) -> Option<Miss> {
        let (ram, disk) = (plan.memory_bytes, plan.disk_bytes);
        let memory = self.memory.filter(|&budget| ram > budget);
        let memory = memory.map(|budget_bytes| Miss::Memory { bytes: ram, budget_bytes });
        let on_disk = self.disk.filter(|&budget| disk > budget);
        memory.or(on_disk.map(|budget_bytes| Miss::Disk { bytes: disk, budget_bytes }))
    }

    /// An answer that took the backlog's resource for endless would promise too much.
    fn limits_backlog(&self, shape: &QueueShape) -> Result<(), LimitError> {
        match shape.storage {
            Storage::Memory if self.memory.is_none() => Err(LimitError::Unlimited("memory")),
            Storage::Persistent | Storage::Hybrid | Storage::Replicated if self.disk.is_none() => {
                Err(LimitError::Unlimited("disk"))
            }
            _ => Ok(()),
        }
    }
}

/// The highest rate, to four significant digits, whose [`Plan`] fits the budget.
pub fn highest_rate(
    workload: &Workload,
    shape: &QueueShape,
    budget: Budget,
) -> Result<Answer<f64>, LimitError> {
    if !workload.outage.is_zero() {
        budget.limits_backlog(shape)?;
    }
    let search = Search {
        vary: |step| Workload { rate: rate_at(step), ..workload.clone() },
        judge: |size: &BufferSize| budget.miss(&Plan::new(size, shape)),
    };
    Ok(search.highest(RATE_DECADES * RATES_PER_DECADE, "with almost no traffic")?.map(rate_at))
}

/// The longest outage, in whole seconds, whose [`Plan`] fits the budget.
pub fn longest_outage(
    workload: &Workload,
    shape: &QueueShape,
    budget: Budget,
) -> Result<Answer<Duration>, LimitError> {
    budget.limits_backlog(shape)?;
    let search = Search {
        vary: |seconds| workload.clone().outage(Duration::from_secs(seconds)),
        judge: |size: &BufferSize| budget.miss(&Plan::new(size, shape)),
    };
    Ok(search.highest(MAX_OUTAGE_SECONDS, "with no outage")?.map(Duration::from_secs))
}

/// Powers of ten up to 10²² are exact, so this is the number that its digits would be read as.
fn rate_at(step: u64) -> f64 {
    let digits = (1000 + step % RATES_PER_DECADE) as f64;
    let (decade, unit_decade) = (step / RATES_PER_DECADE, 12);
    let scale = 10u64.pow(decade.abs_diff(unit_decade) as u32) as f64;
    if decade < unit_decade { digits / scale } else { digits * scale }
}
