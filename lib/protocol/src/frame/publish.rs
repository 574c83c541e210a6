//! Frames of a stream: one sender's numbered messages to one destination.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::Handle;

use crate::wire::{DecodeError, Decoded, Wire, put_blob, take_blob, take_varint, wire_structs};
use crate::{Outcome, Weight};

/// The tag of an envelope's extension that holds its weight.
const WEIGHT: u8 = 1;

/// An encoded [`Message`](crate::Message) on its way, with room for facts about its journey.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The message's bytes.
    pub message: Bytes,
    /// How many messages it stands for.
    pub weight: Weight,
    /// It never travels. Within a broker, no other message with this token is accepted until a void has freed it.
    #[doc(hidden)]
    pub token: Option<u16>,
    /// Nor does this. Once a stream has had one such message refused, all its later ones are refused too.
    #[doc(hidden)]
    pub is_chained: bool,
    /// Nor this, which says what the message's bytes keep alive.
    #[doc(hidden)]
    pub backing: Backing,
    /// Nor this, which is what a replicated queue has made of it. It then needs no route, and a void is answered so.
    #[doc(hidden)]
    pub elsewhere: Option<Outcome>,
}

/// The buffer that holds a message's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Backing {
    /// It may be much larger, and nobody counts it.
    Unknown,
    /// It is larger, and one of a limited number.
    Lent,
    /// It holds nothing else.
    Own,
}

impl Envelope {
    /// Wraps an encoded message.
    pub fn new(message: Bytes) -> Self {
        Self {
            message,
            weight: Weight::ONE,
            token: None,
            is_chained: false,
            backing: Backing::Unknown,
            elsewhere: None,
        }
    }

    /// What a forwarder sends under the number of a message that it no longer has, or cannot send. Unless the
    /// broker has had that message, the answer is [`ErrorCode::Void`](crate::ErrorCode::Void).
    pub fn void() -> Self {
        Self::new(Bytes::new())
    }

    /// Whether it is a [void](Self::void).
    pub fn is_void(&self) -> bool {
        self.message.is_empty()
    }

    /// Replaces the weight.
    #[must_use]
    pub fn with_weight(self, weight: Weight) -> Self {
        Self { weight, ..self }
    }

    /// The message, for keeping. It is copied out of a larger buffer, unless that is lent and it is not kept for long.
    #[doc(hidden)]
    #[inline]
    pub fn keepable(&self, is_passing: bool) -> Bytes {
        match self.backing {
            Backing::Own => self.message.clone(),
            Backing::Lent if is_passing => self.message.clone(),
            _ => Bytes::copy_from_slice(&self.message),
        }
    }

    /// What a message of this length counts for in a stream's window.
    pub const fn window_bytes(message_bytes: usize) -> u64 {
        message_bytes as u64 + 64
    }
}

impl Wire for Envelope {
    fn put(&self, out: &mut BytesMut) {
        match self.weight.to_bits().to_le_bytes() {
            _ if self.weight == Weight::ONE => out.put_u8(0),
            [a, b, c, d] => put_blob(out, &[WEIGHT, 4, a, b, c, d]),
        }
        self.message.put(out);
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        let mut rest = &input[..];
        let weight = weight_among(take_blob(&mut rest)?).map_err(|error| error.at("extensions"))?;
        input.advance(input.len() - rest.len());
        Ok(Self::new(Wire::get(input)?).with_weight(weight))
    }
}

/// Checks tagged fields, and passes over those that a later version may give a meaning.
fn weight_among(mut extensions: &[u8]) -> Decoded<Weight> {
    let mut weight = Weight::ONE;
    while !extensions.is_empty() {
        let (tag, value) = (take_varint(&mut extensions)?, take_blob(&mut extensions)?);
        if tag == u64::from(WEIGHT) {
            let stated = value.try_into().ok().map(u32::from_le_bytes).and_then(Weight::from_bits);
            weight = stated.ok_or(DecodeError::new("a weight is a four-byte float of at least 1"))?;
        }
    }
    Ok(weight)
}

