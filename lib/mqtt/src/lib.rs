//! A strict, zero-copy codec for MQTT 3.1.1 and 5.0, written from the OASIS specifications.
//!
//! **This crate is a part of `mq-broker`, and not for applications.** Its items are hidden, and may change in any
//! release.
//!
//! Nothing here touches a socket or a clock. One set of types serves both versions: under 3.1.1,
//! decoding leaves the properties at their defaults, and encoding drops them and maps the reasons.
//!
//! ```
//! use bytes::BytesMut;
//! use mq_mqtt::{ConnAck, ServerPacket, decode_connect, frame_length};
//!
//! let mut input = BytesMut::from(&b"\x10\x0f\0\x04MQTT\x04\x02\0\x3c\0\x03bus"[..]);
//! let length = frame_length(&input)?.expect("the fixed header has arrived");
//! let connect = decode_connect(input.split_to(length).freeze())?;
//! assert_eq!(connect.client_id, "bus");
//!
//! let mut output = BytesMut::new();
//! ServerPacket::ConnAck(ConnAck::default()).encode(connect.version, &mut output);
//! assert_eq!(output[..], [0x20, 2, 0, 0]);
//! # Ok::<(), mq_mqtt::Error>(())
//! ```
//!
//! # Decoding
//!
//! Strings and payloads are slices of the packet, and so keep its buffer alive: copy whatever is to
//! be held for long. Only lists allocate, and [`MAX_LIST_ITEMS`] bounds those whose items are much
//! larger in memory than on the wire.
//!
//! What needs a connection's state, or has an answer that leaves the connection open, is for the
//! caller to check: filter syntax, alias ranges, size limits, and a payload that claims to be UTF-8.
//!
//! # Encoding
//!
//! Encoding cannot fail, and never breaks the framing of the stream:
//!
//! - A string is cut at its first U+0000, and at the last whole character within
//!   [`MAX_FIELD_BYTES`]. Binary fields, a PUBLISH's payload apart, are cut at that length too.
//!   This does a reason string no harm; check other values that did not come from this decoder.
//! - A packet of over [`MAX_PACKET_BYTES`] is not written at all. Its `encoded_len` tells.
//! - Other rules, such as that a packet identifier is not 0, are the caller's to keep.

mod ack;
mod connack;
mod connect;
mod disconnect;
mod error;
mod header;
mod message;
mod packet;
mod property;
mod publish;
mod reader;
mod reason;
mod subscribe;
mod writer;

#[doc(hidden)]
pub use ack::{Ack, SubAck};
#[doc(hidden)]
pub use bytestring::ByteString;
#[doc(hidden)]
pub use connack::ConnAck;
#[doc(hidden)]
pub use connect::{Connect, Will, decode_connect};
#[doc(hidden)]
pub use disconnect::Disconnect;
#[doc(hidden)]
pub use error::Error;
#[doc(hidden)]
pub use header::frame_length;
#[doc(hidden)]
pub use message::{MessageProperties, Qos};
#[doc(hidden)]
pub use packet::{ClientPacket, ServerPacket, decode, decode_server};
#[doc(hidden)]
pub use publish::Publish;
#[doc(hidden)]
pub use reason::Reason;
#[doc(hidden)]
pub use subscribe::{RetainHandling, Subscribe, SubscriptionOptions, Unsubscribe};

/// The longest string or binary field.
#[doc(hidden)]
pub const MAX_FIELD_BYTES: usize = u16::MAX as usize;

/// The largest variable byte integer, and so the largest subscription identifier.
#[doc(hidden)]
pub const MAX_VARINT: u32 = (1 << 28) - 1;

/// The longest packet that a fixed header can describe, that header included.
#[doc(hidden)]
pub const MAX_PACKET_BYTES: usize = 5 + MAX_VARINT as usize;

/// The most filters or user properties that one list may hold when decoded.
///
/// MQTT sets no such limit, but two bytes on the wire can become 32 in memory. A longer list is
/// refused with [`Reason::QUOTA_EXCEEDED`].
#[doc(hidden)]
pub const MAX_LIST_ITEMS: usize = 1024;

/// A version of MQTT.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    /// MQTT 3.1.1, which is protocol level 4.
    V311,
    /// MQTT 5.0.
    #[default]
    V5,
}
