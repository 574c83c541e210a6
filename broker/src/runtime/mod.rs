//! Runs a manager: a task for its logic, a thread for each kind of disk work, and a clock.

mod clock;
mod data_dir;
pub(crate) mod gateway;
mod inlet;
mod outlet;
mod task;
mod threads;

use std::sync::Arc;

pub(crate) use data_dir::{Access, DataDir, RESTORING};
use futures_util::future::{MapErr, TryFutureExt};
pub(crate) use inlet::Inlet;
use mq_protocol::status::{
    Arrivals, ArrivalsQuery, ManagerStatus, OriginKey, OriginPage, QueueStatus, SessionPage, SessionsQuery,
};
use mq_protocol::{ErrorCode, Fault};
pub(crate) use outlet::{Outflow, Outlet, Unread, outlet};
pub(crate) use task::{Ending, start};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::manager::Manager;
use crate::manager::chores::{self, Finding};
use crate::manager::io::{CatchUp, Done, Snapshot, Stride};

/// So many chores may be under way in a manager. Each holds a tray of messages.
const MAX_CHORES: usize = 4;

/// What a manager hears at once, however congested it is.
enum Control {
    Done(Done),
    Status(oneshot::Sender<(ManagerStatus, Vec<QueueStatus>)>),
    Sessions(SessionsQuery, oneshot::Sender<Result<SessionPage, Fault>>, OwnedSemaphorePermit),
    Origins(Option<OriginKey>, oneshot::Sender<Result<OriginPage, Fault>>, OwnedSemaphorePermit),
    CatchUp(CatchUp, oneshot::Sender<Stride>, OwnedSemaphorePermit),
    Chore(String, chores::Task, oneshot::Sender<Result<Finding, Fault>>, OwnedSemaphorePermit),
    Snapshot(oneshot::Sender<Snapshot>),
    /// Something that it can do at once.
    Call(Box<dyn FnOnce(&mut Manager) + Send>),
    /// A worker has panicked, and its job will never be done.
    WorkerLost,
}

/// The way to a running manager. Once that has stopped, nothing sent here has any effect.
#[derive(Debug)]
pub(crate) struct ManagerHandle {
    pub(crate) name: String,
    /// What comes in here waits while the manager is congested.
    pub(crate) inlet: Inlet,
    control: mpsc::UnboundedSender<Control>,
    /// Lists are read one at a time, so that they cannot crowd out other reads.
    listing: Arc<Semaphore>,
    chores: Arc<Semaphore>,
}

impl ManagerHandle {
    /// Has the manager do something, whether or not anybody waits for the answer.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut Manager) -> T + Send + 'static,
    ) -> Reply<T> {
        self.ask(|reply| Control::Call(Box::new(|manager| drop(reply.send(act(manager))))))
    }

    pub(crate) async fn status(&self) -> Result<(ManagerStatus, Vec<QueueStatus>), Fault> {
        self.ask(Control::Status).await
    }

    pub(crate) async fn arrivals(&self, query: ArrivalsQuery) -> Result<Arrivals, Fault> {
        // An answer can take megabytes, so they too are made one at a time.
        let _turn = turn(&self.listing).await;
        self.call(move |manager| manager.arrivals(&query)).await?
    }

    pub(crate) async fn catch_up(&self, request: CatchUp) -> Result<Stride, Fault> {
        let turn = turn(&self.listing).await;
        self.ask(|reply| Control::CatchUp(request, reply, turn)).await
    }

    pub(crate) async fn origins(&self, after: Option<OriginKey>) -> Result<OriginPage, Fault> {
        let turn = turn(&self.listing).await;
        self.ask(|reply| Control::Origins(after, reply, turn)).await?
    }

    pub(crate) async fn sessions(&self, query: SessionsQuery) -> Result<SessionPage, Fault> {
        let turn = turn(&self.listing).await;
        self.ask(|reply| Control::Sessions(query, reply, turn)).await?
    }

    pub(crate) async fn chore(&self, queue: &str, task: chores::Task) -> Result<Finding, Fault> {
        let turn = turn(&self.chores).await;
        self.ask(|reply| Control::Chore(queue.to_owned(), task, reply, turn)).await?
    }

    /// One at a time may be asked for. Its files stay as they are until [`Manager::end_snapshot`].
    pub(crate) async fn snapshot(&self) -> Result<Snapshot, Fault> {
        self.ask(Control::Snapshot).await
    }

    fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Control) -> Reply<T> {
        let (reply, answer) = oneshot::channel();
        drop(self.control.send(request(reply)));
        answer.map_err(has_stopped)
    }
}

fn has_stopped(_: oneshot::error::RecvError) -> Fault {
    Fault::new(ErrorCode::ShuttingDown, "the manager has stopped".to_owned())
}

type Reply<T> = MapErr<oneshot::Receiver<T>, fn(oneshot::error::RecvError) -> Fault>;

async fn turn(turns: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    turns.clone().acquire_owned().await.expect("it is never closed")
}
