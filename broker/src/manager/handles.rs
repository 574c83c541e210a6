//! Opens and ends streams, consumers and channels, and leads their frames to their queues.

use std::sync::Arc;
use std::time::Duration;

use mq_protocol::frame::{
    ClientFrame, Close, Closed, ConsumerOpened, EndSession, Handle, OpenChannel, OpenConsumer, OpenSession,
    OpenStream, Publish, Receipts, Resend, Settle, StreamOpened, Subscribe,
};
use mq_protocol::{ErrorCode, Fault};

use super::Manager;
use super::declarations::parse_address;
use super::intake::Stream;
use super::io::{ConnectionId, DiskFault, Input, Peer, ReadJob};
use super::queue::{Failure, Needs, Queue};
use crate::channel::check_channel;
use crate::config::TEMPORARY_GRACE;
use crate::format::StreamKey;
use crate::stream::{Lookup, check_stream};

impl Manager {
    pub(crate) fn handle(&mut self, input: Input) {
        if self.stopping.is_some() {
            return;
        }
        match input {
            Input::SignedIn(connection, user) => drop(self.commons.users.insert(connection, user)),
            Input::Frame(connection, frame) => self.frame(connection, frame),
            Input::Flushed(peer, cost) => {
                let session = self.sessions.peers.get(&peer).cloned();
                if let Some(slot) = self.wake(peer).or_else(|| self.wake_named(&session?)) {
                    self.queues[slot].flushed(peer, cost, &mut self.commons);
                }
            }
            Input::Disconnected(connection) => {
                let handles = Peer { connection, handle: 0 }..=Peer { connection, handle: Handle::MAX };
                for peer in
                    self.sessions.peers.range(handles.clone()).map(|(&peer, _)| peer).collect::<Vec<_>>()
                {
                    self.session_disconnected(peer);
                }
                for peer in self.peers.range(handles).map(|(&peer, _)| peer).collect::<Vec<_>>() {
                    self.remove(peer, Failure::Abandoned, TEMPORARY_GRACE);
                }
                self.commons.users.remove(&connection);
            }
        }
    }

    fn frame(&mut self, connection: ConnectionId, frame: ClientFrame) {
        let peer = |handle| Peer { connection, handle };
        if let Err((handle, fault)) = self.authorize(connection, &frame) {
            return self.commons.close(peer(handle), Some(fault));
        }
        let (peer, result) = match frame {
            ClientFrame::OpenSession(OpenSession { handle, .. })
            | ClientFrame::EndSession(EndSession { handle, .. }) => {
                (peer(handle), self.approach_session(peer(handle), frame))
            }
            ClientFrame::Settle(Settle { handle, .. })
            | ClientFrame::Subscribe(Subscribe { handle, .. })
            | ClientFrame::Publish(Publish { handle, .. })
            | ClientFrame::Close(Close { handle, .. })
                if self.sessions.peers.contains_key(&peer(handle)) =>
            {
                return self.session_frame(peer(handle), frame);
            }
            ClientFrame::Subscribe(Subscribe { handle, .. }) if self.peers.contains_key(&peer(handle)) => {
                let text = "Subscribe is for a session's handle; open one with OpenSession".to_owned();
                (peer(handle), Err(Fault::new(ErrorCode::BadFrame, text)))
            }
            ClientFrame::OpenStream(open) => (peer(open.handle), self.open_stream(peer(open.handle), open)),
            ClientFrame::OpenConsumer(open) => {
                (peer(open.handle), self.open_consumer(peer(open.handle), &open))
            }
            ClientFrame::Publish(publish) => {
                let peer = peer(publish.handle);
                let Some(slot) = self.wake(peer) else { return };
                let result = self.queues[slot].intake.publish(peer, publish, &mut self.commons);
                (peer, result.map_err(|breach| Fault::new(ErrorCode::BadFrame, breach.to_string())))
            }
            ClientFrame::Settle(settle) => {
                let Some(slot) = self.wake(peer(settle.handle)) else { return };
                return self.queues[slot].settle(peer(settle.handle), &settle, &mut self.commons);
            }
            ClientFrame::OpenChannel(open) => (peer(open.handle), self.open_channel(peer(open.handle), open)),
            ClientFrame::StreamOpened(StreamOpened { handle, .. })
            | ClientFrame::Receipts(Receipts { handle, .. })
            | ClientFrame::Resend(Resend { handle, .. })
            | ClientFrame::Closed(Closed { handle, .. }) => {
                let Some(slot) = self.wake(peer(handle)) else { return };
                self.queues[slot].hear(peer(handle), frame, &mut self.commons);
                return self.forget_departed();
            }
            ClientFrame::Statement(statement) => {
                let Some(&slot) = self.peers.get(&peer(statement.handle)) else { return };
                return self.queues[slot].intake.state(peer(statement.handle), statement, &mut self.commons);
            }
            ClientFrame::Close(close) => return self.close(peer(close.handle), close.confirmed),
            _ => return,
        };
        if let Err(fault) = result {
            self.dismiss(peer, fault);
        }
    }

