//! Leads each of a connection's handles to its manager.

use std::sync::Arc;

use bytes::Bytes;
use mq_protocol::admin::BACKUP_QUERY;
use mq_protocol::frame::{
    Answer, ClientFrame, Closed, Compressed, Handle, Query, Receipts, Resend, StreamOpened,
};
use mq_protocol::{ErrorCode, Fault, TOPICS};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::OwnedSemaphorePermit;

use super::buffers::LARGE_BYTES;
use crate::compression::unpack;
use crate::hub::{Counter, Hub};
use crate::manager::io::{ConnectionId, Input, Peer};
use crate::operations::{Backup, Operator};
use crate::runtime::Outlet;
use crate::security::User;

const MAX_HANDLES: usize = 1024;
const ANSWER_BYTES: usize = 64 << 10;
/// What decoding adds to a frame, and to each item of its list.
const FRAME_OVERHEAD: usize = 256;
const ITEM_OVERHEAD: usize = 48;

/// A frame, its length, and its share of the RAM for large frames if it needed one.
pub(crate) type Received = (ClientFrame, usize, Option<OwnedSemaphorePermit>);

/// Most connections have two handles and one manager, and a hash table would cost each some hundred bytes.
#[derive(Default)]
struct Routes {
    /// In order.
    handles: SmallVec<[(Handle, Counter); 2]>,
    attached: SmallVec<[Counter; 4]>,
    /// The one whose pieces it is asking for.
    backup: Option<Backup>,
    is_on_ramps: bool,
}

/// What a handle is opened as.
#[derive(Clone, Copy)]
enum Purpose {
    Stream,
    /// A queue's consumer or channel.
    Taker,
    Session,
}

impl Routes {
    fn find(&self, handle: Handle) -> Result<usize, usize> {
        self.handles.binary_search_by_key(&handle, |&(own, _)| own)
    }

    fn insert(&mut self, handle: Handle, manager: Counter) {
        let (Ok(index) | Err(index)) = self.find(handle);
        self.handles.insert(index, (handle, manager));
    }
}

/// Tells the managers that the connection is gone when it is dropped.
pub(crate) struct Router<'a> {
    hub: &'a Arc<Hub>,
    connection: ConnectionId,
    user: Option<Arc<User>>,
    outlet: Outlet,
    routes: Mutex<Routes>,
}

impl<'a> Router<'a> {
    /// Without a user it may do everything.
    pub(crate) fn new(
        hub: &'a Arc<Hub>,
        connection: ConnectionId,
        user: Option<Arc<User>>,
        outlet: Outlet,
    ) -> Self {
        Self { hub, connection, user, outlet, routes: Mutex::default() }
    }

    /// Its consumers of replicated queues are to take from their ramps.
    pub(crate) fn on_ramps(mut self) -> Self {
        self.routes.get_mut().is_on_ramps = true;
        self
    }

    /// Fails if the connection must end.
    pub(crate) async fn route(&self, received: Received) -> Result<(), Fault> {
        let (frame, bytes, permit) = match received {
            (ClientFrame::Compressed(frame), _, permit) => {
                // To hold one share while waiting for another could leave all holders waiting.
                drop(permit);
                self.unpack(&frame).await?
            }
            plain => plain,
        };
        let (manager, items) = match &frame {
            ClientFrame::Heartbeat(_) => return Ok(()),
            ClientFrame::OpenStream(open) => (self.open(open.handle, &open.destination, Purpose::Stream)?, 0),
            ClientFrame::OpenConsumer(open) => (self.open(open.handle, &open.queue, Purpose::Taker)?, 0),
            ClientFrame::OpenSession(open) => {
                (self.open(open.handle, &open.session, Purpose::Session)?, open.subscriptions.len())
            }
            ClientFrame::EndSession(end) => (self.open(end.handle, &end.session, Purpose::Session)?, 0),
            ClientFrame::Subscribe(change) => {
                (self.manager_of(change.handle), change.add.len() + change.remove.len())
            }
            ClientFrame::Publish(publish) => (self.manager_of(publish.handle), publish.messages.len()),
            ClientFrame::Settle(settle) => (self.manager_of(settle.handle), settle.runs.len()),
            ClientFrame::Statement(statement) => (self.manager_of(statement.handle), 0),
            ClientFrame::OpenChannel(open) => (self.open(open.handle, &open.queue, Purpose::Taker)?, 0),
            ClientFrame::StreamOpened(StreamOpened { handle, .. })
            | ClientFrame::Receipts(Receipts { handle, .. })
            | ClientFrame::Resend(Resend { handle, .. })
            | ClientFrame::Closed(Closed { handle, .. }) => (self.manager_of(*handle), 0),
            ClientFrame::Close(close) => (self.manager_of(close.handle), 0),
            ClientFrame::Query(query) => (Box::pin(self.answer(query)).await.map(|()| None)?, 0),
            _ => return Err(breach("Hello came twice; send it once, first".to_owned())),
        };
        if let Some(manager) = manager {
            let bytes = bytes + FRAME_OVERHEAD + items * ITEM_OVERHEAD;
            self.hub.inlet(manager).frame(self.connection, frame, bytes, permit).await;
        }
        Ok(())
    }

