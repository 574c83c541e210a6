use mq_sizing::limits::Budget;
use mq_sizing::network::{self, Backlog, Hop, Manager};
use mq_sizing::{Plan, Storage, Workload};
use serde::Serialize;

use super::Flags;
use super::schema::{self, File};
use crate::program::failure::Failure;
use crate::program::source::{self, Mistake, Source};

/// Everything the command has to say. Its fields are the JSON object's.
#[derive(Serialize)]
pub(crate) struct Report {
    pub(super) hops: Vec<HopSize>,
    pub(super) bottleneck: Bottleneck,
    pub(super) warnings: Vec<String>,
}

/// Figures are for each member of a group.
#[derive(Serialize)]
pub(super) struct HopSize {
    pub(super) name: String,
    pub(super) count: u32,
    pub(super) to: Option<String>,
    pub(super) rate: f64,
    pub(super) max_rate: f64,
    pub(super) limited_by: &'static str,
    pub(super) utilization: f64,
    pub(super) percentile_messages: u64,
    pub(super) outage_messages: u64,
    pub(super) memory_bytes: u64,
    pub(super) disk_bytes: u64,
    pub(super) drain_seconds: f64,
    fits: bool,
    pub(super) failures: Vec<Effect>,
    pub(super) storage: Storage,
    pub(super) plan: Plan,
    pub(super) workload: Workload,
    /// The managers that send to it, and the rate that each group adds.
    #[serde(skip)]
    pub(super) senders: Vec<(String, f64)>,
    #[serde(skip)]
    pub(super) manager: Manager,
}

/// What one failure does to one hop.
#[derive(Serialize)]
pub(super) struct Effect {
    pub(super) manager: String,
    pub(super) kind: &'static str,
    pub(super) seconds: f64,
    pub(super) backlog_messages: f64,
    pub(super) peak_rate: f64,
    pub(super) drain_seconds: f64,
}

#[derive(Serialize)]
pub(super) struct Bottleneck {
    pub(super) name: String,
    pub(super) limited_by: &'static str,
    pub(super) utilization: f64,
    /// The factor on all traffic that overloads it.
    pub(super) growth: f64,
}

impl Report {
    pub(crate) fn new(flags: &Flags) -> Result<Self, Failure> {
        let source = Source::read(&flags.file)?;
        Ok(Self::parse(&source.text).map_err(|mistake| source.locate(mistake))?)
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Mistake> {
        let (managers, budgets) = source::parse::<File>(text)?.managers();
        let network = network::size(&managers).map_err(|error| schema::blame(text, &managers, &error))?;
        let hops: Vec<_> =
            (0..managers.len()).map(|at| HopSize::new(&managers, &network.hops, at, budgets[at])).collect();
        let warnings = hops.iter().zip(budgets).filter_map(|(hop, budget)| {
            budget.miss(&hop.plan).map(|miss| format!("{} {miss} that it has", hop.name))
        });
        let HopSize { ref name, limited_by, utilization, .. } = hops[network.bottleneck];
        let bottleneck =
            Bottleneck { name: name.clone(), limited_by, utilization, growth: utilization.recip() };
        Ok(Self { bottleneck, warnings: warnings.collect(), hops })
    }
}

impl HopSize {
    fn new(managers: &[Manager], hops: &[Hop], at: usize, budget: Budget) -> Self {
        let (manager, hop) = (&managers[at], &hops[at]);
        let senders =
            managers.iter().zip(hops).filter(|(sender, _)| sender.to.as_ref() == Some(&manager.name));
        let share = |sender: &Manager| f64::from(sender.count) / f64::from(manager.count);
        Self {
            name: manager.name.clone(),
            count: manager.count,
            to: manager.to.clone(),
            rate: hop.size.workload.rate,
            max_rate: hop.max_rate,
            limited_by: if hop.is_link { "link" } else { "service" },
            utilization: hop.size.utilization,
            percentile_messages: hop.size.percentile_messages,
            outage_messages: hop.size.outage_messages,
            memory_bytes: hop.plan.memory_bytes,
            disk_bytes: hop.plan.disk_bytes,
            drain_seconds: hop.drain_seconds(),
            fits: budget.miss(&hop.plan).is_none(),
            failures: hop.backlogs.iter().map(|backlog| Effect::new(managers, backlog)).collect(),
            storage: manager.shape.storage,
            plan: hop.plan.clone(),
            workload: hop.size.workload.clone(),
            senders: senders
                .map(|(sender, hop)| (sender.name.clone(), share(sender) * hop.size.workload.rate))
                .collect(),
            manager: manager.clone(),
        }
    }
}

impl Effect {
    fn new(managers: &[Manager], backlog: &Backlog) -> Self {
        Self {
            manager: managers[backlog.cause.manager()].name.clone(),
            kind: backlog.cause.field(),
            seconds: backlog.length.as_secs_f64(),
            backlog_messages: backlog.messages,
            peak_rate: backlog.peak_rate,
            drain_seconds: backlog.drain_seconds,
        }
    }
}
