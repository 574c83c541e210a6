//! What each side may say after CONNECT.

use bytes::{Bytes, BytesMut};

use crate::error::{Decoded, Error};
use crate::reader::Reader;
use crate::reason::{in_puback_or_pubrec, in_pubrel_or_pubcomp};
use crate::writer::Writer;
use crate::{Ack, ConnAck, Disconnect, Publish, SubAck, Subscribe, Unsubscribe, Version, header};

const FIELD: &str = "packet type";
const NO_AUTH: Error = Error::protocol(FIELD, "no extended authentication is under way");

/// Who sends a packet whose rules differ by direction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sender {
    Client,
    Server,
}

/// A packet from a client, other than its first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(
    clippy::large_enum_variant,
    reason = "most packets are publishes, and a box would cost each an allocation"
)]
pub enum ClientPacket {
    /// A message.
    Publish(Publish),
    /// Answers a QoS 1 message.
    PubAck(Ack),
    /// Answers a QoS 2 message.
    PubRec(Ack),
    /// Answers PUBREC.
    PubRel(Ack),
    /// Answers PUBREL.
    PubComp(Ack),
    /// Adds subscriptions.
    Subscribe(Subscribe),
    /// Removes subscriptions.
    Unsubscribe(Unsubscribe),
    /// Shows that the client is alive.
    PingReq,
    /// Ends the connection.
    Disconnect(Disconnect),
}

/// A packet from a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerPacket {
    /// Answers CONNECT.
    ConnAck(ConnAck),
    /// A message.
    Publish(Publish),
    /// Answers a QoS 1 message.
    PubAck(Ack),
    /// Answers a QoS 2 message.
    PubRec(Ack),
    /// Answers PUBREC.
    PubRel(Ack),
    /// Answers PUBREL.
    PubComp(Ack),
    /// Answers SUBSCRIBE.
    SubAck(SubAck),
    /// Answers UNSUBSCRIBE.
    UnsubAck(SubAck),
    /// Answers PINGREQ.
    PingResp,
    /// Ends the connection. Under 3.1.1 it is encoded as nothing.
    Disconnect(Disconnect),
}

/// Decodes a client's packet other than its first. It must be whole and alone.
pub fn decode(version: Version, packet: Bytes) -> Result<ClientPacket, Error> {
    decode_with(version, packet, ClientPacket::read)
}

/// Decodes a server's packet, which must be whole and alone.
pub fn decode_server(version: Version, packet: Bytes) -> Result<ServerPacket, Error> {
    decode_with(version, packet, ServerPacket::read)
}

/// The result is never moved, since a packet is large.
#[inline]
fn decode_with<T>(
    version: Version,
    packet: Bytes,
    read: impl Fn(u8, &mut Reader) -> Decoded<T>,
) -> Decoded<T> {
    let (first, mut r) = header::open(version, packet).map_err(|e| e.under(version))?;
    let mut result = read(first, &mut r);
    if let Err(error) = result.as_ref().map_err(Error::clone).and_then(|_| r.finish()) {
        result = Err(error.under(version));
    }
    result
}

impl ClientPacket {
    /// Appends the packet.
    pub fn encode(&self, version: Version, out: &mut BytesMut) {
        self.write(&mut Writer::new(version, out));
    }

    /// The packet's whole length on the wire.
    pub fn encoded_len(&self, version: Version) -> usize {
        Writer::measure(version, |w| self.write(w))
    }

    fn write(&self, w: &mut Writer) {
        match self {
            Self::Publish(publish) => publish.write(w),
            Self::PubAck(ack) => ack.write(header::PUBACK, w),
            Self::PubRec(ack) => ack.write(header::PUBREC, w),
            Self::PubRel(ack) => ack.write(header::PUBREL, w),
            Self::PubComp(ack) => ack.write(header::PUBCOMP, w),
            Self::Subscribe(request) => request.write(w),
            Self::Unsubscribe(request) => request.write(w),
            Self::PingReq => w.packet(header::PINGREQ, |_| {}),
            Self::Disconnect(disconnect) => disconnect.write(Sender::Client, w),
        }
    }

