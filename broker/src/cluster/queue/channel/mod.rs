//! Forwards a replicated queue.
//!
//! One broker at a time has the channel, and it is then the queue's only taker. So messages get their numbers in the
//! order of the log, and the register's [`Bookmark`] is all the stamp that they need. A broker that takes the channel
//! over sends the same messages under the same numbers.

mod carrying;

use std::collections::VecDeque;
use std::time::Duration;

use mq_protocol::frame::{ClientFrame, OpenChannel, Progress, Statement};
use mq_protocol::status::ChannelStatus;
use mq_protocol::{ErrorCode, Fault, MAX_BATCH, Outbox};
use mq_sizing::units::format_duration;

use super::Queue;
use crate::cluster::commons::Commons;
use crate::cluster::format::Bookmark;
use crate::cluster::partition::{Fate, Grip, Tenancy};
use crate::config::crossing_allowance;
use crate::format::digest;
use crate::manager::io::Peer;
use crate::manager::{Flow, MAX_ORIGIN_BYTES, clipped, describe_break};
use crate::time::Time;

const STATE_EVERY: Duration = Duration::from_secs(1);

/// A link's end, with the fault unless it is only to be opened again.
type HangUp = Option<Fault>;

#[derive(Debug, Default)]
pub(super) struct Channel {
    link: Option<Box<Link>>,
    /// The last request's name and destination.
    asked: Option<(String, String)>,
    /// A state other than `idle` and `sending`, and its reason.
    trouble: Option<(&'static str, String)>,
    confirmed_at: Option<Time>,
    sent_bytes: u64,
    plain_bytes: u64,
}

struct Link {
    peer: Peer,
    request: OpenChannel,
    /// Absent until the register gives this broker the channel.
    outbox: Option<Outbox<()>>,
    is_open: bool,
    flow: Flow,
    /// From the first message that is not settled. So many have their answers, and so many more are in the outbox.
    carried: VecDeque<Carried>,
    answered: usize,
    loaded: usize,
    /// So many of the next were sent before, and the far end can no longer tell whether it has them.
    unknown: u64,
    heard_at: Time,
    stated: Option<(Statement, Time)>,
}

#[derive(Debug)]
struct Carried {
    grip: Grip,
    /// Why a void goes in its place, if one does: its fate, or what makes it a dead letter.
    unfit: Option<Result<Fate, String>>,
    fate: Option<Fate>,
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Link").field("flow", &self.flow).finish_non_exhaustive()
    }
}

impl Channel {
    pub(super) fn is_open(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.is_open)
    }

    pub(super) fn appetite(&self) -> u64 {
        if self.is_open() { MAX_BATCH as u64 } else { 0 }
    }

    /// Says whether this dead letter was one of its messages, which are settled in order.
    pub(super) fn buried(&mut self, grip: Grip) -> bool {
        let carried = self.link.iter_mut().flat_map(|link| &mut link.carried).find(|own| own.grip == grip);
        carried.map(|own| own.fate = Some(Fate::DeadLettered)).is_some()
    }
}

impl Queue {
    pub(super) fn admits_consumer(&self) -> Result<(), Fault> {
        let has_holder = self.partitions[0].register.bookmark.holder.is_some();
        if self.cluster.queues[self.place].channel.is_none() && self.channel.link.is_none() && !has_holder {
            return Ok(());
        }
        let text = format!(
            "{}: a channel forwards it, and a replicated queue then has no consumers",
            self.address()
        );
        Err(Fault::new(ErrorCode::Conflict, text))
    }

    /// Gives the handle of the link that this one replaces.
    pub(crate) fn open_channel(
        &mut self,
        peer: Peer,
        request: OpenChannel,
        commons: &Commons,
    ) -> Result<Option<Peer>, Fault> {
        let refuse = |code, cause: &str| Err(Fault::new(code, format!("{}: {cause}", self.address())));
        let declared = self.cluster.queues[self.place].channel.as_ref().map(|(name, _)| name);
        let present = declared.or(self.channel.link.as_ref().map(|link| &link.request.name));
        if self.partitions.len() > 1 {
            return refuse(
                ErrorCode::Conflict,
                "a channel cannot forward a queue that has several partitions",
            );
        } else if let Some(name) = present.filter(|&name| *name != request.name) {
            return refuse(ErrorCode::LimitReached, &format!("channel {name:?} forwards it already"));
        } else if self.channel.link.is_none()
            && declared.is_none()
            && self.partitions[0].has_consumers_apart_from_channel()
        {
            return refuse(
                ErrorCode::Conflict,
                "it has consumers, and a channel must be a replicated queue's only taker",
            );
        }
        let older = self.channel.link.as_ref().map(|link| link.peer);
        self.drop_link();
        self.partitions[0].tenancy = Tenancy::Wanted;
        self.channel.asked = Some((request.name.clone(), request.destination.clone()));
        self.channel.link = Some(Box::new(Link {
            peer,
            flow: Flow::new(request.terms),
            request,
            outbox: None,
            is_open: false,
            carried: VecDeque::new(),
            answered: 0,
            loaded: 0,
            unknown: 0,
            heard_at: commons.now,
            stated: None,
        }));
        Ok(older)
    }