    /// Finds a peer's queue, and gives it a turn.
    fn wake(&mut self, peer: Peer) -> Option<usize> {
        self.peers.get(&peer).copied().inspect(|&slot| self.agenda.activate(slot))
    }

    fn open_stream(&mut self, peer: Peer, mut request: OpenStream) -> Result<(), Fault> {
        check_stream(&request)?;
        let slot = self.queue_for_handle(&request.destination, false)?;
        let queue = self.queues[slot].name.clone();
        let user = self.commons.user(peer).cloned();
        let owner = user.as_ref().map_or("", |user| &user.name);
        let key = match request.forwarder {
            Some(forwarder) => StreamKey::of_forwarder(owner, forwarder, &queue),
            None => StreamKey::new(owner, &request.origin, request.epoch, &queue),
        };
        // Accounts are kept by origin, and nobody must be able to write in another's.
        if !owner.is_empty() {
            request.origin = format!("{owner}:{}", request.origin);
        }
        let named = request.forwarder.map(|_| (request.origin.clone(), queue.clone()));
        let key = (request.epoch != 0).then(|| Arc::new(key));
        if let Some(key) = &key {
            self.take_over(key, peer)?;
        }
        self.peers.insert(peer, slot);
        self.queues[slot].intake.add(Stream::new(peer, key.clone(), user, request));
        let Some(key) = key else {
            self.queues[slot].intake.found(peer, Lookup::default(), &queue, &mut self.commons);
            return Ok(());
        };
        match self.commons.positions.unsaved(&key).or_else(|| self.checkpoints.position(&key)).cloned() {
            Some(position) => self.position_found(peer, &key, Ok(Lookup { position, ..Lookup::default() })),
            None => self.commons.read(ReadJob::Position { stream: peer, key, named }),
        }
        Ok(())
    }

    /// A sender that reconnects may get here before its old connection is known to be dead.
    fn take_over(&mut self, key: &Arc<StreamKey>, peer: Peer) -> Result<(), Fault> {
        let taken = || Fault::new(ErrorCode::TakenOver, "a newer connection has this stream".to_owned());
        match self.commons.positions.owners.get(key) {
            Some(owner) if owner.connection > peer.connection => return Err(taken()),
            Some(&owner) => self.dismiss(owner, taken()),
            None => {}
        }
        self.commons.positions.owners.insert(key.clone(), peer);
        Ok(())
    }

    pub(super) fn position_found(
        &mut self,
        peer: Peer,
        key: &Arc<StreamKey>,
        found: Result<Lookup, DiskFault>,
    ) {
        let Some(slot) = self.wake(peer) else { return };
        // The handle may have been closed and opened again since the question was asked.
        let is_asker = |stream: &&Stream| stream.key.as_ref().is_some_and(|own| Arc::ptr_eq(own, key));
        let stream = self.queues[slot].intake.stream(peer).filter(is_asker);
        let Some(request) = stream.and_then(|stream| stream.opening.as_ref()) else { return };
        match found {
            Ok(mut found) => {
                if request.forwarder.is_some() && found.position.is_none() {
                    found.namesake = self.namesake(slot, &request.origin, found.namesake);
                }
                let Queue { intake, name, .. } = &mut self.queues[slot];
                intake.found(peer, found, name, &mut self.commons);
            }
            Err(fault) => self.dismiss(peer, Fault::new(ErrorCode::StorageFailed, fault.to_string())),
        }
    }

