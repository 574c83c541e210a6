//! Why a run fails.

use std::io;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{}", .0.join("; "))]
    Faults(Vec<String>),
    #[error("waited {0:?} for {1}; a message is lost, or the checker has stalled")]
    Stalled(Duration, &'static str),
    #[error("the checker failed: {0}")]
    Checker(String),
    #[error("vehicle {0} is neither in RAM nor in the store")]
    Unenrolled(u32),
    #[error("the trial saw no hit or no miss; give more --vehicles, a longer --duration, or --target-delay")]
    TooLittleTraffic,
    #[error("interrupted; the broker is stopped and its data removed")]
    Interrupted,
    #[error("cannot make a temporary directory: {0}; set TMPDIR to a folder with 1 GiB free")]
    DataDir(io::Error),
    #[error("cannot read resident memory from /proc/self/status, which needs Linux: {0}")]
    Memory(io::Error),
    #[error("config/fleet.toml: {0}")]
    Config(#[from] mq_broker::ConfigError),
    #[error("a message is garbled: {0}")]
    Garbled(#[from] serde_json::Error),
    #[error(transparent)]
    Broker(#[from] mq_broker::Error),
    #[error(transparent)]
    Client(#[from] mq_client::Error),
    #[error(transparent)]
    Container(#[from] mq_sdo::Error),
    #[error(transparent)]
    Store(#[from] mq_sdo::store::StoreError),
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Far longer than a busy machine takes to work through a full queue.
const PATIENCE: Duration = Duration::from_secs(300);

/// Turns a wait that would never end into a failure that names what was awaited.
pub(crate) async fn patiently<T>(
    awaited: &'static str,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or(Err(Failure::Stalled(PATIENCE, awaited)))
}
