//! The table of a client's machines, and the list of those that have something to send.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::BytesMut;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Frame, Handle, Subscription};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::slot::{Next, Slot};
use crate::state::{Break, Link, Machine};
use crate::sync::lock;
use crate::{Error, Result};

/// Encoding stops here until the socket has taken it all, so that backlog waits in the machines.
const WRITE_BYTES: usize = 256 << 10;

type AnySlot = Arc<Slot<dyn Machine>>;

#[derive(Default)]
pub(crate) struct Hub {
    table: Mutex<Table>,
    work: Notify,
    condition: watch::Sender<Condition>,
}

#[derive(Default)]
struct Table {
    slots: HashMap<Handle, AnySlot>,
    ready: VecDeque<Handle>,
    last_handle: Handle,
    /// No machine can be added, and the driver ends with the last one.
    sealed: bool,
    /// Why machines were cut short after that.
    failure: Option<Error>,
    /// For how long a machine has waited in vain on the present connection.
    stall: Option<Duration>,
}

#[derive(Clone, Default)]
enum Condition {
    #[default]
    Connecting,
    /// Since this time.
    Connected(Instant),
    /// Still connecting, but for so long that nothing waits for it.
    GivenUp(Error),
    Ended,
}

/// The application's side.
impl Hub {
    pub(crate) fn attach<M: Machine>(self: &Arc<Self>, machine: M) -> Result<Arc<Slot<M>>> {
        let mut table = lock(&self.table);
        if table.sealed {
            return Err(Error::Closed);
        }
        let mut handle = table.last_handle.wrapping_add(1);
        while table.slots.contains_key(&handle) {
            handle = handle.wrapping_add(1);
        }
        table.last_handle = handle;
        let slot = Arc::new(Slot::new(handle, Arc::clone(self), machine));
        table.slots.insert(handle, slot.clone());
        drop(table);
        self.schedule(handle);
        Ok(slot)
    }

    /// Lets the driver end once every machine has.
    pub(crate) fn seal(&self) {
        lock(&self.table).sealed = true;
        self.work.notify_one();
    }

    pub(crate) fn close(&self) {
        self.seal();
        self.tell_all(|machine| machine.close());
    }

    /// Gives up a connection that has heartbeats, and has given no answer in this time.
    pub(crate) fn abandon(&self, stall: Duration) {
        lock(&self.table).stall = Some(stall);
        self.work.notify_one();
    }

    pub(crate) fn connected_for(&self) -> Option<Duration> {
        match *self.condition.borrow() {
            Condition::Connected(since) => Some(since.elapsed()),
            _ => None,
        }
    }

    pub(crate) async fn connected(&self) -> Result<()> {
        match self.condition_when(|condition| !matches!(condition, Condition::Connecting)).await {
            Condition::Connected(_) => Ok(()),
            Condition::GivenUp(error) => Err(error),
            Condition::Connecting | Condition::Ended => Err(Error::Closed),
        }
    }

    /// Waits for the driver's end.
    pub(crate) async fn ended(&self) -> Result<()> {
        self.condition_when(|condition| matches!(condition, Condition::Ended)).await;
        lock(&self.table).failure.clone().map_or(Ok(()), Err)
    }

    async fn condition_when(&self, wanted: impl FnMut(&Condition) -> bool) -> Condition {
        self.condition.subscribe().wait_for(wanted).await.map_or(Condition::Ended, |found| found.clone())
    }

    pub(super) fn schedule(&self, handle: Handle) {
        lock(&self.table).ready.push_back(handle);
        self.work.notify_one();
    }
}

/// The driver's side.
impl Hub {
    pub(super) async fn work_arrived(&self) {
        self.work.notified().await;
    }

    pub(super) fn is_done(&self) -> bool {
        let table = lock(&self.table);
        table.sealed && table.slots.is_empty()
    }

    pub(super) fn stall(&self) -> Option<Duration> {
        lock(&self.table).stall
    }

