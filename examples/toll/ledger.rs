//! Follows every passage from its lane to the centre, without relying on the broker's counters.

use std::collections::HashMap;

use serde::Serialize;

use crate::failure::Failure;
use crate::passage::Passage;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Sent,
    Refused,
    Charged,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Audit {
    pub(crate) lanes: u64,
    pub(crate) sent: u64,
    pub(crate) refused: u64,
    pub(crate) charged: u64,
    /// Neither refused nor charged.
    pub(crate) missing: u64,
    /// Delivered after it was charged or refused.
    pub(crate) doubled: u64,
    /// Given to a consumer that had already seen a later passage of the lane.
    pub(crate) out_of_order: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// By lane and number.
    fates: Vec<Vec<Fate>>,
    /// The highest number, by consumer and lane. Competing consumers share no order.
    latest: HashMap<(usize, usize), usize>,
    doubled: u64,
    out_of_order: u64,
}

impl Ledger {
    /// Enters the lane's next passage.
    pub(crate) fn issue(&mut self, lane: usize) -> Passage {
        if lane >= self.fates.len() {
            self.fates.resize(lane + 1, Vec::new());
        }
        let number = self.fates[lane].len();
        self.fates[lane].push(Fate::Sent);
        Passage { lane, number }
    }

    pub(crate) fn refuse(&mut self, passage: Passage) {
        self.fates[passage.lane][passage.number] = Fate::Refused;
    }

    pub(crate) fn charge(&mut self, consumer: usize, payload: &[u8]) -> Result<(), Failure> {
        let Passage { lane, number } = Passage::decode(payload).ok_or(Failure::Garbled)?;
        let fate = self.fates.get_mut(lane).and_then(|lane| lane.get_mut(number)).ok_or(Failure::Garbled)?;
        if *fate != Fate::Sent {
            self.doubled += 1;
            return Ok(());
        }
        *fate = Fate::Charged;
        let latest = self.latest.entry((consumer, lane)).or_default();
        self.out_of_order += u64::from(number < *latest);
        *latest = number.max(*latest);
        Ok(())
    }

    pub(crate) fn audit(&self) -> Audit {
        let count = |wanted| self.fates.iter().flatten().filter(|&&fate| fate == wanted).count() as u64;
        let [missing, refused, charged] = [Fate::Sent, Fate::Refused, Fate::Charged].map(count);
        Audit {
            lanes: self.fates.iter().filter(|lane| !lane.is_empty()).count() as u64,
            sent: missing + refused + charged,
            refused,
            charged,
            missing,
            doubled: self.doubled,
            out_of_order: self.out_of_order,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends three passages of one lane, and delivers these, each as (consumer, number).
    fn audit(deliveries: &[(usize, usize)]) -> (u64, u64, u64) {
        let mut ledger = Ledger::default();
        let sent = [7; 3].map(|lane| ledger.issue(lane));
        for &(consumer, number) in deliveries {
            ledger.charge(consumer, &sent[number].encode()).unwrap();
        }
        let audit = ledger.audit();
        (audit.missing, audit.doubled, audit.out_of_order)
    }

    #[test]
    fn each_fault_is_counted_as_itself() {
        assert_eq!(audit(&[(0, 0), (0, 1), (0, 2)]), (0, 0, 0));
        assert_eq!(audit(&[(0, 0), (0, 2)]), (1, 0, 0));
        assert_eq!(audit(&[(0, 0), (0, 1), (0, 2), (1, 1)]), (0, 1, 0));
        assert_eq!(audit(&[(0, 0), (0, 2), (0, 1)]), (0, 0, 1));
    }

    #[test]
    fn competing_consumers_may_overtake_each_other() {
        assert_eq!(audit(&[(1, 2), (0, 0), (0, 1)]), (0, 0, 0));
    }

    #[test]
    fn a_refused_passage_is_not_missing() {
        let mut ledger = Ledger::default();
        let passage = ledger.issue(0);
        ledger.refuse(passage);
        assert_eq!(ledger.audit(), Audit { lanes: 1, sent: 1, refused: 1, ..Audit::default() });
    }

    #[test]
    fn a_payload_that_no_lane_sent_fails_the_run() {
        let mut ledger = Ledger::default();
        let mut changed = ledger.issue(0).encode().to_vec();
        changed[100] ^= 1;
        for payload in [&changed[..], b"short", &Passage { lane: 0, number: 1 }.encode()] {
            assert!(matches!(ledger.charge(0, payload), Err(Failure::Garbled)));
        }
    }
}