    pub(crate) fn has_link(&self, peer: Peer) -> bool {
        self.channel.link.as_ref().is_some_and(|link| link.peer == peer)
    }

    pub(crate) fn drop_link(&mut self) {
        if self.channel.link.take().is_some() {
            self.partitions[0].leave_channel();
        }
    }

    /// Lends out the link, if there is one, and ends it if the borrower says so.
    fn with_link(
        &mut self,
        commons: &mut Commons,
        act: impl FnOnce(&mut Self, &mut Link, &mut Commons) -> Result<(), HangUp>,
    ) {
        let Some(mut link) = self.channel.link.take() else { return };
        let (peer, outcome) = (link.peer, act(self, &mut link, commons));
        self.channel.link = Some(link);
        if let Err(fault) = outcome {
            self.drop_link();
            commons.close(peer, fault);
            commons.departed.push(peer);
        }
    }

    pub(super) fn forward(&mut self, commons: &mut Commons) {
        self.with_link(commons, |queue, link, commons| {
            let first = &queue.partitions[0];
            match (&first.tenancy, &link.outbox) {
                (&Tenancy::Held(bookmark), None) => queue.greet(link, bookmark, commons),
                (Tenancy::Held(_), Some(_)) if link.is_open => {
                    queue.settle_carried(link);
                    queue.stamp(link, commons);
                    queue.send_frames(link, commons);
                    queue.state_accounts(link, commons);
                }
                (Tenancy::Held(_), Some(_)) => {}
                (Tenancy::Wanted, _)
                    if first.register.bookmark.holder.is_none_or(|seat| seat == commons.seat) => {}
                (Tenancy::Wanted, _) => {
                    return Err(Some(Fault::new(
                        ErrorCode::Busy,
                        "another broker has this channel".to_owned(),
                    )));
                }
                (Tenancy::None, _) => return Err(None),
            }
            queue.watch(link, commons)
        });
    }

    /// Tells this queue from every other, to the far end and in the hops of a message.
    fn mark(&self) -> u64 {
        u128::from_le_bytes(digest(&(self.partitions[0].register.bookmark.forwarder, self.name()))) as u64
    }

    fn greet(&self, link: &mut Link, bookmark: Bookmark, commons: &mut Commons) {
        let mut origin =
            Some(link.request.origin.clone()).filter(|own| !own.is_empty()).unwrap_or_else(|| self.address());
        origin.truncate(origin.floor_char_boundary(MAX_ORIGIN_BYTES));
        let progress = Progress::new(bookmark.confirmed, bookmark.sent, bookmark.stored);
        let names = (link.request.destination.clone(), origin);
        let mut outbox = Outbox::forwarding(names, self.mark(), bookmark.epoch, progress, bookmark.ticket());
        commons.send(link.peer, outbox.open(link.peer.handle));
        (link.outbox, link.heard_at) = (Some(outbox), commons.now);
    }