/// What the broker remembers of a stream that is being opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Continuity {
    /// It has stored nothing of this stream, and never had.
    New = 0,
    /// It has the stream's position, so that a resend gets its original answer.
    Known = 1,
    /// It may have had the position and let it go. Unanswered messages are `unknown`.
    Lapsed = 2,
    /// The ticket is from another store. A resend may be stored twice.
    OtherStore = 3,
    /// It lacks messages for which the sender holds `stored` receipts: it was restored from a copy.
    Gap = 4,
}

impl Wire for Continuity {
    fn put(&self, out: &mut BytesMut) {
        (*self as u16).put(out);
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        let all = [Self::New, Self::Known, Self::Lapsed, Self::OtherStore, Self::Gap];
        all.get(usize::from(u16::get(input)?)).copied().ok_or(DecodeError::new("no case has this number"))
    }
}

wire_structs! {
    /// Proof of when a stream first reached a store. With it, a broker that has no position for the
    /// stream can tell "never stored" from "forgotten".
    #[derive(Copy)]
    pub struct Ticket {
        /// Identifies the manager's store.
        pub store: u64,
        /// The manager's own clock.
        pub time: u64,
    }

    /// How far a stream has come, as its sender sees it. Messages are numbered from 0.
    #[derive(Copy, Default)]
    pub struct Progress {
        /// Every message below this number has been answered.
        pub confirmed: u64,
        /// Every message below this number has been sent.
        pub sent: u64,
        /// One more than the last message answered `stored` under the ticket, or 0.
        pub stored: u64,
    }

    /// Opens a stream, or takes one up again. The sender waits for [`StreamOpened`] before it publishes.
    pub struct OpenStream {
        /// The number by which this connection will know it.
        pub handle: Handle,
        /// An [`Address`](crate::Address).
        pub destination: String,
        /// The sender's name, which outlives its restarts.
        pub origin: String,
        /// Drawn at random for this stream. With 0 the broker keeps no position, and stores resends again.
        pub epoch: u64,
        /// All zero for a new stream.
        pub progress: Progress,
        /// The ticket that the sender holds, if any.
        pub ticket: Option<Ticket>,
        /// Identifies the store of a sender that keeps messages until they are answered: a spool or a channel.
        ///
        /// Such a forwarder numbers on from one epoch to the next, and is never refused for want of room. It may
        /// send [voids](Envelope::void) and [`Statement`](super::Statement)s, and the broker keeps its accounts.
        pub forwarder: Option<u64>,
    }
    local {
        /// Whether resends are told by [tokens](Envelope::token), and every connection numbers from 0.
        pub has_tokens: bool,
    }

    /// The stream is open. The sender goes on from its first unanswered message.
    pub struct StreamOpened {
        /// The stream.
        pub handle: Handle,
        /// Replaces the sender's ticket if it has none from this store, or the stream is new or has lapsed.
        pub ticket: Ticket,
        /// What the broker remembers.
        pub continuity: Continuity,
    }

    /// Consecutive messages of a stream.
    pub struct Publish {
        /// The stream.
        pub handle: Handle,
        /// The first message's number.
        pub first: u64,
        /// As [`Progress::confirmed`]. The broker may forget the outcomes below it.
        pub confirmed: u64,
        /// Whether the messages are to be accepted all together or not at all.
        pub atomic: bool,
        /// The messages.
        pub messages: Vec<Envelope>,
    }

    /// Consecutive messages that met the same fate.
    #[derive(Copy)]
    pub struct OutcomeRun {
        /// How many.
        pub count: u32,
        /// Their fate.
        pub outcome: Outcome,
    }

    /// The outcomes of consecutive messages. A stream is answered in order.
    ///
    /// A forwarder that must wait gets one with no runs every second. Its detail says what is full, if anything is.
    pub struct Receipts {
        /// The stream.
        pub handle: Handle,
        /// The first message's number.
        pub first: u64,
        /// The outcomes.
        pub runs: Vec<OutcomeRun>,
        /// The place, cause and fix of the refusals among them, if there are any.
        pub detail: String,
        /// The most that the sender should have unanswered from now on, by [`Envelope::window_bytes`].
        pub window: Option<u32>,
    }

    /// The broker had no room to hold these messages while they waited, and wants them again.
    pub struct Resend {
        /// The stream.
        pub handle: Handle,
        /// The first message to send again. All later ones follow it.
        pub first: u64,
        /// As [`Receipts::window`].
        pub window: Option<u32>,
    }
}