    async fn unpack(&self, frame: &Compressed) -> Result<Received, Fault> {
        let (bytes, limit) = (frame.bytes as usize, self.hub.max_frame_bytes);
        if frame.bytes > limit {
            let text =
                format!("Compressed holds {bytes} bytes; keep to the limit of {limit} that Welcome states");
            return Err(Fault::new(ErrorCode::FrameTooLarge, text));
        }
        let permit =
            if bytes > LARGE_BYTES { self.hub.buffers.large_frames.share(bytes).await.0 } else { None };
        let publish = unpack(frame).map_err(|cause| breach(format!("Compressed is malformed: {cause}")))?;
        Ok((publish.into(), bytes, permit))
    }

    /// Routes a frame that came from no socket.
    pub(crate) async fn send(&self, frame: ClientFrame) -> Result<(), Fault> {
        let bytes = match &frame {
            ClientFrame::Publish(publish) => publish.messages.iter().map(|one| one.message.len()).sum(),
            _ => 0,
        };
        self.route((frame, bytes, None)).await
    }

    pub(crate) fn outlet(&self) -> &Outlet {
        &self.outlet
    }

    fn manager_of(&self, handle: Handle) -> Option<Counter> {
        let routes = self.routes.lock();
        routes.find(handle).ok().map(|index| routes.handles[index].1).filter(|&own| own != Counter::NONE)
    }

    fn check_free(&self, handle: Handle) -> Result<(), Fault> {
        self.routes.lock().find(handle).map_or(Ok(()), |_| {
            Err(breach(format!("handle {handle} is in use; wait for its Closed, or take another")))
        })
    }

    /// Gives a handle to the manager at an address, or closes it with the reason.
    fn open(&self, handle: Handle, address: &str, purpose: Purpose) -> Result<Option<Counter>, Fault> {
        self.check_free(handle)?;
        let mut routes = self.routes.lock();
        let manager = match routes.handles.len() {
            MAX_HANDLES.. => {
                let text = format!(
                    "this connection has {MAX_HANDLES} streams and consumers; close some, or connect again"
                );
                Err(Fault::new(ErrorCode::LimitReached, text))
            }
            _ => self.hub.locate(address).map(|(queue, manager)| {
                let is_replicated = self.hub.replicated(queue, manager).is_some();
                let is_gateways = match purpose {
                    Purpose::Stream => {
                        is_replicated || (queue == TOPICS && self.hub.gateways[manager].is_some())
                    }
                    Purpose::Taker => is_replicated && !routes.is_on_ramps,
                    Purpose::Session => false,
                };
                Counter::new(manager, is_gateways)
            }),
        };
        let Ok(manager) = manager.map_err(|fault| self.refuse(&mut routes, handle, fault)) else {
            return Ok(None);
        };
        routes.insert(handle, manager);
        if !routes.attached.contains(&manager) {
            routes.attached.push(manager);
            self.hub.inlet(manager).attach(self.connection, self.user.clone(), self.outlet.clone());
        }
        Ok(Some(manager))
    }

    /// The handle stays taken, since writing its `Closed` frees whatever has it then.
    fn refuse(&self, routes: &mut Routes, handle: Handle, fault: Fault) {
        routes.insert(handle, Counter::NONE);
        self.outlet.send(Closed::new(handle, Some(fault)));
    }

    async fn answer(&self, query: &Query) -> Result<(), Fault> {
        self.check_free(query.handle)?;
        let (operator, mut backup) =
            (Operator::new(self.hub.clone(), self.user.clone()), self.routes.lock().backup.take());
        let answer = operator.answer(&query.name, &query.arguments, &mut backup).await;
        self.routes.lock().backup = backup;
        // A backup's piece cannot be asked for again, and only one backup is read at a time.
        let takes = |json: &Bytes| query.name == BACKUP_QUERY || self.outlet.takes(json.len());
        let busy = || {
            Fault::new(ErrorCode::Busy, "clients have left many answers unread; ask again shortly".to_owned())
        };
        match answer.and_then(|json| takes(&json).then_some(json).ok_or_else(busy)) {
            Ok(json) => self.send_answer(query.handle, &json),
            Err(fault) => self.refuse(&mut self.routes.lock(), query.handle, fault),
        }
        Ok(())
    }

    /// Each part is a copy, so that its RAM is free once it is written.
    fn send_answer(&self, handle: Handle, mut json: &[u8]) {
        while json.len() > ANSWER_BYTES {
            let (part, rest) = json.split_at(ANSWER_BYTES);
            self.outlet.send(Answer::new(handle, true, Bytes::copy_from_slice(part)));
            json = rest;
        }
        self.outlet.send(Answer::new(handle, false, Bytes::copy_from_slice(json)));
    }

    /// Deliveries of this cost have been written.
    pub(crate) fn flushed(&self, handle: Handle, cost: u64) {
        if let Some(manager) = self.manager_of(handle) {
            self.hub.inlet(manager).tell(Input::Flushed(Peer { connection: self.connection, handle }, cost));
        }
    }

    /// A handle's last frame is on its way.
    pub(crate) fn release(&self, handle: Handle) {
        let mut routes = self.routes.lock();
        if let Ok(index) = routes.find(handle) {
            routes.handles.remove(index);
        }
    }
}

impl Drop for Router<'_> {
    fn drop(&mut self) {
        for &manager in &self.routes.get_mut().attached {
            self.hub.inlet(manager).tell(Input::Disconnected(self.connection));
        }
    }
}

fn breach(text: String) -> Fault {
    Fault::new(ErrorCode::BadFrame, text)
}
