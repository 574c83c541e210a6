//! What is wrong with a packet, and how to tell its sender.

use crate::{ConnAck, Reason, ServerPacket, Version};

/// A packet that breaks the protocol. Its connection must be closed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct Error {
    /// The code for a version 5 CONNACK or DISCONNECT.
    pub reason: Reason,
    /// The connection's version, unless the error came before a supported one was read.
    pub version: Option<Version>,
    field: &'static str,
    cause: &'static str,
}

pub(crate) type Decoded<T> = Result<T, Error>;

impl Error {
    pub(crate) const fn new(reason: Reason, field: &'static str, cause: &'static str) -> Self {
        Self { reason, version: None, field, cause }
    }

    pub(crate) const fn malformed(field: &'static str, cause: &'static str) -> Self {
        Self::new(Reason::MALFORMED_PACKET, field, cause)
    }

    pub(crate) const fn protocol(field: &'static str, cause: &'static str) -> Self {
        Self::new(Reason::PROTOCOL_ERROR, field, cause)
    }

    pub(crate) const fn under(self, version: Version) -> Self {
        Self { version: Some(version), ..self }
    }

    /// The CONNACK that answers an error from [`decode_connect`](crate::decode_connect), and the
    /// version in which to encode it. With none, close the connection in silence.
    pub fn refusal(&self) -> Option<(Version, ServerPacket)> {
        let version = match (self.version, self.reason) {
            (Some(Version::V5), _) => Version::V5,
            // 3.1.1 has codes for these alone. An MQTT 3.1 client can read its CONNACK too.
            (_, Reason::UNSUPPORTED_PROTOCOL_VERSION | Reason::CLIENT_IDENTIFIER_NOT_VALID) => Version::V311,
            _ => return None,
        };
        // No reason string, since the client's packet size limit is not known.
        Some((version, ServerPacket::ConnAck(ConnAck { reason: self.reason, ..ConnAck::default() })))
    }
}
