//! What a broker answers: a receipt, or a typed error.

use std::fmt;

use bytes::{Bytes, BytesMut};

use crate::wire::{DecodeError, Decoded, Wire, wire_structs};

/// Where a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Receipt {
    /// Synced to the sender's own disk, and not yet with a broker.
    Spooled = 1,
    /// In the broker's RAM. A crash of the broker loses it.
    Buffered = 2,
    /// Synced to the broker's log.
    Stored = 3,
    /// Held by a majority of a cluster.
    Replicated = 4,
    /// Accepted, counted and dropped, by a queue that opted in to dropping, or for want of a route.
    Shed = 5,
}

impl Receipt {
    /// The receipt's name in output and documents, such as `stored`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Spooled => "spooled",
            Self::Buffered => "buffered",
            Self::Stored => "stored",
            Self::Replicated => "replicated",
            Self::Shed => "shed",
        }
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Numbers below this are receipts; the rest are errors.
const FIRST_ERROR: u16 = 16;

macro_rules! error_codes {
    ($($(#[$meta:meta])* $variant:ident = $number:literal, $name:literal;)*) => {
        /// Why a message was refused, or a handle or connection was closed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorCode {
            $($(#[$meta])* $variant,)*
            /// A code from a later version of the protocol.
            Other(u16),
        }

        impl ErrorCode {
            /// The code's number on the wire.
            pub const fn number(self) -> u16 {
                match self {
                    $(Self::$variant => $number,)*
                    Self::Other(number) => number,
                }
            }

            /// The code's name in output and documents, such as `queue-full`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other(_) => "other",
                }
            }

            const fn from_number(number: u16) -> Self {
                match number {
                    $($number => Self::$variant,)*
                    _ => Self::Other(number),
                }
            }
        }
    };
}

error_codes! {
    /// The message may or may not have been accepted, and nobody can tell any longer.
    Unknown = 16, "unknown";
    /// The queue is at its limit.
    QueueFull = 17, "queue-full";
    /// The manager's memory budget is spent.
    MemoryFull = 18, "memory-full";
    /// The manager's disk budget is spent, or its disk is full.
    DiskFull = 19, "disk-full";
    /// The message or atomic batch is larger than the broker or the queue can ever take.
    TooLarge = 20, "too-large";
    /// The message's descriptor is malformed.
    BadMessage = 21, "bad-message";
    /// The manager's disk failed, and it writes nothing more until it is restarted.
    StorageFailed = 22, "storage-failed";
    /// A topic or a filter is missing or malformed.
    BadTopic = 23, "bad-topic";
    /// A selector is malformed. The text gives the position.
    BadSelector = 24, "bad-selector";
    /// A forwarder sent a void in the message's place.
    Void = 25, "void";
    /// No route wants a forwarder's persistent message.
    NoRoute = 26, "no-route";
    /// The user has no right to this.
    Forbidden = 27, "forbidden";
    /// The manager has no such queue.
    NoSuchQueue = 32, "no-such-queue";
    /// The broker has no such manager.
    NoSuchManager = 33, "no-such-manager";
    /// The text cannot name a queue, a session, a manager or an origin.
    BadName = 34, "bad-name";
    /// Another connection opened the same stream, or another consumer the same session.
    TakenOver = 35, "taken-over";
    /// A cap on connections, handles, queues, sessions or subscriptions is reached.
    LimitReached = 36, "limit-reached";
    /// The broker does not know this query.
    NoSuchQuery = 37, "no-such-query";
    /// The manager has no such session.
    NoSuchSession = 38, "no-such-session";
    /// Someone ended the session while this consumer was attached.
    SessionEnded = 39, "session-ended";
    /// An operator's request, or the settings in it, cannot be understood.
    BadRequest = 40, "bad-request";
    /// An operator's request does not fit the state of things, as when a queue to be created is there.
    Conflict = 41, "conflict";
    /// A frame is malformed or out of place.
    BadFrame = 48, "bad-frame";
    /// A frame is longer than the limit.
    FrameTooLarge = 49, "frame-too-large";
    /// The two sides have no protocol version in common.
    BadVersion = 50, "bad-version";
    /// The other side fell silent, or stopped reading.
    TimedOut = 51, "timed-out";
    /// The broker is stopping.
    ShuttingDown = 52, "shutting-down";
    /// The client's credentials are missing or wrong, or no longer hold.
    Unauthenticated = 53, "unauthenticated";
    /// The broker cannot attend to this just now. Trying again shortly will do.
    Busy = 54, "busy";
    /// The cluster that has the queue is out of reach, or has no quorum.
    Unavailable = 55, "unavailable";
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other(number) => write!(f, "error {number}"),
            known => f.pad(known.name()),
        }
    }
}

impl Wire for ErrorCode {
    fn put(&self, out: &mut BytesMut) {
        self.number().put(out);
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        u16::get(input).map(Self::from_number)
    }
}

/// What became of one published message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was accepted, and is where the receipt says.
    Accepted(Receipt),
    /// It is in no queue, unless the code is [`ErrorCode::Unknown`].
    Refused(ErrorCode),
}

impl Outcome {
    /// The outcome's number on the wire.
    pub const fn number(self) -> u16 {
        match self {
            Self::Accepted(receipt) => receipt as u16,
            Self::Refused(code) => code.number(),
        }
    }

    /// The outcome with this number, unless it is a receipt that this version lacks.
    pub const fn from_number(number: u16) -> Option<Self> {
        Some(match number {
            1 => Self::Accepted(Receipt::Spooled),
            2 => Self::Accepted(Receipt::Buffered),
            3 => Self::Accepted(Receipt::Stored),
            4 => Self::Accepted(Receipt::Replicated),
            5 => Self::Accepted(Receipt::Shed),
            FIRST_ERROR.. => Self::Refused(ErrorCode::from_number(number)),
            _ => return None,
        })
    }
}

impl Wire for Outcome {
    fn put(&self, out: &mut BytesMut) {
        self.number().put(out);
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        Self::from_number(u16::get(input)?).ok_or(DecodeError::new("no receipt has this number"))
    }
}

wire_structs! {
    /// An error: a code for programs, and a text for people.
    pub struct Fault {
        /// The kind of error.
        pub code: ErrorCode,
        /// The place, the cause and the fix.
        pub text: String,
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.code)?;
        if !self.text.is_empty() {
            f.write_str(": ")?;
        }
        // The text comes from the other side, and must not steer a terminal or forge a log line.
        self.text.chars().try_for_each(|c| match c.is_control() {
            true => write!(f, "{}", c.escape_default()),
            false => write!(f, "{c}"),
        })
    }
}

impl std::error::Error for Fault {}
