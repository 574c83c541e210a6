//! A machine, shared between the application and the driver.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use mq_protocol::frame::Handle;
use tokio::sync::Notify;

use super::Hub;
use crate::state::Machine;
use crate::sync::lock;

pub(crate) struct Slot<M: ?Sized> {
    pub(super) handle: Handle,
    hub: Arc<Hub>,
    changed: Notify,
    cell: Mutex<Cell<M>>,
}

struct Cell<M: ?Sized> {
    /// Whether the handle is on the hub's ready list.
    scheduled: bool,
    poller: Option<Waker>,
    machine: M,
}

/// What the driver wants after a visit to a machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    /// To come again, because the machine may have frames to send.
    Visit,
    /// To leave it until the application or the broker does something.
    Rest,
}

impl<M: Machine> Slot<M> {
    /// A slot that the hub is about to put on its ready list.
    pub(super) fn new(handle: Handle, hub: Arc<Hub>, machine: M) -> Self {
        let cell = Mutex::new(Cell { scheduled: true, poller: None, machine });
        Self { handle, hub, changed: Notify::new(), cell }
    }
}

impl<M: Machine + ?Sized> Slot<M> {
    /// Uses the machine in a way that gives it nothing to send.
    pub(crate) fn with<T>(&self, act: impl FnOnce(&mut M) -> T) -> T {
        act(&mut lock(&self.cell).machine)
    }

    /// Changes the machine, and has the driver come for its frames.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut M) -> T) -> T {
        let mut cell = lock(&self.cell);
        let result = change(&mut cell.machine);
        let was_scheduled = std::mem::replace(&mut cell.scheduled, true);
        drop(cell);
        if !was_scheduled {
            self.hub.schedule(self.handle);
        }
        result
    }

    /// Waits until `check` finds something.
    pub(crate) async fn wait<T>(&self, mut check: impl FnMut(&mut M) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = self.with(&mut check) {
                return found;
            }
            changed.await;
        }
    }

    /// As [`wait`](Self::wait), for one task at a time.
    pub(crate) fn poll<T>(
        &self,
        context: &mut Context<'_>,
        check: impl FnOnce(&mut M) -> Option<T>,
    ) -> Poll<T> {
        let mut cell = lock(&self.cell);
        let found = check(&mut cell.machine);
        if found.is_none() {
            cell.poller = Some(context.waker().clone());
        }
        found.map_or(Poll::Pending, Poll::Ready)
    }

    /// As [`update`](Self::update), and wakes those who wait on the machine.
    pub(crate) fn tell<T>(&self, change: impl FnOnce(&mut M) -> T) -> T {
        let result = self.update(change);
        self.wake(lock(&self.cell));
        result
    }

    /// The driver's visit, after taking the handle off the ready list. Returns whether the machine is finished.
    pub(super) fn visit(&self, act: impl FnOnce(&mut M) -> Next) -> bool {
        let mut cell = lock(&self.cell);
        let next = act(&mut cell.machine);
        let finished = cell.machine.is_finished();
        // A finished machine stays marked, so that it never returns to the list.
        cell.scheduled = finished || next == Next::Visit;
        if finished {
            self.wake(cell);
            return true;
        }
        drop(cell);
        // A stream may have refused a message that no frame can carry.
        self.changed.notify_waiters();
        if next == Next::Visit {
            self.hub.schedule(self.handle);
        }
        false
    }

    fn wake(&self, mut cell: MutexGuard<'_, Cell<M>>) {
        let poller = cell.poller.take();
        drop(cell);
        self.changed.notify_waiters();
        if let Some(poller) = poller {
            poller.wake();
        }
    }
}

/// Closes a machine when its owner goes.
pub(crate) struct CloseOnDrop<M: Machine>(pub(crate) Arc<Slot<M>>);

impl<M: Machine> Drop for CloseOnDrop<M> {
    fn drop(&mut self) {
        self.0.update(M::close);
    }
}