    fn open_consumer(&mut self, peer: Peer, request: &OpenConsumer) -> Result<(), Fault> {
        let slot = self.queue_for_handle(&request.queue, true)?;
        self.peers.insert(peer, slot);
        self.doomed.remove(&slot);
        if let Some(user) = self.commons.user(peer).filter(|_| self.queues[slot].is_temporary()) {
            self.owners.insert(slot, user.name.clone());
        }
        self.queues[slot].give_up_stamps(&mut self.commons);
        self.queues[slot].add_consumer(peer, request.credit, self.commons.now);
        self.agenda.activate(slot);
        self.commons.send(peer, ConsumerOpened::new(peer.handle));
        Ok(())
    }

    fn open_channel(&mut self, peer: Peer, request: OpenChannel) -> Result<(), Fault> {
        check_channel(&request)?;
        let slot = self.queue_for_handle(&request.queue, true)?;
        self.queues[slot].admits_channel(peer, &request.name, &self.commons)?;
        if let Some(older) = self.queues[slot].link_peer() {
            self.dismiss(
                older,
                Fault::new(ErrorCode::TakenOver, "a newer connection has this channel".to_owned()),
            );
        }
        self.peers.insert(peer, slot);
        self.queues[slot].open_channel(peer, request, &mut self.commons);
        self.agenda.activate(slot);
        Ok(())
    }

    /// Forgets the handles that their queues have ended.
    pub(super) fn forget_departed(&mut self) {
        for peer in self.commons.departed.drain(..) {
            self.peers.remove(&peer);
        }
    }

    /// The queue that a new handle names, unless the manager takes no more handles.
    fn queue_for_handle(&mut self, address: &str, to_consume: bool) -> Result<usize, Fault> {
        let is_churning = self.commons.positions.bytes() > self.commons.budget.shares.index;
        let churn = "streams come and go faster than their positions are saved; keep them open longer";
        match self.lacks_handles().or(is_churning.then_some(churn)) {
            Some(cause) => {
                Err(self.queue_fault(parse_address(address)?.queue, ErrorCode::LimitReached, cause))
            }
            None => self.find_queue(address, to_consume),
        }
    }

    /// Why the manager takes no more handles, if it does not.
    pub(super) fn lacks_handles(&self) -> Option<&'static str> {
        let settings = &self.commons.settings;
        let handles = self.peers.len() as u64 + self.sessions.handles() + self.named_queues();
        (handles >= settings.max_handles()).then_some(
            "the manager has all the streams, consumers and queues that its memory allows; close some, or raise it",
        )
    }

    fn close(&mut self, peer: Peer, confirmed: u64) {
        let Some(slot) = self.wake(peer) else { return };
        if !self.queues[slot].has_consumer(peer) {
            return self.queues[slot].intake.close(peer, confirmed, &mut self.commons);
        }
        let durable = self.queues[slot].is_durable();
        self.remove(peer, Failure::Abandoned, Duration::ZERO);
        match durable {
            true => self.commons.farewells.push_back((self.commons.journal.gate(), peer)),
            false => self.commons.close(peer, None),
        }
    }

    /// Ends a stream or a consumer for a reason of the broker's.
    pub(super) fn dismiss(&mut self, peer: Peer, fault: Fault) {
        self.remove(peer, Failure::Interrupted, TEMPORARY_GRACE);
        self.commons.close(peer, Some(fault));
    }

    /// A temporary queue that this leaves with no consumer lives on for `grace`.
    fn remove(&mut self, peer: Peer, failure: Failure, grace: Duration) {
        let Some(slot) = self.wake(peer) else { return };
        self.peers.remove(&peer);
        let queue = &mut self.queues[slot];
        queue.remove(peer, failure, &mut self.commons);
        if queue.is_temporary() && !queue.has_consumers() {
            self.doomed.entry(slot).or_insert(self.commons.now + grace);
        }
    }

    /// Deletes a temporary queue whose time is up, and says whether it did.
    pub(super) fn reap(&mut self, slot: usize) -> bool {
        let Some(&time) = self.doomed.get(&slot) else { return false };
        if self.commons.now < time {
            self.agenda.plan(slot, Needs { time: Some(time), ..Needs::default() }, self.commons.now);
            return false;
        }
        let text = format!("{}: the queue went with its consumer", self.queues[slot].address(&self.commons));
        for peer in self.queues[slot].peers() {
            self.dismiss(peer, Fault::new(ErrorCode::NoSuchQueue, text.clone()));
        }
        self.doomed.remove(&slot);
        self.unhost(slot);
        true
    }
}