    /// Takes a frame that the destination has sent.
    pub(crate) fn hear(&mut self, peer: Peer, frame: ClientFrame, commons: &mut Commons) {
        if !self.has_link(peer) {
            return;
        }
        self.with_link(commons, |queue, link, commons| {
            let asked_at = std::mem::replace(&mut link.heard_at, commons.now);
            let outbox = link.outbox.as_mut().ok_or_else(|| breach("an answer is out of turn"))?;
            match frame {
                ClientFrame::StreamOpened(opened) if !link.is_open => {
                    let before = outbox.progress().confirmed;
                    outbox.opened(&opened, link.request.max_frame_bytes, |(), _| {});
                    (link.is_open, link.unknown) = (true, outbox.progress().confirmed - before);
                    if let Some(what) = describe_break(opened.continuity, link.unknown) {
                        let (to, from) = (&link.request.destination, queue.address());
                        commons.report_gap(format!("{to:?}, to which {from} goes, {what}"));
                    }
                    link.flow.greeting = commons.now.since(asked_at);
                    queue.channel.trouble = None;
                    Ok(())
                }
                ClientFrame::Receipts(receipts) if link.is_open => queue.answered(link, &receipts, commons),
                ClientFrame::Resend(resend) if link.is_open => outbox.resend(&resend).map_err(breach),
                ClientFrame::Closed(closed) => {
                    let unasked =
                        || Fault::new(ErrorCode::BadFrame, "the stream was closed unasked".to_owned());
                    let fault = closed.fault.unwrap_or_else(unasked);
                    queue.channel.trouble = Some(("refused", clipped(&fault.to_string()).to_owned()));
                    Err(Some(fault))
                }
                _ => Err(breach("an answer is out of turn")),
            }
        });
    }

    /// The queue's books, as the far end is told them.
    fn statement(&self, handle: u32) -> Statement {
        let register = &self.partitions[0].register;
        let (books, forwarded) = (register.tally.books(), register.bookmark.forwarded);
        let dropped = books.expired + books.shed + books.purged + books.lost;
        Statement::new(
            handle,
            forwarded,
            books.depth,
            dropped,
            books.dead_lettered + books.acked.saturating_sub(forwarded),
        )
    }

    fn state_accounts(&self, link: &mut Link, commons: &mut Commons) {
        let statement = self.statement(link.peer.handle);
        let pause = |last| if last == statement { 600 * STATE_EVERY } else { STATE_EVERY };
        if link.stated.is_none_or(|(last, then)| commons.is_due(then + pause(last))) {
            link.stated = Some((statement, commons.now));
            commons.send(link.peer, statement);
        }
    }

    /// Hangs up on a far end that owes an answer for too long.
    fn watch(&mut self, link: &Link, commons: &mut Commons) -> Result<(), HangUp> {
        let (since, cost) = match link.flow.awaited() {
            Some((sent, cost)) => (sent.max(link.heard_at), cost),
            None if link.outbox.is_some() && !link.is_open => (link.heard_at, 0),
            None => return Ok(()),
        };
        let patience =
            Duration::from_millis(link.request.terms.stall_after_ms.into()) + crossing_allowance(cost);
        if !commons.is_due(since + patience) {
            return Ok(());
        }
        let text = format!("the far end has confirmed nothing for {}", format_duration(patience));
        self.channel.trouble = Some(("stalled", text.clone()));
        Err(Some(Fault::new(ErrorCode::TimedOut, text)))
    }

    pub(crate) fn channel_status(&self, commons: &Commons) -> Option<ChannelStatus> {
        let (channel, bookmark) = (&self.channel, &self.partitions[0].register.bookmark);
        let mut status = ChannelStatus::default();
        (status.name, status.to) =
            self.cluster.queues[self.place].channel.clone().or(channel.asked.clone())?;
        (status.from, status.accounts) = (self.address(), self.statement(0).into());
        let (state, reason) = match (&channel.trouble, self.trouble()) {
            _ if bookmark.holder.is_some_and(|seat| seat != commons.seat) => ("standby", None),
            (_, Some(why)) => ("blocked", Some(why)),
            (Some((state, why)), None) if *state != "blocked" || channel.is_open() => {
                (*state, Some(why.clone()))
            }
            _ if !channel.is_open() => ("down", None),
            _ => (if status.accounts.held == 0 { "idle" } else { "sending" }, None),
        };
        (status.state, status.reason) = (state.to_owned(), reason);
        status.in_flight = bookmark.sent.saturating_sub(bookmark.confirmed);
        status.last_confirmation_seconds =
            channel.confirmed_at.map(|then| commons.now.since(then).as_secs_f64());
        status.round_trip_seconds =
            channel.link.as_ref().and_then(|link| Some(link.flow.round_trip?.as_secs_f64()));
        (status.sent_bytes, status.plain_bytes) = (channel.sent_bytes, channel.plain_bytes);
        Some(status)
    }
}

fn breach(what: impl std::fmt::Display) -> HangUp {
    Some(Fault::new(ErrorCode::BadFrame, format!("the far end breaks the protocol: {what}")))
}
