//! The packets that answer another by its identifier.

use crate::error::{Decoded, Error};
use crate::reader::Reader;
use crate::reason::{self, Allowed};
use crate::writer::Writer;
use crate::{ByteString, Reason, Version, header, property};

/// A PUBACK, PUBREC, PUBREL or PUBCOMP. Its user properties are checked and dropped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ack {
    /// The identifier of the PUBLISH.
    pub packet_id: u16,
    /// The outcome. 3.1.1 has no room for it, so there even a refusal reads as success.
    pub reason: Reason,
    /// An explanation for people.
    pub reason_string: Option<ByteString>,
}

impl Ack {
    /// Reports success.
    pub const fn new(packet_id: u16) -> Self {
        Self { packet_id, reason: Reason::SUCCESS, reason_string: None }
    }

    pub(crate) fn write(&self, first: u8, w: &mut Writer) {
        w.packet(first, |w| {
            w.u16(self.packet_id);
            if w.version == Version::V5 && (self.reason != Reason::SUCCESS || self.reason_string.is_some()) {
                w.u8(self.reason.0);
                write_properties(self.reason_string.as_deref(), w);
            }
        });
    }

    pub(crate) fn read(allowed: Allowed, r: &mut Reader) -> Decoded<Self> {
        let mut ack = Self::new(r.packet_id()?);
        if r.has_optional_fields() {
            ack.reason = r.reason(allowed)?;
        }
        if r.has_optional_fields() {
            ack.reason_string = read_properties(r)?;
        }
        Ok(ack)
    }
}

/// A SUBACK or UNSUBACK. Its user properties are checked and dropped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SubAck {
    /// The identifier of the request.
    pub packet_id: u16,
    /// An outcome for each filter. Under 3.1.1, a SUBACK has 0x80 for any error and an UNSUBACK has none.
    pub reasons: Vec<Reason>,
    /// An explanation for people.
    pub reason_string: Option<ByteString>,
}

impl SubAck {
    pub(crate) fn write(&self, first: u8, w: &mut Writer) {
        w.packet(first, |w| {
            w.u16(self.packet_id);
            write_properties(self.reason_string.as_deref(), w);
            for &reason in &self.reasons {
                match (w.version, first) {
                    (Version::V311, header::UNSUBACK) => break,
                    (Version::V311, _) if reason.is_error() => w.u8(Reason::UNSPECIFIED_ERROR.0),
                    _ => w.u8(reason.0),
                }
            }
        });
    }

    pub(crate) fn read(first: u8, r: &mut Reader) -> Decoded<Self> {
        let mut ack =
            Self { packet_id: r.packet_id()?, reason_string: read_properties(r)?, reasons: Vec::new() };
        let allowed: Allowed = match (r.version, first) {
            (Version::V311, header::UNSUBACK) => return Ok(ack),
            (Version::V311, _) => reason::in_v311_suback,
            (Version::V5, header::UNSUBACK) => reason::in_unsuback,
            (Version::V5, _) => reason::in_suback,
        };
        if r.is_empty() {
            return Err(Error::protocol("reason codes", "there must be at least one"));
        }
        while !r.is_empty() {
            ack.reasons.push(r.reason(allowed)?);
        }
        Ok(ack)
    }
}

fn write_properties(reason_string: Option<&str>, w: &mut Writer) {
    w.properties(|w| w.property(property::REASON_STRING, reason_string, Writer::string));
}

/// Gives the reason string.
fn read_properties(r: &mut Reader) -> Decoded<Option<ByteString>> {
    let mut reason_string = None;
    r.properties(|property, name, r| match property {
        property::REASON_STRING => r.string(name).map(|text| reason_string = Some(text)),
        property::USER_PROPERTY => r.skip_user_property(),
        _ => Err(property.misplaced()),
    })?;
    Ok(reason_string)
}
