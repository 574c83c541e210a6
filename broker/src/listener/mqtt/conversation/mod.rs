//! One client's side of MQTT, with no I/O: packets and frames go in, and frames and packets come out.

mod delivering;
mod flights;
mod publishing;
mod subscribing;
mod subscriptions;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use mq_mqtt::{ClientPacket, ConnAck, Disconnect, Reason, ServerPacket, decode};
use mq_protocol::frame::{
    BrokerFrame, ClientFrame, Close, Closed, EndSession, Handle, Manner, OpenSession, SessionOpened, Terms,
};
use mq_protocol::{ErrorCode, Fault};

use self::flights::Deliveries;
use self::publishing::Publishing;
use self::subscribing::Change;
use self::subscriptions::Own;
use super::guest::Guest;
use super::translation::Inward;
use super::writer::{OUTPUT_BYTES, Output};
use super::{Door, Ending, names, reason_for};
use crate::listener::inbound::Arrival;
use crate::manager::io::{CatchUp, Stride};
use crate::security::may_log_refusal;

const SESSION: Handle = 0;
const STREAM: Handle = 1;
/// For ending an earlier session, and for changing this one's terms as it closes.
const ASIDE: Handle = 2;
/// Consumers of queues and of groups' sessions take the numbers from here on.
const FIRST_FEED: Handle = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Opening,
    Open,
    /// So many handles have yet to close.
    Over(usize),
}

pub(super) struct Conversation<'a> {
    door: &'a Door,
    guest: Guest,
    phase: Phase,
    /// That of its session.
    birth: u64,
    subscriptions: Vec<Own>,
    next_feed: Handle,
    /// The SUBSCRIBE or UNSUBSCRIBE that is under way. Nothing is read until it is answered.
    change: Option<Box<Change>>,
    /// The retained messages that are still to be asked for.
    catch_ups: VecDeque<CatchUp>,
    publishing: Option<Box<Publishing<'a>>>,
    deliveries: Deliveries,
    frames: Vec<ClientFrame>,
    output: Output,
    failure: Option<Ending>,
}

impl<'a> Conversation<'a> {
    pub(super) fn begin(guest: Guest, door: &'a Door) -> Self {
        let first = match guest.displaces_named_session() {
            true => EndSession::new(ASIDE, door.address(&names::client_session(&guest.client_id))).into(),
            false => open_session(SESSION, &guest, door),
        };
        Self {
            door,
            guest,
            phase: Phase::Opening,
            birth: 0,
            subscriptions: Vec::new(),
            next_feed: FIRST_FEED,
            change: None,
            catch_ups: VecDeque::new(),
            publishing: None,
            deliveries: Deliveries::default(),
            frames: vec![first],
            output: Output::default(),
            failure: None,
        }
    }

    #[cfg(test)]
    pub(super) fn version(&self) -> mq_mqtt::Version {
        self.guest.version
    }

    pub(super) fn may_read(&self) -> bool {
        self.phase == Phase::Open
            && self.failure.is_none()
            && self.change.is_none()
            && self.output.bytes() < 2 * OUTPUT_BYTES + self.door.max_packet_bytes
            && self.publishing.as_ref().is_none_or(|own| own.has_room())
    }

    /// Takes packets for as long as it [may](Self::may_read). A large one has its share of the RAM for those.
    pub(super) fn take(
        &mut self,
        packets: impl IntoIterator<Item = Result<Arrival, Ending>>,
        now: Instant,
    ) -> Result<(), Ending> {
        let mut inward = Inward::default();
        for packet in packets {
            let (bytes, permit) = packet?;
            // A packet is large, so it stays where it was decoded.
            match decode(self.guest.version, bytes).as_mut().map_err(|error| error.clone())? {
                ClientPacket::Publish(publish) => self.publish(publish, permit, &mut inward)?,
                ClientPacket::PubRel(release) => self.release(release.packet_id),
                ClientPacket::PubAck(ack) => self.acknowledged(ack),
                ClientPacket::PubRec(ack) => self.received(ack),
                ClientPacket::PubComp(ack) => self.completed(ack),
                ClientPacket::Subscribe(subscribe) => self.subscribe(std::mem::take(subscribe)),
                ClientPacket::Unsubscribe(unsubscribe) => self.unsubscribe(std::mem::take(unsubscribe)),
                ClientPacket::PingReq => self.say(ServerPacket::PingResp),
                ClientPacket::Disconnect(disconnect) => return Err(self.disconnected(disconnect)),
            }
            if !self.may_read() {
                break;
            }
        }
        self.send_deliveries(now);
        Ok(())
    }

