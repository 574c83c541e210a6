//! WeirMQ's message and native wire protocol, as `docs/protocol.md` specifies them.
//!
//! Nothing here touches a socket or a clock. Applications want `mq-client`; this crate is for
//! those who write a client, a broker or a tool of their own.
//!
//! - [`Message`] is what users send. [`Summary`] checks an encoded one without allocating.
//! - [`frame`] holds what each side may say, and [`Codec`] turns a byte stream into that.
//! - [`Outbox`] is the sender's half of the rule that a resend is stored once.
//! - [`status`] holds the answers to queries, and `admin` what an operator may ask for.
//!
//! What this reference leaves out is the broker's own, as is the `openapi` feature, and may change in any release.
//!
//! ```
//! use bytes::BytesMut;
//! use mq_protocol::frame::{ClientFrame, Envelope, Frame, Publish};
//! use mq_protocol::{Codec, Message};
//! use tokio_util::codec::Decoder;
//!
//! let passage = Envelope::new(Message::new("lane 3, class 2").encode()?);
//! let mut bytes = BytesMut::new();
//! ClientFrame::from(Publish::new(0, 0, 0, false, vec![passage])).encode(&mut bytes);
//!
//! let Some(ClientFrame::Publish(publish)) = Codec::new().decode(&mut bytes)? else { panic!() };
//! assert_eq!(Message::decode(publish.messages[0].message.clone())?.payload, "lane 3, class 2");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
#[cfg(feature = "json")]
pub mod admin;
mod codec;
#[doc(hidden)]
pub mod dialling;
pub mod frame;
#[cfg(feature = "json")]
pub mod json;
mod message;
mod outbox;
mod outcome;
pub mod status;
mod wire;

pub use address::{Address, DEAD_LETTER, NameError, QUEUE_TOPIC, SHARED_FILTER, TOPICS, check_name};
pub use codec::{Codec, CodecError};
pub use message::{
    Attributes, Descriptor, DescriptorTooLarge, HopError, Message, Priority, PriorityError, Summary, Value,
    ValueRef, Weight, address, hop,
};
pub use outbox::{Outbox, OutboxError};
pub use outcome::{ErrorCode, Fault, Outcome, Receipt};
pub use wire::DecodeError;

/// The protocol version that this crate speaks.
pub const VERSION: u16 = 1;

/// The native listener's usual address.
pub const DEFAULT_SERVER: &str = "127.0.0.1:7411";

/// The most items in any list of a frame, and so the most messages in an atomic batch.
pub const MAX_BATCH: usize = 1024;

/// The most subscriptions that a session may have.
pub const MAX_SUBSCRIPTIONS: usize = MAX_BATCH;

/// The most text that a session's filters and selectors may hold together.
pub const MAX_SUBSCRIPTION_BYTES: usize = 64 << 10;

/// The most [`Subscribe`](frame::Subscribe) frames that a session may have unanswered.
pub const MAX_UNANSWERED_SUBSCRIBES: usize = 64;

/// The longest encoded descriptor, attributes included.
pub const MAX_DESCRIPTOR_BYTES: usize = 64 << 10;

/// The longest frame that either side may send before the handshake is over.
pub const MAX_HANDSHAKE_BYTES: u32 = 8 << 10;

/// The longest frame that any broker sends or may offer to take.
pub const MAX_FRAME_BYTES: u32 = 32 << 20;
