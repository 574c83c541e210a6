//! From the managers' own figures to the workload and plan of each.

use std::time::Duration;

use super::flow::Fluid;
use super::tree::Tree;
use super::{Backlog, Fault, Manager, NetworkError, surge};
use crate::rounding::round_up;
use crate::{BufferSize, Plan, Workload};

/// A sized network.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NetworkSize {
    /// One for each manager, in the order given.
    pub hops: Vec<Hop>,
    /// The position of the hop with the highest utilization, which is the first to overload as traffic grows.
    pub bottleneck: usize,
}

/// One manager's queue. Figures are for each member of a group.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hop {
    /// The most messages a second that can leave.
    pub max_rate: f64,
    /// Whether the bandwidth, and not the service time, sets that pace.
    pub is_link: bool,
    /// What each failure that backs this hop up does to it, the largest backlog first.
    pub backlogs: Vec<Backlog>,
    /// Its size, for an outage as long as its steady traffic takes to bring the largest backlog.
    pub size: BufferSize,
    /// Its limits, RAM and disk.
    pub plan: Plan,
}

impl Hop {
    /// The backlog that the hop is sized for.
    pub fn worst(&self) -> Option<&Backlog> {
        self.backlogs.first()
    }

    /// The longest mean time from the end of any failure until the hop has caught up.
    pub fn drain_seconds(&self) -> f64 {
        self.backlogs.iter().map(|backlog| backlog.drain_seconds).fold(0.0, f64::max)
    }
}

/// Sizes every hop for one failure at a time, anywhere in the network.
pub fn size(managers: &[Manager]) -> Result<NetworkSize, NetworkError> {
    let tree = Tree::new(managers)?;
    let steady = steady(managers, &tree)?;
    let queues: Vec<_> = steady.iter().zip(managers).map(|(hop, manager)| hop.group(manager.count)).collect();
    let backlogs = surge::backlogs(managers, &tree, &queues);

    let parts = managers.iter().zip(steady).zip(backlogs).enumerate();
    let hops: Vec<_> = parts
        .map(|(at, ((manager, steady), backlogs))| {
            steady.plan(manager, backlogs).map_err(|fault| fault.at(at))
        })
        .collect::<Result<_, _>>()?;
    let utilization = |at: &usize| hops[*at].size.utilization;
    let bottleneck = (0..hops.len()).max_by(|left, right| utilization(left).total_cmp(&utilization(right)));
    Ok(NetworkSize { bottleneck: bottleneck.unwrap_or(0), hops })
}

/// What comes to a whole group each second.
#[derive(Clone, Copy, Default)]
struct Traffic {
    messages: f64,
    bytes: f64,
}

/// One manager while nothing fails.
struct Steady {
    workload: Workload,
    max_rate: f64,
    is_link: bool,
}

/// Senders go first, so an error names the first hop that a message would meet.
fn steady(managers: &[Manager], tree: &Tree) -> Result<Vec<Steady>, NetworkError> {
    let mut received = vec![Traffic::default(); managers.len()];
    let mut hops: Vec<_> = managers.iter().map(|_| None).collect();
    for &at in &tree.order {
        let traffic = traffic(&managers[at], received[at]).map_err(|fault| fault.at(at))?;
        hops[at] = Some(Steady::new(&managers[at], traffic).map_err(|fault| fault.at(at))?);
        if let Some(receiver) = tree.receivers[at] {
            received[receiver].messages += traffic.messages;
            received[receiver].bytes += traffic.bytes;
        }
    }
    Ok(hops.into_iter().flatten().collect())
}

fn traffic(manager: &Manager, received: Traffic) -> Result<Traffic, Fault> {
    let own = manager.rate * f64::from(manager.count);
    let ranges = [
        ("count", manager.count > 0),
        ("servers", manager.servers > 0),
        ("rate", own >= 0.0 && own.is_finite()),
        ("message_size", manager.message_size != Some(0)),
        ("service_time", manager.service_time != Some(Duration::ZERO)),
        ("bandwidth", manager.bandwidth.is_none_or(|bytes| bytes > 0.0 && bytes.is_finite())),
    ];
    if let Some((field, _)) = ranges.into_iter().find(|(_, holds)| !holds) {
        return Err(Fault::OutOfRange(field));
    }
    if own + received.messages == 0.0 {
        return Err(Fault::Idle(manager.name.clone()));
    }
    if own > 0.0 && manager.message_size.is_none() {
        return Err(Fault::NoMessageSize(manager.name.clone()));
    }
    let bytes = own * manager.message_size.unwrap_or(0) as f64;
    Ok(Traffic { messages: received.messages + own, bytes: received.bytes + bytes })
}

impl Steady {
    fn new(manager: &Manager, traffic: Traffic) -> Result<Self, Fault> {
        let rate = traffic.messages / f64::from(manager.count);
        let message_size = round_up_sum(traffic.bytes / traffic.messages).max(1);
        let link = manager
            .bandwidth
            .map(|bytes| (Duration::from_nanos(round_up(message_size as f64 * 1e9 / bytes).max(1)), 1, true));
        let service = manager.service_time.map(|time| (time, manager.servers, false));
        let max_rate =
            |(time, servers, _): &(Duration, u32, bool)| f64::from(*servers) * 1e9 / time.as_nanos() as f64;
        let slower =
            service.into_iter().chain(link).min_by(|left, right| max_rate(left).total_cmp(&max_rate(right)));
        let slower = slower.ok_or_else(|| Fault::NoService(manager.name.clone()))?;
        let (max_rate, (service_time, servers, is_link)) = (max_rate(&slower), slower);

        let workload = Workload::new(rate, service_time, message_size)
            .servers(servers)
            .cv(manager.cv)
            .percentile(manager.percentile)
            .burst(manager.burst);
        // Closer than this, the backlog of any failure would take for ever to clear.
        if rate >= max_rate * (1.0 - 1e-9) {
            return Err(Fault::Overloaded { name: manager.name.clone(), rate, max_rate, is_link });
        }
        Ok(Self { workload, max_rate, is_link })
    }

    fn group(&self, count: u32) -> Fluid {
        Fluid { rate: self.workload.rate * f64::from(count), max_rate: self.max_rate * f64::from(count) }
    }

    fn plan(self, manager: &Manager, mut backlogs: Vec<Backlog>) -> Result<Hop, Fault> {
        backlogs.sort_by(|left, right| right.messages.total_cmp(&left.messages));
        let seconds = backlogs.first().map_or(0.0, |worst| worst.messages / self.workload.rate);
        // Whole seconds are what a person would copy into a configuration.
        let outage = match Duration::from_millis(round_up_sum(seconds * 1e3)) {
            short if short < Duration::from_secs(60) => short,
            _ => Duration::from_secs(round_up_sum(seconds)),
        };
        let size = self.workload.outage(outage).size().map_err(Fault::Sizing)?;
        let plan = Plan::new(&size, &manager.shape);
        if plan.memory_bytes.max(plan.disk_bytes) == u64::MAX {
            return Err(Fault::TooLarge(manager.name.clone()));
        }
        Ok(Hop { max_rate: self.max_rate, is_link: self.is_link, backlogs, size, plan })
    }
}

/// Rounds up, but not for the noise of adding many rates.
fn round_up_sum(value: f64) -> u64 {
    (value - (value * 1e-12).min(0.5)).ceil() as u64
}
