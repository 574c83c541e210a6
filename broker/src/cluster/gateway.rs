//! A manager's gateway to its replicated queues.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use mq_protocol::frame::{
    BrokerFrame, ClientFrame, Close, Closed, Handle, OpenChannel, OpenConsumer, OpenStream, Receipts, Resend,
    StreamOpened,
};
use mq_protocol::status::{Alarm, ManagerStatus, QueueStatus};
use mq_protocol::{Address, ErrorCode, Fault};

use super::commons::{Commons, Effects};
use super::dead_letters::DeadLetters;
use super::engine::News;
use super::jobs::{Done, Part};
use super::queue::Queue;
use super::stream::{End, Rooms, Scene, Stream};
use crate::channel::check_channel;
use crate::config::ClusterSettings;
use crate::manager::io::{ConnectionId, Input, Peer};
use crate::security::User;
use crate::stream::check_stream;
use crate::time::Time;

#[derive(Clone, Copy, Debug)]
enum Role {
    Stream(ConnectionId),
    /// A consumer or the channel of this queue.
    Taker(usize),
}

/// A plain struct, as a manager is. Its driver calls [`Gateway::set_time`], passes in what has happened, and then does
/// what [`Gateway::advance`] returns.
pub(crate) struct Gateway {
    pub(super) commons: Commons,
    pub(super) queues: Vec<Queue>,
    pub(super) streams: BTreeMap<ConnectionId, Stream>,
    /// Those of them that have something to do.
    busy: BTreeSet<ConnectionId>,
    rooms: Rooms,
    peers: BTreeMap<Peer, Role>,
    users: BTreeMap<ConnectionId, Arc<User>>,
    dead_letters: DeadLetters,
}

impl Gateway {
    pub(crate) fn new(settings: Arc<ClusterSettings>, random: Rng) -> Self {
        let commons = Commons::new(settings.clone(), random);
        Self {
            queues: (0..settings.queues.len()).map(|place| Queue::new(place, &commons)).collect(),
            commons,
            streams: BTreeMap::new(),
            busy: BTreeSet::new(),
            rooms: Rooms::new(&settings),
            peers: BTreeMap::new(),
            users: BTreeMap::new(),
            dead_letters: DeadLetters::default(),
        }
    }

    pub(crate) fn set_time(&mut self, now: Time, wall: Time) {
        (self.commons.now, self.commons.wall) = (self.commons.now.max(now), wall);
    }

    /// The shelves whose news it wants.
    pub(crate) fn registers(&self) -> Vec<String> {
        self.queues
            .iter()
            .flat_map(|queue| &queue.partitions)
            .map(|own| own.shelves.register.name.clone())
            .collect()
    }

    pub(crate) fn handle(&mut self, input: Input) {
        match input {
            Input::SignedIn(connection, user) => drop(self.users.insert(connection, user)),
            Input::Frame(connection, frame) if !self.commons.is_stopping => self.frame(connection, frame),
            Input::Frame(..) => {}
            Input::Flushed(peer, cost) => {
                if let Some(&Role::Taker(queue)) = self.peers.get(&peer) {
                    self.queues[queue].flushed(peer, cost);
                }
            }
            Input::Disconnected(connection) => {
                let handles = Peer { connection, handle: 0 }..=Peer { connection, handle: Handle::MAX };
                let peers: Vec<_> = self.peers.range(handles).map(|(&peer, _)| peer).collect();
                peers.into_iter().for_each(|peer| self.remove(peer, false));
                self.users.remove(&connection);
            }
        }
    }

    fn frame(&mut self, connection: ConnectionId, frame: ClientFrame) {
        let peer = |handle| Peer { connection, handle };
        let (peer, opened) = match frame {
            ClientFrame::OpenStream(open) => (peer(open.handle), self.open_stream(peer(open.handle), open)),
            ClientFrame::OpenConsumer(open) => {
                (peer(open.handle), self.open_consumer(peer(open.handle), &open))
            }
            ClientFrame::OpenChannel(open) => (peer(open.handle), self.open_channel(peer(open.handle), open)),
            ClientFrame::Publish(frame) => {
                return self.with_peer(peer(frame.handle), |stream, scene| stream.receive(frame, scene));
            }
            ClientFrame::Statement(frame) => {
                return self.with_peer(peer(frame.handle), |stream, scene| {
                    stream.state(frame, scene);
                    Ok(())
                });
            }
            ClientFrame::Close(Close { handle, confirmed, .. }) => {
                return self.close(peer(handle), confirmed);
            }
            ClientFrame::Settle(frame) => {
                let Some(&Role::Taker(queue)) = self.peers.get(&peer(frame.handle)) else { return };
                return self.queues[queue].settle(peer(frame.handle), &frame, &self.commons);
            }
            ClientFrame::StreamOpened(StreamOpened { handle, .. })
            | ClientFrame::Receipts(Receipts { handle, .. })
            | ClientFrame::Resend(Resend { handle, .. })
            | ClientFrame::Closed(Closed { handle, .. }) => {
                let Some(&Role::Taker(queue)) = self.peers.get(&peer(handle)) else { return };
                self.queues[queue].hear(peer(handle), frame, &mut self.commons);
                return self.forget_departed();
            }
            ClientFrame::Subscribe(frame) if self.peers.contains_key(&peer(frame.handle)) => {
                let text = "Subscribe is for a session's handle; open one with OpenSession".to_owned();
                self.remove(peer(frame.handle), false);
                (peer(frame.handle), Err(Fault::new(ErrorCode::BadFrame, text)))
            }
            _ => return,
        };
        match opened {
            Ok(role) => drop(self.peers.insert(peer, role)),
            Err(fault) => self.commons.close(peer, Some(fault)),
        }
    }

