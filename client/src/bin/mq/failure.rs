//! Why a well-formed command line did not succeed.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use mq_client::spool::SpoolError;
use mq_client::{Error, ErrorCode};

use crate::output::note;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Client(#[from] Error),
    #[error("line {line}: {cause}")]
    BadLine { line: u64, cause: String },
    #[error("line {line}: {error}")]
    Unaccepted { line: u64, error: Error },
    #[error("there is no session {0}; check the name with `mq sessions`")]
    NoSession(String),
    #[error(
        "the trace has {0} gap(s), where the broker restarted or this program fell behind; record it again"
    )]
    Gaps(u64),
    #[error("the spool still holds {0} message(s); do not send them again, but run `mq spool DIR --drain`")]
    Undrained(u64),
    #[error(
        "the spool dropped {0} message(s) that the broker will not take, for want of room to set them aside; \
         move diverted-*.jsonl out of its directory, or make room on its disk"
    )]
    Undeliverable(u64),
    #[error("{0}")]
    Bench(String),
    #[error("nothing was changed; to {0} without being asked, add --yes")]
    Unconfirmed(String),
    #[error("it stopped short: {0}")]
    StoppedShort(String),
    #[error("cannot write {}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error("cannot read standard input: {0}; give it a file or a pipe")]
    Input(io::Error),
    #[error("cannot write to standard output: {0}; send it somewhere else, or make room there")]
    Output(io::Error),
    #[error("the system refused a thread, a file or a signal handler: {0}; raise the process's limits")]
    System(io::Error),
}

impl Failure {
    /// Tells the user, and gives the exit status: 2 for bad input, 1 for anything else.
    pub(crate) fn report(self) -> ExitCode {
        // A reader that left early, such as `head`, needs no explanation.
        if !matches!(&self, Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe) {
            note(format_args!("error: {self}"));
        }
        if self.is_bad_input() { ExitCode::from(2) } else { ExitCode::FAILURE }
    }

    fn is_bad_input(&self) -> bool {
        match self {
            Self::BadLine { .. }
            | Self::Input(_)
            | Self::Unconfirmed(_)
            | Self::Client(Error::Invalid(_)) => true,
            Self::Client(Error::Spool(error)) => !matches!(
                **error,
                SpoolError::InUse { .. }
                    | SpoolError::Damaged { .. }
                    | SpoolError::LaterFormat { .. }
                    | SpoolError::Disk { .. }
            ),
            Self::Undrained(_) | Self::Undeliverable(_) | Self::StoppedShort(_) | Self::File(..) => false,
            Self::Client(error) | Self::Unaccepted { error, .. } => {
                use ErrorCode::{BadMessage, BadName, BadRequest, BadSelector, BadTopic, TooLarge};
                matches!(
                    error.code(),
                    Some(TooLarge | BadMessage | BadName | BadRequest | BadTopic | BadSelector)
                )
            }
            Self::NoSession(_) | Self::Gaps(_) | Self::Bench(_) | Self::Output(_) | Self::System(_) => false,
        }
    }
}
