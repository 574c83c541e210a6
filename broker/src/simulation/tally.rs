//! Counts what happened in a run.

use std::collections::BTreeMap;
use std::fmt;

/// What every batch of runs must have met.
pub(super) const EVENTS: [&str; 57] = [
    "power cuts",
    "kills",
    "crashes during recovery",
    "clean stops",
    "failed syncs",
    "starts on a full disk",
    "refusals for want of disk",
    "segments lent to the store",
    "injuries",
    "stores rebuilt",
    "repairs",
    "torn writes",
    "clock jumps",
    "links cut",
    "resends asked for",
    "positions lapsed",
    "dead letters",
    "pages loaded",
    "segments retired",
    "segments packed",
    "publications stored",
    "sessions created",
    "sessions resumed",
    "sessions ended",
    "sessions evicted",
    "sessions restored",
    "sessions expired",
    "routes read",
    "weighted deliveries",
    "starts with a remembered plan",
    "lives that shed by plan",
    "lives that shed for delay",
    "lives that shed for disk",
    "crashes in a stop that sessions wait for",
    "crashes among channels",
    "messages forwarded",
    "epochs finished",
    "voids",
    "compressed frames",
    "blocked channels",
    "stalled channels",
    "resends asked of channels",
    "dead letters of channels",
    "stores put back in time",
    "gaps reported",
    "crashes under MQTT",
    "MQTT deliveries",
    "MQTT publishes sent again",
    "QoS 2 deliveries sent again",
    "PUBRELs sent again",
    "retained copies",
    "crashes during an order",
    "messages moved",
    "messages replayed",
    "messages purged",
    "queues deleted",
    "backups restored",
];

/// The same for a build that has replicated queues.
pub(super) const CLUSTER_EVENTS: [&str; 9] = [
    "replicated",
    "turned away by a replicated queue",
    "dead letters of a replicated queue",
    "forwarded from a replicated queue",
    "gateways restarted",
    "turns lost to an earlier bundle",
    "requests carried out after their time",
    "resends after the cluster's window",
    "leaders deposed for their numbering",
];

/// How often each thing happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub(super) fn note(&mut self, event: &'static str) {
        self.note_many(event, 1);
    }

    pub(super) fn note_many(&mut self, event: &'static str, count: u64) {
        *self.0.entry(event).or_default() += count;
    }

    pub(super) fn count(&self, event: &str) -> u64 {
        self.0.get(event).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(event, count)| *self.0.entry(event).or_default() += count);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(event, count)| writeln!(f, "{count:>12} {event}"))
    }
}
