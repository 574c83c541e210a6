use std::io::{self, Write};
use std::process::ExitCode;

use mq_sizing::SizingError;

/// Why a well-formed command line gave no result.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("--{}: {}", .0.parameter().replace('_', "-"), .0)]
    Sizing(#[from] SizingError),
    #[error("{flag}: the result exceeds 16 EiB, the most that can be counted; give a smaller value")]
    TooLarge { flag: &'static str },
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
            Self::Sizing(_) | Self::TooLarge { .. } => ExitCode::from(2),
            Self::Output(_) => ExitCode::FAILURE,
        }
    }
}