    fn read(first: u8, r: &mut Reader) -> Decoded<Self> {
        match first {
            header::PUBLISH..=header::PUBLISH_WITH_ALL_FLAGS => {
                Publish::read(first, Sender::Client, r).map(Self::Publish)
            }
            header::PUBACK => Ack::read(in_puback_or_pubrec, r).map(Self::PubAck),
            header::PUBREC => Ack::read(in_puback_or_pubrec, r).map(Self::PubRec),
            header::PUBREL => Ack::read(in_pubrel_or_pubcomp, r).map(Self::PubRel),
            header::PUBCOMP => Ack::read(in_pubrel_or_pubcomp, r).map(Self::PubComp),
            header::SUBSCRIBE => Subscribe::read(r).map(Self::Subscribe),
            header::UNSUBSCRIBE => Unsubscribe::read(r).map(Self::Unsubscribe),
            header::PINGREQ => Ok(Self::PingReq),
            header::DISCONNECT => Disconnect::read(Sender::Client, r).map(Self::Disconnect),
            header::CONNECT => Err(Error::protocol(FIELD, "a connection has only one CONNECT")),
            header::AUTH => Err(NO_AUTH),
            _ => Err(Error::protocol(FIELD, "only a server may send it")),
        }
    }
}

impl ServerPacket {
    /// Appends the packet.
    pub fn encode(&self, version: Version, out: &mut BytesMut) {
        self.write(&mut Writer::new(version, out));
    }

    /// The packet's whole length on the wire, which is what a maximum packet size limits.
    pub fn encoded_len(&self, version: Version) -> usize {
        Writer::measure(version, |w| self.write(w))
    }

    fn write(&self, w: &mut Writer) {
        match self {
            Self::ConnAck(ack) => ack.write(w),
            Self::Publish(publish) => publish.write(w),
            Self::PubAck(ack) => ack.write(header::PUBACK, w),
            Self::PubRec(ack) => ack.write(header::PUBREC, w),
            Self::PubRel(ack) => ack.write(header::PUBREL, w),
            Self::PubComp(ack) => ack.write(header::PUBCOMP, w),
            Self::SubAck(ack) => ack.write(header::SUBACK, w),
            Self::UnsubAck(ack) => ack.write(header::UNSUBACK, w),
            Self::PingResp => w.packet(header::PINGRESP, |_| {}),
            Self::Disconnect(disconnect) => disconnect.write(Sender::Server, w),
        }
    }

    fn read(first: u8, r: &mut Reader) -> Decoded<Self> {
        match first {
            header::CONNACK => ConnAck::read(r).map(Self::ConnAck),
            header::PUBLISH..=header::PUBLISH_WITH_ALL_FLAGS => {
                Publish::read(first, Sender::Server, r).map(Self::Publish)
            }
            header::PUBACK => Ack::read(in_puback_or_pubrec, r).map(Self::PubAck),
            header::PUBREC => Ack::read(in_puback_or_pubrec, r).map(Self::PubRec),
            header::PUBREL => Ack::read(in_pubrel_or_pubcomp, r).map(Self::PubRel),
            header::PUBCOMP => Ack::read(in_pubrel_or_pubcomp, r).map(Self::PubComp),
            header::SUBACK => SubAck::read(first, r).map(Self::SubAck),
            header::UNSUBACK => SubAck::read(first, r).map(Self::UnsubAck),
            header::PINGRESP => Ok(Self::PingResp),
            header::DISCONNECT if r.version == Version::V5 => {
                Disconnect::read(Sender::Server, r).map(Self::Disconnect)
            }
            header::AUTH => Err(NO_AUTH),
            _ => Err(Error::protocol(FIELD, "only a client may send it")),
        }
    }
}
