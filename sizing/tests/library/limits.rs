//! The edges of the models' domain.

use std::time::Duration;

use mq_sizing::{MAX_CV, Workload};

use crate::{assert_close, at_utilization};

#[test]
fn an_exact_tie_meets_the_percentile() {
    // P(N > 1) = 0.1², which is exactly the 1% allowed.
    assert_eq!(at_utilization(0.1).size().unwrap().percentile_messages, 1);
}

#[test]
fn a_nearly_saturated_queue_is_exponential() {
    for cv in [0.0, 1.0, 3.0, MAX_CV] {
        let size = at_utilization(0.999_999).cv(cv).percentile(0.999_999_999).size().unwrap();
        assert_close(size.percentile_messages as f64, size.mean_messages * 1e9f64.ln(), 1e-4, cv);
    }
}

#[test]
fn a_vast_backlog_is_normal_and_never_rounded_down() {
    const NORMAL_P99: f64 = 2.326_347_874;
    for seconds in [1_000_000, 1_000_000_000, 1_000_000_000_000] {
        let size = at_utilization(0.5).outage(Duration::from_secs(seconds)).size().unwrap();
        let mean = 500.0 * seconds as f64;
        let deviations = (size.outage_messages as f64 - mean) / mean.sqrt();
        assert!((NORMAL_P99..NORMAL_P99 + 1e-3).contains(&deviations), "{deviations} at {seconds}s");
    }
}

#[test]
fn an_error_names_the_parameter_at_fault() {
    let usable = || at_utilization(0.5);
    let cases = [
        (at_utilization(0.0), "rate"),
        (at_utilization(f64::NAN), "rate"),
        (at_utilization(1.0), "rate"),
        (Workload::new(1.0, Duration::ZERO, 512), "service_time"),
        (Workload::new(1.0, Duration::from_millis(1), 0), "message_size"),
        (usable().cv(MAX_CV.next_up()), "cv"),
        (usable().percentile(100.0), "percentile"),
        (usable().burst(0.5), "burst"),
        (usable().outage(Duration::MAX), "outage"),
    ];
    for (workload, parameter) in cases {
        assert_eq!(workload.size().unwrap_err().parameter(), parameter, "{workload:?}");
    }
}
