//! Takes a listener's connections, as far as there are seats for them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mq_protocol::Fault;
use mq_tls::{Certified, Socket};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::security::{Gate, may_log_refusal};

/// How many connections may wait to be accepted. A fleet comes back all at once.
const BACKLOG: u32 = 4096;
const TLS_TIME: Duration = Duration::from_secs(10);
/// The pause after a failed accept, which usually means that no file descriptor is free.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// So many connections past the limit are told why they are turned away. More are only closed.
pub(super) const MAX_TURNED_AWAY: usize = 64;

/// A bound address.
#[derive(Debug)]
pub(crate) struct Entrance {
    listener: TcpListener,
    /// It has the certificate of the moment, if this listener has TLS.
    tls: Option<Arc<Gate>>,
}

/// A connection that has yet to say anything.
pub(super) struct Visitor {
    pub(super) socket: TcpStream,
    pub(super) address: SocketAddr,
    tls: Option<Arc<Gate>>,
}

impl Entrance {
    /// Gives the address too, with the port that the system has picked.
    pub(crate) fn bind(address: SocketAddr, tls: Option<Arc<Gate>>) -> io::Result<(Self, SocketAddr)> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let local = socket.local_addr()?;
        Ok((Self { listener: socket.listen(BACKLOG)?, tls }, local))
    }

    /// Takes connections until `stop` is cancelled, and then waits for their end.
    pub(super) async fn accept<Seat, Served, TurnedAway>(
        self,
        stop: CancellationToken,
        seat: impl Fn() -> Result<Seat, Fault>,
        serve: impl Fn(Visitor, Seat) -> Served,
        turn_away: impl Fn(Visitor, Fault) -> TurnedAway,
    ) where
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
                    tokio::time::sleep(ACCEPT_RETRY).await;
                    continue;
                }
            };
            drop(socket.set_nodelay(true));
            let visitor = Visitor { socket, address, tls: self.tls.clone() };
            match seat() {
                Ok(seat) => drop(connections.spawn(serve(visitor, seat))),
                Err(fault) if turned_away.len() < MAX_TURNED_AWAY => {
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
    /// Shakes hands if its listener has TLS, unless that fails or `hang_up` is cancelled.
    pub(super) async fn secure(self, hang_up: &CancellationToken) -> Option<(Socket, Option<Certified>)> {
        let Some(gate) = self.tls else { return Some((Socket::Left(self.socket), None)) };
        let acceptor = gate.policy().tls.clone()?;
        let secured =
            hang_up.run_until_cancelled(timeout(TLS_TIME, acceptor.accept(self.socket))).await?.ok()?;
        let is_news = |error: &io::Error| error.kind() == io::ErrorKind::InvalidData && may_log_refusal();
        if let Some(error) = secured.as_ref().err().filter(|error| is_news(error)) {
            tracing::info!(client = %self.address, "TLS failed: {error}");
        }
        secured.ok().map(|(socket, certified)| (socket, Some(certified)))
    }
}
