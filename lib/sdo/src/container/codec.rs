//! An object as a store keeps it. Numbers are little-endian.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | the format of this layout |
//! | 4 | the application's version |
//! | 8 | the last use, in microseconds since 1970, or 0 |
//! | any | the object, in MessagePack with named fields |
//! | 4 | CRC-32 of the key and all the above |
//!
//! A later format must keep the first field and the last, and may change what is between.

use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, HookError, depth};

const FORMAT: u8 = 1;

/// An object as it was saved, for a hook that upgrades it.
#[derive(Clone, Copy, Debug)]
pub struct Saved<'a> {
    version: u32,
    pub(super) last_used: Option<Duration>,
    body: &'a [u8],
}

impl<'a> Saved<'a> {
    /// The version that it was saved with.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Reads it as the type that it had then.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, HookError> {
        Ok(T::deserialize(&mut rmp_serde::Deserializer::from_read_ref(self.body).with_human_readable())?)
    }

    pub(super) fn unseal(key: &str, bytes: &'a [u8]) -> Result<Self, Error> {
        let undecodable = |cause: &str| Error::Undecodable { key: key.to_owned(), cause: cause.to_owned() };
        let short = || undecodable("it is cut short");
        let (sealed, sum) = bytes.split_last_chunk().ok_or_else(short)?;
        if checksum(key, sealed) != *sum {
            return Err(undecodable("its checksum is wrong"));
        }
        let (&format, rest) = sealed.split_first().ok_or_else(short)?;
        if format != FORMAT {
            return Err(Error::LaterFormat { key: key.to_owned(), format: format.into() });
        }
        let (version, rest) = rest.split_first_chunk().ok_or_else(short)?;
        let (micros, body) = rest.split_first_chunk().ok_or_else(short)?;
        depth::check(body).map_err(undecodable)?;
        let last_used =
            Some(Duration::from_micros(u64::from_le_bytes(*micros))).filter(|time| !time.is_zero());
        Ok(Self { version: u32::from_le_bytes(*version), last_used, body })
    }
}

pub(super) fn seal(
    key: &str,
    version: u32,
    last_used: Option<Duration>,
    value: &impl Serialize,
) -> Result<Vec<u8>, HookError> {
    let mut bytes = vec![FORMAT];
    bytes.extend(version.to_le_bytes());
    bytes.extend(last_used.map_or(0, |time| time.as_micros() as u64).to_le_bytes());
    let start = bytes.len();
    encode(value, &mut bytes)?;
    depth::check(&bytes[start..])?;
    bytes.extend(checksum(key, &bytes));
    Ok(bytes)
}

/// As much as could be encoded, if not all.
pub(super) fn encoded_bytes(value: &impl Serialize) -> u64 {
    let mut counter = Counter(0);
    drop(encode(value, &mut counter));
    counter.0
}

/// serde reads what is inside an untagged or flattened value as human-readable, so it must be written that way.
fn encode(value: &impl Serialize, out: impl Write) -> Result<(), rmp_serde::encode::Error> {
    value.serialize(&mut rmp_serde::Serializer::new(out).with_struct_map().with_human_readable())
}

/// It covers the key, so that one object is never taken for another.
pub(super) fn checksum(key: &str, bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key.as_bytes());
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

struct Counter(u64);

impl Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
