//! Takes a listener's connections, as far as there are seats for them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mq_protocol::Fault;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Hub, Seat};

/// The pause after a failed accept, which usually means that no file descriptor is free.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// So many connections past the limit are told why they are turned away. More are only closed.
const MAX_TURNED_AWAY: usize = 64;

/// Takes connections until `stop` is cancelled, and then waits for their end.
pub(super) async fn accept<Served, TurnedAway>(
    listener: TcpListener,
    hub: &Arc<Hub>,
    stop: CancellationToken,
    serve: impl Fn(TcpStream, SocketAddr, Seat) -> Served,
    turn_away: impl Fn(TcpStream, SocketAddr, Fault) -> TurnedAway,
) where
    Served: Future<Output = ()> + Send + 'static,
    TurnedAway: Future<Output = ()> + Send + 'static,
{
    let (mut connections, mut turned_away) = (JoinSet::new(), JoinSet::new());
    let mut failing = false;
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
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
        match hub.seat() {
            Ok(seat) => drop(connections.spawn(serve(socket, address, seat))),
            Err(fault) if turned_away.len() < MAX_TURNED_AWAY => {
                drop(turned_away.spawn(turn_away(socket, address, fault)))
            }
            Err(_) => {}
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}
