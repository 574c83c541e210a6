//! Runs the queue message by message, sharing no mathematics with the model.

use std::collections::VecDeque;
use std::f64::consts::TAU;
use std::iter;
use std::time::Duration;

use fastrand::Rng;

use crate::{assert_close, at_utilization};

/// Uniform and never zero, so that its logarithm is finite.
fn uniform(rng: &mut Rng) -> f64 {
    1.0 - rng.f64()
}

fn exponential(rng: &mut Rng) -> f64 {
    -uniform(rng).ln()
}

/// Marsaglia and Tsang's method, with scale 1.
fn gamma(rng: &mut Rng, shape: f64) -> f64 {
    if shape < 1.0 {
        return gamma(rng, shape + 1.0) * uniform(rng).powf(shape.recip());
    }
    let base = shape - 1.0 / 3.0;
    loop {
        let normal = (2.0 * exponential(rng)).sqrt() * (TAU * rng.f64()).cos();
        let cube = (1.0 + normal / (9.0 * base).sqrt()).powi(3);
        if cube > 0.0 && uniform(rng).ln() < normal * normal / 2.0 + base * (1.0 - cube + cube.ln()) {
            return base * cube;
        }
    }
}

/// The depth that each arrival finds, which for Poisson arrivals is distributed as the depth over time.
/// The unit of time is the mean service time.
fn depths(seed: u64, utilization: f64, cv: f64) -> impl Iterator<Item = u64> {
    let mut rng = Rng::with_seed(seed);
    let mut departures = VecDeque::new();
    let mut now = 0.0;
    iter::repeat_with(move || {
        now += exponential(&mut rng) / utilization;
        while departures.front().is_some_and(|&departure| departure <= now) {
            departures.pop_front();
        }
        let found = departures.len() as u64;
        let service = if cv == 0.0 { 1.0 } else { gamma(&mut rng, cv.powi(-2)) * cv * cv };
        departures.push_back(departures.back().unwrap_or(&now) + service);
        found
    })
}

fn share_above(samples: &[u64], depth: u64) -> f64 {
    samples.iter().filter(|&&sample| sample > depth).count() as f64 / samples.len() as f64
}

/// `depth` suffices for the percentile's share of the samples, and one less does not.
#[track_caller]
fn assert_is_percentile(samples: &[u64], depth: u64, percentile: f64) {
    let (above, from) = (share_above(samples, depth), share_above(samples, depth - 1));
    assert!(above <= 1.0 - percentile, "{depth} is too small: exceeded by {above} of the samples");
    assert!(from > 1.0 - percentile, "{depth} is too large: reached by {from} of the samples");
}

#[test]
fn a_simulated_queue_has_the_computed_percentile() {
    // In each case the risk lies well between two neighbouring tails, so noise cannot move the percentile.
    let cases = [(0.8, 0.0, 0.99), (0.7, 0.5, 0.99), (0.5, 1.0, 0.99), (0.5, 2.0, 0.95), (0.3, 3.0, 0.95)];
    for case @ (utilization, cv, percentile) in cases {
        let size = at_utilization(utilization).cv(cv).percentile(percentile).size().unwrap();
        let samples: Vec<u64> = depths(1, utilization, cv).take(4_000_000).collect();

        assert_is_percentile(&samples, size.percentile_messages, percentile);
        assert_close(share_above(&samples, size.percentile_messages), size.tail_probability, 0.08, case);
        let mean = samples.iter().sum::<u64>() as f64 / samples.len() as f64;
        assert_close(mean, size.mean_messages, 0.02, case);
    }
}

#[test]
fn a_simulated_outage_leaves_the_computed_backlog() {
    // An outage this short leaves both the standing queue and the arrivals a say in the result.
    let (utilization, cv, percentile, outage_millis) = (0.5, 2.0, 0.95, 20);
    let workload = at_utilization(utilization).cv(cv).percentile(percentile);
    let size = workload.outage(Duration::from_millis(outage_millis)).size().unwrap();

    let mut rng = Rng::with_seed(2);
    let mut arrivals = || {
        let mut now = 0.0;
        let times = iter::repeat_with(|| {
            now += exponential(&mut rng) / utilization;
            now
        });
        times.take_while(|&time| time < outage_millis as f64).count() as u64
    };
    let samples: Vec<u64> =
        depths(3, utilization, cv).take(1_000_000).map(|depth| depth + arrivals()).collect();

    assert_is_percentile(&samples, size.outage_messages, percentile);
}
