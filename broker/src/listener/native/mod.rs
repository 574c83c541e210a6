//! The native protocol over TCP, as `docs/protocol.md` specifies it.

mod connection;
mod inbound;
mod outbound;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Hub;

/// The pause after a failed accept, which usually means that no file descriptor is free.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// So many connections past the limit are told why they are turned away. More are only closed.
const MAX_TURNED_AWAY: usize = 64;

/// Takes connections until `stop` is cancelled, and ends them when `hang_up` is.
pub(crate) async fn serve(
    listener: TcpListener,
    hub: Arc<Hub>,
    stop: CancellationToken,
    hang_up: CancellationToken,
) {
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
        let span = tracing::info_span!("connection", %address);
        drop(socket.set_nodelay(true));
        match hub.seat() {
            Ok(seat) => {
                drop(connections.spawn(connection::serve(socket, seat, hang_up.clone()).instrument(span)))
            }
            Err(fault) if turned_away.len() < MAX_TURNED_AWAY => {
                turned_away.spawn(connection::turn_away(socket, fault).instrument(span));
            }
            Err(_) => {}
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

/// Why a connection ends.
#[derive(Debug)]
enum End {
    /// The client is gone.
    Closed,
    /// The client is to hear this first.
    Goodbye(mq_protocol::Fault),
}

impl End {
    fn because(code: mq_protocol::ErrorCode, text: impl Into<String>) -> Self {
        Self::Goodbye(mq_protocol::Fault::new(code, text.into()))
    }
}