    /// The queue at an address, or `None` for the topics, if one more handle may be opened on it.
    fn find(&self, address: &str, peer: Peer, to_take: bool) -> Result<Option<usize>, Fault> {
        let (settings, user) = (&self.commons.settings, self.users.get(&peer.connection));
        let name = Address::parse(address).map_or("", |address| address.queue);
        if self.peers.len() >= settings.max_handles {
            let text = format!(
                "{name}@{}: the manager has all the handles that its memory allows; close some, or raise it",
                settings.manager
            );
            return Err(Fault::new(ErrorCode::LimitReached, text));
        }
        let Some(queue) = settings.place_of(name) else { return Ok(None) };
        let (deed, right, is_allowed): (_, _, fn(&User, &str, &str) -> bool) =
            if to_take { ("get from", "get", User::may_get) } else { ("put to", "put", User::may_put) };
        match user.filter(|user| !is_allowed(user, name, &settings.manager)) {
            Some(user) => Err(user.refusal(format_args!("{deed} {}", settings.address(queue)), right)),
            None => Ok(Some(queue)),
        }
    }

    fn find_to_take(&self, address: &str, peer: Peer) -> Result<usize, Fault> {
        self.find(address, peer, true)?
            .ok_or_else(|| Fault::new(ErrorCode::NoSuchQueue, "there is no such queue".to_owned()))
    }

    fn open_stream(&mut self, peer: Peer, request: OpenStream) -> Result<Role, Fault> {
        check_stream(&request)?;
        let (queue, user) =
            (self.find(&request.destination, peer, false)?, self.users.get(&peer.connection).cloned());
        let stream = Stream::open((peer, user), request, queue, &mut self.commons);
        let id = stream.id();
        self.streams.insert(id, stream);
        Ok(Role::Stream(id))
    }

    fn open_consumer(&mut self, peer: Peer, request: &OpenConsumer) -> Result<Role, Fault> {
        let queue = self.find_to_take(&request.queue, peer)?;
        self.queues[queue].add_consumer(peer, request, &mut self.commons).map(|()| Role::Taker(queue))
    }

    fn open_channel(&mut self, peer: Peer, request: OpenChannel) -> Result<Role, Fault> {
        check_channel(&request)?;
        let queue = self.find_to_take(&request.queue, peer)?;
        if let Some(older) = self.queues[queue].open_channel(peer, request)? {
            self.peers.remove(&older);
            let taken = Fault::new(ErrorCode::TakenOver, "a newer connection has this channel".to_owned());
            self.commons.close(older, Some(taken));
        }
        Ok(Role::Taker(queue))
    }

    fn close(&mut self, peer: Peer, confirmed: u64) {
        match self.peers.get(&peer) {
            Some(Role::Taker(_)) => self.remove(peer, true),
            _ => self.with_peer(peer, |stream, _| {
                stream.close(confirmed);
                Ok(())
            }),
        }
    }

    fn remove(&mut self, peer: Peer, has_asked: bool) {
        match self.peers.remove(&peer) {
            Some(Role::Stream(id)) => {
                let Self { queues, rooms, commons, .. } = self;
                self.streams
                    .remove(&id)
                    .into_iter()
                    .for_each(|stream| stream.leave(&mut Scene { queues, rooms, commons }));
            }
            Some(Role::Taker(queue)) if self.queues[queue].has_link(peer) => {
                self.queues[queue].drop_link();
                has_asked.then(|| self.commons.close(peer, None));
            }
            Some(Role::Taker(queue)) => self.queues[queue].remove_consumer(peer, has_asked, &self.commons),
            None => {}
        }
    }

    fn forget_departed(&mut self) {
        self.commons.departed.drain(..).for_each(|peer| _ = self.peers.remove(&peer));
    }

