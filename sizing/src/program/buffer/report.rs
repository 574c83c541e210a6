use mq_sizing::{BufferSize, Plan, QueueShape, Storage, Workload};
use serde::Serialize;

use super::sweep::Sweep;
use super::verify::Verification;
use super::{Flags, charts, table, warnings};
use crate::program::failure::Failure;
use crate::program::plot::figure::{self, Figure};
use crate::program::recorded::{self, Recording};

/// Everything the command has to say. The fields of a variant are the JSON object's.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Report {
    Single(Box<Single>),
    Sweep(Sweep),
}

#[derive(Serialize)]
pub(crate) struct Single {
    #[serde(flatten)]
    pub(super) planned: Planned,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) trace: Option<recorded::Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) verify: Option<Verification>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) toml: Option<String>,
    pub(super) warnings: Vec<String>,
    /// Those to draw in the terminal.
    #[serde(skip)]
    pub(super) figures: Vec<Figure>,
}

/// A sized workload and its plan.
#[derive(Serialize)]
pub(super) struct Planned {
    #[serde(flatten)]
    pub(super) size: BufferSize,
    pub(super) storage: Storage,
    memory_bytes: u64,
    disk_bytes: u64,
    pub(super) plan: Plan,
}

impl Report {
    /// Also writes the plot, if the flags ask for one.
    pub(crate) fn new(flags: &Flags) -> Result<Self, Failure> {
        match &flags.sweep {
            Some(range) => Sweep::new(range, flags).map(Self::Sweep),
            None => Single::new(flags).map(|single| Self::Single(single.into())),
        }
    }
}

impl Single {
    fn new(flags: &Flags) -> Result<Self, Failure> {
        let recording = Recording::read(&flags.trace)?;
        let (workload, shape) = (flags.workload(recording.as_ref().map(Recording::rate))?, flags.shape());
        let trace = recording.map(|recording| recording.analyse(&workload, flags.states_cv())).transpose()?;
        let advised = trace.as_ref().map(recorded::Report::recommended);
        let mut planned = Planned::new(advised.as_ref().unwrap_or(&workload), &shape)?;
        let toml =
            flags.toml.as_ref().map(|name| table::write(name, &planned.size.workload, &shape)).transpose()?;

        let mut figures =
            flags.plot.as_ref().map_or_else(Vec::new, |_| charts::of(&planned.size, &planned.plan));
        if let Some(Some(path)) = &flags.plot {
            figure::save(path, &std::mem::take(&mut figures))?;
        }
        let mut warnings = match &trace {
            Some(trace) => {
                // The model's figures stay at the mean rate, to compare with. All that is planned follows the advice.
                let advised = std::mem::replace(&mut planned.size, workload.size()?);
                planned.size.outage_messages = advised.outage_messages;
                planned.size.drain_seconds = advised.drain_seconds;
                trace.warnings()
            }
            None if toml.is_some() => Vec::new(),
            None => warnings::about(&planned.size),
        };
        let verify = flags.verify.then(|| Verification::new(&planned.size, flags.seed)).transpose()?;
        warnings.extend(verify.as_ref().and_then(|verify| verify.warning(planned.size.method)));
        Ok(Self { planned, trace, verify, toml, warnings, figures })
    }
}

impl Planned {
    pub(super) fn new(workload: &Workload, shape: &QueueShape) -> Result<Self, Failure> {
        let size = workload.size()?;
        let plan = Plan::new(&size, shape);
        // A saturated figure would be printed as the result of arithmetic that does not give it.
        let totals =
            [plan.memory_bytes, plan.disk_bytes, plan.disk_writes_per_day_bytes, size.classic.outage_bytes];
        if totals.contains(&u64::MAX) {
            return Err(Failure::TooLarge { flag: largest_factor(&size, &plan) });
        }
        Ok(Self {
            storage: shape.storage,
            memory_bytes: plan.memory_bytes,
            disk_bytes: plan.disk_bytes,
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
