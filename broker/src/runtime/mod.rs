//! Runs a manager: a task for its logic, a thread for each kind of disk work, and a clock.

mod clock;
mod data_dir;
mod outlet;
mod task;
mod threads;

use std::sync::Arc;

pub(crate) use data_dir::{Access, DataDir, RESTORING};
use futures_util::future::{MapErr, TryFutureExt};
use mq_protocol::frame::ClientFrame;
use mq_protocol::status::{
    Arrivals, ArrivalsQuery, ManagerStatus, OriginKey, OriginPage, QueueStatus, SessionPage, SessionsQuery,
};
use mq_protocol::{ErrorCode, Fault};
pub(crate) use outlet::{Outflow, Outlet, outlet};
pub(crate) use task::{Ending, start};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::manager::Manager;
use crate::manager::chores::{self, Finding};
use crate::manager::io::{CatchUp, ConnectionId, Done, Input, Snapshot, Stride};
use crate::security::User;

/// So many chores may be under way in a manager. Each holds a tray of messages.
const MAX_CHORES: usize = 4;

/// What connections tell a manager, in order. It waits while the manager is congested.
#[derive(Debug)]
enum Traffic {
    Attach(ConnectionId, Outlet),
    /// With the permits for the RAM that it takes.
    Input(Input, [Option<OwnedSemaphorePermit>; 2]),
}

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
    traffic: mpsc::UnboundedSender<Traffic>,
    control: mpsc::UnboundedSender<Control>,
    /// Bounds the bytes of the frames in `traffic`.
    intake: Arc<Semaphore>,
    intake_bytes: usize,
    /// Lists are read one at a time, so that they cannot crowd out other reads.
    listing: Arc<Semaphore>,
    chores: Arc<Semaphore>,
}

impl ManagerHandle {
    /// Says whose a connection is, and where its frames go. It must come before that connection's input.
    pub(crate) fn attach(&self, connection: ConnectionId, user: Option<Arc<User>>, outlet: Outlet) {
        drop(self.traffic.send(Traffic::Attach(connection, outlet)));
        user.into_iter().for_each(|user| self.tell(Input::SignedIn(connection, user)));
    }

    /// Passes on a frame that takes so much RAM, once the manager has room for it.
    pub(crate) async fn frame(
        &self,
        connection: ConnectionId,
        frame: ClientFrame,
        bytes: usize,
        held: Option<OwnedSemaphorePermit>,
    ) {
        let permit = self.intake.clone().acquire_many_owned(bytes.min(self.intake_bytes) as u32).await.ok();
        drop(self.traffic.send(Traffic::Input(Input::Frame(connection, frame), [permit, held])));
    }

    /// Passes on news that only frees things, and so never waits.
    pub(crate) fn tell(&self, input: Input) {
        drop(self.traffic.send(Traffic::Input(input, [None, None])));
    }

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
        answer.map_err(|_| Fault::new(ErrorCode::ShuttingDown, "the manager has stopped".to_owned()))
    }
}

type Reply<T> = MapErr<oneshot::Receiver<T>, fn(oneshot::error::RecvError) -> Fault>;

async fn turn(turns: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    turns.clone().acquire_owned().await.expect("it is never closed")
}