    fn with_peer(&mut self, peer: Peer, act: impl FnOnce(&mut Stream, &mut Scene<'_>) -> Result<(), End>) {
        if let Some(&Role::Stream(id)) = self.peers.get(&peer) {
            self.busy.insert(id);
            self.with_stream(id, act);
        }
    }

    /// Lends out a stream, and ends it if the borrower says so. Says whether it is then busy.
    fn with_stream(
        &mut self,
        id: ConnectionId,
        act: impl FnOnce(&mut Stream, &mut Scene<'_>) -> Result<(), End>,
    ) -> bool {
        let Self { queues, rooms, commons, streams, .. } = self;
        let Some(stream) = streams.get_mut(&id) else { return false };
        let Err(fault) = act(stream, &mut Scene { queues, rooms, commons }) else { return stream.is_busy() };
        let peer = stream.peer;
        self.remove(peer, false);
        self.commons.close(peer, fault);
        false
    }

    /// Takes a frame that the manager has sent on an inner connection.
    pub(crate) fn hear_manager(&mut self, connection: ConnectionId, frame: BrokerFrame) {
        if self.dead_letters.has(connection) {
            return self.dead_letters.hear(frame, &mut self.queues, &mut self.commons);
        }
        self.busy.insert(connection);
        self.with_stream(connection, |stream, scene| stream.hear(frame, scene));
    }

    pub(crate) fn hear_cluster(&mut self, news: &News) {
        let mut partitions = self.queues.iter_mut().flat_map(|queue| &mut queue.partitions);
        if let Some(partition) = partitions.find(|own| own.shelves.register.name == news.shelf) {
            partition.hear(news, &self.commons);
        }
    }

    pub(crate) fn complete(&mut self, part: Part, done: Done) {
        self.queues[part.queue].partitions[part.partition].complete(done, &mut self.commons);
    }

    /// Acts on all that has happened.
    pub(crate) fn advance(&mut self) -> Effects {
        self.commons.wake_at = Time::NEVER;
        loop {
            for settled in self.commons.settled.drain(..) {
                self.streams.entry(settled.stream).and_modify(|stream| stream.settle(settled));
            }
            self.queues.iter_mut().for_each(|queue| queue.measure(&mut self.commons));
            self.serve_streams();
            self.queues.iter_mut().for_each(|queue| queue.advance(&mut self.commons));
            self.forget_departed();
            if self.commons.settled.is_empty() {
                break;
            }
        }
        self.dead_letters.advance(&mut self.queues, &mut self.commons);
        std::mem::take(&mut self.commons.effects)
    }

    /// The streams take turns at being first, so that they share whatever room there is.
    fn serve_streams(&mut self) {
        let mut turns: Vec<_> = self.busy.iter().copied().collect();
        self.rooms.busy_streams = turns.len();
        turns.rotate_left(self.commons.random.usize(..=self.rooms.busy_streams));
        for id in turns {
            if !self.with_stream(id, Stream::advance) {
                self.busy.remove(&id);
            }
        }
    }

    /// When to call [`Self::advance`] if nothing happens before.
    pub(crate) fn wake_at(&self) -> Time {
        self.commons.wake_at
    }

    /// Takes no more messages, finishes those under way, and gives its claims back.
    pub(crate) fn stop(&mut self) {
        self.commons.is_stopping = true;
        self.queues.iter_mut().for_each(Queue::dismiss_all);
    }

    pub(crate) fn has_stopped(&self) -> bool {
        let mut partitions = self.queues.iter().flat_map(|queue| &queue.partitions);
        self.commons.is_stopping && partitions.all(|partition| partition.has_left())
    }

    /// Its manager's status with its own part added, and its queues in the place of their ramps.
    pub(crate) fn status(
        &self,
        (mut manager, mut queues): (ManagerStatus, Vec<QueueStatus>),
    ) -> (ManagerStatus, Vec<QueueStatus>) {
        for status in &mut queues {
            let Some(place) = self.commons.settings.place_of(&status.name) else { continue };
            let ramp = std::mem::replace(status, self.queues[place].status(&self.commons));
            status.replication.iter_mut().for_each(|own| own.ramp_messages = ramp.books.depth);
            manager.memory_bytes += status.memory_bytes;
        }
        manager.memory_bytes += self.rooms.used_bytes();
        manager.channels.extend(self.queues.iter().filter_map(|queue| queue.channel_status(&self.commons)));
        manager.alarms.extend(self.queues.iter().flat_map(Queue::alarms));
        manager.alarms.extend(self.dead_letters.trouble.iter().map(|why| Alarm::new("dead-letter", why)));
        manager.alarms.extend(self.commons.gaps.iter().map(|(latest, count)| {
            Alarm::new("gap", format!("{latest} ({count} gap(s) since the start); run `mq reconcile`"))
        }));
        (manager, queues)
    }
}
