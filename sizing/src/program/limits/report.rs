use mq_sizing::limits::{self, Answer, Step, Targets};
use mq_sizing::{BufferSize, Plan, RAM_OVERHEAD_BYTES, Storage};
use serde::Serialize;

use super::flags::{Capacity, Consumers, MaxOutage, MaxRate, Question};
use super::traffic::{Planning, Queue};
use crate::program::failure::Failure;

/// Everything the command has to say. Its fields are the JSON object's.
#[derive(Serialize)]
pub(crate) struct Report {
    pub(super) answer: Value,
    pub(super) next: Option<Step<Value>>,
    #[serde(flatten)]
    pub(super) size: BufferSize,
    #[serde(flatten)]
    pub(super) cost: Option<Cost>,
    /// The RAM of a full buffer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) capacity_bytes: Option<u64>,
}

/// A value of the parameter that was asked about.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub(super) enum Value {
    Rate(f64),
    OutageSeconds(u64),
    Consumers(u32),
    Capacity(u64),
}

/// What the queue takes at the answer.
#[derive(Serialize)]
pub(super) struct Cost {
    pub(super) storage: Storage,
    memory_bytes: u64,
    disk_bytes: u64,
    pub(super) plan: Plan,
}

impl Report {
    pub(crate) fn new(question: &Question) -> Result<Self, Failure> {
        match question {
            Question::MaxRate(MaxRate { resources, outage, servers, queue, planning }) => {
                let workload = queue.workload(0.0)?.outage(*outage).servers(*servers).burst(planning.burst);
                let answer = limits::highest_rate(&workload, &planning.shape(), resources.budget())?;
                Self::of(answer.map(Value::Rate)).planned(queue, planning)
            }
            Question::MaxOutage(MaxOutage { resources, rate, servers, queue, planning }) => {
                let workload = queue.workload(rate.per_second()?)?.servers(*servers).burst(planning.burst);
                let answer = limits::longest_outage(&workload, &planning.shape(), resources.budget())?;
                Self::of(answer.map(|outage| Value::OutageSeconds(outage.as_secs()))).planned(queue, planning)
            }
            Question::Consumers(Consumers { wait, mean_wait, drain, outage, rate, queue, planning }) => {
                let workload = queue.workload(rate.per_second()?)?.outage(*outage).burst(planning.burst);
                let mut targets = Targets::default();
                (targets.wait, targets.mean_wait, targets.drain) = (*wait, *mean_wait, *drain);
                let answer = limits::fewest_consumers(&workload, targets)?;
                Self::of(answer.map(Value::Consumers)).planned(queue, planning)
            }
            Question::Capacity(Capacity { blocking, rate, servers, queue }) => {
                let workload = queue.workload(rate.per_second()?)?.servers(*servers);
                let answer = limits::smallest_capacity(&workload, *blocking)?;
                let bytes = |size: u64| {
                    countable(size.saturating_add(RAM_OVERHEAD_BYTES).saturating_mul(answer.value))
                };
                let capacity_bytes = queue.message_size.map(bytes).transpose()?;
                Ok(Self { capacity_bytes, ..Self::of(answer.map(Value::Capacity)) })
            }
        }
    }

    fn of(Answer { value, size, next, .. }: Answer<Value>) -> Self {
        Self { answer: value, next, size, cost: None, capacity_bytes: None }
    }

    fn planned(self, queue: &Queue, planning: &Planning) -> Result<Self, Failure> {
        let shape = planning.shape();
        let plan = Plan::new(&self.size, &shape);
        let (memory_bytes, disk_bytes) = (countable(plan.memory_bytes)?, countable(plan.disk_bytes)?);
        let cost = Cost { storage: shape.storage, memory_bytes, disk_bytes, plan };
        Ok(Self { cost: queue.message_size.map(|_| cost), ..self })
    }
}

/// A saturated figure would be printed as the result of arithmetic that does not give it.
fn countable(bytes: u64) -> Result<u64, Failure> {
    if bytes < u64::MAX { Ok(bytes) } else { Err(Failure::TooLarge { flag: "--message-size" }) }
}
