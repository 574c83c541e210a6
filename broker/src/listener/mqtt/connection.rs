//! A connection's life, from CONNECT to its will. It moves bytes and frames, and its conversation decides.

use std::convert::Infallible;
use std::iter;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mq_mqtt::{ConnAck, Connect, Reason, ServerPacket, Version, decode_connect, frame_length};
use mq_protocol::frame::{BrokerFrame, ClientFrame, Credentials};
use mq_protocol::{ErrorCode, Fault};
use mq_tls::Certified;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::conversation::Conversation;
use super::guest::Guest;
use super::tenancy::Tenancy;
use super::writer::Output;
use super::{Arrival, Door, Ending, Transport, arrive};
use crate::hub::{Hub, Presence, Seat};
use crate::listener::Router;
use crate::listener::accept::Visitor;
use crate::listener::buffers::LARGE_BYTES;
use crate::listener::inbound::Inbound;
use crate::manager::io::Stride;
use crate::runtime::{Outflow, outlet};
use crate::security::{Pass, may_log_refusal};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// How long a client gets to read its last packets, and how long its successor waits for its last publishes.
const PARTING_TIME: Duration = Duration::from_secs(1);
/// How long those may otherwise wait at a full queue.
const SETTLING_TIME: Duration = Duration::from_secs(10);
const CATCH_UP_RETRY: Duration = Duration::from_millis(20);
const WAITING_BYTES: usize = 128;

pub(super) async fn serve<R: AsyncRead + Unpin, W: AsyncWrite + Unpin>(
    arrival: impl Future<Output = Option<Arrival<R, W>>>,
    seat: Seat,
    door: Arc<Door>,
) {
    // What only the greeting needs is boxed, and so is what lasts, or each would take room in every idle task.
    let Some((exchange, mut ends, mut outflow)) = Box::pin(greet(arrival, &seat, &door)).await else {
        return;
    };
    tokio::select! {
        biased;
        never = exchange.hear(&mut outflow) => match never {},
        () = exchange.live(&mut ends) => {}
        never = exchange.relay() => match never {},
    }
}

/// Tells a client that there is no seat for it.
pub(super) async fn turn_away(visitor: Visitor, transport: Transport, hub: Arc<Hub>, door: Arc<Door>) {
    if transport == Transport::Tcp
        && let Some(Arrival { halves: (reader, mut writer), .. }) = arrive(visitor, door).await
    {
        let mut inbound = Inbound::new(reader, &hub.buffers, PARTING_TIME, WAITING_BYTES);
        if let Ok(Ok(Ok(connect))) = timeout(PARTING_TIME, read_connect(&mut inbound)).await {
            refuse(&mut inbound, &mut writer, connect.version, Reason::SERVER_BUSY).await;
        }
    }
}

async fn read_connect(
    inbound: &mut Inbound<'_, impl AsyncRead + Unpin>,
) -> Result<Result<Connect, mq_mqtt::Error>, Ending> {
    Ok(decode_connect(inbound.next(|buffer| measure(buffer, LARGE_BYTES)).await?.0))
}

fn measure(buffer: &[u8], limit: usize) -> Result<Option<usize>, Ending> {
    match frame_length(buffer)? {
        Some(bytes) if bytes > limit => Err(Ending::because(
            Reason::PACKET_TOO_LARGE,
            format!("a packet of {bytes} bytes is over the limit of {limit}"),
        )),
        length => Ok(length),
    }
}

