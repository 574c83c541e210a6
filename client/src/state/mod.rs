//! The logic of each kind of handle: frames go in and out, and there is no socket or clock.

mod ending;
mod feed;
mod flow;
mod ledger;
mod query;
mod session;
mod stream;
mod window;

use mq_protocol::frame::{BrokerFrame, ClientFrame, Handle};
use mq_protocol::{ErrorCode, Fault};

use crate::Error;
pub(crate) use ending::Ending;
pub(crate) use feed::{Feed, Tag, Taken};
pub(crate) use ledger::Entry;
pub(crate) use query::Query;
pub(crate) use session::{Change, SessionState};
pub(crate) use stream::Stream;
pub(crate) use window::Window;

/// What a machine must know of the present connection.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub(crate) handle: Handle,
    pub(crate) max_frame_bytes: u32,
}

/// Why the present connection cannot go on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Break {
    #[error("the broker said {0}")]
    Told(Fault),
    #[error("the broker broke the protocol: {0}")]
    Violation(String),
    /// The next address may serve what this one will not.
    #[error("the broker refuses the stream: {0}")]
    Unwelcome(Fault),
}

impl Break {
    pub(crate) fn out_of_place(kind: &str) -> Self {
        Self::Violation(format!("it sent a frame that does not fit the state of a {kind}"))
    }

    /// Passes on a fault that is about the handle. One that a new connection cures ends this one.
    pub(crate) fn unless_final(fault: Fault) -> Result<Fault, Self> {
        match fault.code {
            ErrorCode::ShuttingDown | ErrorCode::TimedOut | ErrorCode::TakenOver => Err(Self::Told(fault)),
            _ => Ok(fault),
        }
    }

    /// As [`unless_final`](Self::unless_final), but a takeover is final: two consumers that each opened the
    /// session again would take it from one another for ever.
    fn unless_final_for_session(fault: Fault) -> Result<Fault, Self> {
        if fault.code == ErrorCode::TakenOver { Ok(fault) } else { Self::unless_final(fault) }
    }
}

/// A stream, a feed or a request, across any number of connections.
pub(crate) trait Machine: Send + 'static {
    /// The next frame to send. Called only while connected.
    fn poll_frame(&mut self, link: Link) -> Option<ClientFrame>;

    /// Takes a frame that bears this machine's handle.
    fn handle_frame(&mut self, frame: BrokerFrame, link: Link) -> Result<(), Break>;

    /// There is no connection. May be called any number of times.
    fn handle_disconnect(&mut self);

    /// Fails whatever waits for a broker. Called only while disconnected.
    fn give_up(&mut self, error: &Error);

    /// Starts to end in good order.
    fn close(&mut self);

    /// Whether the handle is over, and can be forgotten.
    fn is_finished(&self) -> bool;
}

/// A handle's life on the present connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Unopened,
    Opening,
    Open,
    Closing,
    Finished,
}
