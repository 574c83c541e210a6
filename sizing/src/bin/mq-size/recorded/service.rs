use std::num::NonZeroU32;
use std::time::Duration;

use mq_sizing::Workload;
use mq_sizing::replay::{Arrivals, Replay};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, Gamma};

/// Fixed, so that the same trace always gives the same size.
const SEED: u64 = 1;

/// Replays through the workload's consumers, with gamma service times of its mean and cv.
pub(super) fn replay(arrivals: &Arrivals, workload: &Workload) -> Replay {
    let servers = NonZeroU32::new(workload.servers).unwrap_or(NonZeroU32::MIN);
    let (mean, variance) = (workload.service_time, workload.cv.powi(2));
    let factors = Gamma::new(variance.recip(), variance).ok().filter(|_| variance > 1e-12);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(SEED);
    arrivals.replay(servers, workload.outage, || match &factors {
        Some(factors) => Duration::from_nanos((mean.as_nanos() as f64 * factors.sample(&mut random)) as u64),
        None => mean,
    })
}
