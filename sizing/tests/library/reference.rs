//! Figures computed independently, in 80-digit arithmetic.

use std::time::Duration;

use mq_sizing::Workload;

use crate::assert_close;

/// Rate, service time in microseconds, cv and percentile.
type Traffic = (f64, u64, f64, f64);

/// The traffic, then ρ, the percentile depth, the probability of exceeding it, and the mean depth.
const STEADY: &[(Traffic, f64, u64, f64, f64)] = &[
    ((333.3333, 1_000, 1.0, 0.99), 0.3333333, 4, 0.004115224279835803, 0.49999992500000373),
    ((500.0, 1_000, 1.0, 0.95), 0.5, 4, 0.03125, 1.0),
    ((80.0, 10_000, 1.0, 0.99), 0.8, 20, 0.009223372036854775, 4.0),
    ((9000.0, 100, 1.0, 0.999), 0.9, 65, 0.0009550049507968252, 9.0),
    ((19.0, 50_000, 1.0, 0.9999), 0.95, 179, 9.777975663122934e-05, 19.0),
    ((2.0, 2_000, 1.0, 0.99), 0.004, 0, 0.004, 0.004016064257028112),
    ((333.3333, 1_000, 0.0, 0.99), 0.3333333, 3, 0.0017823381776102894, 0.41666661250000187),
    ((80.0, 10_000, 0.0, 0.99), 0.8, 11, 0.007576671107416972, 2.4),
    ((9000.0, 100, 0.0, 0.999), 0.9, 34, 0.0008152563139748113, 4.95),
    ((19.0, 50_000, 0.0, 0.9999), 0.95, 91, 9.226730312192589e-05, 9.975),
    ((80.0, 10_000, 0.5, 0.99), 0.8, 13, 0.008943135457499933, 2.8),
    ((80.0, 10_000, 2.0, 0.99), 0.8, 48, 0.009480390783443093, 8.8),
    ((333.3333, 1_000, 3.0, 0.999), 0.3333333, 20, 0.0009939899912669347, 1.1666664250000187),
    ((9000.0, 100, 1.5, 0.999), 0.9, 104, 0.0009988333936131557, 14.0625),
    ((120.0, 5_000, 0.25, 0.9999), 0.6, 10, 8.928380968716074e-05, 1.078125),
    ((80.0, 10_000, 1.0, 0.999), 0.8, 30, 0.0009903520314283043, 4.0),
    ((500.0, 1_000, 0.0, 0.99), 0.5, 4, 0.004342476076588529, 0.75),
];

/// The traffic and the outage in seconds, then the backlog and the seconds to drain it.
const OUTAGES: &[(Traffic, u64, u64, f64)] = &[
    ((333.3333, 1_000, 1.0, 0.99), 900, 301_275, 450.0006824998534),
    ((80.0, 10_000, 1.0, 0.999), 1, 120, 4.2),
    ((500.0, 1_000, 0.0, 0.99), 60, 30_404, 60.0015),
    ((80.0, 10_000, 2.0, 0.99), 30, 2_527, 120.44),
];

const TOLERANCE: f64 = 1e-9;

fn workload((rate, service_micros, cv, percentile): Traffic) -> Workload {
    Workload::new(rate, Duration::from_micros(service_micros), 512).cv(cv).percentile(percentile)
}

#[test]
fn steady_depths_match() {
    for &(traffic, utilization, depth, tail, mean) in STEADY {
        let size = workload(traffic).size().unwrap();
        assert_eq!(size.percentile_messages, depth, "{traffic:?}");
        assert_close(size.utilization, utilization, TOLERANCE, traffic);
        assert_close(size.tail_probability, tail, TOLERANCE, traffic);
        assert_close(size.mean_messages, mean, TOLERANCE, traffic);
        assert_eq!((size.outage_messages, size.drain_seconds), (0, 0.0), "{traffic:?}");
    }
}

#[test]
fn outage_backlogs_match() {
    for &(traffic, seconds, backlog, drain_seconds) in OUTAGES {
        let size = workload(traffic).outage(Duration::from_secs(seconds)).size().unwrap();
        assert_eq!(size.outage_messages, backlog, "{traffic:?}");
        assert_close(size.drain_seconds, drain_seconds, TOLERANCE, traffic);
    }
}
