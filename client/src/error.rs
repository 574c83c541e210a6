//! What can go wrong, and whether a message may be stored all the same.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use mq_protocol::{ErrorCode, Fault};

use crate::spool::SpoolError;

/// The result of a client's operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
///
/// A message whose publication failed is in no queue, unless [`may_be_stored`](Self::may_be_stored).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The broker said no, or the message is one that no broker takes. Nothing was stored.
    #[error("{0}")]
    Refused(Fault),
    /// The message was sent, and its fate cannot be learnt. Publishing it again may store it twice.
    #[error("{0}")]
    Unknown(Fault),
    /// No broker could be reached. A message that fails with this was never sent.
    #[error("cannot reach a broker at {server}: {cause}; check the address, and that the broker is running")]
    #[non_exhaustive]
    Unreachable {
        /// The address that was tried.
        server: String,
        /// Why the last attempt failed.
        cause: Arc<io::Error>,
    },
    /// The connection was lost before the broker confirmed a consumer's verdicts.
    #[error(
        "the connection was lost before the broker confirmed the last verdicts; those messages may come again"
    )]
    Interrupted,
    /// A request got no reply in this time. It may yet be served.
    #[error("no reply came within {0:?}; check that the queue has a consumer that replies")]
    NoReply(Duration),
    /// An address, a name or a setting cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The other side does not keep to the protocol.
    #[error("{0}")]
    Protocol(String),
    /// A spool's directory cannot be used.
    #[error(transparent)]
    Spool(Arc<SpoolError>),
    /// The system would not give a [`blocking`](crate::blocking) client or a spool its thread.
    #[error("cannot start the client's thread: {0}")]
    Runtime(Arc<io::Error>),
    /// The client was closed, or its runtime has stopped.
    #[error("the client is closed")]
    Closed,
}

impl Error {
    /// Whether the message may be in its queue in spite of this error.
    pub fn may_be_stored(&self) -> bool {
        matches!(self, Self::Unknown(_) | Self::NoReply(_))
    }

    /// The protocol's code, for a refusal or an unknown outcome.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused(fault) | Self::Unknown(fault) => Some(fault.code),
            _ => None,
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault.code {
            ErrorCode::Unknown => Self::Unknown(fault),
            _ => Self::Refused(fault),
        }
    }
}

impl From<SpoolError> for Error {
    fn from(error: SpoolError) -> Self {
        Self::Spool(error.into())
    }
}
