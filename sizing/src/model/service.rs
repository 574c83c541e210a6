//! The shape of the service time, scaled to a mean of one.

use super::complex::Complex;

/// Masses below this have no effect on a tail of 10⁻²².
const NEGLIGIBLE_MASS: f64 = 1e-30;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Service<'a> {
    /// By its cv: 0 is constant and 1 exponential.
    Gamma(f64),
    /// Times and their shares, in rising order of time. Never empty.
    Measured(&'a [(f64, f64)]),
}

impl Service<'_> {
    pub(crate) fn is_exponential(self) -> bool {
        matches!(self, Self::Gamma(1.0))
    }

    pub(crate) fn variance(self) -> f64 {
        match self {
            Self::Gamma(cv) => cv * cv,
            Self::Measured(times) => times.iter().map(|(time, share)| share * (time - 1.0).powi(2)).sum(),
        }
    }

    /// ln E[e^(uS)], infinite where the expectation is.
    fn log_generating(self, u: f64) -> f64 {
        match self {
            Self::Gamma(cv) => match cv * cv * u {
                0.0 => u,
                1.0.. => f64::INFINITY,
                scaled => u * (-(-scaled).ln_1p() / scaled),
            },
            Self::Measured(times) => {
                times.iter().map(|(time, share)| share * (u * time).exp_m1()).sum::<f64>().ln_1p()
            }
        }
    }

    /// ln E[e^(−sS)], accurate near s = 0.
    pub(super) fn log_transform(self, s: Complex) -> Complex {
        match self {
            Self::Gamma(cv) if cv < 1e-9 => s * -1.0,
            Self::Gamma(cv) => (s * (cv * cv)).ln_1p() * -(cv * cv).recip(),
            Self::Measured(times) => {
                let add = |sum, &(time, share): &(f64, f64)| sum + (s * -time).exp_m1() * share;
                times.iter().fold(Complex::real(0.0), add).ln_1p()
            }
        }
    }

    /// P(A = n), with A the Poisson arrivals during one service and `mean` their mean.
    pub(super) fn arrival_masses(self, mean: f64) -> Vec<f64> {
        let mut masses = match self {
            Self::Gamma(cv) => {
                // Negative binomial. The masses shrink e-fold in about 1 + spread steps.
                let spread = mean * cv * cv;
                let length = 64 * (2 + spread as usize) + (4.0 * mean) as usize;
                let mut masses = vec![self.log_generating(-mean).exp(); length];
                for n in 1..length {
                    masses[n] =
                        masses[n - 1] * (mean + (n - 1) as f64 * spread) / (n as f64 * (1.0 + spread));
                }
                masses
            }
            Self::Measured(times) => {
                let mut masses = Vec::new();
                for (time, share) in times {
                    let counts = super::poisson::Poisson::new(mean * time);
                    masses.resize(masses.len().max(counts.first as usize + counts.masses.len()), 0.0);
                    let slots = masses[counts.first as usize..].iter_mut();
                    slots.zip(&counts.masses).for_each(|(slot, mass)| *slot += share * mass);
                }
                masses
            }
        };
        let needed = masses.iter().rposition(|&mass| mass > NEGLIGIBLE_MASS).unwrap_or(0);
        masses.truncate(needed + 2);
        masses
    }

    /// The limit of ln(P(N > n) / P(N > n + 1)) below saturation: the positive root of ln E[e^(xA)] = x.
    ///
    /// Near saturation this rate is extrapolated over millions of steps, so it is solved for, not read off
    /// two neighbouring tails.
    pub(super) fn queue_decay(self, utilization: f64, batch: usize) -> f64 {
        let batch = batch as f64;
        // e^700 is close to the largest f64, and 128 halvings exhaust the digits of the smallest root.
        let (mut low, mut high) = (0.0f64, 700.0 / batch);
        for _ in 0..128 {
            let middle = low.midpoint(high);
            if self.log_generating(utilization / batch * (batch * middle).exp_m1()) < middle {
                low = middle;
            } else {
                high = middle;
            }
        }
        high
    }
}
