//! What each side of a connection may say.
//!
//! After [`Hello`] and [`Welcome`], the client opens *handles* under numbers of its choice: a stream
//! of messages to a queue or to topics, a consumer of a queue or of a session, a channel, or a query.
//! Frames may be pipelined freely.

mod connection;
mod consume;
mod forward;
mod publish;
mod session;

use bytes::{BufMut, Bytes, BytesMut};
pub use connection::{Answer, Close, Closed, Credentials, Heartbeat, Hello, Query, Welcome};
pub use consume::{ConsumerOpened, Deliver, Delivery, OpenConsumer, Settle, SettleRun, Verdict};
pub use forward::{ChannelTerms, Compressed, OpenChannel, Statement};
pub use publish::{
    Backing, Continuity, Envelope, OpenStream, OutcomeRun, Progress, Publish, Receipts, Resend, StreamOpened,
    Ticket,
};
pub use session::{
    EndSession, Manner, OpenSession, SessionOpened, SessionWhenFull, Subscribe, Subscribed, Subscription,
    Terms,
};

use crate::Fault;
use crate::wire::{DecodeError, Wire, skip_extensions, take_byte};

/// The number by which a connection knows a stream, a consumer or a query.
pub type Handle = u32;

/// The frames of one direction: [`ClientFrame`] or [`BrokerFrame`].
pub trait Frame: Sized + sealed::Sealed {
    /// Appends the frame, its length first.
    fn encode(&self, out: &mut BytesMut);

    /// Reads a frame from the bytes that follow its length.
    fn decode(body: Bytes) -> Result<Self, DecodeError>;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! frames {
    ($(#[$meta:meta])* pub enum $name:ident { $($number:literal => $variant:ident($body:ident),)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("Type ", $number, ": see [`", stringify!($body), "`].")] $variant($body),)*
        }

        $(impl From<$body> for $name {
            fn from(body: $body) -> Self {
                Self::$variant(body)
            }
        })*

        impl sealed::Sealed for $name {}

        impl Frame for $name {
            fn encode(&self, out: &mut BytesMut) {
                match self {
                    $(Self::$variant(body) => put_frame($number, body, out),)*
                }
            }

            fn decode(mut body: Bytes) -> Result<Self, DecodeError> {
                let frame = match take_byte(&mut body).map_err(|e| e.at("frame type"))? {
                    $($number => Self::$variant(Wire::get(&mut body)?),)*
                    _ => return Err(DecodeError::new("this side sends no such frame").at("frame type")),
                };
                skip_extensions(&body)?;
                Ok(frame)
            }
        }
    };
}

frames! {
    /// A frame from a client. Types 15 to 18 are a destination's answers to a channel.
    pub enum ClientFrame {
        1 => Hello(Hello),
        2 => Heartbeat(Heartbeat),
        3 => OpenStream(OpenStream),
        4 => Publish(Publish),
        5 => OpenConsumer(OpenConsumer),
        6 => Settle(Settle),
        7 => Close(Close),
        8 => Query(Query),
        9 => OpenSession(OpenSession),
        10 => Subscribe(Subscribe),
        11 => EndSession(EndSession),
        12 => Statement(Statement),
        13 => Compressed(Compressed),
        14 => OpenChannel(OpenChannel),
        15 => StreamOpened(StreamOpened),
        16 => Receipts(Receipts),
        17 => Resend(Resend),
        18 => Closed(Closed),
    }
}

frames! {
    /// A frame from a broker. `Goodbye` is the last one on a connection. Types 77 to 80 are a channel's.
    pub enum BrokerFrame {
        65 => Welcome(Welcome),
        66 => Heartbeat(Heartbeat),
        67 => StreamOpened(StreamOpened),
        68 => Receipts(Receipts),
        69 => ConsumerOpened(ConsumerOpened),
        70 => Deliver(Deliver),
        71 => Closed(Closed),
        72 => Answer(Answer),
        73 => Resend(Resend),
        74 => Goodbye(Fault),
        75 => SessionOpened(SessionOpened),
        76 => Subscribed(Subscribed),
        77 => OpenStream(OpenStream),
        78 => Publish(Publish),
        79 => Compressed(Compressed),
        80 => Statement(Statement),
    }
}

fn put_frame(number: u8, body: &impl Wire, out: &mut BytesMut) {
    let start = out.len();
    out.put_u32_le(0);
    out.put_u8(number);
    body.put(out);
    // A frame too long to state its length is one that every receiver refuses.
    let len = u32::try_from(out.len() - start - 4).unwrap_or(u32::MAX);
    out[start..start + 4].copy_from_slice(&len.to_le_bytes());
}
