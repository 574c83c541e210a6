//! What brokers keep in the cluster. Each record is a version byte and then postcard, by the rules of [`crate::format`].

mod bookmark;
mod bundle;
mod ranges;
mod register;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::bookmark::Bookmark;
pub(crate) use self::bundle::{Bundle, Mark, Packed};
pub(crate) use self::ranges::Ranges;
pub(crate) use self::register::{Arrival, Claim, Layout, Place, Register, Seat, SeatId, Tally};
use crate::format::encode_into;

const VERSION: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("a later release has written format {0} there; upgrade this broker")]
    Later(u8),
    #[error("a record there is damaged, or is not WeirMQ's")]
    Damaged,
}

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    begin(value, 0).into()
}

pub(crate) fn decode<T: DeserializeOwned>(record: &[u8]) -> Result<T, Unreadable> {
    split(record).map(|(value, _)| value)
}

/// A record that begins with this value, and has room for so much more.
fn begin(value: &impl Serialize, more_bytes: usize) -> Vec<u8> {
    let mut record = vec![VERSION];
    encode_into(value, &mut record);
    record.reserve_exact(more_bytes);
    record
}

fn split<T: DeserializeOwned>(record: &[u8]) -> Result<(T, &[u8]), Unreadable> {
    match record {
        [VERSION, rest @ ..] => postcard::take_from_bytes(rest).map_err(|_| Unreadable::Damaged),
        // Text that someone has published there by hand begins with a higher byte.
        [later @ 2..32, ..] => Err(Unreadable::Later(*later)),
        _ => Err(Unreadable::Damaged),
    }
}
