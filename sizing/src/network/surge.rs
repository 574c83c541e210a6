//! Follows each failure through the network, to find the backlog that it leaves at every hop.

use std::time::Duration;

use super::Manager;
use super::flow::{Fluid, Steps};
use super::tree::Tree;

/// One failure, by the position of its manager. A group fails as a whole, which is the worst case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The manager's link onward, or its consumer, is away for its [`outage`](Manager::outage).
    Outage(usize),
    /// The manager is away for its [`downtime`](Manager::downtime).
    Downtime(usize),
}

impl Cause {
    /// The position of the manager that fails.
    pub fn manager(self) -> usize {
        match self {
            Self::Outage(at) | Self::Downtime(at) => at,
        }
    }

    /// The field of that [`Manager`] which gives the failure's length.
    pub fn field(self) -> &'static str {
        match self {
            Self::Outage(_) => "outage",
            Self::Downtime(_) => "downtime",
        }
    }
}

/// The mean effect of one failure on one manager.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Backlog {
    /// The failure.
    pub cause: Cause,
    /// How long it lasts.
    pub length: Duration,
    /// The most messages that wait because of it.
    pub messages: f64,
    /// The most messages a second that arrive, while those that send to it catch up.
    pub peak_rate: f64,
    /// The time from the end of the failure until the backlog is gone.
    pub drain_seconds: f64,
}

/// For each manager, what every failure that backs it up does to it. `queues` are whole groups.
pub(super) fn backlogs(managers: &[Manager], tree: &Tree, queues: &[Fluid]) -> Vec<Vec<Backlog>> {
    let failures = tree.order.iter().flat_map(|&at| {
        [(Cause::Outage(at), managers[at].outage), (Cause::Downtime(at), managers[at].downtime)]
    });
    let mut backlogs = vec![Vec::new(); managers.len()];
    for (cause, length) in failures.filter(|&(_, length)| length > Duration::ZERO) {
        let seconds = length.as_secs_f64();
        let mut arrivals = vec![Steps::new(); managers.len()];
        for &at in &tree.order {
            let is_stalled = match cause {
                Cause::Outage(failed) => at == failed,
                // Its own publishers spool their messages and hand them over at once, as if it had queued them.
                Cause::Downtime(failed) => at == failed || tree.receivers[at] == Some(failed),
            };
            let passage =
                queues[at].pass(std::mem::take(&mut arrivals[at]), if is_stalled { seconds } else { 0.0 });
            if let Some(receiver) = tree.receivers[at] {
                arrivals[receiver].extend(passage.departures);
            }
            if passage.peak_backlog > 0.0 {
                let count = f64::from(managers[at].count);
                backlogs[at].push(Backlog {
                    cause,
                    length,
                    messages: passage.peak_backlog / count,
                    peak_rate: passage.peak_rate / count,
                    drain_seconds: (passage.empty_at - seconds).max(0.0),
                });
            }
        }
    }
    backlogs
}
