//! Frames of store-and-forward: a forwarder's accounts, and the channels that a broker runs.

use bytes::Bytes;

use super::Handle;
use crate::wire::wire_structs;

wire_structs! {
    /// A forwarder's own accounts, over its whole life. It has accepted the sum of the four counts.
    ///
    /// It sends one when its stream opens, about once a second while they change, and every ten minutes otherwise.
    #[derive(Copy)]
    pub struct Statement {
        /// The stream.
        pub handle: Handle,
        /// The messages for which it has a receipt.
        pub forwarded: u64,
        /// Those that it still has, unanswered ones included.
        pub held: u64,
        /// Those that it shed, let expire or lost.
        pub dropped: u64,
        /// Those that it set aside as dead letters, or gave to someone else.
        pub diverted: u64,
    }

    /// A [`Publish`](super::Publish) in fewer bytes.
    pub struct Compressed {
        /// The stream.
        pub handle: Handle,
        /// The length of the frame inside, to which the limit on frames applies too.
        pub bytes: u32,
        /// A client's `Publish` frame without its length, as raw DEFLATE (RFC 1951).
        pub deflated: Bytes,
    }

    /// How a channel sends.
    #[derive(Copy)]
    pub struct ChannelTerms {
        /// The most messages a second.
        pub max_rate: Option<u64>,
        /// The most bytes of frames a second.
        pub bandwidth: Option<u64>,
        /// Whether to send [`Compressed`] where that is shorter.
        pub compress: bool,
        /// How long to wait for an answer before the handle is closed as `timed-out`.
        pub stall_after_ms: u32,
    }

    /// Has the broker forward a queue. On this handle the roles are reversed: the broker opens a stream and
    /// publishes, and the client passes on the answers of the destination.
    pub struct OpenChannel {
        /// The number by which this connection will know it.
        pub handle: Handle,
        /// The [`Address`](crate::Address) of the queue to forward.
        pub queue: String,
        /// The channel's name. A queue has one channel, and only one of the same name takes it over.
        pub name: String,
        /// For [`OpenStream::destination`](super::OpenStream::destination).
        pub destination: String,
        /// For [`OpenStream::origin`](super::OpenStream::origin), or empty for `QUEUE@MANAGER`.
        pub origin: String,
        /// The longest frame that the destination takes.
        pub max_frame_bytes: u32,
        /// How to send.
        pub terms: ChannelTerms,
    }
}