async fn greet<'a, R: AsyncRead + Unpin, W: AsyncWrite + Unpin>(
    arrival: impl Future<Output = Option<Arrival<R, W>>>,
    seat: &'a Seat,
    door: &'a Door,
) -> Option<(Box<Exchange<'a>>, Box<Ends<'a, R, W>>, Outflow)> {
    let (Arrival { halves: (reader, mut writer), address, certified }, hub) = (arrival.await?, &seat.hub);
    let mut inbound = Inbound::new(reader, &hub.buffers, HANDSHAKE_TIME, WAITING_BYTES);
    let connect = timeout(HANDSHAKE_TIME, read_connect(&mut inbound));
    let (version, admitted) = match door.hang_up.run_until_cancelled(connect).await?.ok()?.ok()? {
        Ok(connect) => {
            let span = tracing::info_span!("connection", %address);
            (Some(connect.version), admit(connect, certified, hub, door).instrument(span).await)
        }
        Err(error) => (error.refusal().map(|(version, _)| version), Err(error.into())),
    };
    let (guest, pass) = match admitted {
        Ok(admitted) => admitted,
        Err(ending) => {
            let Ending::Dismissed(reason, text) = ending else { return None };
            if reason != Reason::SERVER_BUSY && may_log_refusal() {
                tracing::info!(%address, "refusing an MQTT client: {reason}: {}", text.escape_debug());
            }
            refuse(&mut inbound, &mut writer, version?, reason).await;
            return None;
        }
    };
    inbound.patience = guest.patience();
    let tenancy = door.tenants.move_in(guest.tenant(), seat.id, !guest.is_clean).await;
    let (outlet, outflow) = outlet();
    let router = Router::new(hub, seat.id, pass.user().cloned(), outlet);
    let (talk, changed) = (Mutex::new(Conversation::begin(guest, door)), Notify::new());
    let exchange = Exchange { hub, door, router, talk, changed };
    Some((
        exchange.into(),
        Ends { socket: Some((inbound, writer)), tenancy, pass, presence: Some(hub.presence()) }.into(),
        outflow,
    ))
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

async fn refuse(
    inbound: &mut Inbound<'_, impl AsyncRead + Unpin>,
    writer: &mut (impl AsyncWrite + Unpin),
    version: Version,
    reason: Reason,
) {
    let mut output = Output::default();
    output.push(&ServerPacket::ConnAck(ConnAck { reason, ..ConnAck::default() }), version);
    part(inbound, writer, [output]).await;
}

async fn part<const N: usize>(
    inbound: &mut Inbound<'_, impl AsyncRead + Unpin>,
    writer: &mut (impl AsyncWrite + Unpin),
    outputs: [Output; N],
) {
    let writing = async {
        for mut output in outputs {
            output.write(writer).await;
        }
        drop(writer.shutdown().await);
    };
    drop(timeout(PARTING_TIME, async { tokio::join!(writing, inbound.drain()) }).await);
}

/// What a connection holds that its conversation knows nothing of.
struct Ends<'a, R, W> {
    /// It is closed without waiting for the will.
    socket: Option<(Inbound<'a, R>, W)>,
    presence: Option<Presence<'a>>,
    tenancy: Tenancy<'a>,
    pass: Pass,
}

/// A conversation, between the activities that serve it. They run side by side in one task, so that none holds up another.
struct Exchange<'a> {
    hub: &'a Hub,
    door: &'a Door,
    router: Router<'a>,
    talk: Mutex<Conversation<'a>>,
    changed: Notify,
}

impl<'a> Exchange<'a> {
    fn tell<T>(&self, news: impl FnOnce(&mut Conversation<'a>) -> T) -> T {
        let told = news(&mut self.talk.lock());
        self.changed.notify_waiters();
        told
    }

    async fn until<T>(&self, ready: impl Fn(&mut Conversation<'a>) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = ready(&mut self.talk.lock()) {
                return found;
            }
            changed.await;
        }
    }

    async fn hear(&self, outflow: &mut Outflow) -> Infallible {
        loop {
            let frame = outflow.next().await;
            if let BrokerFrame::Closed(closed) = &frame {
                self.router.release(closed.handle);
            }
            self.tell(|talk| talk.hear(frame, Instant::now()));
        }
    }

    async fn relay(&self) -> Infallible {
        loop {
            let frames = self.until(Conversation::take_frames).await;
            Box::pin(self.pass_on(frames)).await;
        }
    }

    async fn pass_on(&self, frames: Vec<ClientFrame>) {
        for frame in frames {
            if let Err(fault) = self.router.send(frame).await {
                self.tell(|talk| talk.fail(Ending::because(Reason::UNSPECIFIED_ERROR, fault.to_string())));
            }
        }
    }

    /// Clients take turns at the retained messages, so no frame must wait behind this.
    async fn catch_up(&self) -> Infallible {
        loop {
            let request = self.until(|talk| talk.next_catch_up().map(Box::new)).await;
            let stride = Box::pin(async move {
                let stride = self.hub.managers[self.door.settings.manager].catch_up(*request).await;
                if let Ok(Stride::Wait(_)) = stride {
                    sleep(CATCH_UP_RETRY).await;
                }
                stride.unwrap_or(Stride::Done)
            });
            let stride = stride.await;
            self.tell(|talk| talk.caught_up(stride));
        }
    }

