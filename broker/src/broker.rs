//! Starts and stops the managers, listeners and links of one process.

use std::net::SocketAddr;
use std::sync::Arc;

use mq_protocol::status::Status;
use tokio::task::{JoinError, JoinHandle, JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::config::{Definitions, Listener, Listeners, ManagerSettings, Protocol};
use crate::hub::Hub;
use crate::listener::mqtt::{self, Door, Transport};
use crate::listener::{Entrance, http, native};
use crate::operations::{self, Desk};
use crate::runtime::{self, Access, DataDir, Ending, ManagerHandle, gateway};
use crate::security::{Gate, Policy};
use crate::{Config, ConfigError, Error, link};

/// A running broker. Dropping it starts a clean stop that nobody waits for.
#[derive(Debug)]
pub struct Broker {
    hub: Arc<Hub>,
    addresses: Listeners,
    stop: DropGuard,
    stopping: CancellationToken,
    supervisor: JoinHandle<Result<(), Error>>,
}

impl Broker {
    /// Locks the data directory, recovers every manager, and then starts serving. Only the health checks are
    /// answered before that.
    ///
    /// On a current-thread runtime the managers are its tasks, which is quickest where cores are few. It must then
    /// outlive the stop. On any other, each manager has a thread of its own.
    ///
    /// # Panics
    /// Outside a tokio runtime that has I/O and time enabled.
    pub async fn start(config: Config) -> Result<Self, Error> {
        let gate = Arc::new(Gate::new(Policy::load(&config)?));
        let data_dir = lock(&config)?;
        let definitions = Definitions::load(&config)?;
        let managers = config.managers_with_saved(&definitions)?;
        let (mut entrances, addresses) = bind(&config, &gate)?;
        let (stopping, hang_up) = (CancellationToken::new(), CancellationToken::new());
        let stop = stopping.clone().drop_guard();

        let (mut listening, site) =
            (JoinSet::new(), Arc::new(http::Site::new(&config, gate.clone(), stopping.clone())));
        for (_, entrance) in entrances.extract_if(.., |(protocol, _)| *protocol == Protocol::Http) {
            listening.spawn(http::serve(entrance, site.clone(), hang_up.clone()));
        }
        let (handles, mut tasks) = recover(managers, &data_dir, &stopping).await?;
        let gateway = |(settings, manager): (&ManagerSettings, &ManagerHandle)| {
            let inlet = (manager.inlet.clone(), settings.shares().intake as usize);
            let (handle, task) =
                gateway::start(settings.cluster.clone()?, inlet, gate.clone(), stopping.clone());
            tasks.push(task);
            Some(handle)
        };
        let gateways = config.managers.iter().zip(&handles).map(gateway).collect();
        let hub =
            Arc::new(Hub::new(&config, (handles, gateways), gate, Desk::new(config.clone(), definitions)));
        let door = Arc::new(Door::new(&config, hang_up.clone()));
        for (protocol, entrance) in entrances {
            let (hub, stop) = (hub.clone(), stopping.clone());
            match protocol {
                Protocol::Native => listening.spawn(native::serve(entrance, hub, stop, hang_up.clone())),
                Protocol::WebSocket => {
                    listening.spawn(mqtt::serve(entrance, Transport::WebSocket, hub, door.clone(), stop))
                }
                _ => listening.spawn(mqtt::serve(entrance, Transport::Tcp, hub, door.clone(), stop)),
            };
        }
        site.open(hub.clone());
        addresses
            .iter()
            .for_each(|(listener, address)| tracing::info!("{} listener on {address}", listener.key()));
        let links = link::start(&hub, &stopping);
        // Connections outlive the managers, so that the last receipts reach their senders.
        let supervisor = tokio::spawn(async move {
            let outcome = join(tasks).await;
            hang_up.cancel();
            links.join_all().await;
            while listening.join_next().await.is_some() {}
            outcome
        });
        Ok(Self { hub, addresses, stop, stopping, supervisor })
    }

    /// The address of the native listener, if the configuration names one.
    pub fn native_addr(&self) -> Option<SocketAddr> {
        self.address(Protocol::Native)
    }

    /// The address of the HTTP listener, if the configuration names one.
    pub fn http_addr(&self) -> Option<SocketAddr> {
        self.address(Protocol::Http)
    }

    /// Every listener's key in `[listen]`, such as `native_tls`, and its address.
    pub fn listeners(&self) -> impl Iterator<Item = (&'static str, SocketAddr)> {
        self.addresses.iter().map(|(listener, &address)| (listener.key(), address))
    }

    fn address(&self, protocol: Protocol) -> Option<SocketAddr> {
        self.addresses.get(&Listener::plain(protocol)).copied()
    }

    /// The books and state of every manager and queue.
    pub async fn status(&self) -> Status {
        self.hub.status().await
    }

    /// Takes up the queues, users and certificates of the configuration that `read` gives, on a thread that may
    /// block. If anything is wrong with it, nothing changes, and there is an alarm until a reload succeeds.
    pub async fn reload(
        &self,
        read: impl FnOnce() -> Result<Config, ConfigError> + Send + 'static,
    ) -> Result<(), ConfigError> {
        operations::reload(self.hub.clone(), read).await
    }

    /// Waits until the broker has begun to stop by itself, which only a bug causes. [`Self::stop`] then says why.
    pub async fn halted(&self) {
        self.stopping.cancelled().await;
    }

    /// Saves the transient messages of hybrid queues, takes a checkpoint, and unlocks the data directory.
    pub async fn stop(self) -> Result<(), Error> {
        drop(self.stop);
        match self.supervisor.await.map_err(JoinError::try_into_panic) {
            Ok(outcome) => outcome,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and the next start recovers as from a kill.
            Err(Err(_)) => Ok(()),
        }
    }
}

fn lock(config: &Config) -> Result<Arc<DataDir>, Error> {
    let data_dir = DataDir::lock(&config.data_dir, Access::Create)?;
    data_dir.insist_on_whole()?;
    for name in
        data_dir.managers()?.iter().filter(|&name| config.managers.iter().all(|known| known.name != *name))
    {
        tracing::warn!(manager = ?name, "the data directory has a manager that the configuration lacks; its messages wait");
    }
    Ok(data_dir.into())
}

fn bind(config: &Config, gate: &Arc<Gate>) -> Result<(Vec<(Protocol, Entrance)>, Listeners), Error> {
    let one = |(&listener, &address): (&Listener, _)| {
        let bound = Entrance::bind(address, listener.has_tls.then(|| gate.clone()), config);
        let (entrance, address) = bound.map_err(|source| Error::Listen { address, source })?;
        Ok(((listener.protocol, entrance), (listener, address)))
    };
    config.listeners.iter().map(one).collect()
}

/// Starts all the managers, or none.
async fn recover(
    managers: Vec<ManagerSettings>,
    data_dir: &Arc<DataDir>,
    stopping: &CancellationToken,
) -> Result<(Vec<ManagerHandle>, Vec<Ending>), Error> {
    let mut started: (Vec<_>, Vec<_>) = Default::default();
    for settings in managers {
        match runtime::start(settings, data_dir.clone(), stopping.clone()).await {
            Ok(manager) => started.extend([manager]),
            Err(error) => {
                stopping.cancel();
                drop(join(started.1).await);
                return Err(error);
            }
        }
    }
    Ok(started)
}

/// Waits for every manager, and gives the first failure.
async fn join(tasks: Vec<Ending>) -> Result<(), Error> {
    let mut outcome = Ok(());
    for task in tasks {
        outcome = outcome.and(task.wait().await);
    }
    outcome
}
