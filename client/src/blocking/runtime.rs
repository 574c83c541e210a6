//! The thread under a blocking client.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc;

use crate::connection::Hub;
use crate::{Error, Result};

/// Keeps the thread running. After the last clone is dropped, it ends as soon as the connection has.
#[derive(Clone, Debug)]
pub(super) struct Runtime {
    handle: Handle,
    hubs: mpsc::UnboundedSender<Arc<Hub>>,
}

impl Runtime {
    pub(super) fn start() -> Result<Self> {
        Self::spawn().map_err(|error| Error::Runtime(error.into()))
    }

    fn spawn() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_io().enable_time().build()?;
        let handle = runtime.handle().clone();
        let (hubs, mut adopted) = mpsc::unbounded_channel::<Arc<Hub>>();
        std::thread::Builder::new().name("mq-client".into()).spawn(move || {
            runtime.block_on(async {
                while let Some(hub) = adopted.recv().await {
                    // Whoever cares how it ended hears that from `close`.
                    let _ = hub.ended().await;
                }
            });
        })?;
        Ok(Self { handle, hubs })
    }

    /// Makes the thread outlast this connection.
    pub(super) fn adopt(&self, hub: &Arc<Hub>) -> Result<()> {
        self.hubs.send(Arc::clone(hub)).map_err(|_| Error::Closed)
    }

    pub(super) fn block_on<T>(&self, future: impl IntoFuture<Output = T>) -> T {
        self.handle.block_on(future.into_future())
    }

    /// Gives `None` if the future takes longer than this.
    pub(super) fn block_on_for<T>(&self, timeout: Duration, future: impl Future<Output = T>) -> Option<T> {
        // A timer can be made only inside the runtime.
        self.block_on(async { tokio::time::timeout(timeout, future).await.ok() })
    }
}
