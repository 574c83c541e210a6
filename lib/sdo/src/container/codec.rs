//! An object as a store keeps it. Numbers are little-endian.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | the format of this layout |
//! | 4 | the application's version |
//! | 8 | the last use, in microseconds since 1970, or 0 |
//! | any | the object, in MessagePack with named fields |
//! | 4 | CRC-32 of the key and all the above |

use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{HookError, depth};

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

    pub(super) fn unseal(key: &str, bytes: &'a [u8]) -> Result<Self, &'static str> {
        const SHORT: &str = "it is cut short";
        let (sealed, sum) = bytes.split_last_chunk().ok_or(SHORT)?;
        if checksum(key, sealed) != *sum {
            return Err("its checksum is wrong");
        }
        let Some((&FORMAT, rest)) = sealed.split_first() else {
            return Err("a later release of mq-sdo wrote it");
        };
        let (version, rest) = rest.split_first_chunk().ok_or(SHORT)?;
        let (micros, body) = rest.split_first_chunk().ok_or(SHORT)?;
        depth::check(body)?;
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
fn checksum(key: &str, bytes: &[u8]) -> [u8; 4] {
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
