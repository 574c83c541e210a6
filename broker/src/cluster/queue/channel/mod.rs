//! Forwards a replicated queue.
//!
//! One broker at a time has the channel, and it is then the queue's only taker. So messages get their numbers in the
//! order of the log, and the register's [`Bookmark`] is all the stamp that they need. A broker that takes the channel
//! over sends the same messages under the same numbers.

mod carrying;

use std::collections::VecDeque;

use mq_protocol::frame::{ClientFrame, OpenChannel, Progress, Statement};
use mq_protocol::status::ChannelStatus;
use mq_protocol::{ErrorCode, Fault, MAX_BATCH};

use super::Queue;
use crate::channel::{HangUp, Health, Heard, Sender, statement};
use crate::cluster::commons::Commons;
use crate::cluster::format::Bookmark;
use crate::cluster::partition::{Fate, Grip, Tenancy};
use crate::format::digest;
use crate::manager::io::Peer;
use crate::time::Time;

#[derive(Debug, Default)]
pub(super) struct Channel {
    link: Option<Box<Link>>,
    /// The last request's name and destination.
    asked: Option<(String, String)>,
    health: Health,
    confirmed_at: Option<Time>,
}

#[derive(Debug)]
struct Link {
    peer: Peer,
    request: OpenChannel,
    /// Absent until the register gives this broker the channel.
    sender: Option<Sender>,
    load: Load,
}

/// The messages that have their numbers.
#[derive(Debug, Default)]
struct Load {
    /// From the first message that is not settled. So many have their answers, and so many more are in the outbox.
    carried: VecDeque<Carried>,
    answered: usize,
    loaded: usize,
    /// So many of the next were sent before, and the far end can no longer tell whether it has them.
    unknown: u64,
}

#[derive(Debug)]
struct Carried {
    grip: Grip,
    /// Why a void goes in its place, if one does: its fate, or what makes it a dead letter.
    unfit: Option<Result<Fate, String>>,
    fate: Option<Fate>,
}

impl Channel {
    fn sender(&self) -> Option<&Sender> {
        self.link.as_ref()?.sender.as_ref()
    }

    pub(super) fn is_open(&self) -> bool {
        self.sender().is_some_and(Sender::is_open)
    }

    pub(super) fn appetite(&self) -> u64 {
        if self.is_open() { MAX_BATCH as u64 } else { 0 }
    }

    /// Says whether this dead letter was one of its messages, which are settled in order.
    pub(super) fn buried(&mut self, grip: Grip) -> bool {
        let carried =
            self.link.iter_mut().flat_map(|link| &mut link.load.carried).find(|own| own.grip == grip);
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
    pub(crate) fn open_channel(&mut self, peer: Peer, request: OpenChannel) -> Result<Option<Peer>, Fault> {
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
        if older.is_some_and(|older| older.connection > peer.connection) {
            return refuse(ErrorCode::TakenOver, "a newer connection has this channel");
        }
        self.drop_link();
        self.partitions[0].tenancy = Tenancy::Wanted;
        self.channel.asked = Some((request.name.clone(), request.destination.clone()));
        self.channel.link = Some(Box::new(Link { peer, request, sender: None, load: Load::default() }));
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
            match (&first.tenancy, &mut link.sender) {
                (&Tenancy::Held(bookmark), None) => queue.greet(link, bookmark, commons),
                (Tenancy::Held(_), Some(sender)) if sender.is_open() => {
                    queue.settle_carried(sender, &mut link.load);
                    queue.stamp(sender, &mut link.load, commons);
                    queue.send_frames(sender, link.peer, commons);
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
            let watch =
                link.sender.as_ref().map(|sender| sender.watch(&mut queue.channel.health, commons.now));
            watch.transpose()?.flatten().into_iter().for_each(|time| commons.wake_by(time));
            Ok(())
        });
    }

    fn greet(&self, link: &mut Link, bookmark: Bookmark, commons: &mut Commons) {
        let mark = u128::from_le_bytes(digest(&(self.partitions[0].register.bookmark.forwarder, self.name())))
            as u64;
        let progress = Progress::new(bookmark.confirmed, bookmark.sent, bookmark.stored);
        let sender =
            Sender::new(&link.request, (mark, self.address()), (bookmark.epoch, progress, bookmark.ticket()));
        commons.send(link.peer, link.sender.insert(sender).open(commons.now));
    }

    fn send_frames(&mut self, sender: &mut Sender, peer: Peer, commons: &mut Commons) {
        let (now, health) = (commons.now, &mut self.channel.health);
        let turn = sender.send(Default::default(), health, now, |frame| commons.send(peer, frame));
        let again = sender.state(self.statement(), now, |frame| commons.send(peer, frame));
        commons.wake_by(turn.map_or(again, |turn| turn.min(again)));
    }

    /// Takes a frame that the destination has sent.
    pub(crate) fn hear(&mut self, peer: Peer, frame: ClientFrame, commons: &mut Commons) {
        if !self.has_link(peer) {
            return;
        }
        self.with_link(commons, |queue, link, commons| {
            // With no stream there is no answer that could be in turn.
            let sender = link.sender.as_mut().ok_or(None)?;
            match sender.hear(frame, &mut queue.channel.health, commons.now)? {
                Heard::Nothing => {}
                Heard::Opened { unknown, gap } => {
                    gap.into_iter().for_each(|what| commons.report_gap(what));
                    link.load.unknown = unknown;
                    queue.channel.health.opened(queue.statement().held > 0);
                }
                Heard::Answers { answers, .. } => {
                    queue.channel.confirmed_at = Some(commons.now);
                    queue.answered(&mut link.load, answers);
                }
                Heard::Closed { fault, .. } => return Err(Some(fault)),
            }
            Ok(())
        });
    }

    fn statement(&self) -> Statement {
        let register = &self.partitions[0].register;
        statement(register.tally.books(), register.bookmark.forwarded)
    }

    pub(crate) fn channel_status(&self, commons: &Commons) -> Option<ChannelStatus> {
        let (channel, bookmark) = (&self.channel, &self.partitions[0].register.bookmark);
        let mut status = ChannelStatus::default();
        (status.name, status.to) =
            self.cluster.queues[self.place].channel.clone().or(channel.asked.clone())?;
        (status.from, status.accounts) = (self.address(), self.statement().into());
        channel.health.report(channel.sender(), None, &mut status);
        if bookmark.holder.is_some_and(|seat| seat != commons.seat) {
            (status.state, status.reason) = ("standby".to_owned(), None);
        } else if let Some(why) = self.trouble() {
            (status.state, status.reason) = ("blocked".to_owned(), Some(why));
        }
        status.in_flight = bookmark.sent.saturating_sub(bookmark.confirmed);
        status.last_confirmation_seconds =
            channel.confirmed_at.map(|then| commons.now.since(then).as_secs_f64());
        Some(status)
    }
}
