//! A connection's life, from its CONNACK to its will. It moves bytes and frames, and its conversation decides.

use std::convert::Infallible;
use std::iter;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mq_mqtt::{Reason, frame_length};
use mq_protocol::frame::{BrokerFrame, ClientFrame};
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::conversation::Conversation;
use super::greeting::greet;
use super::tenancy::Tenancy;
use super::writer::Output;
use super::{Door, Ending, Line, Transport};
use crate::hub::{Hub, Presence, Seat};
use crate::listener::Router;
use crate::listener::accept::{PARTING_TIME, Visitor};
use crate::listener::inbound::Inbound;
use crate::manager::io::Stride;
use crate::runtime::{Outflow, outlet};
use crate::security::Pass;

/// How long a client's last publishes may wait at a full queue. Its successor waits only for [`PARTING_TIME`].
const SETTLING_TIME: Duration = Duration::from_secs(10);
const CATCH_UP_RETRY: Duration = Duration::from_millis(20);

pub(super) type Halves<'a> = (Inbound<'a, ReadHalf<Line>>, WriteHalf<Line>);

pub(super) async fn serve(visitor: Visitor, transport: Transport, seat: Seat, door: Arc<Door>) {
    // What only the greeting needs is boxed, and so is what lasts, or each would take room in every idle task.
    let Some((exchange, mut ends, mut outflow)) = Box::pin(begin(visitor, transport, &seat, &door)).await
    else {
        return;
    };
    tokio::select! {
        biased;
        never = exchange.hear(&mut outflow) => match never {},
        () = exchange.live(&mut ends) => {}
        never = exchange.relay() => match never {},
    }
}

pub(super) fn measure(buffer: &[u8], limit: usize) -> Result<Option<usize>, Ending> {
    match frame_length(buffer)? {
        Some(bytes) if bytes > limit => Err(Ending::because(
            Reason::PACKET_TOO_LARGE,
            format!("a packet of {bytes} bytes is over the limit of {limit}"),
        )),
        length => Ok(length),
    }
}

async fn begin<'a>(
    visitor: Visitor,
    transport: Transport,
    Seat { hub, id }: &'a Seat,
    door: &'a Door,
) -> Option<(Box<Exchange<'a>>, Box<Ends<'a>>, Outflow)> {
    let (guest, pass, halves) = greet(visitor, transport, hub, door).await?;
    let tenancy = door.tenants.move_in(guest.tenant(), *id, !guest.is_clean).await;
    let (outlet, outflow) = outlet();
    let router = Router::new(hub, *id, pass.user().cloned(), outlet);
    let (talk, changed) = (Mutex::new(Conversation::begin(guest, door)), Notify::new());
    let ends = Ends { socket: Some(halves), tenancy, pass, presence: Some(hub.presence()) };
    Some((Exchange { hub, door, router, talk, changed }.into(), ends.into(), outflow))
}

pub(super) async fn part<const N: usize>((mut inbound, mut writer): Halves<'_>, outputs: [Output; N]) {
    let writing = async {
        for mut output in outputs {
            output.write(&mut writer).await;
        }
        drop(writer.shutdown().await);
    };
    drop(timeout(PARTING_TIME, async { tokio::join!(writing, inbound.drain()) }).await);
}

/// What a connection holds that its conversation knows nothing of.
struct Ends<'a> {
    /// It is closed without waiting for the will.
    socket: Option<Halves<'a>>,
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

    async fn read(&self, inbound: &mut Inbound<'_, ReadHalf<Line>>) -> Result<Infallible, Ending> {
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
    async fn write(&self, writer: &mut WriteHalf<Line>, unwritten: &mut Option<Box<Output>>) {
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

    async fn live(&self, ends: &mut Ends<'_>) {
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

    async fn leave(&self, ends: &mut Ends<'_>, ending: Ending, output: Output) {
        let (last_words, socket) = (self.tell(|talk| talk.end(&ending)), ends.socket.take());
        ends.presence = None;
        let parting = async move {
            if let (Ending::Dismissed(..), Some(halves)) = (ending, socket) {
                part(halves, [output, last_words]).await;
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
