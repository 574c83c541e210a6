//! Takes a listener's connections, as far as there are seats for them.

use std::io;
use std::io::ErrorKind::{InvalidData, TimedOut};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mq_protocol::Fault;
use mq_tls::{Certified, Socket};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::buffers::{Buffers, PACE_CHECK, TLS_BYTES};
use super::open_files::Reserve;
use crate::Config;
use crate::security::{Gate, may_log_refusal};

/// How many connections may wait to be accepted. A fleet comes back all at once.
const BACKLOG: u32 = 4096;
/// The pause after a failed accept, which usually means that no file descriptor is free.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// How long a client gets to read the last that is written to it.
pub(super) const PARTING_TIME: Duration = Duration::from_secs(1);

/// A bound address.
#[derive(Debug)]
pub(crate) struct Entrance {
    listener: TcpListener,
    /// It has the certificate of the moment, if this listener has TLS.
    tls: Option<Arc<Gate>>,
    pub(super) handshake_timeout: Duration,
    reserve: Reserve,
}

/// A connection that has yet to say anything.
pub(super) struct Visitor {
    pub(super) socket: TcpStream,
    pub(super) address: SocketAddr,
    /// By when it must have come through TLS and any upgrade, and sent its first frame.
    pub(super) deadline: Instant,
    tls: Option<Arc<Gate>>,
}

impl Entrance {
    /// Gives the address too, with the port that the system has picked.
    pub(crate) fn bind(
        address: SocketAddr,
        tls: Option<Arc<Gate>>,
        config: &Config,
    ) -> io::Result<(Self, SocketAddr)> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let local = socket.local_addr()?;
        let (handshake_timeout, reserve) = (config.handshake_timeout, Reserve::of(config));
        Ok((Self { listener: socket.listen(BACKLOG)?, tls, handshake_timeout, reserve }, local))
    }

    /// Takes connections until `stop` is cancelled, and then waits for their end.
    pub(super) async fn accept<Seat, Seating, Served, TurnedAway>(
        self,
        stop: CancellationToken,
        seat: impl Fn() -> Seating,
        serve: impl Fn(Visitor, Seat) -> Served,
        turn_away: impl Fn(Visitor, Fault) -> TurnedAway,
    ) where
        Seating: Future<Output = Result<Seat, Fault>>,
        Served: Future<Output = ()> + Send + 'static,
        TurnedAway: Future<Output = ()> + Send + 'static,
    {
        let (mut connections, mut turned_away) = (JoinSet::new(), JoinSet::new());
        let mut failing = false;
        loop {
            let accepted = tokio::select! {
                accepted = self.listener.accept() => accepted,
                Some(_) = connections.join_next() => continue,
                Some(_) = turned_away.join_next() => continue,
                () = stop.cancelled() => break,
            };
            let was_failing = std::mem::replace(&mut failing, accepted.is_err());
            let (socket, address) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    if !was_failing {
                        tracing::warn!("cannot accept connections: {error}; trying again");
                    }
                    sleep(ACCEPT_RETRY).await;
                    continue;
                }
            };
            drop(socket.set_nodelay(true));
            let deadline = Instant::now() + self.handshake_timeout;
            let visitor = Visitor { socket, address, deadline, tls: self.tls.clone() };
            let seat = seat().await;
            while turned_away.try_join_next().is_some() {}
            match seat {
                Ok(seat) => drop(connections.spawn(serve(visitor, seat))),
                Err(fault) if turned_away.len() < self.reserve.turned_away() => {
                    drop(turned_away.spawn(turn_away(visitor, fault)))
                }
                Err(_) => {}
            }
        }
        drop(self);
        while connections.join_next().await.is_some() {}
    }
}

impl Visitor {
    /// Shakes hands if its listener has TLS, unless that fails or `hang_up` is cancelled. Where connections may be
    /// many, that takes a share of `buffers`.
    pub(super) async fn secure(
        self,
        buffers: Option<&Buffers>,
        hang_up: &CancellationToken,
    ) -> Option<(Socket, Option<Certified>)> {
        let Some(gate) = self.tls else { return Some((Socket::Left(self.socket), None)) };
        let handshake = Box::pin(timeout_at(self.deadline, shake_hands(self.socket, &gate, buffers)));
        let cause = match hang_up.run_until_cancelled(handshake).await? {
            Ok(Ok((socket, certified))) => return Some((socket, Some(certified))),
            Ok(Err(error)) if matches!(error.kind(), InvalidData | TimedOut) => error.to_string(),
            Ok(Err(_)) => return None,
            Err(_) => "it took longer than handshake_timeout".to_owned(),
        };
        if may_log_refusal() {
            tracing::info!(client = %self.address, "TLS failed: {cause}");
        }
        None
    }
}

async fn shake_hands(
    socket: TcpStream,
    gate: &Gate,
    buffers: Option<&Buffers>,
) -> io::Result<(Socket, Certified)> {
    let acceptor = gate.policy().tls.clone().ok_or(io::ErrorKind::Unsupported)?;
    let Some(Buffers { tls_handshakes, .. }) = buffers else { return acceptor.accept(socket).await };
    // One that says nothing takes no RAM.
    socket.readable().await?;
    let (_share, pace) = tls_handshakes.share(TLS_BYTES).await;
    let held_up = async {
        while !tls_handshakes.is_held_up_by(0, pace) {
            sleep(PACE_CHECK).await;
        }
    };
    tokio::select! {
        biased;
        secured = acceptor.accept(socket) => secured,
        () = held_up => Err(io::Error::new(TimedOut, "the handshake is too slow while others wait")),
    }
}
