//! What a manager remembers of a stream, so that a resend gets its original answer.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};

use mq_protocol::{ErrorCode, Outcome};
use serde::{Deserialize, Serialize};

use super::{Extensions, Ledger, digest};
use crate::time::Time;

/// A stream, and how far it has come.
pub(crate) type StreamMark<'a> = (Cow<'a, StreamKey>, Cow<'a, StreamPosition>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct StreamKey {
    /// Empty for a client that did not sign in.
    pub(crate) user: String,
    /// A digest of the origin, epoch and destination. It goes into the log with every frame, so it is short.
    digest: [u8; 16],
}

impl StreamKey {
    pub(crate) fn new(user: &str, origin: &str, epoch: u64, destination: &str) -> Self {
        Self { user: user.to_owned(), digest: digest(&(origin, epoch, destination)) }
    }

    /// A forwarder has one position for all its epochs, whatever it calls itself. No other origin is empty.
    pub(crate) fn of_forwarder(user: &str, forwarder: u64, destination: &str) -> Self {
        Self::new(user, "", forwarder, destination)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StreamPosition {
    /// The first message that is not yet decided.
    next: u64,
    /// Those that lead up to `next`, and that the sender has not confirmed.
    outcomes: Outcomes,
    pub(crate) touched: Time,
    /// A forwarder has one.
    pub(crate) ledger: Option<Box<Ledger>>,
    /// If its resends are told by tokens, those that are in use. It then keeps no outcomes.
    pub(crate) tokens: Option<BTreeSet<u16>>,
    extensions: Extensions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "VecDeque<(u32, u16)>")]
struct Outcomes {
    /// Each as a count, and the outcome's number.
    runs: VecDeque<(u32, u16)>,
    /// The sum of those counts.
    #[serde(skip)]
    count: u64,
}

impl From<VecDeque<(u32, u16)>> for Outcomes {
    fn from(runs: VecDeque<(u32, u16)>) -> Self {
        Self { count: runs.iter().map(|&(count, _)| u64::from(count)).sum(), runs }
    }
}

impl StreamPosition {
    /// The most that one run takes when encoded.
    pub(crate) const RUN_BYTES: usize = 8;

    pub(crate) fn next(&self) -> u64 {
        self.next
    }

    /// A token counts as one.
    pub(crate) fn runs(&self) -> usize {
        self.outcomes.runs.len() + self.tokens.as_ref().map_or(0, BTreeSet::len)
    }

    /// Decides the next messages. Past `max_runs`, the oldest outcomes are forgotten.
    pub(crate) fn decide(&mut self, count: u32, outcome: Outcome, max_runs: usize) {
        self.ledger.iter_mut().for_each(|ledger| ledger.count(count.into(), outcome));
        self.next = self.next.saturating_add(count.into());
        self.outcomes.count += u64::from(count);
        match self.outcomes.runs.back_mut() {
            Some((run, number)) if *number == outcome.number() && run.checked_add(count).is_some() => {
                *run += count
            }
            _ => self.outcomes.runs.push_back((count, outcome.number())),
        }
        let excess =
            self.outcomes.runs.len().saturating_sub(if self.tokens.is_some() { 0 } else { max_runs });
        let forgotten = (0..excess).map_while(|_| self.outcomes.runs.pop_front());
        self.outcomes.count -= forgotten.map(|(run, _)| u64::from(run)).sum::<u64>();
    }

    /// Goes on to this number. Those in between went elsewhere, and nobody will ask here what became of them.
    pub(crate) fn pass_over(&mut self, next: u64, max_runs: usize) {
        let count = u32::try_from(next.saturating_sub(self.next));
        match (count, self.outcomes.runs.back().and_then(|&(_, last)| Outcome::from_number(last))) {
            (Ok(0), _) => {}
            (Ok(count), Some(last)) => {
                let ledger = self.ledger.take();
                self.decide(count, last, max_runs);
                self.ledger = ledger;
            }
            _ => self.restart(next),
        }
    }

    /// Forgets the outcomes below a number. The sender will never send those messages again.
    pub(crate) fn confirm(&mut self, confirmed: u64) {
        let keep = self.next.saturating_sub(confirmed);
        while let Some((run, _)) = self.outcomes.runs.front_mut().filter(|_| self.outcomes.count > keep) {
            let forgotten = (self.outcomes.count - keep).min((*run).into());
            self.outcomes.count -= forgotten;
            *run -= forgotten as u32;
            self.outcomes.runs.pop_front_if(|(run, _)| *run == 0);
        }
        self.next = self.next.max(confirmed);
    }

    /// Goes on from this number, even if it is an earlier one, and forgets all outcomes.
    pub(crate) fn restart(&mut self, next: u64) {
        (self.next, self.outcomes) = (next, Outcomes::default());
    }

    /// The outcome of a decided message, and how many from there on share it.
    pub(crate) fn outcome_of(&self, number: u64) -> (u64, Outcome) {
        const UNKNOWN: Outcome = Outcome::Refused(ErrorCode::Unknown);
        let mut end = self.next.saturating_sub(self.outcomes.count);
        if number < end {
            return (end - number, UNKNOWN);
        }
        for &(run, outcome) in &self.outcomes.runs {
            end += u64::from(run);
            if number < end {
                return (end - number, Outcome::from_number(outcome).unwrap_or(UNKNOWN));
            }
        }
        (1, UNKNOWN)
    }
}
