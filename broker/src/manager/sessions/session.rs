//! One session, apart from its messages.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use mq_log::Position;
use mq_protocol::Descriptor;
use mq_protocol::frame::{self, BrokerFrame};
use mq_routing::{Filing, Key, Route, Selector};

use super::Errand;
use crate::format::{Counters, Fate, SavedSession, SavedSubscription, Terms};
use crate::manager::io::{DiskFault, Peer};
use crate::time::Time;

/// A subscription's own RAM, and that of each place where it is filed until the next checkpoint.
const SUBSCRIPTION_BYTES: usize = 64;
const FILING_BYTES: usize = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Life {
    /// There is no session of this name. That is kept in RAM as a session is, until the store knows it too.
    Absent,
    Alive,
    /// Its messages are meeting this fate.
    Ending(Fate),
}

#[derive(Debug)]
pub(super) struct Subscription {
    pub(super) route: Route,
    /// The sequence number of the first message that it may have.
    pub(super) since: u64,
    pub(super) options: u64,
    pub(super) filings: Vec<Filing>,
}

impl Subscription {
    pub(super) fn filter(&self) -> &str {
        self.route.filter().as_str()
    }

    pub(super) fn selector(&self) -> &str {
        self.route.selector().map_or("", Selector::as_str)
    }

    pub(super) fn bytes(&self) -> u64 {
        (SUBSCRIPTION_BYTES + size_of::<Self>() + self.route.heap_bytes() + self.filings.len() * FILING_BYTES)
            as u64
    }

    pub(super) fn stated(&self) -> frame::Subscription {
        let mut stated = frame::Subscription::new(self.filter().to_owned(), self.selector().to_owned());
        stated.options = self.options;
        stated
    }

    pub(super) fn saved(&self) -> SavedSubscription {
        SavedSubscription {
            filter: self.filter().to_owned(),
            selector: self.selector().to_owned(),
            since: self.since,
            options: self.options,
            filings: self.filings.clone(),
            extensions: Vec::new(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Session {
    pub(super) life: Life,
    pub(super) subscriptions: Vec<Subscription>,
    pub(super) subscription_bytes: u64,
    pub(super) terms: Terms,
    pub(super) birth: u64,
    pub(super) owner: Option<Arc<str>>,
    /// How long it lasts with no consumer, by its terms and the manager's.
    pub(super) expiry: Option<Duration>,
    /// It has been offered every message below this sequence number that it wants.
    pub(super) position: u64,
    /// The retained messages that were copied for it are all below this one.
    pub(crate) copies_end: u64,
    pub(super) left: Option<Time>,
    /// When the store has it down for a review.
    pub(super) review: Time,
    /// Its part of the manager's totals.
    pub(super) counted: Counters,
    /// Its consumer, or one of those that share it.
    pub(super) peer: Option<Peer>,
    pub(super) errands: VecDeque<Errand>,
    /// Its existence, terms and subscriptions are durable once the log is synced this far.
    pub(super) gate: Position,
    /// An answer that waits for that, and holds up the errands behind it. With `SessionOpened` comes the credit.
    pub(super) answer: Option<Box<(BrokerFrame, Option<u32>)>>,
}

impl Session {
    pub(super) fn absent() -> Self {
        Self {
            life: Life::Absent,
            subscriptions: Vec::new(),
            subscription_bytes: 0,
            copies_end: 0,
            terms: Terms::default(),
            birth: 0,
            owner: None,
            expiry: None,
            position: 0,
            left: None,
            review: Time::NEVER,
            counted: Counters::default(),
            peer: None,
            errands: VecDeque::new(),
            gate: Position::ZERO,
            answer: None,
        }
    }

    pub(super) fn restore(saved: &SavedSession) -> Result<Self, DiskFault> {
        let subscription = |saved: &SavedSubscription| {
            let route = Route::parse(&saved.filter, &saved.selector)
                .map_err(|error| DiskFault::Fatal(format!("a saved subscription cannot be read: {error}")))?;
            Ok(Subscription {
                route,
                since: saved.since,
                options: saved.options,
                filings: saved.filings.clone(),
            })
        };
        let subscriptions: Vec<_> =
            saved.subscriptions.iter().map(subscription).collect::<Result<_, DiskFault>>()?;
        Ok(Self {
            life: saved.ending.map_or(Life::Alive, Life::Ending),
            subscription_bytes: subscriptions.iter().map(Subscription::bytes).sum(),
            subscriptions,
            terms: saved.terms,
            birth: saved.birth,
            owner: saved.owner.clone(),
            position: saved.position,
            left: saved.left,
            review: saved.review,
            ..Self::absent()
        })
    }

    /// The sequence number from which on it is to have messages like this, if it is, given its own key.
    pub(crate) fn wants_from(&self, key: &str, descriptor: &Descriptor<'_>) -> Option<u64> {
        match descriptor.addressee() {
            Some(addressee) => (addressee == key && self.life == Life::Alive).then_some(self.birth),
            None => self
                .subscriptions
                .iter()
                .filter(|own| own.route.matches(descriptor))
                .map(|own| own.since)
                .min(),
        }
    }

    /// Where its routes are filed.
    pub(crate) fn filings(&self) -> impl Iterator<Item = Key> {
        self.subscriptions.iter().flat_map(|own| &own.filings).map(|filing| filing.key)
    }

    pub(crate) fn was_offered(&self, sequence: u64) -> bool {
        sequence < self.position
    }

    /// When it expires unless a consumer comes.
    pub(super) fn deadline(&self) -> Option<Time> {
        self.left.zip(self.expiry).map(|(left, expiry)| left + expiry).filter(|_| self.life == Life::Alive)
    }

    pub(super) fn subscription(&self, filter: &str) -> Option<&Subscription> {
        self.subscriptions.iter().find(|own| own.filter() == filter)
    }
}
