//! Reads MQTT's data types. Each method takes the name of the field, for its errors.

use std::mem;

use bytes::{Buf, Bytes};

use crate::error::{Decoded, Error};
use crate::reason::Allowed;
use crate::{ByteString, MAX_LIST_ITEMS, Reason, Version};

/// The variable byte integer that starts the input, and its width, if all of it is there.
#[inline]
pub(crate) fn peek_varint(input: &[u8], field: &'static str) -> Decoded<Option<(u32, usize)>> {
    let mut value = 0;
    for at in 0..4 {
        let Some(&byte) = input.get(at) else { return Ok(None) };
        if byte == 0 && at > 0 {
            return Err(Error::malformed(field, "the integer is not in its shortest form"));
        }
        value |= u32::from(byte & 0x7F) << (7 * at);
        if byte < 0x80 {
            return Ok(Some((value, at + 1)));
        }
    }
    Err(Error::malformed(field, "the integer has more than four bytes"))
}

/// Adds to a list that [`MAX_LIST_ITEMS`] bounds.
pub(crate) fn push<T>(list: &mut Vec<T>, item: T, field: &'static str) -> Decoded<()> {
    if list.len() == MAX_LIST_ITEMS {
        return Err(Error::new(Reason::QUOTA_EXCEEDED, field, "a packet may hold at most 1024"));
    }
    list.push(item);
    Ok(())
}

const fn cut_short(field: &'static str) -> Error {
    Error::malformed(field, "the bytes end before the field does")
}

/// The unread part of a packet, or of its properties.
pub(crate) struct Reader {
    pub(crate) version: Version,
    input: Bytes,
}

impl Reader {
    pub(crate) fn new(version: Version, input: Bytes) -> Self {
        Self { version, input }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.input.is_empty()
    }

    /// Whether version 5 fields follow, in a packet that may leave them off its end.
    pub(crate) fn has_optional_fields(&self) -> bool {
        self.version == Version::V5 && !self.is_empty()
    }

    pub(crate) fn finish(&self) -> Decoded<()> {
        if self.is_empty() { Ok(()) } else { Err(Error::malformed("packet", "bytes follow its last field")) }
    }

    pub(crate) fn rest(&mut self) -> Bytes {
        mem::take(&mut self.input)
    }

    pub(crate) fn take(&mut self, len: usize, field: &'static str) -> Decoded<Bytes> {
        if len <= self.input.len() { Ok(self.input.split_to(len)) } else { Err(cut_short(field)) }
    }

    pub(crate) fn u8(&mut self, field: &'static str) -> Decoded<u8> {
        self.input.try_get_u8().map_err(|_| cut_short(field))
    }

    pub(crate) fn u16(&mut self, field: &'static str) -> Decoded<u16> {
        self.input.try_get_u16().map_err(|_| cut_short(field))
    }

    pub(crate) fn u32(&mut self, field: &'static str) -> Decoded<u32> {
        self.input.try_get_u32().map_err(|_| cut_short(field))
    }

    pub(crate) fn varint(&mut self, field: &'static str) -> Decoded<u32> {
        let (value, width) = peek_varint(&self.input, field)?.ok_or(cut_short(field))?;
        self.input.advance(width);
        Ok(value)
    }

    pub(crate) fn flag(&mut self, field: &'static str) -> Decoded<bool> {
        match self.u8(field)? {
            0 => Ok(false),
            1 => Ok(true),
            _ => Err(Error::protocol(field, "it must be 0 or 1")),
        }
    }

    /// Reads an integer, by one of the methods above, that must not be 0.
    pub(crate) fn nonzero<T: Copy + Into<u32>>(
        &mut self,
        read: impl FnOnce(&mut Self, &'static str) -> Decoded<T>,
        field: &'static str,
    ) -> Decoded<T> {
        let value = read(self, field)?;
        if value.into() == 0 { Err(Error::protocol(field, "it cannot be 0")) } else { Ok(value) }
    }

    pub(crate) fn binary(&mut self, field: &'static str) -> Decoded<Bytes> {
        let len = self.u16(field)?;
        self.take(len.into(), field)
    }

    pub(crate) fn string(&mut self, field: &'static str) -> Decoded<ByteString> {
        let bytes = self.binary(field)?;
        if bytes.contains(&0) {
            return Err(Error::malformed(field, "the text holds U+0000"));
        }
        ByteString::try_from(bytes).map_err(|_| Error::malformed(field, "the text is not UTF-8"))
    }

    pub(crate) fn packet_id(&mut self) -> Decoded<u16> {
        self.nonzero(Self::u16, "packet identifier")
    }

    pub(crate) fn reason(&mut self, allowed: Allowed) -> Decoded<Reason> {
        match self.u8("reason code")? {
            code if allowed(code) => Ok(Reason(code)),
            _ => Err(Error::protocol("reason code", "this packet cannot carry it")),
        }
    }
}
