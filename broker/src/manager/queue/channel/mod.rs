//! A queue's channel: numbers messages in the log for a [`Sender`], and settles them by its answers.
//!
//! ```text
//! backlog -> stamped -> synced -> read -> sent -> answered -> settled -> synced -> confirmed to the far end
//!            `------ stamping ------'   sending   `----------- answers -----------'
//! ```
//!
//! The stamps are all that lasts. Everything else belongs to a [`Link`], which lives for as long as one handle and
//! starts again from them. The manager cannot tell whether that handle's other end is in this process or far away.

mod answers;
mod link;
mod report;
mod sending;
mod stamping;

use std::collections::BTreeSet;

use mq_protocol::frame::OpenChannel;
use mq_protocol::{Address, ErrorCode, Fault};

use self::link::Link;
use self::report::Bearings;
use super::Queue;
use crate::channel::{HangUp, Health, Sender};
use crate::format::{Bookmark, Change, EntryId, IdRun, Record, digest};
use crate::manager::commons::Commons;
use crate::manager::io::Peer;

#[derive(Debug)]
pub(crate) struct Channel {
    name: String,
    to: String,
    is_declared: bool,
    link: Option<Link>,
    health: Health,
    bearings: Bearings,
}

impl Channel {
    fn new(name: String, to: String, is_declared: bool) -> Box<Self> {
        let (health, bearings) = Default::default();
        Box::new(Self { name, to, is_declared, link: None, health, bearings })
    }
}

impl Queue {
    /// Gives it a channel of the configuration's, which shows as down until it has a link.
    pub(crate) fn declare_channel(&mut self, name: &str, to: String) {
        self.channel = Some(Channel::new(name.to_owned(), to, true));
    }

    pub(crate) fn has_declared_channel(&self) -> bool {
        self.channel.as_ref().is_some_and(|own| own.is_declared)
    }

    /// Forgets a channel that another broker asked for, and whose link is gone.
    pub(crate) fn forget_channel(&mut self) {
        self.channel.take_if(|own| !own.is_declared && own.link.is_none());
    }

    /// The handle of its channel's link.
    pub(crate) fn link_peer(&self) -> Option<Peer> {
        self.link().map(|link| link.peer)
    }

    /// Whether its channel is taking messages.
    pub(super) fn is_forwarding(&self) -> bool {
        self.link().is_some_and(|link| link.sender.is_open())
    }

    fn link(&self) -> Option<&Link> {
        self.channel.as_ref()?.link.as_ref()
    }

    /// Whether a channel may have the queue, in the place of any link that it has now.
    pub(crate) fn admits_channel(&self, peer: Peer, name: &str, commons: &Commons) -> Result<(), Fault> {
        let refuse = |code, cause: &str| Err(Fault::new(code, format!("{}: {cause}", self.address(commons))));
        match self.channel.as_deref() {
            Some(own) if own.name != name && (own.is_declared || own.link.is_some()) => refuse(
                ErrorCode::LimitReached,
                &format!("channel {:?} forwards it already; route its topics to a second queue", own.name),
            ),
            own if own.is_none_or(|own| !own.is_declared) && self.is_stamped_for_other_than(name) => refuse(
                ErrorCode::LimitReached,
                "another channel has unconfirmed messages here; let it return, or take them with `mq get`",
            ),
            _ if self.link_peer().is_some_and(|own| own.connection > peer.connection) => {
                refuse(ErrorCode::TakenOver, "a newer connection has this channel")
            }
            _ => commons.failure.as_ref().map_or(Ok(()), |why| refuse(ErrorCode::StorageFailed, why)),
        }
    }

    fn is_stamped_for_other_than(&self, name: &str) -> bool {
        self.contents.stamps().is_some_and(|stamps| {
            stamps.bookmark.asker.is_some_and(|asker| asker != short(&name))
                && stamps.ids.iter().any(Option::is_some)
        })
    }

    pub(crate) fn open_channel(&mut self, peer: Peer, request: OpenChannel, commons: &mut Commons) {
        let mut channel = self
            .channel
            .take()
            .filter(|own| own.name == request.name)
            .unwrap_or_else(|| Channel::new(request.name.clone(), request.destination.clone(), false));
        let stamps = self.contents.stamps_mut();
        let mut bookmark =
            Bookmark { asker: (!channel.is_declared).then(|| short(&channel.name)), ..stamps.bookmark };
        // A store that was put back in time would otherwise give new messages the stamps of older ones.
        if stamps.ids.is_empty() {
            bookmark.epoch = commons.epoch;
        }
        let destination = short(&Address::parse(&request.destination).map_or("", |address| address.queue));
        if std::mem::replace(&mut bookmark.destination, destination) != destination {
            (bookmark.ticket, bookmark.stored) = (None, 0);
        }
        self.bookmark(bookmark, Vec::new(), commons);
        let stream = (bookmark.epoch, self.contents.stamps_mut().progress(), bookmark.ticket());
        let sender = Sender::new(&request, (self.mark(commons), self.address(commons)), stream);
        channel.link = Some(Link::new(peer, sender, commons.journal.gate()));
        self.channel = Some(channel);
    }

