use super::error::check_amount;
use super::{Aggregate, Node, ShedError, Tolerance};

/// What the receiver at one end of a network can bear to lose.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub(super) lossless: bool,
    pub(super) tolerance: Tolerance,
    pub(super) importance: f64,
    pub(super) aggregate: Option<Aggregate>,
}

impl Output {
    /// Gets every message: nothing on the way to it is dropped.
    pub fn lossless() -> Self {
        Self { lossless: true, ..Self::sheddable() }
    }

    /// May give way. Its tolerance is linear and its importance 1, unless set.
    pub fn sheddable() -> Self {
        Self { lossless: false, tolerance: Tolerance::linear(), importance: 1.0, aggregate: None }
    }

    /// Its utility against the share delivered.
    #[must_use]
    pub fn with_tolerance(self, tolerance: Tolerance) -> Self {
        Self { tolerance, ..self }
    }

    /// Multiplies its utility. Only the utility objective heeds it.
    #[must_use]
    pub fn with_importance(self, importance: f64) -> Self {
        Self { importance, ..self }
    }

    /// The sum or count that it computes. The accuracy objective needs one.
    #[must_use]
    pub fn with_aggregate(self, aggregate: Aggregate) -> Self {
        Self { aggregate: Some(aggregate), ..self }
    }

    pub(super) fn loss(&self, delivered: f64) -> f64 {
        self.importance * (self.tolerance.utility(1.0) - self.tolerance.utility(delivered))
    }

    pub(super) fn check(&self, node: Option<Node>) -> Result<(), ShedError> {
        check_amount(node, "importance", self.importance)?;
        self.aggregate.map_or(Ok(()), |aggregate| aggregate.check(node))
    }
}
