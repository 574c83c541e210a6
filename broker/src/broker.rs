//! Starts and stops the managers, listeners and links of one process.

use std::net::SocketAddr;
use std::sync::Arc;

use mq_protocol::status::Status;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::listener::{Hub, native};
use crate::runtime::{self, Access, DataDir, Ending};
use crate::{Config, Error, link};

/// A running broker. Dropping it starts a clean stop that nobody waits for.
#[derive(Debug)]
pub struct Broker {
    hub: Arc<Hub>,
    native_addr: Option<SocketAddr>,
    stop: DropGuard,
    stopping: CancellationToken,
    supervisor: JoinHandle<Result<(), Error>>,
}

impl Broker {
    /// Locks the data directory, recovers every manager, and then starts serving.
    ///
    /// # Panics
    /// Outside a tokio runtime that has I/O and time enabled.
    pub async fn start(config: Config) -> Result<Self, Error> {
        let data_dir = Arc::new(DataDir::lock(&config.data_dir, Access::Create)?);
        for name in data_dir
            .managers()?
            .iter()
            .filter(|&name| config.managers.iter().all(|known| known.name != *name))
        {
            tracing::warn!(manager = ?name, "the data directory has a manager that the configuration lacks; its messages wait");
        }
        let (listener, native_addr) = match config.native {
            Some(address) => Some(bind(address).await?).unzip(),
            None => (None, None),
        };
        let stopping = CancellationToken::new();
        let stop = stopping.clone().drop_guard();
        let (mut handles, mut tasks) = (Vec::new(), Vec::new());
        for settings in &config.managers {
            match runtime::start(settings.clone(), data_dir.clone(), stopping.clone()).await {
                Ok((handle, task)) => {
                    tasks.push(task);
                    handles.push(handle);
                }
                Err(error) => {
                    drop(stop);
                    drop(join(tasks).await);
                    return Err(error);
                }
            }
        }

        let hub = Arc::new(Hub::new(&config, handles));
        let hang_up = CancellationToken::new();
        let listening = listener.map(|socket| {
            tokio::spawn(native::serve(socket, hub.clone(), stopping.clone(), hang_up.clone()))
        });
        if let Some(address) = native_addr {
            tracing::info!("listening on {address}");
        }
        let links = link::start(&hub, &stopping);
        // Connections outlive the managers, so that the last receipts reach their senders.
        let supervisor = tokio::spawn(async move {
            let outcome = join(tasks).await;
            hang_up.cancel();
            links.join_all().await;
            if let Some(listening) = listening {
                drop(listening.await);
            }
            outcome
        });
        Ok(Self { hub, native_addr, stop, stopping, supervisor })
    }

    /// The address of the native listener, if the configuration names one.
    pub fn native_addr(&self) -> Option<SocketAddr> {
        self.native_addr
    }

    /// The books and state of every manager and queue.
    pub async fn status(&self) -> Status {
        self.hub.status().await
    }

    /// Waits until the broker has begun to stop by itself, which only a bug causes. [`Self::stop`] then says why.
    pub async fn halted(&self) {
        self.stopping.cancelled().await;
    }

    /// Saves the transient messages of hybrid queues, takes a checkpoint, and unlocks the data directory.
    pub async fn stop(self) -> Result<(), Error> {
        drop(self.stop);
        self.supervisor.await.unwrap_or(Ok(()))
    }
}

async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Error> {
    let bound = TcpListener::bind(address)
        .await
        .and_then(|listener| listener.local_addr().map(|local| (listener, local)));
    bound.map_err(|source| Error::Listen { address, source })
}

/// Waits for every manager, and gives the first failure.
async fn join(tasks: Vec<Ending>) -> Result<(), Error> {
    let mut outcome = Ok(());
    for task in tasks {
        outcome = outcome.and(task.wait().await);
    }
    outcome
}
