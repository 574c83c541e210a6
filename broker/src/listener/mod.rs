//! Listeners, which translate a protocol into the managers' frames and back.

mod buffers;
pub(crate) mod native;
mod router;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use mq_protocol::status::{self, ArrivalsQuery, OriginsQuery, SessionsQuery, Status};
use mq_protocol::{Address, ErrorCode, Fault, MAX_DESCRIPTOR_BYTES, MAX_FRAME_BYTES};

use self::buffers::Buffers;
pub(crate) use self::router::Router;
use crate::Config;
use crate::link::Board;
use crate::manager::io::ConnectionId;
use crate::runtime::ManagerHandle;

/// What every connection can reach.
#[derive(Debug)]
pub(crate) struct Hub {
    /// The first is the default.
    managers: Vec<ManagerHandle>,
    pub(crate) heartbeat: Duration,
    pub(crate) max_frame_bytes: u32,
    pub(crate) board: Board,
    buffers: Buffers,
    max_connections: Option<u64>,
    connections: AtomicU64,
    next_connection: AtomicU64,
    started: Instant,
}

/// A connection's place under `max_connections`.
struct Seat {
    hub: Arc<Hub>,
    id: ConnectionId,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.hub.connections.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Hub {
    pub(crate) fn new(config: &Config, managers: Vec<ManagerHandle>) -> Self {
        // Room to spare, so that a message somewhat too large is refused alone and its connection lives.
        let max_frame_bytes =
            (2 * (config.max_message_bytes + MAX_DESCRIPTOR_BYTES)).min(MAX_FRAME_BYTES as usize);
        Self {
            managers,
            heartbeat: config.heartbeat,
            max_frame_bytes: max_frame_bytes as u32,
            board: Board::new(&config.managers),
            buffers: Buffers::new(config, max_frame_bytes),
            max_connections: config.max_connections,
            connections: AtomicU64::new(0),
            next_connection: AtomicU64::new(0),
            started: Instant::now(),
        }
    }

    pub(crate) fn new_connection(&self) -> ConnectionId {
        self.next_connection.fetch_add(1, Ordering::Relaxed)
    }

    fn seat(self: &Arc<Self>) -> Result<Seat, Fault> {
        let before = self.connections.fetch_add(1, Ordering::Relaxed);
        let seat = Seat { hub: self.clone(), id: self.new_connection() };
        match self.max_connections {
            Some(max) if before >= max => {
                let text =
                    format!("the broker has {max} connections; try later, or raise its max_connections");
                Err(Fault::new(ErrorCode::LimitReached, text))
            }
            _ => Ok(seat),
        }
    }

    /// The manager that an address names.
    fn route(&self, address: &str) -> Result<usize, Fault> {
        let parsed = Address::parse(address).map_err(|error| {
            Fault::new(
                ErrorCode::BadName,
                format!("{:?}: {error}", &address[..address.floor_char_boundary(160)]),
            )
        })?;
        self.manager(parsed.manager, address)
    }

    /// The manager of this name, or the first. `place` is where the name was found.
    fn manager(&self, name: Option<&str>, place: &str) -> Result<usize, Fault> {
        let Some(name) = name else { return Ok(0) };
        self.managers.iter().position(|manager| manager.name == name).ok_or_else(|| {
            let names: Vec<_> = self.managers.iter().take(16).map(|manager| manager.name.as_str()).collect();
            Fault::new(
                ErrorCode::NoSuchManager,
                format!("{place}: there is no such manager; use one of: {}", names.join(", ")),
            )
        })
    }

    /// The manager that a query names.
    fn asked(&self, name: Option<&str>) -> Result<&ManagerHandle, Fault> {
        let place = name.map_or("", |name| &name[..name.floor_char_boundary(160)]);
        Ok(&self.managers[self.manager(name, &format!("{place:?}"))?])
    }

    /// The JSON text that answers a query.
    async fn answer(&self, name: &str, arguments: &[u8]) -> Result<Vec<u8>, Fault> {
        let stopped = || Fault::new(ErrorCode::ShuttingDown, "the manager has stopped".to_owned());
        let json = match name {
            status::QUERY => serde_json::to_vec(&self.status().await),
            status::SESSIONS_QUERY => {
                let query: SessionsQuery = read_arguments(name, arguments)?;
                let page = self.asked(query.manager.as_deref())?.sessions(query).await;
                serde_json::to_vec(&page.ok_or_else(stopped)??)
            }
            status::ORIGINS_QUERY => {
                let query: OriginsQuery = read_arguments(name, arguments)?;
                let page = self.asked(query.manager.as_deref())?.origins(query.after).await;
                serde_json::to_vec(&page.ok_or_else(stopped)??)
            }
            status::ARRIVALS_QUERY => {
                let query: ArrivalsQuery = read_arguments(name, arguments)?;
                let arrivals = self.managers[self.route(&query.queue)?].arrivals(query).await;
                serde_json::to_vec(&arrivals.ok_or_else(stopped)??)
            }
            _ => {
                let name = &name[..name.floor_char_boundary(64)];
                let text = format!(
                    "there is no query {name:?}; ask for \"status\", \"sessions\", \"origins\" or \"arrivals\""
                );
                return Err(Fault::new(ErrorCode::NoSuchQuery, text));
            }
        };
        Ok(json.unwrap_or_default())
    }

    pub(crate) async fn status(&self) -> Status {
        let mut status = Status::default();
        status.version = env!("CARGO_PKG_VERSION").to_owned();
        status.uptime_seconds = self.started.elapsed().as_secs();
        status.connections = self.connections.load(Ordering::Relaxed);
        for manager in &self.managers {
            if let Some((mut manager, queues)) = manager.status().await {
                self.board.annotate(&mut manager);
                status.managers.push(manager);
                status.queues.extend(queues);
            }
        }
        status
    }
}

fn read_arguments<T: serde::de::DeserializeOwned>(query: &str, arguments: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(if arguments.is_empty() { b"{}" } else { arguments }).map_err(|error| {
        Fault::new(
            ErrorCode::BadFrame,
            format!("the arguments of {query:?} are wrong at column {}", error.column()),
        )
    })
}
