//! What every connection, link and operator's request can reach.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use mq_protocol::status::Status;
use mq_protocol::{Address, ErrorCode, Fault, MAX_DESCRIPTOR_BYTES, MAX_FRAME_BYTES};

use crate::Config;
use crate::link::Board;
use crate::listener::{Buffers, Reserve};
use crate::manager::io::ConnectionId;
use crate::operations::Desk;
use crate::runtime::gateway::GatewayHandle;
use crate::runtime::{Inlet, ManagerHandle};
use crate::security::Gate;

/// So much of a client's text is repeated in an error.
const QUOTED_BYTES: usize = 160;

#[derive(Debug)]
pub(crate) struct Hub {
    /// The first is the default.
    pub(crate) managers: Vec<ManagerHandle>,
    /// For each of them, if it has replicated queues.
    pub(crate) gateways: Vec<Option<GatewayHandle>>,
    pub(crate) heartbeat: Duration,
    pub(crate) max_frame_bytes: u32,
    pub(crate) gate: Arc<Gate>,
    pub(crate) board: Board,
    pub(crate) buffers: Buffers,
    pub(crate) desk: Desk,
    max_connections: Option<u64>,
    reserve: Reserve,
    seats: AtomicU64,
    /// The connections that have been let in.
    present: AtomicU64,
    next_connection: AtomicU64,
    started: Instant,
}

/// A manager or its gateway, in few bytes, since each handle of each connection has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counter(u32);

impl Counter {
    /// For a handle that is refused, and only awaits the writing of its `Closed`.
    pub(crate) const NONE: Self = Self(u32::MAX);

    pub(crate) fn new(manager: usize, is_gateway: bool) -> Self {
        Self((manager as u32) << 1 | u32::from(is_gateway))
    }
}

/// A connection's place under `max_connections`.
pub(crate) struct Seat {
    pub(crate) hub: Arc<Hub>,
    pub(crate) id: ConnectionId,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.hub.seats.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Has a connection counted in the status.
pub(crate) struct Presence<'a>(&'a AtomicU64);

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Hub {
    pub(crate) fn new(
        config: &Config,
        (managers, gateways): (Vec<ManagerHandle>, Vec<Option<GatewayHandle>>),
        gate: Arc<Gate>,
        desk: Desk,
    ) -> Self {
        // Room to spare, so that a message somewhat too large is refused alone and its connection lives.
        let max_frame_bytes =
            (2 * (config.max_message_bytes + MAX_DESCRIPTOR_BYTES)).min(MAX_FRAME_BYTES as usize);
        let memory = config.managers.iter().map(|manager| manager.memory).fold(0, u64::saturating_add);
        let reserve = Reserve::of(config);
        if config.max_connections.is_some_and(|max| reserve.clients() < max) {
            let most = reserve.clients();
            tracing::warn!("the limit on open files leaves room for {most} connections; raise it for more");
        }
        Self {
            managers,
            gateways,
            heartbeat: config.heartbeat,
            max_frame_bytes: max_frame_bytes as u32,
            gate,
            board: Board::new(&config.managers),
            buffers: Buffers::new(memory, max_frame_bytes),
            desk,
            max_connections: config.max_connections,
            reserve,
            seats: AtomicU64::new(0),
            present: AtomicU64::new(0),
            next_connection: AtomicU64::new(0),
            started: Instant::now(),
        }
    }

    pub(crate) fn new_connection(&self) -> ConnectionId {
        self.next_connection.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn seat(self: &Arc<Self>) -> Result<Seat, Fault> {
        let before = self.seats.fetch_add(1, Ordering::Relaxed);
        let seat = Seat { hub: self.clone(), id: self.new_connection() };
        let fix = match self.max_connections {
            Some(max) if before >= max => "max_connections",
            _ if before >= self.reserve.clients() => "limit on open files",
            _ => return Ok(seat),
        };
        let text = format!("the broker has {before} connections; try later, or raise its {fix}");
        Err(Fault::new(ErrorCode::LimitReached, text))
    }

    pub(crate) fn presence(&self) -> Presence<'_> {
        self.present.fetch_add(1, Ordering::Relaxed);
        Presence(&self.present)
    }

    /// The queue that an address names, and its manager's place.
    pub(crate) fn locate<'a>(&self, address: &'a str) -> Result<(&'a str, usize), Fault> {
        let bad_name = |error| Fault::new(ErrorCode::BadName, format!("{}: {error}", quoted(address)));
        let parsed = Address::parse(address).map_err(bad_name)?;
        Ok((parsed.queue, self.place_of(parsed.manager, address)?))
    }

    pub(crate) fn inlet(&self, Counter(counter): Counter) -> &Inlet {
        let manager = counter as usize >> 1;
        let gateway = self.gateways[manager].as_ref().filter(|_| counter & 1 == 1);
        gateway.map_or(&self.managers[manager].inlet, |gateway| &gateway.inlet)
    }

    /// The gateway of a manager's queue, and the queue's place there, if it is replicated.
    pub(crate) fn replicated(&self, queue: &str, manager: usize) -> Option<(&GatewayHandle, usize)> {
        let gateway = self.gateways[manager].as_ref()?;
        Some((gateway, gateway.settings.place_of(queue)?))
    }

    /// The manager of this name, or the first.
    pub(crate) fn manager(&self, name: Option<&str>) -> Result<&ManagerHandle, Fault> {
        Ok(&self.managers[self.place_named(name)?])
    }

    pub(crate) fn place_named(&self, name: Option<&str>) -> Result<usize, Fault> {
        self.place_of(name, &quoted(name.unwrap_or_default()))
    }

    /// `found_in` is where the name was found.
    fn place_of(&self, name: Option<&str>, found_in: &str) -> Result<usize, Fault> {
        let Some(name) = name else { return Ok(0) };
        self.managers.iter().position(|manager| manager.name == name).ok_or_else(|| {
            let names: Vec<_> = self.managers.iter().take(16).map(|manager| manager.name.as_str()).collect();
            let text = format!("{found_in}: there is no such manager; use one of: {}", names.join(", "));
            Fault::new(ErrorCode::NoSuchManager, text)
        })
    }

    pub(crate) async fn status(&self) -> Status {
        let mut status = Status::default();
        status.version = env!("CARGO_PKG_VERSION").to_owned();
        status.uptime_seconds = self.started.elapsed().as_secs();
        status.connections = self.present.load(Ordering::Relaxed);
        status.sign_in_failures = self.gate.failures();
        for (manager, gateway) in self.managers.iter().zip(&self.gateways) {
            let own = match (manager.status().await, gateway) {
                (Ok(local), Some(gateway)) => gateway.call(|gateway| gateway.status(local)).await,
                (local, _) => local,
            };
            if let Ok((mut manager, queues)) = own {
                self.board.annotate(&mut manager);
                status.managers.push(manager);
                status.queues.extend(queues);
            }
        }
        self.desk.annotate(&mut status);
        status
    }
}

/// A client's text, as an error may repeat it.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(QUOTED_BYTES)])
}
