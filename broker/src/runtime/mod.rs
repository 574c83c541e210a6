//! Runs a manager: a thread for its logic, one for each kind of disk work, and a clock.

mod clock;
mod data_dir;
mod outlet;
mod task;
mod threads;

use std::sync::Arc;

pub(crate) use data_dir::{Access, DataDir};
use mq_protocol::Fault;
use mq_protocol::frame::ClientFrame;
use mq_protocol::status::{
    Arrivals, ArrivalsQuery, ManagerStatus, OriginKey, OriginPage, QueueStatus, SessionPage, SessionsQuery,
};
pub(crate) use outlet::{Outflow, Outlet, outlet};
pub(crate) use task::{Ending, start};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::manager::io::{ConnectionId, Done, Input};

/// What connections tell a manager, in order. It waits while the manager is congested.
#[derive(Debug)]
enum Traffic {
    Attach(ConnectionId, Outlet),
    /// With the permits for the RAM that it takes.
    Input(Input, [Option<OwnedSemaphorePermit>; 2]),
}

/// What a manager hears at once, however congested it is.
#[derive(Debug)]
enum Control {
    Done(Done),
    Status(oneshot::Sender<(ManagerStatus, Vec<QueueStatus>)>),
    Sessions(SessionsQuery, oneshot::Sender<Result<SessionPage, Fault>>, OwnedSemaphorePermit),
    Origins(Option<OriginKey>, oneshot::Sender<Result<OriginPage, Fault>>, OwnedSemaphorePermit),
    Arrivals(ArrivalsQuery, oneshot::Sender<Result<Arrivals, Fault>>),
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
}

impl ManagerHandle {
    /// Says where a connection's frames go. It must come before that connection's input.
    pub(crate) fn attach(&self, connection: ConnectionId, outlet: Outlet) {
        drop(self.traffic.send(Traffic::Attach(connection, outlet)));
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

    pub(crate) async fn status(&self) -> Option<(ManagerStatus, Vec<QueueStatus>)> {
        let (reply, status) = oneshot::channel();
        self.control.send(Control::Status(reply)).ok()?;
        status.await.ok()
    }

    pub(crate) async fn arrivals(&self, query: ArrivalsQuery) -> Option<Result<Arrivals, Fault>> {
        // An answer can take megabytes, so they too are made one at a time.
        let ((reply, arrivals), _turn) = (oneshot::channel(), self.listing.acquire().await.ok()?);
        self.control.send(Control::Arrivals(query, reply)).ok()?;
        arrivals.await.ok()
    }

    pub(crate) async fn origins(&self, after: Option<OriginKey>) -> Option<Result<OriginPage, Fault>> {
        let ((reply, page), turn) = (oneshot::channel(), self.listing.clone().acquire_owned().await.ok()?);
        self.control.send(Control::Origins(after, reply, turn)).ok()?;
        page.await.ok()
    }

    pub(crate) async fn sessions(&self, query: SessionsQuery) -> Option<Result<SessionPage, Fault>> {
        let ((reply, page), turn) = (oneshot::channel(), self.listing.clone().acquire_owned().await.ok()?);
        self.control.send(Control::Sessions(query, reply, turn)).ok()?;
        page.await.ok()
    }
}
