//! What the publisher did and was told, and so what must be true in the end.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use mq_log::Position;
use mq_log::disk::Directory;
use mq_protocol::{ErrorCode, Message, Priority, Receipt, json};

use super::receiver::Receiver;
use crate::spool::SpoolStatus;
use crate::spool::work::Notice;

pub(super) fn id_of(message: &Message) -> u64 {
    let id = u64::from_le_bytes(*message.payload.first_chunk().unwrap());
    assert!(message.payload[8..].iter().all(|byte| *byte == id as u8), "message {id} is torn");
    id
}

pub(super) fn is_poison(id: u64) -> bool {
    id % 61 == 60
}

#[derive(Default)]
pub(super) struct Model {
    next_id: u64,
    /// The offers that have no answer.
    pub(super) offered: VecDeque<u64>,
    /// Those that never got one, because of a crash.
    uncertain: u64,
    spooled: BTreeMap<Position, u64>,
    /// What must never arrive: it was refused, or said to be shed.
    gone: BTreeSet<u64>,
    said_stored: Vec<u64>,
    shed_on_arrival: u64,
    refused: u64,
    pub(super) disk_refusals: u64,
}

impl Model {
    pub(super) fn offer(&mut self, random: &mut Rng, may_expire: bool) -> Message {
        let id = self.next_id;
        self.next_id += 1;
        self.offered.push_back(id);
        let mut payload = id.to_le_bytes().to_vec();
        payload.resize(if random.u8(..40) == 0 { 1500 } else { random.usize(8..300) }, id as u8);
        let mut message = Message::new(payload).with_priority(Priority::new(random.u8(3..6)).unwrap());
        message.expiry = (may_expire && random.bool()).then(|| Duration::from_millis(random.u64(..5000)));
        message
    }

    pub(super) fn spooled(&self) -> u64 {
        self.spooled.len() as u64
    }

    pub(super) fn handle_crash(&mut self) {
        self.uncertain += self.offered.drain(..).len() as u64;
    }

    pub(super) fn handle_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Spooled(position) => {
                let earlier = self.spooled.insert(position, self.offered.pop_front().unwrap());
                assert_eq!(earlier, None, "position {position} is given twice");
            }
            Notice::Declined(answer) => {
                self.gone.insert(self.offered.pop_front().unwrap());
                self.shed_on_arrival += u64::from(answer.is_ok());
                self.refused += u64::from(answer.is_err());
                self.disk_refusals += u64::from(answer.is_err_and(|fault| fault.code == ErrorCode::DiskFull));
            }
            Notice::Left(position, Ok(Receipt::Shed)) => self.gone.extend(self.spooled.get(&position)),
            Notice::Left(position, Ok(_)) => self.said_stored.extend(self.spooled.get(&position)),
            Notice::Left(_, Err(_)) => {}
        }
    }

    /// The books must cover all that the publisher was told, and no more than it offered.
    pub(super) fn check_books(&self, status: &SpoolStatus) {
        let (told, unanswered) = (self.spooled() + self.shed_on_arrival, self.offered.len() as u64);
        let possible = told..=told + self.uncertain + unanswered;
        assert!(possible.contains(&status.accounts.accepted), "{possible:?} were accepted: {status:#?}");
        assert!(status.refused >= self.refused);
    }

    /// Checks a spool that has drained and closed.
    pub(super) fn check_end(&self, status: &SpoolStatus, receiver: &Receiver, disk: &dyn Directory) {
        self.check_books(status);
        let SpoolStatus { accounts, drops, .. } = status;
        assert_eq!((accounts.held, status.held_bytes, receiver.accounts), (0, 0, *accounts));
        assert_eq!(accounts.forwarded as usize, receiver.stored.len() - receiver.doubted.len());

        let (stored, diverted) = (BTreeSet::from_iter(receiver.stored.iter().copied()), diverted_ids(disk));
        assert!(self.said_stored.iter().all(|id| stored.contains(id)), "a receipt has lied");
        assert!(
            self.gone.is_disjoint(&stored) && self.gone.is_disjoint(&diverted),
            "a message has come back"
        );
        // A file may outlast a crash that its count did not, and the second attempt may fail.
        let most_diverted = accounts.diverted + drops.undeliverable + drops.damaged;
        assert!((accounts.diverted..=most_diverted).contains(&(diverted.len() as u64)), "{status:#?}");

        let missing =
            self.spooled.values().filter(|id| !stored.contains(id) && !diverted.contains(id)).count();
        assert!(
            missing as u64 + self.shed_on_arrival <= accounts.dropped,
            "{missing} are missing: {status:#?}"
        );
    }
}

fn diverted_ids(disk: &dyn Directory) -> BTreeSet<u64> {
    let mut ids = BTreeSet::new();
    for name in disk.list().unwrap().iter().filter(|name| name.ends_with(".jsonl")) {
        let file = disk.open(name).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(0, &mut bytes).unwrap();
        let lines = bytes.split_inclusive(|byte| *byte == b'\n');
        ids.extend(lines.map(|line| id_of(&json::read(line, &Message::default()).unwrap())));
    }
    ids
}