    /// Encodes what the ready machines have to send. One that is cut short goes to the back of the list.
    pub(super) fn fill(&self, out: &mut BytesMut, max_frame_bytes: u32) {
        let mut frames = Vec::new();
        for _ in 0..self.ready_count() {
            if out.len() >= WRITE_BYTES {
                break;
            }
            let mut bytes = out.len();
            self.visit_next(|machine, handle| {
                while bytes < WRITE_BYTES {
                    let Some(frame) = machine.poll_frame(Link { handle, max_frame_bytes }) else {
                        return Next::Rest;
                    };
                    bytes += rough_bytes(&frame);
                    frames.push(frame);
                }
                Next::Visit
            });
            // Payloads are copied only now, so that the application does not wait for the lock meanwhile.
            frames.drain(..).for_each(|frame| frame.encode(out));
        }
    }

    /// Hands a frame to its machine. There is none if the application gave up on a query.
    pub(super) fn route(
        &self,
        handle: Handle,
        frame: BrokerFrame,
        max_frame_bytes: u32,
    ) -> Result<(), Break> {
        let Some(slot) = lock(&self.table).slots.get(&handle).cloned() else { return Ok(()) };
        slot.tell(|machine| machine.handle_frame(frame, Link { handle, max_frame_bytes }))
    }

    pub(super) fn handle_connect(&self) {
        lock(&self.table).stall = None;
        self.condition.send_replace(Condition::Connected(Instant::now()));
        self.tell_all(|_| {});
    }

    pub(super) fn handle_disconnect(&self) {
        self.condition.send_replace(Condition::Connecting);
        self.tell_all(|machine| machine.handle_disconnect());
    }

    /// Lets machines end while there is no connection. Returns when the driver is to end too.
    pub(super) async fn serve_offline(&self) {
        loop {
            for _ in 0..self.ready_count() {
                self.visit_next(|machine, _| {
                    machine.handle_disconnect();
                    Next::Rest
                });
            }
            if self.is_done() {
                return;
            }
            self.work_arrived().await;
        }
    }

    pub(super) fn give_up(&self, error: &Error) {
        let mut table = lock(&self.table);
        if table.sealed && !table.slots.is_empty() {
            table.failure = Some(error.clone());
        }
        drop(table);
        self.condition.send_replace(Condition::GivenUp(error.clone()));
        self.tell_all(|machine| machine.give_up(error));
    }

    /// The driver is gone. Machines remain only if its runtime stopped under it.
    pub(super) fn end(&self) {
        self.seal();
        self.give_up(&Error::Closed);
        self.close();
        lock(&self.table).slots.clear();
        self.condition.send_replace(Condition::Ended);
    }

    fn ready_count(&self) -> usize {
        lock(&self.table).ready.len()
    }

    fn visit_next(&self, act: impl FnOnce(&mut dyn Machine, Handle) -> Next) {
        let mut table = lock(&self.table);
        let Some(slot) = table.ready.pop_front().and_then(|handle| table.slots.get(&handle).cloned()) else {
            return;
        };
        drop(table);
        if slot.visit(|machine| act(machine, slot.handle)) {
            lock(&self.table).slots.remove(&slot.handle);
        }
    }

    fn tell_all(&self, change: impl Fn(&mut dyn Machine)) {
        let slots: Vec<_> = lock(&self.table).slots.values().cloned().collect();
        slots.iter().for_each(|slot| slot.tell(|machine| change(machine)));
    }
}

fn rough_bytes(frame: &ClientFrame) -> usize {
    let with = |subscriptions: &[Subscription]| {
        64 + subscriptions.iter().map(Subscription::text_bytes).sum::<usize>()
    };
    match frame {
        ClientFrame::OpenSession(open) => with(&open.subscriptions),
        ClientFrame::Subscribe(subscribe) => with(&subscribe.add),
        ClientFrame::Publish(publish) => publish.messages.iter().map(|sent| sent.message.len() + 4).sum(),
        _ => 64,
    }
}
