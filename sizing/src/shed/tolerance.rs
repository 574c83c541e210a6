use std::borrow::Cow;

use super::{ROUNDING, ShedError};

/// A loss-tolerance graph: an output's utility against the share of its messages that is delivered.
///
/// It is piecewise linear and concave: each further message dropped costs at least as much as the last.
#[derive(Clone, Debug, PartialEq)]
pub struct Tolerance {
    knees: Cow<'static, [(f64, f64)]>,
}

pub(super) static LINEAR: Tolerance = Tolerance::linear();

impl Tolerance {
    /// The graph through these `(delivered, utility)` points, in any order, each figure from 0 to 1.
    ///
    /// It starts at (0, 0) and ends at (1, 1) unless other ends are given.
    pub fn new(points: &[(f64, f64)]) -> Result<Self, ShedError> {
        let refuse = |point, problem| Err(ShedError::Tolerance { point, problem });
        let is_share = |figure| (0.0..=1.0).contains(&figure);
        if let Some(&point) = points.iter().find(|point| !is_share(point.0) || !is_share(point.1)) {
            return refuse(point, "is off the graph; give a share delivered and a utility, each from 0 to 1");
        }
        let ends = LINEAR.knees.iter().filter(|end| points.iter().all(|point| point.0 != end.0));
        let mut knees: Vec<_> = points.iter().chain(ends).copied().collect();
        knees.sort_by(|a, b| a.0.total_cmp(&b.0));

        let mut steepest = f64::INFINITY;
        for &[low, high] in knees.array_windows() {
            if low.0 == high.0 {
                return refuse(high, "repeats a share delivered; give each share once");
            }
            if high.1 < low.1 {
                return refuse(high, "is worth less than a smaller share; let utility rise with delivery");
            }
            if slope(low, high) > steepest * (1.0 + ROUNDING) {
                return refuse(low, "lies below the line between its neighbours; make the graph concave");
            }
            steepest = slope(low, high);
        }
        Ok(Self::from_knees(knees))
    }

    /// Every message is worth the same.
    pub const fn linear() -> Self {
        Self { knees: Cow::Borrowed(&[(0.0, 0.0), (1.0, 1.0)]) }
    }

    /// The shares must rise strictly from 0 to 1.
    pub(super) fn from_knees(knees: Vec<(f64, f64)>) -> Self {
        Self { knees: Cow::Owned(knees) }
    }

    /// The utility of delivering this share.
    pub fn utility(&self, delivered: f64) -> f64 {
        let delivered = delivered.clamp(0.0, 1.0);
        let [low, high] = self.segment(delivered);
        if delivered == high.0 {
            return high.1;
        }
        low.1 + (high.1 - low.1) * ((delivered - low.0) / (high.0 - low.0))
    }

    /// The graph's `(delivered, utility)` corners, from 0 delivered to 1.
    pub fn knees(&self) -> &[(f64, f64)] {
        &self.knees
    }

    /// The slope just below `delivered`, and the share down to which it holds.
    pub(super) fn descent(&self, delivered: f64) -> (f64, f64) {
        let [low, high] = self.segment(delivered);
        (slope(low, high), low.0)
    }

    fn segment(&self, delivered: f64) -> [(f64, f64); 2] {
        let high = self.knees.partition_point(|knee| knee.0 < delivered).clamp(1, self.knees.len() - 1);
        [self.knees[high - 1], self.knees[high]]
    }
}

fn slope(low: (f64, f64), high: (f64, f64)) -> f64 {
    (high.1 - low.1) / (high.0 - low.0)
}
