//! Entry points for a fuzzer. They use no file.

use std::time::Duration;

use mq_log::Position;

use super::Header;
use super::recovery::describe;
use super::slots::{encode, parse, wrap};

/// Reads a spool's state file, first as it is, and then as the JSON in one whose checksum is right.
///
/// A state that is read must have a status, and be read the same when it is saved again.
pub fn spool_state(data: &[u8]) {
    for bytes in [data, &wrap(data, 1, Duration::ZERO)] {
        let Ok(Some(saved)) = parse(bytes) else { continue };
        let again = parse(&encode(&saved.checkpoint, 2, saved.wall)).unwrap().unwrap().checkpoint;
        assert_eq!(again.state, saved.checkpoint.state);
        assert_eq!(again.state.progress(), saved.checkpoint.state.progress());
        assert_eq!(again.status(Duration::MAX), saved.checkpoint.status(Duration::MAX));
    }
}

/// Reads the body of a record in a spool's log.
pub fn spool_record(data: &[u8]) {
    if let Some((header, message)) = Header::split(data) {
        assert_eq!([&header.encode(), message].concat(), data);
    }
    if let Some((_, held)) = describe(Position::ZERO, data) {
        assert!(held.extent.payload_bytes < held.extent.record_bytes);
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use mq_protocol::{Message, Weight};

    use super::*;
    use crate::spool::WhenFull;
    use crate::spool::state::{Checkpoint, Extent, Marks, Stamped};

    fn checkpoint(rng: &mut Rng) -> Checkpoint {
        let mut checkpoint = Checkpoint { logged: rng.u64(..1 << 50), ..Checkpoint::default() };
        checkpoint.marks =
            (0..rng.u8(..4)).map(|_| Marks { taken: rng.u64(..), ..Marks::default() }).collect();
        let state = &mut checkpoint.state;
        (state.books.held, state.books.drops.random) = (rng.u64(..1 << 50), rng.u64(..1 << 50));
        (state.cursor.epoch, state.cursor.confirmed) = (rng.u64(..), rng.u64(..1 << 50));
        state.origin = (0..rng.u8(..20)).map(|_| rng.char(..)).collect();
        state.terms.when_full = rng.choice(WhenFull::ALL).unwrap();
        for _ in 0..rng.u8(..4) {
            let extent = Extent { position: rng.u64(..).into(), record_bytes: rng.u32(..), payload_bytes: 0 };
            state.stamped.push_back(Stamped { extent, weight: Weight::new(1.0 / rng.f64()) });
        }
        checkpoint
    }

    #[test]
    fn a_state_comes_back_equal_and_an_edited_one_never_panics() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..1000 {
            let checkpoint = checkpoint(&mut rng);
            let read = parse(&encode(&checkpoint, 1, Duration::ZERO)).unwrap().unwrap().checkpoint;
            assert_eq!((&read.state, read.logged), (&checkpoint.state, checkpoint.logged));

            let mut json = serde_json::to_string(&checkpoint).unwrap();
            let (zero, _) = rng.choice(json.match_indices(":0").collect::<Vec<_>>()).unwrap();
            json.replace_range(zero + 1..zero + 2, &u64::MAX.to_string());
            let mut json = json.into_bytes();
            spool_state(&json);
            let at = rng.usize(..json.len());
            json[at] = rng.u8(..);
            spool_state(&json);
        }
    }

    #[test]
    fn a_record_comes_back_equal_and_a_mutated_one_never_panics() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..5000 {
            let (rank, payload_bytes) = (rng.u8(..), rng.u32(..50));
            let header = Header::new(rank, rng.bool().then(|| Duration::from_millis(rng.u64(..))));
            let message = Message::new(vec![7; payload_bytes as usize]).with_attribute("lane", rng.u32(..));
            let mut body = [&header.encode(), &message.encode().unwrap()[..]].concat();
            let (found, held) = describe(Position::ZERO, &body).unwrap();
            assert_eq!(
                (found, held.expires_ms, held.extent.payload_bytes),
                (rank, header.expires_ms, payload_bytes)
            );

            let at = rng.usize(..body.len());
            body[at] = rng.u8(..);
            spool_record(&body);
            spool_record(&body[..at]);
        }
    }
}
