//! Why a run fails.

use std::io;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{}", .0.join("; "))]
    Faults(Vec<String>),
    #[error("waited {0:?} for {1}; a message is lost, or the broker has stalled")]
    Stalled(Duration, &'static str),
    #[error("the centre was given a payload that no lane sent")]
    Garbled,
    #[error("interrupted; the broker is stopped and its data removed")]
    Interrupted,
    #[error("the run needs {0} file descriptors, which is over the hard limit; raise that (ulimit -Hn)")]
    Descriptors(u64),
    #[error("cannot make a temporary directory: {0}; set TMPDIR to a folder with 300 MiB free")]
    DataDir(io::Error),
    #[error("config/toll.toml: {0}")]
    Plan(String),
    #[error("config/toll.toml: {0}")]
    Config(#[from] mq_broker::ConfigError),
    #[error(transparent)]
    Broker(#[from] mq_broker::Error),
    #[error(transparent)]
    Client(#[from] mq_client::Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Far longer than a busy machine takes over any one step.
const PATIENCE: Duration = Duration::from_secs(60);

/// Turns a wait that would never end into a failure that names what was awaited.
pub(crate) async fn patiently<T>(
    awaited: &'static str,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or(Err(Failure::Stalled(PATIENCE, awaited)))
}
