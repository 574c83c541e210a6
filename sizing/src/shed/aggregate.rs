use super::error::check_amount;
use super::{Node, ShedError};

/// A windowed sum or count, estimated from a random sample by weighting each survivor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Aggregate {
    messages: f64,
    mean: f64,
    deviation: f64,
    failure: f64,
}

impl Aggregate {
    /// A count of `n` messages a window, before shedding.
    pub fn count(n: f64) -> Self {
        Self::sum(n, 1.0, 0.0)
    }

    /// A sum of `n` values a window, with this mean and standard deviation.
    pub fn sum(n: f64, mean: f64, deviation: f64) -> Self {
        Self { messages: n, mean, deviation, failure: 0.01 }
    }

    /// The chance that an error may exceed its bound; 0.01 unless set.
    #[must_use]
    pub fn with_failure(self, delta: f64) -> Self {
        Self { failure: delta, ..self }
    }

    /// Hoeffding's bound on the relative error when the share `kept` survives.
    ///
    /// It is infinite when nothing is kept, the window is empty or the mean is zero.
    pub fn relative_error(&self, kept: f64) -> f64 {
        let spread = 1.0 + (self.deviation / self.mean).powi(2);
        let bound = (spread / (2.0 * self.messages) * (2.0 / self.failure).ln()).sqrt() / kept.min(1.0);
        if kept > 0.0 && bound >= 0.0 { bound } else { f64::INFINITY }
    }

    pub(super) fn check(&self, node: Option<Node>) -> Result<(), ShedError> {
        check_amount(node, "window", self.messages)?;
        check_amount(node, "deviation", self.deviation)?;
        let refuse =
            |parameter, value, expected| Err(ShedError::Parameter { node, parameter, value, expected });
        if !self.mean.is_finite() {
            return refuse("mean", self.mean, "a finite number");
        }
        if !(self.failure > 0.0 && self.failure < 1.0) {
            return refuse("failure", self.failure, "a chance above 0 and below 1, such as 0.01");
        }
        Ok(())
    }
}
