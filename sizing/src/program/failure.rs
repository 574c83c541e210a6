use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use mq_sizing::SizingError;
use mq_sizing::cluster::ClusterError;
use mq_sizing::limits::LimitError;
use mq_sizing::units::format_duration;
use mq_sizing::window::Delays;

use crate::program::source::FileError;
use crate::program::trace::TraceError;

/// Why a well-formed command line gave no result.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("--{}: {}", .0.parameter().replace('_', "-"), .0)]
    Sizing(#[from] SizingError),
    #[error("--{}: {}", .0.parameter().replace('_', "-"), .0)]
    Limit(#[from] LimitError),
    #[error("--{}: {}", .0.parameter().replace('_', "-"), .0)]
    Cluster(#[from] ClusterError),
    #[error("{flag}: {cause}")]
    Flag { flag: &'static str, cause: String },
    #[error("{flag}: the result exceeds 16 EiB, the most that can be counted; give a smaller value")]
    TooLarge { flag: &'static str },
    #[error(
        "--load-delay: {} is below the {} of --memory-delay; swap them, or give the whole delay of a use that loads",
        format_duration(.0.load),
        format_duration(.0.memory)
    )]
    LoadFasterThanMemory(Delays),
    #[error(transparent)]
    Trace(#[from] TraceError),
    #[error("{place}: every row has the same time; give a longer trace, or check --time-column")]
    NoTimePasses { place: String },
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{flag}: cannot write {}: {error}; choose another place", .path.display())]
    Write { flag: &'static str, path: PathBuf, error: io::Error },
    #[error("cannot write to standard output: {0}; send it somewhere else, or make room there")]
    Output(#[from] io::Error),
}

impl Failure {
    /// Tells the user, and gives the exit status: 2 for bad input, 1 for anything else.
    pub(crate) fn report(self) -> ExitCode {
        // A reader that left early, such as `head`, needs no explanation.
        if !matches!(&self, Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe) {
            // If stderr is gone too, the status is all that is left.
            let _ = writeln!(io::stderr(), "error: {self}");
        }
        match self {
            Self::Output(_) | Self::Write { .. } => ExitCode::FAILURE,
            Self::Trace(error) if !error.is_bad_input() => ExitCode::FAILURE,
            Self::File(error) if !error.is_bad_input() => ExitCode::FAILURE,
            _ => ExitCode::from(2),
        }
    }
}
