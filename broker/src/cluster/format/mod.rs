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

#[cfg(test)]
mod tests {
    use mq_protocol::frame::{Envelope, Ticket};
    use mq_protocol::{Message, Outcome, Receipt, Summary, Weight};

    use super::*;
    use crate::format::{DropCount, Reason};
    use crate::time::Time;

    /// What version 1 wrote. Every later release must read these.
    const BUNDLE: &str = "01046c616e6504050601060400000000070109808080fc070300040070617373616765";
    const REGISTER: &str = "01020105706c6174650100040100010100010103faeaa4ae0f0201020e010f0f100108090101000000000a0b\
        0c00005841000312000000000102021113150001010814140000000115160000";

    fn bytes_of(hex: &str) -> Vec<u8> {
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
    }

    fn bundle() -> Bundle {
        let message = Message::new("passage").encode().unwrap();
        let summary = Summary::of(&message).unwrap();
        let packed =
            Packed { envelope: Envelope::new(message).with_weight(Weight::new(2.0)), summary, band: 3 };
        let mut mark = Mark { key: "lane".into(), turn: 4, author: 5, ..Mark::default() };
        mark.position.decide(6, Outcome::Accepted(Receipt::Replicated), 8);
        Bundle::pack(mark, Time(7), vec![packed])
    }

    fn register() -> Register {
        let mut register = Register::new(Layout { partitions: 2, key: Some("plate".into()) });
        (1..4).for_each(|number| register.count(bundle().arrival(number)));
        let claims = register.claim(1, 1, 1, Time(0));
        register.seats.insert(
            8,
            Seat { beat: 9, claims, grant: 10, out: 11, consumers: 12, offered: 13.5, ..Seat::default() },
        );
        register.take_back([Claim::of_one(Place { bundle: 2, index: 14 }, 15, Time(16))]);
        register.tally.drops.add(DropCount { reason: Reason::Full, band: 2, count: 17 });
        (register.tally.acked, register.tally.refused, register.is_paused) = (18, 19, true);
        register.bookmark.take_over(8, 20);
        register.bookmark.set_ticket(Some(Ticket::new(21, 22)));
        register
    }

    #[test]
    fn the_records_of_version_1_are_read_whole() {
        let (read, written) = (Bundle::unpack(bytes_of(BUNDLE).into()).unwrap(), bundle());
        assert_eq!((&read.mark, read.accepted), (&written.mark, written.accepted));
        assert_eq!(format!("{:?}", read.messages), format!("{:?}", written.messages));
        assert_eq!(
            format!("{:?}", decode::<Register>(&bytes_of(REGISTER)).unwrap()),
            format!("{:?}", register())
        );
    }

    #[test]
    fn a_later_version_is_told_from_damage() {
        assert_eq!(decode::<Register>(&[VERSION + 1, 0]).err(), Some(Unreadable::Later(VERSION + 1)));
        assert_eq!(decode::<Register>(b"hello").err(), Some(Unreadable::Damaged));
    }
}
