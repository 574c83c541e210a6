//! MQTT 5.0 and 3.1.1, translated onto streams, sessions and consumers. `docs/mqtt.md` has the mapping.
//!
//! ```text
//! socket -> greeting -> connection -> conversation -> frames -> manager
//!                             ^            |  ^                    |
//!                             +-- packets -+  +------- frames -----+
//! ```
//!
//! A conversation holds no message that matters: all that must outlast a connection or a crash is the manager's.

mod connection;
mod conversation;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzzing;
mod greeting;
mod guest;
mod names;
#[cfg(test)]
pub(crate) mod stand_in;
mod tenancy;
mod translation;
mod websocket;
mod writer;

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use mq_mqtt::Reason;
use mq_protocol::{ErrorCode, MAX_DESCRIPTOR_BYTES};
use mq_tls::Socket;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

use self::tenancy::Tenants;
use self::translation::Translations;
use self::websocket::WebSocket;
use super::accept::Entrance;
use super::inbound::Halt;
use crate::Config;
use crate::config::MqttSettings;
use crate::hub::Hub;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Tcp,
    WebSocket,
}

/// A stream of packets, by either transport.
type Line = Either<Socket, Box<WebSocket<Socket>>>;

/// What all MQTT connections share.
#[derive(Debug)]
pub(crate) struct Door {
    settings: MqttSettings,
    manager: String,
    max_packet_bytes: usize,
    longest_expiry: Option<Duration>,
    tenants: Tenants,
    translations: Translations,
    /// The bytes of the publishes that await their answers, and the most before each connection is held to one.
    unanswered_bytes: AtomicUsize,
    max_unanswered_bytes: usize,
    hang_up: CancellationToken,
}

impl Door {
    /// Connections end when `hang_up` is cancelled.
    pub(crate) fn new(config: &Config, hang_up: CancellationToken) -> Self {
        let manager = &config.managers[config.mqtt.manager];
        Self {
            settings: config.mqtt.clone(),
            manager: manager.name.clone(),
            max_packet_bytes: manager.max_message_bytes + MAX_DESCRIPTOR_BYTES,
            longest_expiry: manager.sessions.expiry,
            tenants: Tenants::default(),
            translations: Translations::default(),
            unanswered_bytes: AtomicUsize::new(0),
            max_unanswered_bytes: manager.shares().waiting as usize,
            hang_up,
        }
    }

    /// A queue's or a session's address in the manager that serves MQTT.
    fn address(&self, name: &str) -> String {
        format!("{name}@{}", self.manager)
    }
}

/// Takes connections until `stop` is cancelled, and then waits for their end.
pub(crate) async fn serve(
    entrance: Entrance,
    transport: Transport,
    hub: Arc<Hub>,
    door: Arc<Door>,
    stop: CancellationToken,
) {
    let serve = |visitor, seat| connection::serve(visitor, transport, seat, door.clone());
    let turn_away =
        |visitor, fault| greeting::turn_away(visitor, transport, fault, hub.clone(), door.clone());
    entrance.accept(stop, || ready(hub.seat()), serve, turn_away).await;
}

/// Why a connection ends.
#[derive(Clone, Debug)]
enum Ending {
    /// The client has said goodbye, and wants no will.
    Farewell,
    /// The client is gone, or has asked for its will.
    Gone,
    /// The client is to hear this first.
    Dismissed(Reason, String),
}

impl Ending {
    fn because(reason: Reason, text: impl Into<String>) -> Self {
        Self::Dismissed(reason, text.into())
    }
}

impl From<Halt> for Ending {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Closed => Self::Gone,
            Halt::Silent(_) => {
                Self::because(Reason::KEEP_ALIVE_TIMEOUT, "nothing came in time; send PINGREQ when idle")
            }
            Halt::Slow(_) => {
                Self::because(Reason::SERVER_BUSY, "a packet comes too slowly while others wait")
            }
        }
    }
}

impl From<mq_mqtt::Error> for Ending {
    fn from(error: mq_mqtt::Error) -> Self {
        Self::because(error.reason, error.to_string())
    }
}

/// The nearest to a manager's refusal. Every packet that reports a failure may have those that are not about topics.
fn reason_for(code: ErrorCode) -> Reason {
    match code {
        ErrorCode::QueueFull | ErrorCode::MemoryFull | ErrorCode::DiskFull | ErrorCode::LimitReached => {
            Reason::QUOTA_EXCEEDED
        }
        ErrorCode::BadTopic | ErrorCode::NoSuchQueue | ErrorCode::BadName => Reason::TOPIC_NAME_INVALID,
        ErrorCode::Forbidden | ErrorCode::Unauthenticated => Reason::NOT_AUTHORIZED,
        ErrorCode::TooLarge => Reason::IMPLEMENTATION_SPECIFIC_ERROR,
        _ => Reason::UNSPECIFIED_ERROR,
    }
}
