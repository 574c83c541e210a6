//! Writes MQTT's data types, or only counts their bytes.

use bytes::BytesMut;

use crate::{MAX_FIELD_BYTES, MAX_VARINT, Version};

/// Measuring and writing run the same code, so a stated length cannot disagree with what follows it.
pub(crate) struct Writer<'a> {
    pub(crate) version: Version,
    out: Option<&'a mut BytesMut>,
    len: usize,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(version: Version, out: &'a mut BytesMut) -> Self {
        Self { version, out: Some(out), len: 0 }
    }

    /// The number of bytes that `write` would write.
    pub(crate) fn measure(version: Version, write: impl FnOnce(&mut Writer)) -> usize {
        let mut counter = Writer { version, out: None, len: 0 };
        write(&mut counter);
        counter.len
    }

    /// Writes a packet, unless it is too long for any header. A count includes it even then.
    pub(crate) fn packet(&mut self, first: u8, body: impl Fn(&mut Writer)) {
        self.packet_head(first, 0, body);
    }

    /// Like [`Self::packet`], but leaves the last `tail` bytes for the caller to supply.
    pub(crate) fn packet_head(&mut self, first: u8, tail: usize, body: impl Fn(&mut Writer)) {
        let len = Self::measure(self.version, &body);
        if let Some(out) = &mut self.out {
            if len + tail > MAX_VARINT as usize {
                return;
            }
            out.reserve(1 + varint_len(len + tail) + len);
        }
        self.u8(first);
        self.varint(len + tail);
        self.measured(len, body);
    }

    /// Writes a block of properties after its length, or nothing under 3.1.1.
    pub(crate) fn properties(&mut self, block: impl Fn(&mut Writer)) {
        if self.version == Version::V5 {
            let len = Self::measure(self.version, &block);
            self.varint(len);
            self.measured(len, block);
        }
    }

    fn measured(&mut self, len: usize, write: impl Fn(&mut Writer)) {
        if self.out.is_some() && len > 0 { write(self) } else { self.len += len }
    }

    #[inline]
    pub(crate) fn raw(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        if let Some(out) = &mut self.out {
            out.extend_from_slice(bytes);
        }
    }

    pub(crate) fn u8(&mut self, value: u8) {
        self.raw(&[value]);
    }

    pub(crate) fn u16(&mut self, value: u16) {
        self.raw(&value.to_be_bytes());
    }

    pub(crate) fn u32(&mut self, value: u32) {
        self.raw(&value.to_be_bytes());
    }

    pub(crate) fn flag(&mut self, value: bool) {
        self.u8(value.into());
    }

    pub(crate) fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.u8(value as u8);
    }

    pub(crate) fn binary(&mut self, bytes: &[u8]) {
        let len = bytes.len().min(MAX_FIELD_BYTES);
        self.u16(len as u16);
        self.raw(&bytes[..len]);
    }

    pub(crate) fn string(&mut self, text: &str) {
        let text = &text[..text.floor_char_boundary(MAX_FIELD_BYTES)];
        self.binary(&text.as_bytes()[..text.find('\0').unwrap_or(text.len())]);
    }
}

fn varint_len(value: usize) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}
