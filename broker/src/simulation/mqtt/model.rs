//! What the MQTT clients have been promised, from what they did and were told.

use fastrand::Rng;
use mq_mqtt::{Publish, Qos};

use crate::simulation::tally::Tally;

/// Each one's QoS, and whether its messages are retained.
const MANNERS: [(Qos, bool); 4] = [
    (Qos::ExactlyOnce, false),
    (Qos::ExactlyOnce, true),
    (Qos::AtLeastOnce, false),
    (Qos::AtLeastOnce, true),
];
pub(super) const PUBLISHERS: usize = MANNERS.len();
const VISITOR: usize = PUBLISHERS;
/// A publisher's messages are numbered from 1, and take so many topics in turn.
const TOPICS: usize = 3;

#[derive(Debug, Default)]
pub(super) struct Model {
    pub(super) tally: Tally,
    pub(super) is_calm: bool,
    created: [u64; PUBLISHERS],
    answered: [u64; PUBLISHERS],
    /// For each lasting session, the last of each publisher's messages that it has had; and once it has subscribed,
    /// the last that it may miss.
    latest: [[u64; PUBLISHERS]; PUBLISHERS],
    excused: [Option<[u64; PUBLISHERS]>; PUBLISHERS],
    /// What had been answered when the visitor first subscribed on its connection, and when it last did.
    asked: Option<([u64; PUBLISHERS], [u64; PUBLISHERS])>,
    /// The latest that it has seen of each topic, and the latest copy.
    seen: [[(u64, u64); TOPICS]; PUBLISHERS],
}

impl Model {
    pub(super) fn create(&mut self, publisher: usize, random: &mut Rng) -> Publish {
        self.created[publisher] += 1;
        let (number, (qos, retain)) = (self.created[publisher], MANNERS[publisher]);
        let topic = format!("t/{publisher}/{}", number as usize % TOPICS).into();
        let payload = number.to_le_bytes().repeat(random.usize(1..60)).into();
        Publish { qos, retain, topic, payload, ..Publish::default() }
    }

    pub(super) fn answered(&mut self, publisher: usize, publish: &Publish) {
        self.answered[publisher] = self.answered[publisher].max(number_of(publish));
    }

    pub(super) fn connected(&mut self, place: usize) {
        if place == VISITOR {
            (self.asked, self.seen) = Default::default();
        }
    }

    pub(super) fn subscribing(&mut self, place: usize) {
        if place == VISITOR {
            self.asked = Some((self.asked.map_or(self.answered, |(first, _)| first), self.answered));
        }
    }

    pub(super) fn subscribed(&mut self, place: usize) {
        self.excused.get_mut(place).map(|excused| excused.get_or_insert(self.created));
    }

    /// Whether this is the visitor, which has yet to ask for what is retained in the end.
    pub(super) fn is_last_look_due(&self, place: usize) -> bool {
        let is_final = self.is_calm && self.answered == self.created;
        place == VISITOR && is_final && self.asked.is_none_or(|(_, last)| last != self.created)
    }

    pub(super) fn arrived(&mut self, place: usize, publish: &Publish) {
        let (publisher, number) = (usize::from(publish.topic.as_bytes()[2] - b'0'), number_of(publish));
        assert_eq!(publish.qos, MANNERS[publisher].0);
        self.tally.note(if publish.retain { "retained copies" } else { "MQTT deliveries" });
        match place {
            VISITOR => self.visited(publisher, number, publish),
            _ if publish.retain => {}
            _ => {
                let (latest, what) =
                    (self.latest[place][publisher], format!("{number} of {publisher} at {place}"));
                assert!(number > latest || publish.qos == Qos::AtLeastOnce, "{what} is doubled");
                let excused = self.excused[place].map_or(u64::MAX, |excused| excused[publisher]);
                assert!(
                    number - 1 <= latest.max(excused),
                    "those after {latest} are lost on their way to {what}"
                );
                self.latest[place][publisher] = latest.max(number);
            }
        }
    }

    fn visited(&mut self, publisher: usize, number: u64, publish: &Publish) {
        let (newest, copy) = &mut self.seen[publisher][number as usize % TOPICS];
        // A resend at QoS 1 is a new message, and may put an older number back for a while.
        assert!(
            number >= *newest || publish.qos == Qos::AtLeastOnce,
            "{number} of {publisher} comes after {newest}"
        );
        *newest = number;
        if publish.retain {
            let owed = self.asked.unwrap().0[publisher];
            assert!(
                MANNERS[publisher].1 && number + TOPICS as u64 > owed,
                "{number} is retained in place of {owed}"
            );
            *copy = number;
        }
    }

    /// Whether this is not the visitor, or that has had a copy of every topic's last message.
    pub(super) fn has_retained(&self, place: usize) -> bool {
        let has_all = |publisher: usize| {
            let mut last = (1..=self.created[publisher]).rev().take(TOPICS);
            last.all(|number| self.seen[publisher][number as usize % TOPICS].1 == number)
        };
        place != VISITOR || (0..PUBLISHERS).filter(|&publisher| MANNERS[publisher].1).all(has_all)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.latest.iter().zip(self.excused).all(|(latest, excused)| {
            excused.is_some_and(|excused| {
                (0..PUBLISHERS).all(|own| latest[own].max(excused[own]) == self.created[own])
            })
        })
    }
}

fn number_of(publish: &Publish) -> u64 {
    let (words, _) = publish.payload.as_chunks();
    assert!(words.iter().all(|word| word == &words[0]), "a payload is damaged");
    u64::from_le_bytes(words[0])
}
