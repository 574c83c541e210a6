//! A connection until its CONNECT is granted or refused.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mq_mqtt::{ConnAck, Connect, Reason, ServerPacket, Version, decode_connect};
use mq_protocol::frame::Credentials;
use mq_protocol::{ErrorCode, Fault};
use mq_tls::{Certified, Socket};
use rustix::net::sockopt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::connection::{Halves, measure, part};
use super::guest::Guest;
use super::writer::Output;
use super::{Door, Ending, Line, Transport, websocket};
use crate::hub::Hub;
use crate::listener::accept::{PARTING_TIME, Visitor};
use crate::listener::buffers::{Buffers, LARGE_BYTES};
use crate::listener::inbound::{Arrival, Inbound};
use crate::security::{Pass, may_log_refusal};

const WAITING_BYTES: usize = 128;
/// How a CONNECT of version 5 goes on after its fixed header, which has 2 to 5 bytes.
const VERSION_5: &[u8] = b"\0\x04MQTT\x05";
/// After so long a silence a client with no keep-alive is probed, at this interval and so many times.
const PROBING: (Duration, Duration, u32) = (Duration::from_secs(300), Duration::from_secs(30), 4);

/// Gives a client that is let in. Any other has been told why not, if it can be.
pub(super) async fn greet<'a>(
    visitor: Visitor,
    transport: Transport,
    hub: &'a Hub,
    door: &Door,
) -> Option<(Guest, Pass, Halves<'a>)> {
    let (address, deadline) = (visitor.address, visitor.deadline);
    let (mut inbound, certified) = arrive(visitor, transport, Some(&hub.buffers), hub, door).await?;
    let (version, admitted) = match read_connect(&mut inbound, deadline, door).await {
        Ok((connect, _share)) => {
            if connect.keep_alive == 0 {
                // Otherwise it would keep its seat for ever if it vanished. Others may sleep for as long as they have said.
                let _ = probe(inbound.socket());
            }
            let span = tracing::info_span!("connection", %address);
            (Some(connect.version), admit(connect, certified, hub, door).instrument(span).await)
        }
        Err((version, ending)) => (version, Err(ending)),
    };
    match admitted {
        Ok((guest, pass)) => {
            inbound.admit(guest.patience());
            return Some((guest, pass, inbound.split()));
        }
        Err(Ending::Dismissed(reason, text)) => {
            if reason != Reason::SERVER_BUSY {
                log_refusal(address, reason, &text);
            }
            refuse(inbound, version?, reason).await;
        }
        Err(_) => {}
    }
    None
}

/// Tells a client that there is no seat for it.
pub(super) async fn turn_away(
    visitor: Visitor,
    transport: Transport,
    fault: Fault,
    hub: Arc<Hub>,
    door: Arc<Door>,
) {
    log_refusal(visitor.address, Reason::SERVER_BUSY, &fault.text);
    if let Some((mut inbound, _)) = arrive(visitor, transport, None, &hub, &door).await
        && let Ok((Connect { version, .. }, _share)) =
            read_connect(&mut inbound, Instant::now() + PARTING_TIME, &door).await
    {
        refuse(inbound, version, Reason::SERVER_BUSY).await;
    }
}

/// Sees a connection through TLS and its upgrade, if it has those.
async fn arrive<'a>(
    visitor: Visitor,
    transport: Transport,
    shares: Option<&Buffers>,
    hub: &'a Hub,
    door: &Door,
) -> Option<(Inbound<'a, Line>, Option<Certified>)> {
    let deadline = visitor.deadline;
    let (socket, certified) = visitor.secure(shares, &door.hang_up).await?;
    let line = match transport {
        Transport::Tcp => Line::Left(socket),
        Transport::WebSocket => {
            let upgrade = Box::pin(websocket::upgrade(socket, &hub.gate, deadline));
            Line::Right(door.hang_up.run_until_cancelled(upgrade).await??.into())
        }
    };
    Some((Inbound::new(line, &hub.buffers, WAITING_BYTES), certified))
}

/// Gives its share of RAM too. A failure has the version in which it can be told, if there is one.
async fn read_connect(
    inbound: &mut Inbound<'_, Line>,
    deadline: Instant,
    door: &Door,
) -> Result<(Connect, Option<OwnedSemaphorePermit>), (Option<Version>, Ending)> {
    let reading = timeout_at(deadline, inbound.next(|buffer| measure(buffer, LARGE_BYTES)));
    let late =
        |_| Err(Ending::because(Reason::UNSPECIFIED_ERROR, "no CONNECT came within handshake_timeout"));
    let arrival: Result<Arrival, _> = door
        .hang_up
        .run_until_cancelled(reading)
        .await
        .map_or(Err(Ending::Gone), |read| read.unwrap_or_else(late));
    let (packet, share) = arrival.map_err(|ending| {
        let is_version_5 = inbound.unread().windows(VERSION_5.len()).take(6).any(|bytes| bytes == VERSION_5);
        (is_version_5.then_some(Version::V5), ending)
    })?;
    let connect = decode_connect(packet)
        .map_err(|error| (error.refusal().map(|(version, _)| version), error.into()))?;
    Ok((connect, share))
}

fn probe(line: &Line) -> rustix::io::Result<()> {
    let socket = match line {
        Line::Left(socket) => socket,
        Line::Right(websocket) => websocket.socket(),
    };
    let socket = match socket {
        Socket::Left(plain) => plain,
        Socket::Right(secured) => secured.get_ref().0,
    };
    sockopt::set_tcp_keepidle(socket, PROBING.0)?;
    sockopt::set_tcp_keepintvl(socket, PROBING.1)?;
    sockopt::set_tcp_keepcnt(socket, PROBING.2)?;
    sockopt::set_socket_keepalive(socket, true)
}

async fn admit(
    mut connect: Connect,
    certified: Option<Certified>,
    hub: &Hub,
    door: &Door,
) -> Result<(Guest, Pass), Ending> {
    let password = connect.password.take().unwrap_or_default();
    let credentials = connect
        .username
        .take()
        .filter(|user| !user.is_empty())
        .map(|user| Credentials::new(&*user, password));
    let wrong =
        if credentials.is_some() { Reason::BAD_USER_NAME_OR_PASSWORD } else { Reason::NOT_AUTHORIZED };
    let refusal = |fault: Fault| {
        Ending::because(if fault.code == ErrorCode::Busy { Reason::SERVER_BUSY } else { wrong }, fault.text)
    };
    let pass = hub.gate.sign_in(credentials, certified).await.map_err(refusal)?;
    Ok((Guest::admit(connect, pass.user().cloned(), door)?, pass))
}

fn log_refusal(address: SocketAddr, reason: Reason, text: &str) {
    if may_log_refusal() {
        tracing::info!(%address, "refusing an MQTT client: {reason}: {}", text.escape_debug());
    }
}

async fn refuse(inbound: Inbound<'_, Line>, version: Version, reason: Reason) {
    let mut output = Output::default();
    output.push(&ServerPacket::ConnAck(ConnAck { reason, ..ConnAck::default() }), version);
    part(inbound.split(), [output]).await;
}