    fn disconnected(&mut self, &Disconnect { reason, session_expiry, .. }: &Disconnect) -> Ending {
        match session_expiry.filter(|&seconds| seconds != self.guest.expiry_seconds) {
            Some(_) if self.guest.expiry_seconds == 0 => {
                return Ending::because(
                    Reason::PROTOCOL_ERROR,
                    "a session that was to end now cannot be kept",
                );
            }
            Some(seconds) => self.guest.change_expiry(seconds),
            None => {}
        }
        if reason == Reason::NORMAL_DISCONNECTION { Ending::Farewell } else { Ending::Gone }
    }

    /// Takes a frame of the manager's.
    pub(super) fn hear(&mut self, frame: BrokerFrame, now: Instant) {
        match frame {
            BrokerFrame::SessionOpened(opened) if opened.handle == SESSION => self.opened(&opened),
            BrokerFrame::SessionOpened(opened) => self.feed_opened(opened.handle, None),
            BrokerFrame::ConsumerOpened(opened) => self.feed_opened(opened.handle, None),
            BrokerFrame::Subscribed(answer) if answer.handle == SESSION => {
                self.session_answered(answer.fault);
                // That spares a fleet its turns at the manager.
                if !answer.has_retained {
                    self.catch_ups = VecDeque::new();
                }
            }
            BrokerFrame::Deliver(deliver) => self.deliveries.add(deliver, now),
            BrokerFrame::Closed(closed) => self.closed(closed),
            frame => self.stream_heard(&frame),
        }
        self.advance_change();
        self.send_deliveries(now);
    }

    fn opened(&mut self, opened: &SessionOpened) {
        if self.phase != Phase::Opening {
            return;
        }
        (self.phase, self.birth) = (Phase::Open, opened.birth);
        self.say(ServerPacket::ConnAck(self.guest.welcome(opened.resumed, self.door)));
        for mut own in opened.subscriptions.iter().filter_map(Own::restore) {
            own.feed = self.open_feed(&own);
            self.subscriptions.push(own);
        }
    }

    fn closed(&mut self, Closed { handle, fault, .. }: Closed) {
        let fault = fault.filter(|fault| fault.code != ErrorCode::NoSuchSession);
        self.deliveries.forget(handle);
        match (self.phase, handle, fault) {
            (_, STREAM, fault) => {
                self.publishing = None;
                fault.into_iter().for_each(|fault| self.fail(dismissal(&fault)));
            }
            (Phase::Over(open), SESSION | ASIDE, _) => self.phase = Phase::Over(open.saturating_sub(1)),
            // A session that it may not end is another user's, and must not keep it out.
            (Phase::Opening, ASIDE, None | Some(Fault { code: ErrorCode::Forbidden, .. })) => {
                self.frames.push(open_session(SESSION, &self.guest, self.door))
            }
            (_, SESSION | ASIDE, Some(fault)) => self.fail(dismissal(&fault)),
            (_, feed, Some(fault)) => self.feed_opened(feed, Some(fault)),
            _ => {}
        }
    }

    /// Has the connection end.
    pub(super) fn fail(&mut self, ending: Ending) {
        self.failure.get_or_insert(ending);
    }

    pub(super) fn take_failure(&mut self) -> Option<Ending> {
        self.failure.clone()
    }

    fn say(&mut self, packet: ServerPacket) {
        if self.failure.is_none() && !matches!(self.phase, Phase::Over(_)) {
            self.output.push(&packet, self.guest.version);
        }
    }

    pub(super) fn take_output(&mut self) -> Option<Output> {
        (!self.output.is_empty()).then(|| std::mem::take(&mut self.output))
    }

    pub(super) fn take_frames(&mut self) -> Option<Vec<ClientFrame>> {
        // Verdicts go first, since a barrier vouches for them and a close would cut them off.
        let mut frames = self.deliveries.take_verdicts();
        frames.append(&mut std::mem::take(&mut self.frames));
        frames.extend(self.barrier());
        self.publishing.iter_mut().for_each(|own| own.take_frames(&mut frames));
        (!frames.is_empty()).then_some(frames)
    }

