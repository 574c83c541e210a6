//! Sessions: consumers' subscriptions and messages, which outlive connections and leave RAM when idle.
//!
//! A session in RAM is a [`Session`] and a queue like any other. One that is not costs no RAM, unless a consumer
//! is attached: then its tags and credit stay. Whatever is asked of a session becomes an errand, which waits
//! while the session is loaded, and is run in its queue's turn.
//!
//! ```text
//!                 a consumer's use                 unused for the window, or crowded out
//! inactive ---------------------------> ready -------------------------------------------> inactive
//!          \--> dossier (a message is filed) -------------------------------> saved --/
//!           \--> guest (a drop or an expiry is booked; no backlog is read) --> saved -/
//! ```

mod changes;
mod crowding;
mod directory;
mod dossier;
mod errands;
mod loading;
mod report;
mod requests;
mod residence;
mod review;
mod saving;
mod search;
mod session;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use self::crowding::Crowding;
pub(super) use self::crowding::Urge;
pub(crate) use self::directory::{Directory, Interest};
pub(super) use self::errands::Errand;
use self::loading::Loads;
use self::residence::SessionRoster;
use self::review::Review;
use self::session::Session;
use super::Manager;
use super::commons::Account;
use super::io::{DiskFault, Peer, SessionNews};
use super::queue::{Dormant, Failure};
use crate::config::{QueueSettings, SessionSettings};
use crate::format::{Manner, SessionTotals, Terms};
use crate::time::Time;

const READ_RETRY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Sessions {
    /// Those in RAM, by their queues' slots.
    pub(super) residents: BTreeMap<usize, Box<Session>>,
    /// The named ones among them, and the dossiers. A temporary session never leaves RAM.
    roster: SessionRoster,
    pub(super) directory: Directory,
    /// Every handle that is a session's, or is about to be.
    pub(super) peers: BTreeMap<Peer, Arc<str>>,
    /// The consumers whose sessions are on disk.
    dormant: HashMap<Arc<str>, (Peer, Dormant)>,
    /// Those of the named sessions, each as it was last saved, and of the temporary ones that have ended.
    totals: SessionTotals,
    /// What its `posted` was at the last checkpoint.
    posted_saved: u64,
    /// The latest settings of their queues, by the terms and by whether the session is temporary.
    shared_settings: VecDeque<((Terms, bool), Arc<QueueSettings>)>,
    temporaries: u64,
    /// What their subscriptions take.
    temporary_bytes: u64,
    /// What the errands that wait take.
    errand_bytes: u64,
    disk: Account,
    loads: Loads,
    crowding: Crowding,
    review: Review,
    /// Nothing is asked of the store before this, after a read has failed.
    read_after: Time,
    started: Time,
}

impl Sessions {
    pub(super) fn new(settings: &SessionSettings) -> Self {
        Self {
            residents: BTreeMap::new(),
            roster: SessionRoster::new(settings.policy()),
            directory: Directory::new(settings),
            peers: BTreeMap::new(),
            dormant: HashMap::new(),
            totals: SessionTotals::default(),
            posted_saved: 0,
            shared_settings: VecDeque::new(),
            temporaries: 0,
            temporary_bytes: 0,
            errand_bytes: 0,
            disk: Account::default(),
            loads: Loads::default(),
            crowding: Crowding::default(),
            review: Review::default(),
            read_after: Time::default(),
            started: Time::default(),
        }
    }

    /// What they count for against the manager's cap on handles. A busy session takes twice a consumer's RAM.
    pub(super) fn handles(&self) -> u64 {
        self.peers.len() as u64 + (self.peers.len() as u64).max(self.temporaries)
    }

    /// Counts the sessions that a record names, and gives the total.
    pub(super) fn count_posted(&mut self, sessions: usize) -> u64 {
        self.totals.posted += sessions as u64;
        self.totals.posted
    }

    /// Learns what that total once was, and counts the messages that recovery did not find as lost.
    pub(super) fn recover_posted(&mut self, total: u64) -> u64 {
        let SessionTotals { posted, counters, .. } = &mut self.totals;
        let missing = total.saturating_sub(std::mem::replace(posted, total));
        (counters.accepted, counters.lost) = (counters.accepted + missing, counters.lost + missing);
        missing
    }

    /// What becomes of the unsettled deliveries of the queue in this slot, when their consumer leaves in this way.
    pub(super) fn failure_of(&self, slot: usize, failure: Failure) -> Failure {
        match self.residents.get(&slot).map(|session| session.terms.manner) {
            Some(Manner::Ordered) => Failure::Suspended,
            _ => failure,
        }
    }

    pub(super) fn errand_bytes(&self) -> u64 {
        self.errand_bytes
    }
}

impl Manager {
    /// Evicts what is due, and asks the store for what is wanted.
    pub(super) fn advance_sessions(&mut self) {
        self.evict_sessions();
        if self.sessions.read_after <= self.commons.now && self.stopping.is_none() {
            self.advance_review();
            self.load_sessions();
            self.sessions.directory.read(&mut self.commons);
        }
    }

    pub(super) fn sessions_read(&mut self, news: SessionNews) {
        let result = match news {
            SessionNews::Sessions { keys, found } => self.sessions_loaded(keys, found),
            SessionNews::Routes(pages) => self.sessions.directory.found(pages, self.commons.now),
            SessionNews::Due(due) => self.found_due(due),
            SessionNews::Listing { range, found } => return self.listed(&range, found),
        };
        match result {
            Ok(()) => {}
            Err(DiskFault::Damaged(why) | DiskFault::Fatal(why)) => self.fail(&why),
            Err(fault) => {
                tracing::warn!("cannot read sessions: {fault}; trying again shortly");
                self.sessions.read_after = self.commons.now + READ_RETRY;
            }
        }
    }

    /// The times at which there may be more to do.
    pub(super) fn session_deadlines(&self) -> [Option<Time>; 3] {
        let sessions = &self.sessions;
        [Some(sessions.read_after), sessions.review.wake_at(), sessions.crowding.wake_at()]
    }
}