    fn mark(&self, commons: &Commons) -> u64 {
        short(&(commons.store_id, &*self.name))
    }

    fn current_bookmark(&self) -> Bookmark {
        self.contents.stamps().map(|stamps| stamps.bookmark).unwrap_or_default()
    }

    /// Moves the bookmark, and gives the next numbers to messages that have just been taken.
    fn bookmark(&mut self, bookmark: Bookmark, ids: Vec<IdRun>, commons: &mut Commons) {
        let stamps = self.contents.stamps_mut();
        if bookmark == stamps.bookmark && ids.is_empty() {
            return;
        }
        let first = stamps.end();
        stamps.advance(bookmark, first, ids.iter().flat_map(|run| run.ids()));
        // A crash may keep a message's fate without the bookmark that passes it, but never the reverse.
        commons.journal.flush_notes();
        let record = Record::Forwarding { queue: &self.name, bookmark, first, ids, extensions: Vec::new() };
        commons.journal.append(&record, &[]);
    }

    /// Does all that the channel can do now.
    pub(super) fn forward(&mut self, commons: &mut Commons) {
        self.with_link(commons, |queue, link, health, commons| {
            if let Some(failure) = &commons.failure {
                return Err(Some(Fault::new(ErrorCode::StorageFailed, failure.clone())));
            }
            match &link.refusal {
                Some((fault, until)) => queue.turn_away(fault, *until, commons)?,
                None if link.sender.is_open() => {
                    queue.stamp(link, commons)?;
                    queue.load(link, commons);
                    queue.send_frames(link, health, commons);
                    // What has left has made room for more.
                    queue.stamp(link, commons)?;
                    queue.load(link, commons);
                    queue.state_accounts(link, commons);
                }
                None if !link.sender.is_closed() => {}
                None if link.gate > commons.journal.synced() => queue.needs.sync = true,
                None => commons.send(link.peer, link.sender.open(commons.now)),
            }
            link.sender.watch(health, commons.now)?.into_iter().for_each(|time| queue.needs.wake_by(time));
            Ok(())
        });
        self.take_bearings(commons);
    }

    /// Lends out the link, if there is one, and ends it if the borrower says so.
    fn with_link(
        &mut self,
        commons: &mut Commons,
        act: impl FnOnce(&mut Self, &mut Link, &mut Health, &mut Commons) -> Result<(), HangUp>,
    ) {
        let Some(mut channel) = self.channel.take_if(|channel| channel.link.is_some()) else { return };
        let was_served =
            !self.consumers.is_empty() || channel.link.as_ref().is_some_and(|link| link.sender.is_open());
        let Channel { link, health, .. } = &mut *channel;
        let ended = link.as_mut().and_then(|link| Some((link.peer, act(self, link, health, commons).err()?)));
        self.channel = Some(channel);
        self.attend(was_served, commons.now);
        if let Some((peer, fault)) = ended {
            self.drop_link(commons);
            commons.close(peer, fault);
            commons.departed.push(peer);
        }
    }

    /// The stamped messages stay where they are, for the next link.
    pub(super) fn drop_link(&mut self, commons: &mut Commons) {
        let was_served = self.has_consumers();
        let Some(link) = self.channel.as_mut().and_then(|channel| channel.link.take()) else { return };
        commons.budget.deliveries -= link.sender.flow.held_bytes();
        commons.freed = true;
        self.attend(was_served, commons.now);
    }

    /// Gives the stamped messages that are still the channel's, and leaves the other numbers to voids.
    pub(super) fn recall_stamps(&mut self) -> BTreeSet<EntryId> {
        let Some(stamps) = self.contents.stamps().filter(|stamps| !stamps.ids.is_empty()) else {
            return BTreeSet::new();
        };
        let kept: BTreeSet<_> =
            stamps.ids.iter().flatten().copied().filter(|&id| self.contents.is_out(id)).collect();
        self.contents.stamps_mut().ids.iter_mut().for_each(|id| *id = id.filter(|id| kept.contains(id)));
        kept
    }

    /// Lets a consumer have the stamped messages of a channel that is neither declared nor here.
    pub(crate) fn give_up_stamps(&mut self, commons: &mut Commons) {
        if self.channel.as_ref().is_some_and(|own| own.is_declared || own.link.is_some()) {
            return;
        }
        for id in self.recall_stamps() {
            self.change(id, &Change::Released, commons);
        }
        self.recall_stamps();
    }
}

fn short(value: &impl serde::Serialize) -> u64 {
    u128::from_le_bytes(digest(value)) as u64
}
