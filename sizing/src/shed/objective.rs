use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

/// What a plan makes the best of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Objective {
    /// The least utility lost, by each output's tolerance and importance.
    #[default]
    Utility,
    /// The least relative error in the worst of the outputs' sums and counts.
    Accuracy,
    /// The most messages a second, over all outputs.
    Throughput,
}

/// The text names no [`Objective`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an objective; use \"utility\", \"accuracy\" or \"throughput\"")]
pub struct UnknownObjective(String);

impl Objective {
    fn name(self) -> &'static str {
        match self {
            Self::Utility => "utility",
            Self::Accuracy => "accuracy",
            Self::Throughput => "throughput",
        }
    }
}

impl Display for Objective {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

impl FromStr for Objective {
    type Err = UnknownObjective;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Utility, Self::Accuracy, Self::Throughput].into_iter();
        all.find(|objective| objective.name() == text).ok_or_else(|| UnknownObjective(text.into()))
    }
}
