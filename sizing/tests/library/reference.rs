//! The library against the table of reference cases.

use std::time::Duration;

use mq_sizing::Workload;

#[path = "../cases/mod.rs"]
mod cases;

#[test]
fn every_reference_case_matches() {
    for case in cases::all() {
        let mut workload = Workload::new(case["rate"], Duration::from_secs_f64(case["service_s"]), 512)
            .cv(case["cv"])
            .servers(case["servers"] as u32)
            .batch(case["batch"] as u32)
            .percentile(case["percentile"])
            .outage(Duration::from_secs_f64(case["outage_s"]));
        workload.capacity = case.get("capacity").map(|&capacity| capacity as u64);
        let size = workload.size().unwrap();
        cases::assert_matches(&serde_json::to_value(&size).unwrap(), &case);
        if workload.outage.is_zero() {
            assert_eq!((size.outage_messages, size.drain_seconds), (0, 0.0), "{case:?}");
        }
    }
}
