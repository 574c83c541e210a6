//! Checks the library through its public interface.

mod limits;
mod models;
mod network;
mod plan;
mod properties;
mod reference;
mod replay;
mod shed;
mod simulation;
mod tuner;
mod units;
mod window;

use std::fmt::Debug;
use std::time::Duration;

use mq_sizing::Workload;
use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), ..Config::default() }
}

/// 512-byte messages served in a millisecond, at the rate that gives this utilization.
fn at_utilization(utilization: f64) -> Workload {
    Workload::new(utilization * 1000.0, Duration::from_millis(1), 512)
}

/// `tolerance` is relative to `expected`.
#[track_caller]
fn assert_close(actual: f64, expected: f64, tolerance: f64, case: impl Debug) {
    assert!((actual - expected).abs() <= tolerance * expected.abs(), "{actual} is not {expected}: {case:?}");
}
