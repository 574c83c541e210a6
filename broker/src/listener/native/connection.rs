//! A connection's life, from Hello to Goodbye.

use std::time::Duration;

use mq_protocol::frame::{BrokerFrame, ClientFrame, Welcome};
use mq_protocol::{ErrorCode, Fault, VERSION};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::End;
use super::inbound::Inbound;
use super::outbound::Outbound;
use crate::config::{MAX_HEARTBEAT, MIN_HEARTBEAT};
use crate::listener::{Hub, Router, Seat};
use crate::runtime::outlet;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// How long a client gets to read its Goodbye.
const PARTING_TIME: Duration = Duration::from_secs(1);

pub(super) async fn serve(mut socket: TcpStream, seat: Seat, hang_up: CancellationToken) {
    let (mut reader, writer) = socket.split();
    let mut inbound = Inbound::new(&mut reader, &seat.hub.buffers, HANDSHAKE_TIME);
    let mut outbound = Outbound::new(writer);
    let (outlet, mut outflow) = outlet();
    let router = Router::new(&seat.hub, seat.id, outlet);

    let conversation = async {
        let heartbeat = match handshake(&mut inbound, &mut outbound, &seat.hub).await {
            Ok(heartbeat) => heartbeat,
            Err(end) => return end,
        };
        tokio::select! {
            Err(end) = listen(&mut inbound, &router) => end,
            end = outbound.pump(&mut outflow, &router, heartbeat) => end,
        }
    };
    let shutting_down =
        || End::because(ErrorCode::ShuttingDown, "the broker is stopping; connect again later");
    let end = hang_up.run_until_cancelled(conversation).await.unwrap_or_else(shutting_down);
    drop(router);

    let End::Goodbye(fault) = end else { return tracing::debug!("closed") };
    // The receipts among these spare the client a resend.
    while let Some(frame) = outflow.try_next() {
        outbound.push(frame);
    }
    part(reader, outbound, fault).await;
}

pub(super) async fn turn_away(mut socket: TcpStream, fault: Fault) {
    let (reader, writer) = socket.split();
    part(reader, Outbound::new(writer), fault).await;
}

/// Answers Hello, and gives the heartbeat interval.
async fn handshake(
    inbound: &mut Inbound<'_, impl AsyncRead + Unpin>,
    outbound: &mut Outbound<impl AsyncWrite + Unpin>,
    hub: &Hub,
) -> Result<Duration, End> {
    let late = |_| End::because(ErrorCode::TimedOut, "no Hello came in 10 s; send it on connecting");
    let (ClientFrame::Hello(hello), ..) = timeout(HANDSHAKE_TIME, inbound.next()).await.map_err(late)??
    else {
        return Err(End::because(ErrorCode::BadFrame, "the first frame is not Hello; send that first"));
    };
    let (oldest, newest) = (hello.min_version, hello.max_version);
    if !(oldest..=newest).contains(&VERSION) {
        let text = format!(
            "the client speaks versions {oldest} to {newest}, and the broker {VERSION}; upgrade the older"
        );
        return Err(End::because(ErrorCode::BadVersion, text));
    }
    let heartbeat = match hello.heartbeat_ms {
        0 => hub.heartbeat,
        ms => Duration::from_millis(ms.into()).clamp(MIN_HEARTBEAT, MAX_HEARTBEAT),
    };
    tracing::debug!(name = ?hello.name, "connected");
    inbound.agree(hub.max_frame_bytes, 3 * heartbeat);
    outbound.push(Welcome::new(VERSION, heartbeat.as_millis() as u32, hub.max_frame_bytes));
    Ok(heartbeat)
}

async fn listen(inbound: &mut Inbound<'_, impl AsyncRead + Unpin>, router: &Router<'_>) -> Result<(), End> {
    loop {
        router.route(inbound.next().await?).await.map_err(End::Goodbye)?;
        if router.outlet().is_full() {
            inbound.rest();
            router.outlet().has_room().await;
        }
    }
}

async fn part(
    mut reader: impl AsyncRead + Unpin,
    mut outbound: Outbound<impl AsyncWrite + Unpin>,
    fault: Fault,
) {
    if fault.code != ErrorCode::ShuttingDown {
        tracing::info!("hanging up: {fault}");
    }
    outbound.push(BrokerFrame::Goodbye(fault));
    // Closing with bytes unread resets the connection, which can wipe out the Goodbye before it is read.
    let mut nowhere = tokio::io::sink();
    let parting =
        async { tokio::join!(outbound.finish(PARTING_TIME), tokio::io::copy(&mut reader, &mut nowhere)) };
    drop(timeout(PARTING_TIME, parting).await);
}
