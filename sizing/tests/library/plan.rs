//! From a size to a queue's limits.

use std::time::Duration;

use mq_sizing::{DISK_OVERHEAD_BYTES, Plan, QueueShape, RAM_OVERHEAD_BYTES, Storage, Workload};

use crate::at_utilization;

fn plan(workload: Workload, storage: Storage) -> Plan {
    let mut shape = QueueShape::default();
    shape.storage = storage;
    shape.in_flight = 100;
    shape.batch_room = 10;
    shape.segment_bytes = 1 << 20;
    Plan::new(&workload.size().unwrap(), &shape)
}

fn tolls() -> Workload {
    at_utilization(0.333_333_3).outage(Duration::from_secs(900))
}

#[test]
fn a_queue_with_a_log_keeps_the_outage_on_disk() {
    for storage in [Storage::Hybrid, Storage::Persistent] {
        let plan = plan(tolls(), storage);
        assert_eq!((plan.ram_messages, plan.limit_messages), (122, 301_397));
        assert_eq!(plan.memory_bytes, 122 * (512 + RAM_OVERHEAD_BYTES));
        assert_eq!(plan.disk_bytes, 301_397 * (512 + DISK_OVERHEAD_BYTES) + (2 << 20));
    }
}

#[test]
fn a_memory_queue_keeps_the_outage_in_ram() {
    let plan = plan(tolls(), Storage::Memory);
    assert_eq!((plan.memory_bytes, plan.disk_bytes), (301_397 * (512 + RAM_OVERHEAD_BYTES), 0));
}

#[test]
fn the_burst_factor_leaves_the_outage_alone() {
    let plan = plan(tolls().burst(10.0), Storage::Hybrid);
    assert_eq!((plan.burst_messages, plan.outage_messages), (40, 301_275));
}

#[test]
fn a_queue_that_is_nearly_always_empty_still_has_room_for_a_burst() {
    assert_eq!(plan(at_utilization(0.004).burst(2.5), Storage::Hybrid).burst_messages, 3);
}

#[test]
fn figures_saturate_instead_of_wrapping() {
    let plan = plan(tolls().burst(1e300), Storage::Hybrid);
    assert_eq!([plan.limit_messages, plan.memory_bytes, plan.disk_bytes], [u64::MAX; 3]);
}
