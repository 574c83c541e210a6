use std::sync::Arc;
use std::time::Duration;

use super::{MAX_CV, SizingError};
use crate::model::Service;

/// With more distinct values than this, neighbours within [`GROUP_RATIO`] are replaced by their mean.
const MAX_DISTINCT: usize = 1024;
const GROUP_RATIO: f64 = 1.005;
/// The model's work grows as the square of the longest time over the mean.
const MAX_OVER_MEAN: f64 = 10_000.0;

/// The distribution of measured service times, taken as independent of one another. Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceTimes {
    mean: Duration,
    /// Multiples of the mean and their shares, in rising order.
    shape: Arc<[(f64, f64)]>,
}

impl ServiceTimes {
    /// Summarises measurements, given in any order.
    pub fn new(mut times: Vec<Duration>) -> Result<Self, SizingError> {
        let refuse = |reason| Err(SizingError::ServiceTimes(reason));
        times.sort_unstable();
        let count = times.len() as f64;
        let mean = times.iter().map(Duration::as_secs_f64).sum::<f64>() / count;
        let Some(rounded) = Duration::try_from_secs_f64(mean).ok().filter(|mean| !mean.is_zero()) else {
            return refuse("there is no service time above zero; give the time that each message took");
        };
        let ratio = if times.chunk_by(|a, b| a == b).count() > MAX_DISTINCT { GROUP_RATIO } else { 1.0 };

        let (mut shape, mut rest) = (Vec::new(), &times[..]);
        while let Some(first) = rest.first() {
            let group;
            (group, rest) =
                rest.split_at(rest.partition_point(|time| time.as_secs_f64() <= first.as_secs_f64() * ratio));
            let (sum, length) = (group.iter().map(Duration::as_secs_f64).sum::<f64>(), group.len() as f64);
            shape.push((sum / length / mean, length / count));
        }
        let measured = Self { mean: rounded, shape: shape.into() };
        if measured.cv() > MAX_CV || measured.shape.iter().any(|&(time, _)| time > MAX_OVER_MEAN) {
            return refuse(
                "the service times vary too much to be modelled (a cv above 20, or a time over 10,000 times \
                 the mean); take the longest out and plan for them as an outage",
            );
        }
        Ok(measured)
    }

    /// The mean, to the nearest nanosecond.
    pub fn mean(&self) -> Duration {
        self.mean
    }

    /// The standard deviation over the mean.
    pub fn cv(&self) -> f64 {
        self.shape().variance().sqrt()
    }

    pub(super) fn shape(&self) -> Service<'_> {
        if self.shape.len() == 1 { Service::Gamma(0.0) } else { Service::Measured(&self.shape) }
    }
}
