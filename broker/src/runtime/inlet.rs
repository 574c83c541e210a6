//! What connections tell a manager or its gateway, in order.

use std::collections::HashMap;
use std::sync::Arc;

use mq_protocol::frame::{BrokerFrame, ClientFrame};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::Outlet;
use crate::manager::io::{ConnectionId, Input};
use crate::security::User;

/// Where a manager sends the frames for connections that have no outlet, which are its gateway's.
pub(super) type Backdoor = mpsc::UnboundedSender<(ConnectionId, BrokerFrame)>;

#[derive(Debug)]
pub(super) enum Traffic {
    Attach(ConnectionId, Outlet),
    Backdoor(Backdoor),
    /// With the permits for the RAM that it takes.
    Input(Input, [Option<OwnedSemaphorePermit>; 2]),
}

/// Once its manager has stopped, nothing sent here has any effect.
#[derive(Clone, Debug)]
pub(crate) struct Inlet {
    traffic: mpsc::UnboundedSender<Traffic>,
    /// Bounds the bytes of the frames in `traffic`.
    room: Arc<Semaphore>,
    room_bytes: usize,
}

/// The other end: the traffic, and the ways back.
pub(super) struct Connections {
    pub(super) traffic: mpsc::UnboundedReceiver<Traffic>,
    outlets: HashMap<ConnectionId, Outlet>,
    backdoor: Option<Backdoor>,
    /// Held until the frames that they stand for are acted on.
    permits: Vec<OwnedSemaphorePermit>,
}

pub(super) fn inlet(room_bytes: usize) -> (Inlet, Connections) {
    let (traffic, receiver) = mpsc::unbounded_channel();
    let connections =
        Connections { traffic: receiver, outlets: HashMap::new(), backdoor: None, permits: Vec::new() };
    (Inlet { traffic, room: Semaphore::new(room_bytes).into(), room_bytes }, connections)
}

impl Inlet {
    /// Says whose a connection is, and where its frames go. It must come before that connection's input.
    pub(crate) fn attach(&self, connection: ConnectionId, user: Option<Arc<User>>, outlet: Outlet) {
        drop(self.traffic.send(Traffic::Attach(connection, outlet)));
        user.into_iter().for_each(|user| self.tell(Input::SignedIn(connection, user)));
    }

    pub(super) fn open_backdoor(&self, backdoor: Backdoor) {
        drop(self.traffic.send(Traffic::Backdoor(backdoor)));
    }

    /// Passes on a frame that takes so much RAM, once there is room for it.
    pub(crate) async fn frame(
        &self,
        connection: ConnectionId,
        frame: ClientFrame,
        bytes: usize,
        held: Option<OwnedSemaphorePermit>,
    ) {
        let permit = self.room.clone().acquire_many_owned(bytes.min(self.room_bytes) as u32).await.ok();
        drop(self.traffic.send(Traffic::Input(Input::Frame(connection, frame), [permit, held])));
    }

    /// Passes on news that only frees things, or whose RAM its sender answers for, and so never waits.
    pub(crate) fn tell(&self, input: Input) {
        drop(self.traffic.send(Traffic::Input(input, [None, None])));
    }
}

impl Connections {
    /// Takes note of some traffic, and gives the input if it is any.
    pub(super) fn unwrap(&mut self, traffic: Traffic) -> Option<Input> {
        match traffic {
            Traffic::Attach(connection, outlet) => drop(self.outlets.insert(connection, outlet)),
            Traffic::Backdoor(backdoor) => self.backdoor = Some(backdoor),
            Traffic::Input(input, permits) => {
                if let Input::Disconnected(connection) = &input {
                    self.outlets.remove(connection);
                }
                self.permits.extend(permits.into_iter().flatten());
                return Some(input);
            }
        }
        None
    }

    /// Sends what has come of all the input so far.
    pub(super) fn answer(&mut self, frames: Vec<(ConnectionId, BrokerFrame)>) {
        for (connection, frame) in frames {
            match (self.outlets.get(&connection), &self.backdoor) {
                (Some(outlet), _) => outlet.send(frame),
                (None, Some(backdoor)) => drop(backdoor.send((connection, frame))),
                (None, None) => {}
            }
        }
        self.permits.clear();
    }
}
