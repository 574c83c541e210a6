use mq_sizing::{BufferSize, Plan, Storage};
use serde::Serialize;

use super::{Flags, warnings};
use crate::failure::Failure;

/// Everything the command has to say. Its fields are the JSON object's.
#[derive(Serialize)]
pub(crate) struct Report {
    #[serde(flatten)]
    pub(super) size: BufferSize,
    pub(super) storage: Storage,
    memory_bytes: u64,
    disk_bytes: u64,
    pub(super) plan: Plan,
    pub(super) warnings: Vec<String>,
}

impl Report {
    pub(crate) fn new(flags: &Flags) -> Result<Self, Failure> {
        let size = flags.workload().size()?;
        let shape = flags.shape();
        let plan = Plan::new(&size, &shape);
        // A saturated figure would be printed as the result of arithmetic that does not give it.
        if [plan.memory_bytes, plan.disk_bytes, size.classic.outage_bytes].contains(&u64::MAX) {
            return Err(Failure::TooLarge { flag: largest_factor(&size, &plan) });
        }
        Ok(Self {
            storage: shape.storage,
            memory_bytes: plan.memory_bytes,
            disk_bytes: plan.disk_bytes,
            warnings: warnings::about(&size),
            size,
            plan,
        })
    }
}

/// The flag most likely to hold the mistake when a product overflows.
fn largest_factor(size: &BufferSize, plan: &Plan) -> &'static str {
    let workload = &size.workload;
    let factors = [
        // A long queue in normal running means a rate close to the consumer's capacity.
        ("--rate", size.percentile_messages),
        ("--message-size", workload.message_size),
        ("--burst", workload.burst as u64),
        ("--in-flight", plan.in_flight),
        (
            "--outage",
            plan.outage_messages.saturating_sub(size.percentile_messages).max(workload.outage.as_secs()),
        ),
    ];
    factors.into_iter().max_by_key(|&(_, factor)| factor).map_or("--rate", |(flag, _)| flag)
}
