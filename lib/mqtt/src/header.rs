//! The fixed header: a packet's type, its flags and its length.

use bytes::{Buf, Bytes};

use crate::Version;
use crate::error::{Decoded, Error};
use crate::reader::{Reader, peek_varint};

// Each type's first byte. The flags are fixed, except those of PUBLISH.
pub(crate) const CONNECT: u8 = 0x10;
pub(crate) const CONNACK: u8 = 0x20;
pub(crate) const PUBLISH: u8 = 0x30;
pub(crate) const PUBLISH_WITH_ALL_FLAGS: u8 = 0x3F;
pub(crate) const PUBACK: u8 = 0x40;
pub(crate) const PUBREC: u8 = 0x50;
pub(crate) const PUBREL: u8 = 0x62;
pub(crate) const PUBCOMP: u8 = 0x70;
pub(crate) const SUBSCRIBE: u8 = 0x82;
pub(crate) const SUBACK: u8 = 0x90;
pub(crate) const UNSUBSCRIBE: u8 = 0xA2;
pub(crate) const UNSUBACK: u8 = 0xB0;
pub(crate) const PINGREQ: u8 = 0xC0;
pub(crate) const PINGRESP: u8 = 0xD0;
pub(crate) const DISCONNECT: u8 = 0xE0;
pub(crate) const AUTH: u8 = 0xF0;

/// The whole length of the buffer's first packet, once its fixed header has arrived.
///
/// It reads five bytes at most and allocates nothing, so a size limit can be enforced before the rest
/// of the packet is taken in.
#[inline]
pub fn frame_length(buffer: &[u8]) -> Result<Option<usize>, Error> {
    Ok(lengths(buffer)?.map(|(header, body)| header + body))
}

#[inline]
fn lengths(buffer: &[u8]) -> Decoded<Option<(usize, usize)>> {
    let length = peek_varint(buffer.get(1..).unwrap_or_default(), "remaining length")?;
    Ok(length.map(|(body, width)| (1 + width, body as usize)))
}

/// Checks the fixed header of exactly one packet, and gives its first byte and its body.
#[inline]
pub(crate) fn open(version: Version, mut packet: Bytes) -> Decoded<(u8, Reader)> {
    let Some((header, _)) = lengths(&packet)?.filter(|(header, body)| header + body == packet.len()) else {
        return Err(Error::malformed("remaining length", "it is not the length of the bytes that follow"));
    };
    let first = packet[0];
    let flags_are_right = match first >> 4 {
        0 => return Err(Error::malformed("packet type", "type 0 is reserved")),
        3 => true,
        6 | 8 | 10 => first & 0x0F == 2,
        _ => first & 0x0F == 0,
    };
    if !flags_are_right {
        return Err(Error::malformed("fixed header", "the reserved flags are wrong for the packet type"));
    }
    packet.advance(header);
    Ok((first, Reader::new(version, packet)))
}
