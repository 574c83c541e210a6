//! MQTT 5.0 and 3.1.1, translated onto streams, sessions and consumers. `docs/mqtt.md` has the mapping.
//!
//! ```text
//! socket -> connection -> conversation -> frames -> manager
//!                 ^            |  ^                    |
//!                 +-- packets -+  +------- frames -----+
//! ```
//!
//! A conversation holds no message that matters: all that must outlast a connection or a crash is the manager's.

mod connection;
mod conversation;
mod guest;
mod names;
#[cfg(test)]
pub(crate) mod stand_in;
mod tenancy;
mod translation;
mod websocket;
mod writer;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use mq_mqtt::Reason;
use mq_protocol::{ErrorCode, MAX_DESCRIPTOR_BYTES};
use mq_tls::Certified;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use self::tenancy::Tenants;
use self::translation::Translations;
use super::accept::{Entrance, Visitor};
use super::inbound::Halt;
use crate::Config;
use crate::config::MqttSettings;
use crate::hub::{Hub, Seat};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Tcp,
    WebSocket,
}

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
    let turn_away = |visitor, _| connection::turn_away(visitor, transport, hub.clone(), door.clone());
    match transport {
        Transport::Tcp => {
            let serve = |visitor, seat| {
                connection::serve(Box::pin(arrive(visitor, door.clone())), seat, door.clone())
            };
            entrance.accept(stop, || hub.seat(), serve, turn_away).await;
        }
        Transport::WebSocket => {
            let arrive = |visitor| Box::pin(arrive_by_websocket(visitor, hub.clone(), door.clone()));
            let serve = |visitor, seat: Seat| connection::serve(arrive(visitor), seat, door.clone());
            entrance.accept(stop, || hub.seat(), serve, turn_away).await;
        }
    }
}

/// A stream of bytes on which a CONNECT is due.
struct Arrival<R, W> {
    halves: (R, W),
    address: SocketAddr,
    certified: Option<Certified>,
}

async fn arrive(
    visitor: Visitor,
    door: Arc<Door>,
) -> Option<Arrival<impl AsyncRead + Unpin, impl AsyncWrite + Unpin>> {
    let address = visitor.address;
    let (socket, certified) = visitor.secure(&door.hang_up).await?;
    Some(Arrival { halves: tokio::io::split(socket), address, certified })
}

async fn arrive_by_websocket(
    visitor: Visitor,
    hub: Arc<Hub>,
    door: Arc<Door>,
) -> Option<Arrival<impl AsyncRead + Unpin, impl AsyncWrite + Unpin>> {
    let address = visitor.address;
    let (socket, certified) = visitor.secure(&door.hang_up).await?;
    let upgrade = websocket::upgrade(socket, hub.gate.policy(), door.max_packet_bytes);
    Some(Arrival { halves: door.hang_up.run_until_cancelled(upgrade).await??, address, certified })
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
                Self::because(Reason::SERVER_BUSY, "a large packet comes too slowly while others wait")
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
