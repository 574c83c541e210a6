//! The primitives from which frames and descriptors are built.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::{ErrorCode, MAX_BATCH};

/// Bytes that are not what the protocol says they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct DecodeError {
    place: &'static str,
    cause: &'static str,
}

impl DecodeError {
    pub(crate) const fn new(cause: &'static str) -> Self {
        Self { place: "", cause }
    }

    /// The code with which a broker refuses a message that has this fault.
    #[doc(hidden)]
    pub fn code(&self) -> ErrorCode {
        if *self == LONG_DESCRIPTOR { ErrorCode::TooLarge } else { ErrorCode::BadMessage }
    }

    /// Names the field being read, unless a field inside it is named already.
    pub(crate) const fn at(mut self, place: &'static str) -> Self {
        if self.place.is_empty() {
            self.place = place;
        }
        self
    }
}

pub(crate) type Decoded<T> = Result<T, DecodeError>;

pub(crate) const LONG_DESCRIPTOR: DecodeError = DecodeError::new("it is longer than 64 KiB").at("descriptor");
const CUT_SHORT: DecodeError = DecodeError::new("the bytes end before the field does");

pub(crate) fn put_varint(out: &mut impl BufMut, mut value: u64) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

pub(crate) fn put_blob(out: &mut impl BufMut, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.put_slice(bytes);
}

pub(crate) const fn varint_len(value: u64) -> usize {
    (64 - (value | 1).leading_zeros() as usize).div_ceil(7)
}

pub(crate) fn take_byte(input: &mut impl Buf) -> Decoded<u8> {
    input.try_get_u8().map_err(|_| CUT_SHORT)
}

#[inline]
pub(crate) fn take_varint(input: &mut impl Buf) -> Decoded<u64> {
    // Nearly every tag and length is one byte, and a descriptor is walked several times.
    match input.chunk().first() {
        Some(&byte) if byte < 0x80 => {
            input.advance(1);
            Ok(byte.into())
        }
        _ => take_long_varint(input),
    }
}

fn take_long_varint(input: &mut impl Buf) -> Decoded<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = take_byte(input)?;
        if shift == 63 && byte > 1 {
            break;
        }
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(DecodeError::new("the integer has more than 64 bits"))
}

/// Reads a length, and checks that so many bytes follow it.
#[inline]
fn take_len(input: &mut impl Buf) -> Decoded<usize> {
    let len = take_varint(input)?;
    usize::try_from(len).ok().filter(|&len| len <= input.remaining()).ok_or(CUT_SHORT)
}

#[inline]
pub(crate) fn take_blob<'a>(input: &mut &'a [u8]) -> Decoded<&'a [u8]> {
    let len = take_len(input)?;
    let (blob, rest) = input.split_at(len);
    *input = rest;
    Ok(blob)
}

pub(crate) fn as_text(bytes: &[u8]) -> Decoded<&str> {
    str::from_utf8(bytes).map_err(|_| DecodeError::new("the text is not UTF-8"))
}

/// Checks and passes over tagged fields that a later version may give a meaning.
pub(crate) fn skip_extensions(mut input: &[u8]) -> Decoded<()> {
    while !input.is_empty() {
        take_varint(&mut input).and_then(|_| take_blob(&mut input)).map_err(|e| e.at("extensions"))?;
    }
    Ok(())
}

/// A value that can be a field of a frame.
pub(crate) trait Wire: Sized {
    fn put(&self, out: &mut BytesMut);
    fn get(input: &mut Bytes) -> Decoded<Self>;
}

macro_rules! varints {
    ($($int:ty),*) => {$(
        impl Wire for $int {
            fn put(&self, out: &mut BytesMut) {
                put_varint(out, u64::from(*self));
            }

            fn get(input: &mut Bytes) -> Decoded<Self> {
                Self::try_from(take_varint(input)?).map_err(|_| DecodeError::new("the integer is too large"))
            }
        }
    )*};
}
varints!(u16, u32, u64);

impl Wire for bool {
    fn put(&self, out: &mut BytesMut) {
        out.put_u8(u8::from(*self));
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        match take_byte(input)? {
            0 => Ok(false),
            1 => Ok(true),
            _ => Err(DecodeError::new("a flag must be 0 or 1")),
        }
    }
}

impl Wire for Bytes {
    fn put(&self, out: &mut BytesMut) {
        put_blob(out, self);
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        let len = take_len(input)?;
        Ok(input.split_to(len))
    }
}

impl Wire for String {
    fn put(&self, out: &mut BytesMut) {
        put_blob(out, self.as_bytes());
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        as_text(&<Bytes as Wire>::get(input)?).map(str::to_owned)
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut BytesMut) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        bool::get(input)?.then(|| T::get(input)).transpose()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut BytesMut) {
        put_varint(out, self.len() as u64);
        self.iter().for_each(|item| item.put(out));
    }

    fn get(input: &mut Bytes) -> Decoded<Self> {
        // Every item takes a byte at least, so the count is checked as a length is.
        let count = take_len(input)?;
        if count > MAX_BATCH {
            return Err(DecodeError::new("a list holds at most 1024 items; split it over several frames"));
        }
        let mut items = Self::with_capacity(count);
        for _ in 0..count {
            items.push(T::get(input)?);
        }
        Ok(items)
    }
}

/// Declares structs whose wire form is their fields in order. Those after `local` never travel: a broker's listeners
/// and managers use them among themselves, and they have their defaults in all that is decoded.
macro_rules! wire_structs {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $kind:ty,)* }
        $(local { $($(#[$local_meta:meta])* pub $local:ident: $local_kind:ty,)* })?
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $kind,)*
            $($($(#[$local_meta])* #[doc(hidden)] pub $local: $local_kind,)*)?
        }

        impl $name {
            /// Takes the fields in their order on the wire.
            pub fn new($($field: $kind),*) -> Self {
                Self { $($field,)* $($($local: Default::default(),)*)? }
            }
        }

        impl $crate::wire::Wire for $name {
            fn put(&self, out: &mut bytes::BytesMut) {
                $($crate::wire::Wire::put(&self.$field, out);)*
            }

            fn get(input: &mut bytes::Bytes) -> $crate::wire::Decoded<Self> {
                Ok(Self {$(
                    $field: $crate::wire::Wire::get(input)
                        .map_err(|e| e.at(concat!(stringify!($name), ".", stringify!($field))))?,
                )* $($($local: Default::default(),)*)?})
            }
        }
    )*};
}
pub(crate) use wire_structs;
