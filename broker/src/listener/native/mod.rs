//! The native protocol over TCP, as `docs/protocol.md` specifies it.

mod connection;
mod outbound;

use std::future::ready;
use std::sync::Arc;

use mq_protocol::{CodecError, ErrorCode};
use mq_sizing::units::format_duration;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span};

use super::accept::{Entrance, Visitor};
use super::inbound::Halt;
use crate::hub::Hub;

/// Takes connections until `stop` is cancelled, and ends them when `hang_up` is.
pub(crate) async fn serve(
    entrance: Entrance,
    hub: Arc<Hub>,
    stop: CancellationToken,
    hang_up: CancellationToken,
) {
    let span = |visitor: &Visitor| info_span!("connection", address = %visitor.address);
    let serve = |visitor, seat| {
        let span = span(&visitor);
        connection::serve(visitor, seat, hang_up.clone()).instrument(span)
    };
    let turn_away = |visitor, fault| {
        let span = span(&visitor);
        connection::turn_away(visitor, fault, hub.clone(), hang_up.clone()).instrument(span)
    };
    entrance.accept(stop, || ready(hub.seat()), serve, turn_away).await;
}

/// Why a connection ends.
#[derive(Debug)]
enum End {
    /// The client is gone.
    Closed,
    /// The client is to hear this first.
    Goodbye(mq_protocol::Fault),
}

impl End {
    fn because(code: ErrorCode, text: impl Into<String>) -> Self {
        Self::Goodbye(mq_protocol::Fault::new(code, text.into()))
    }
}

impl From<Halt> for End {
    fn from(halt: Halt) -> Self {
        let text = match halt {
            Halt::Closed => return Self::Closed,
            Halt::Silent(span) => {
                format!("nothing came for {}; send a Heartbeat when idle", format_duration(span))
            }
            Halt::Slow(bytes) => {
                format!("a frame of {bytes} bytes comes too slowly while others wait; send smaller messages")
            }
        };
        Self::because(ErrorCode::TimedOut, text)
    }
}

impl From<CodecError> for End {
    fn from(error: CodecError) -> Self {
        match error {
            CodecError::TooLarge { .. } => Self::because(
                ErrorCode::FrameTooLarge,
                format!(
                    "{error}; speak WeirMQ's native protocol here, and keep to the limit that Welcome states"
                ),
            ),
            _ => Self::because(ErrorCode::BadFrame, error.to_string()),
        }
    }
}
