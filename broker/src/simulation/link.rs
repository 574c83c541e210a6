//! A client's connection, which delays frames, stalls and breaks.

use std::collections::VecDeque;

use mq_protocol::frame::{BrokerFrame, ClientFrame};

use crate::manager::io::ConnectionId;
use crate::time::Time;

/// Every connection has one handle.
pub(super) const HANDLE: u32 = 0;

#[derive(Debug, Default)]
pub(super) struct Link {
    pub(super) to_broker: VecDeque<ClientFrame>,
    pub(super) to_client: VecDeque<BrokerFrame>,
    pub(super) stalled_until: Time,
    /// The client that has it. Once that has let go, the broker reads what is left and then learns of the end.
    pub(super) owner: Option<usize>,
}

/// What a client wants after a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    Stay,
    HangUp,
}

pub(super) type Links = std::collections::BTreeMap<ConnectionId, Link>;