    /// A page of retained messages is asked for only when the one before has gone out.
    pub(super) fn next_catch_up(&mut self) -> Option<CatchUp> {
        self.catch_ups.front().filter(|_| self.deliveries.is_flowing()).cloned()
    }

    pub(super) fn caught_up(&mut self, stride: Stride) {
        match (stride, self.catch_ups.front_mut()) {
            (Stride::More(topic), Some(request)) => request.after = Some(topic),
            (Stride::Wait(after), Some(request)) => request.after = after,
            _ => drop(self.catch_ups.pop_front()),
        }
        self.catch_ups.shrink_to_fit();
    }

    /// Lets go of the session and the feeds, and gives the last packets to write.
    pub(super) fn end(&mut self, ending: &Ending) -> Output {
        let was_open = std::mem::replace(&mut self.phase, Phase::Over(0)) == Phase::Open;
        if let Ending::Dismissed(reason, text) = ending {
            self.dismiss(*reason, text, was_open);
        }
        self.guest.will.take_if(|_| !was_open || matches!(ending, Ending::Farewell));
        (self.change, self.catch_ups) = Default::default();
        self.deliveries.give_back(|_| true);
        let feeds = std::mem::take(&mut self.subscriptions).into_iter().filter_map(|own| own.feed);
        self.frames.extend(feeds.chain([SESSION]).map(|handle| Close::new(handle, 0).into()));
        // A session that has failed is closed already.
        if was_open && self.failure.is_none() {
            if self.guest.has_new_expiry {
                self.frames
                    .extend([open_session(ASIDE, &self.guest, self.door), Close::new(ASIDE, 0).into()]);
            }
            self.phase = Phase::Over(1 + usize::from(self.guest.has_new_expiry));
        }
        std::mem::take(&mut self.output)
    }

    fn dismiss(&mut self, reason: Reason, text: &str, was_open: bool) {
        if ![Reason::SERVER_SHUTTING_DOWN, Reason::SESSION_TAKEN_OVER].contains(&reason) && may_log_refusal()
        {
            tracing::info!(client = ?self.guest.client_id, "hanging up: {reason}: {}", text.escape_debug());
        }
        let packet = |reason_string| match was_open {
            true => ServerPacket::Disconnect(Disconnect { reason, reason_string, session_expiry: None }),
            false if [Reason::QUOTA_EXCEEDED, Reason::NOT_AUTHORIZED].contains(&reason) => {
                ServerPacket::ConnAck(ConnAck { reason, reason_string, ..ConnAck::default() })
            }
            false => ServerPacket::ConnAck(ConnAck {
                reason: Reason::SERVER_UNAVAILABLE,
                reason_string,
                ..ConnAck::default()
            }),
        };
        self.output.push(&self.guest.fitting(packet, Some(text)), self.guest.version);
    }

    /// Whether the manager has answered all that was asked of it.
    pub(super) fn is_settled(&self) -> bool {
        self.phase == Phase::Over(0) && self.frames.is_empty() && self.is_published()
    }

    /// How long after the end its will is due, if it has one.
    pub(super) fn will_delay(&self) -> Option<Duration> {
        let (_, seconds) = self.guest.will.as_ref()?;
        Some(Duration::from_secs((*seconds).into()).min(self.guest.granted_expiry(self.door)))
    }
}

fn open_session(handle: Handle, guest: &Guest, door: &Door) -> ClientFrame {
    let (terms, is_own) = (Terms::new(Some(guest.expiry_ms()), None, None, None), handle == SESSION);
    // What a client may not be sent yet stays in its session, where it takes none of the RAM for deliveries.
    let (session, credit) = (door.address(&guest.session()), if is_own { guest.window.into() } else { 0 });
    let mut open = OpenSession::new(handle, session, credit, is_own && guest.is_clean, terms, Vec::new());
    open.manner = Manner::Ordered;
    open.into()
}

fn dismissal(fault: &Fault) -> Ending {
    let reason = match fault.code {
        ErrorCode::TakenOver => Reason::SESSION_TAKEN_OVER,
        ErrorCode::SessionEnded => Reason::ADMINISTRATIVE_ACTION,
        code => reason_for(code),
    };
    Ending::because(reason, &fault.text)
}
