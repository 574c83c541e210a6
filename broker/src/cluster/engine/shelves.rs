//! Where a partition is in the cluster, and the limits that it has there.

use std::time::Duration;

use super::Shelf;
use crate::config::{ClusterSettings, ReplicatedQueue};
use crate::format::digest;

/// A log may hold this many beyond two for each message, which is what MQTT's QoS 2 takes.
const SLACK_RECORDS: u64 = 1 << 16;
/// It only has to outlast two writers' race.
const MARK_MEMORY: Duration = Duration::from_secs(1);
/// So much of the names shows in a shelf's.
const SHOWN_BYTES: usize = 64;

#[derive(Debug)]
pub(crate) struct Shelves {
    /// The bundles, each under its sender's key.
    pub(crate) log: Shelf,
    pub(crate) register: Shelf,
    /// Each sender's latest mark, which outlasts its bundles. A manager's partitions share it.
    pub(crate) marks: Shelf,
}

impl Shelves {
    pub(crate) fn of(cluster: &ClusterSettings, queue: &ReplicatedQueue, partition: usize) -> Self {
        let stem = format!("{}-{partition}", stem(&[&cluster.manager, &queue.name]));
        let latest = |name| Shelf {
            name,
            max_records: None,
            max_bytes: None,
            max_age: None,
            keeps_latest: true,
            memory: MARK_MEMORY,
        };
        let log = Shelf {
            name: format!("{stem}-log"),
            max_records: queue
                .settings
                .limit_messages
                .map(|limit| limit.saturating_mul(2).saturating_add(SLACK_RECORDS)),
            max_bytes: queue.partition_bytes(),
            max_age: None,
            keeps_latest: false,
            memory: cluster.duplicate_window,
        };
        let marks = Shelf {
            max_records: cluster.resends.per_user,
            max_age: cluster.resends.keep,
            ..latest(format!("{}-marks", self::stem(&[&cluster.manager])))
        };
        Self { log, register: latest(format!("{stem}-register")), marks }
    }
}

/// The cluster's names have fewer characters to choose from, so a digest tells those apart that would look alike.
fn stem(names: &[&str]) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let shown: String = names.join("-").chars().map(plain).take(SHOWN_BYTES).collect();
    format!("weir-{shown}-{:08x}", u128::from_le_bytes(digest(&names)) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What brokers have stored is found by these, so they may never change.
    #[test]
    fn names_are_those_of_format_1() {
        let config = "[managers.centre]
            cluster.servers = ['nats://127.0.0.1:4222']
            queues.'a.b'.storage = 'replicated'";
        let cluster = crate::Config::from_toml(config).unwrap().managers[0].cluster.clone().unwrap();
        let Shelves { log, register, marks } = Shelves::of(&cluster, &cluster.queues[0], 3);
        assert_eq!(log.name, "weir-centre-a_b-2d477002-3-log");
        assert_eq!(register.name, "weir-centre-a_b-2d477002-3-register");
        assert_eq!(marks.name, "weir-centre-5aeb1f0c-marks");
        assert_eq!(cluster.store(), 0x5e91_82f9_6b81_f4d3);
    }
}