    async fn read(&self, inbound: &mut Inbound<'_, impl AsyncRead + Unpin>) -> Result<Infallible, Ending> {
        loop {
            if !self.talk.lock().may_read() {
                inbound.rest();
                self.until(|talk| talk.may_read().then_some(())).await;
            }
            let measure = |buffer: &[u8]| measure(buffer, self.door.max_packet_bytes);
            let first = inbound.next(measure).await;
            let arrivals = iter::once(first).chain(iter::from_fn(|| inbound.next_at_hand(measure)));
            self.tell(|talk| talk.take(arrivals, Instant::now()))?;
        }
    }

    /// If it is cancelled, `unwritten` holds what is left.
    async fn write(&self, writer: &mut (impl AsyncWrite + Unpin), unwritten: &mut Option<Box<Output>>) {
        loop {
            let output = unwritten.insert(self.until(|talk| talk.take_output().map(Box::new)).await);
            self.tell(|talk| talk.send_deliveries(Instant::now()));
            if !Box::pin(output.write(writer)).await {
                return;
            }
            output.costs.iter().for_each(|&(handle, cost)| self.router.flushed(handle, cost));
            *unwritten = None;
        }
    }

    async fn live<R: AsyncRead + Unpin, W: AsyncWrite + Unpin>(&self, ends: &mut Ends<'_, R, W>) {
        let Ends { socket: Some((inbound, writer)), tenancy, pass, .. } = ends else { return };
        let mut output = None;
        let ending = tokio::select! {
            biased;
            ending = self.until(Conversation::take_failure) => ending,
            fault = pass.revoked() => Ending::because(Reason::NOT_AUTHORIZED, fault.text),
            Err(ending) = self.read(inbound) => ending,
            () = self.write(writer, &mut output) => Ending::Gone,
            never = self.catch_up() => match never {},
            _ = tenancy.succeeded() => Ending::because(Reason::SESSION_TAKEN_OVER, "another connection has this client identifier"),
            () = self.door.hang_up.cancelled() => Ending::because(Reason::SERVER_SHUTTING_DOWN, "the broker is stopping"),
        };
        Box::pin(self.leave(ends, ending, output.map_or_else(Output::default, |output| *output))).await;
    }

    async fn leave<R: AsyncRead + Unpin, W: AsyncWrite + Unpin>(
        &self,
        ends: &mut Ends<'_, R, W>,
        ending: Ending,
        output: Output,
    ) {
        let (last_words, socket) = (self.tell(|talk| talk.end(&ending)), ends.socket.take());
        ends.presence = None;
        let parting = async move {
            if let (Ending::Dismissed(..), Some((mut inbound, mut writer))) = (ending, socket) {
                part(&mut inbound, &mut writer, [output, last_words]).await;
            }
        };
        let winding_up = async {
            self.door.hang_up.run_until_cancelled(self.wind_up(&mut ends.tenancy, &ends.pass)).await;
            ends.tenancy.vacate();
        };
        tokio::join!(parting, winding_up);
    }

    /// Sees the last publishes through, and then the will.
    async fn wind_up(&self, tenancy: &mut Tenancy<'_>, pass: &Pass) {
        let left = tokio::time::Instant::now();
        self.settle(tenancy).await;
        let Some(delay) = self.talk.lock().will_delay() else { return };
        let is_back = tokio::select! {
            biased;
            () = tokio::time::sleep_until(left + delay) => false,
            resumes = tenancy.succeeded(), if !delay.is_zero() => resumes,
        };
        if !is_back && pass.holds() {
            self.tell(Conversation::publish_will);
            self.settle(tenancy).await;
        }
    }

    async fn settle(&self, tenancy: &mut Tenancy<'_>) {
        let hurried = async {
            tenancy.succeeded().await;
            sleep(PARTING_TIME).await;
        };
        tokio::select! {
            () = self.until(|talk| talk.is_settled().then_some(())) => {}
            () = hurried => {}
            () = sleep(SETTLING_TIME) => {}
        }
    }
}
