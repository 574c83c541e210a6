use super::Node;
use crate::units::format_number;

/// Why a network cannot be planned. The text gives the cause and the fix, and [`node`](Self::node) lets the
/// caller name the place.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ShedError {
    /// A figure is out of range.
    #[error("{} is not a usable {parameter}; give {expected}", format_number(*.value))]
    #[non_exhaustive]
    Parameter {
        /// The node that holds it, unless it belongs to the whole network.
        node: Option<Node>,
        /// What it is, such as `rate`.
        parameter: &'static str,
        /// What was given.
        value: f64,
        /// What to give.
        expected: &'static str,
    },
    /// A node takes its messages from an output, or from a node of another network.
    #[error("its source is not an input, operator or join of this network; take messages from one of those")]
    Source(Node),
    /// Rates, costs and selectivities multiply to more than a float holds.
    #[error("the load is too large to count; give smaller rates, costs or selectivities")]
    Overflow,
    /// The objective is accuracy, and an output that may be shed has no aggregate.
    #[error(
        "the accuracy objective needs to know what this output computes; give it an aggregate, or \
         make it lossless"
    )]
    NoAggregate(Node),
    /// The network has a join, and the objective is not throughput.
    #[error("a join can only be planned for the highest output rate; set the objective to \"throughput\"")]
    JoinNeedsThroughput(Node),
    /// The points do not make a loss-tolerance graph.
    #[error("the point ({}, {}) {problem}", format_number(.point.0), format_number(.point.1))]
    #[non_exhaustive]
    Tolerance {
        /// The share delivered and its utility.
        point: (f64, f64),
        /// What is wrong with it, and the fix.
        problem: &'static str,
    },
}

impl ShedError {
    /// The node at fault, if one is.
    pub fn node(&self) -> Option<Node> {
        match *self {
            Self::Parameter { node, .. } => node,
            Self::Source(node) | Self::NoAggregate(node) | Self::JoinNeedsThroughput(node) => Some(node),
            Self::Overflow | Self::Tolerance { .. } => None,
        }
    }
}

/// Refuses what is negative, infinite or not a number.
pub(super) fn check_amount(node: Option<Node>, parameter: &'static str, value: f64) -> Result<(), ShedError> {
    match (0.0..f64::INFINITY).contains(&value) {
        true => Ok(()),
        false => Err(ShedError::Parameter { node, parameter, value, expected: "a finite number, 0 or more" }),
    }
}
