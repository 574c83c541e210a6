//! Percentiles of the wait before service, first come first served, in mean service times.

use std::f64::consts::PI;

use super::complex::Complex;
use super::poisson::Poisson;
use super::{Service, Solution, System, mg1};

/// Closer to saturation the wait is exponential to six digits, and its transform has too few left.
const SATURATED: f64 = 1.0 - 1e-6;

/// With exponential service, a message that finds j ahead waits for j − c + 1 departures at the full rate.
pub(crate) fn exponential(system: &System<'_>, solution: &Solution, risk: f64) -> f64 {
    let (servers, blocking) = (system.servers as u64, solution.blocking.unwrap_or(0.0));
    let admitted = |tail: f64| (tail - blocking).max(0.0) / (1.0 - blocking);
    if system.batch == 1 && system.capacity.is_none() {
        let waits = solution.seen.tail(servers - 1);
        return (waits / risk).ln().max(0.0) / (servers as f64 * (1.0 - system.utilization));
    }
    solve(risk, (solution.seen.mean + 1.0) / servers as f64, |time| {
        let departures = Poisson::new(time * servers as f64);
        let tails = solution.seen.tails(departures.first.saturating_add(servers - 1), departures.width);
        departures.masses.iter().zip(tails).map(|(mass, tail)| mass * admitted(tail)).sum()
    })
}

/// One server, any service and no capacity, for 0 ≤ ρ < 1.
pub(crate) fn general(system: &System<'_>, risk: f64) -> f64 {
    let &System { utilization, service, batch, .. } = system;
    let size = batch as f64;
    if 1.0 - (1.0 - utilization) / size <= risk {
        return 0.0;
    }
    if let Service::Gamma(0.0) = service {
        return constant(utilization, batch, risk);
    }
    // The tail falls as e^(−decay·t).
    let decay = utilization / size * (size * service.queue_decay(utilization, batch)).exp_m1();
    if utilization > SATURATED {
        return -risk.ln() / decay;
    }
    // Pollaczek and Khinchine's transform for the batch, times that of the messages ahead within it.
    let transform = |s: Complex| {
        let one = service.log_transform(s);
        let whole = (one * size).exp_m1();
        let mut wait = s * (1.0 - utilization) / (s + whole * (utilization / size));
        if batch > 1 {
            wait = wait * whole / (one.exp_m1() * size);
        }
        (Complex::real(1.0) - wait) / s
    };
    // Batches and a few distinct service times put corners in the tail, which take more terms to follow.
    let terms = match service {
        Service::Gamma(_) if batch == 1 => 40,
        Service::Gamma(_) => 1000,
        Service::Measured(times) => (20_000 / times.len()).clamp(40, 1000),
    };
    solve(risk, size / (1.0 - utilization), |time| {
        // Within the first batch the tail has not begun to fall at that rate.
        invert(transform, time, decay * (time - (size - 1.0)).max(0.0), terms)
    })
}

/// Franx's formula for M/D/1, applied to whole batches. Inversion would blur the corners of this tail.
fn constant(utilization: f64, batch: usize, risk: f64) -> f64 {
    let (queue, size) = (mg1::occupancy(utilization, Service::Gamma(0.0), 1), batch as f64);
    let batch_waits = |time: f64| {
        let services = time.floor() + 1.0;
        let mean = utilization * (services - time);
        let (mut mass, mut sum) = ((-mean).exp(), 0.0);
        for count in 0..24 {
            let room = (services as u64).saturating_sub(count);
            sum += mass * if room == 0 { 1.0 } else { queue.tail(room) };
            mass *= mean / (count + 1) as f64;
        }
        sum
    };
    solve(risk, size / (1.0 - utilization), |time| {
        let left = (0..batch).map(|ahead| (time - ahead as f64) / size);
        left.map(|left| if left < 0.0 { 1.0 } else { batch_waits(left) }).sum::<f64>() / size
    })
}

/// Abate and Whitt's Euler inversion of a Laplace transform, good to about 10⁻⁸ on a smooth function.
///
/// The function has fallen by about e^(−fall) at `time`. Taking that out first leaves a value near one, so a
/// far tail keeps its relative accuracy.
fn invert(transform: impl Fn(Complex) -> Complex, time: f64, fall: f64, terms: usize) -> f64 {
    const BINOMIAL: [f64; 11] = [1.0, 10.0, 45.0, 120.0, 210.0, 252.0, 210.0, 120.0, 45.0, 10.0, 1.0];
    // The transform is 0 / 0 at the origin, so the first term keeps away from it.
    let damping = if (fall - 9.5).abs() < 0.25 { 10.0 } else { 9.5 };
    let term = |k: usize| {
        let value = transform(Complex { re: (damping - fall) / time, im: k as f64 * PI / time }).re;
        if k.is_multiple_of(2) { value } else { -value }
    };
    let mut partial = term(0) / 2.0 + (1..terms).map(term).sum::<f64>();
    let mut averaged = 0.0;
    for (k, weight) in (terms..).zip(BINOMIAL) {
        partial += term(k);
        averaged += weight / 1024.0 * partial;
    }
    (damping - fall).exp() / time * averaged
}

/// The time, to eight digits, at which a falling `tail` comes within `risk`.
fn solve(risk: f64, guess: f64, tail: impl Fn(f64) -> f64) -> f64 {
    const INSTANT: f64 = 1e-12;
    if tail(INSTANT) <= risk {
        return 0.0;
    }
    let (mut low, mut high) = (INSTANT, guess);
    while high < 1e30 && tail(high) > risk {
        (low, high) = (high, high * 2.0);
    }
    while high - low > high * 1e-8 {
        let middle = low.midpoint(high);
        if tail(middle) > risk {
            low = middle;
        } else {
            high = middle;
        }
    }
    high
}
