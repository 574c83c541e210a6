//! Random variates. The generator is spelled out so that a seed gives the same run in every release.

use std::f64::consts::TAU;

use crate::model::Service;

/// SplitMix64.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    /// Above zero, so that its logarithm is finite, and at most one.
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((bits ^ (bits >> 31)) >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    pub(super) fn exponential(&mut self) -> f64 {
        -self.uniform().ln()
    }

    /// Marsaglia and Tsang's method, with scale 1.
    fn gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            return self.gamma(shape + 1.0) * self.uniform().powf(shape.recip());
        }
        let base = shape - 1.0 / 3.0;
        loop {
            let normal = (2.0 * self.exponential()).sqrt() * (TAU * self.uniform()).cos();
            let root = 1.0 + normal / (9.0 * base).sqrt();
            let (cube, square, draw) = (root * root * root, normal * normal, self.uniform());
            if cube > 0.0
                && (draw < 1.0 - 0.0331 * square * square
                    || draw.ln() < square / 2.0 + base * (1.0 - cube + cube.ln()))
            {
                return base * cube;
            }
        }
    }
}

/// Draws service times with a mean of one.
pub(crate) enum Sampler {
    Constant,
    Exponential,
    Gamma {
        variance: f64,
    },
    /// Each time, and the share of the times up to it.
    Measured(Vec<(f64, f64)>),
}

impl Sampler {
    pub(crate) fn new(service: Service<'_>) -> Self {
        match service {
            Service::Gamma(..1e-6) => Self::Constant,
            Service::Gamma(1.0) => Self::Exponential,
            Service::Gamma(cv) => Self::Gamma { variance: cv * cv },
            Service::Measured(times) => {
                let running = times.iter().scan(0.0, |sum, &(time, share)| {
                    *sum += share;
                    Some((time, *sum))
                });
                Self::Measured(running.collect())
            }
        }
    }

    pub(crate) fn draw(&self, random: &mut Random) -> f64 {
        match self {
            Self::Constant => 1.0,
            Self::Exponential => random.exponential(),
            Self::Gamma { variance } => random.gamma(variance.recip()) * variance,
            Self::Measured(times) => {
                let share = random.uniform();
                times[times.partition_point(|&(_, sum)| sum < share).min(times.len() - 1)].0
            }
        }
    }
}
