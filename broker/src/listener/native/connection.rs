//! A connection's life, from Hello to Goodbye.

use std::sync::Arc;
use std::time::Duration;

use mq_protocol::frame::{Backing, BrokerFrame, ClientFrame, Frame, Welcome};
use mq_protocol::{Codec, CodecError, ErrorCode, Fault, VERSION};
use mq_tls::Certified;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::End;
use super::outbound::Outbound;
use crate::config::{MAX_HEARTBEAT, MIN_HEARTBEAT};
use crate::hub::{Hub, Seat};
use crate::listener::Router;
use crate::listener::accept::{PARTING_TIME, Visitor};
use crate::listener::inbound::Inbound;
use crate::listener::router::Received;
use crate::security::{Pass, may_log_refusal};

const WAITING_BYTES: usize = 2 << 10;
const LENGTH_BYTES: usize = 4;
/// A shorter frame is not worth a loan.
const LENT_BYTES: usize = 4 << 10;

pub(super) async fn serve(visitor: Visitor, seat: Seat, hang_up: CancellationToken) {
    let (deadline, buffers) = (visitor.deadline, &seat.hub.buffers);
    let Some((socket, certified)) = visitor.secure(Some(buffers), &hang_up).await else { return };
    let (mut inbound, writer) = Inbound::new(socket, buffers, WAITING_BYTES).split();
    let mut outbound = Outbound::new(writer);
    let (outlet, mut outflow) = buffers.unread.outlet();

    let conversation = async {
        let (heartbeat, mut pass) =
            match Box::pin(handshake(&mut inbound, &mut outbound, certified, deadline, &seat.hub)).await {
                Ok(terms) => terms,
                Err(end) => return end,
            };
        let (router, _presence) =
            (Router::new(&seat.hub, seat.id, pass.user().cloned(), outlet), seat.hub.presence());
        tokio::select! {
            Err(end) = listen(&mut inbound, &router, seat.hub.max_frame_bytes) => end,
            end = outbound.pump(&mut outflow, &router, heartbeat) => end,
            fault = pass.revoked() => End::Goodbye(fault),
        }
    };
    let shutting_down =
        || End::because(ErrorCode::ShuttingDown, "the broker is stopping; connect again later");
    let end = hang_up.run_until_cancelled(conversation).await.unwrap_or_else(shutting_down);

    let End::Goodbye(fault) = end else { return tracing::debug!("closed") };
    outbound.push_last(&mut outflow);
    part(&mut inbound, outbound, fault).await;
}

pub(super) async fn turn_away(visitor: Visitor, fault: Fault, hub: Arc<Hub>, hang_up: CancellationToken) {
    let Some((socket, _)) = visitor.secure(None, &hang_up).await else { return };
    let (mut inbound, writer) = Inbound::new(socket, &hub.buffers, WAITING_BYTES).split();
    part(&mut inbound, Outbound::new(writer), fault).await;
}

/// Answers Hello, and gives the heartbeat interval and what the client is let in on.
async fn handshake(
    inbound: &mut Inbound<'_, impl AsyncRead + Unpin>,
    outbound: &mut Outbound<impl AsyncWrite + Unpin>,
    certified: Option<Certified>,
    deadline: Instant,
    hub: &Hub,
) -> Result<(Duration, Pass), End> {
    let late = |_| {
        End::because(ErrorCode::TimedOut, "no Hello came within handshake_timeout; send it on connecting")
    };
    let (ClientFrame::Hello(hello), ..) =
        timeout_at(deadline, next(inbound, &Codec::new())).await.map_err(late)??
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
    let pass = hub.gate.sign_in(hello.credentials, certified).await.map_err(End::Goodbye)?;
    tracing::debug!(name = ?hello.name, "connected");
    inbound.admit(3 * heartbeat);
    outbound.push(Welcome::new(VERSION, heartbeat.as_millis() as u32, hub.max_frame_bytes));
    Ok((heartbeat, pass))
}

async fn next(
    inbound: &mut Inbound<'_, impl AsyncRead + Unpin>,
    codec: &Codec<ClientFrame>,
) -> Result<Received, End> {
    let (bytes, permit) = inbound.next(|buffer| codec.next_frame_bytes(buffer).map_err(End::from)).await?;
    let lent = (bytes.len() >= LENT_BYTES).then(|| inbound.lend(&bytes)).flatten();
    let body = lent.as_ref().unwrap_or(&bytes).slice(LENGTH_BYTES..);
    let mut frame = ClientFrame::decode(body).map_err(CodecError::from)?;
    if let (ClientFrame::Publish(publish), Some(_)) = (&mut frame, lent) {
        publish.messages.iter_mut().for_each(|envelope| envelope.backing = Backing::Lent);
    }
    Ok((frame, bytes.len(), permit))
}

async fn listen(
    inbound: &mut Inbound<'_, impl AsyncRead + Unpin>,
    router: &Router<'_>,
    max_frame_bytes: u32,
) -> Result<(), End> {
    let mut codec = Codec::new();
    codec.set_limit(max_frame_bytes);
    loop {
        router.route(next(inbound, &codec).await?).await.map_err(End::Goodbye)?;
        if router.outlet().is_full() {
            inbound.rest();
            router.outlet().has_room().await;
        }
    }
}

async fn part(
    inbound: &mut Inbound<'_, impl AsyncRead + Unpin>,
    mut outbound: Outbound<impl AsyncWrite + Unpin>,
    fault: Fault,
) {
    if !matches!(fault.code, ErrorCode::ShuttingDown | ErrorCode::Busy) && may_log_refusal() {
        tracing::info!("hanging up: {fault}");
    }
    outbound.push(BrokerFrame::Goodbye(fault));
    let parting = async { tokio::join!(outbound.finish(PARTING_TIME), inbound.drain()) };
    drop(timeout(PARTING_TIME, parting).await);
}
