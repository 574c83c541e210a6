//! A spool's logic. Offers, frames, finished work and the time go in; work, frames and notices come out.
//!
//! # Invariants
//!
//! 1. Neither a publisher nor the broker is told anything that is not in a synced checkpoint.
//! 2. A checkpoint never holds a ticket without the answers that came with it.
//! 3. A stamped message leaves only by the broker's answer.
//! 4. Space is given back only when a synced checkpoint says that its messages are gone.

mod backlog;
mod intake;
mod outflow;
mod space;
mod uplink;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use mq_log::Appender;
use mq_protocol::frame::{BrokerFrame, ClientFrame};
use mq_protocol::{ErrorCode, Fault};
use mq_sizing::units::format_duration;

pub(super) use self::backlog::{Backlog, Held};
pub(super) use self::intake::Offer;
use self::space::Space;
use self::uplink::Uplink;
use super::state::{Checkpoint, State};
use super::store::Recovered;
use super::work::{Commit, Done, Notice, Work};
use super::{LinkState, SpoolStatus};
use crate::Error;
use crate::state::{Break, Link};

/// How often a full disk is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How long a spool that is closing waits for the answers to what is in flight.
const PARTING_TIME: Duration = Duration::from_secs(2);

/// The settings that last for one run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    /// The most messages in flight.
    pub(super) window: u64,
    pub(super) wait_timeout: Duration,
    pub(super) stall_after: Duration,
}

enum Life {
    Running,
    /// It takes no more offers, and decides on those that it has.
    Closing,
    /// It stamps no more, and waits for the broker until this time.
    Leaving(Duration),
    Ended(Option<Error>),
}

enum Disk {
    Idle,
    Busy,
    /// The commit is to be tried again at this time.
    Full(Commit, Duration),
}

pub(super) struct Engine {
    state: State,
    synced: Arc<Checkpoint>,
    tuning: Tuning,
    life: Life,
    disk: Disk,
    random: fastrand::Rng,
    /// The epoch that this run stamps with.
    epoch: u64,
    /// Each with the time at which it came.
    offers: VecDeque<(Duration, Offer)>,
    last_admission: Duration,
    appender: Appender,
    backlog: Backlog,
    space: Space,
    uplink: Uplink,
    /// When to try again to set aside what there was no room for.
    divert_at: Duration,
    notices: VecDeque<Notice>,
    /// How many of them are true on disk.
    due_notices: usize,
}

impl Engine {
    /// Goes on from a checkpoint that is synced. The seed must differ from start to start.
    pub(super) fn new(recovered: Recovered, tuning: Tuning, seed: u64) -> Self {
        let Recovered { checkpoint, appender, backlog, segments, last_segment } = recovered;
        let (state, mut random) = (checkpoint.state.clone(), fastrand::Rng::with_seed(seed));
        let mut space = Space::new(&segments, last_segment, state.terms.segment_bytes);
        let stamped = state.stamped.iter().map(|stamped| stamped.extent);
        stamped.chain(backlog.extents()).for_each(|extent| space.hold(extent));
        Self {
            state,
            synced: Arc::new(checkpoint),
            tuning,
            life: Life::Running,
            disk: Disk::Idle,
            epoch: random.u64(1..),
            uplink: Uplink::new(random.u64(..)),
            divert_at: Duration::ZERO,
            random,
            offers: VecDeque::new(),
            last_admission: Duration::ZERO,
            appender,
            backlog,
            space,
            notices: VecDeque::new(),
            due_notices: 0,
        }
    }

    pub(super) fn status(&self, wall: Duration) -> SpoolStatus {
        let (link, reason) = match &self.life {
            Life::Ended(failure) => (LinkState::Closed, failure.as_ref().map(Error::to_string)),
            _ => self.state.shown_link(),
        };
        SpoolStatus { link, reason, ..self.synced.status(wall) }
    }

    /// Whether every message that was offered has left, durably.
    pub(super) fn is_drained(&self) -> bool {
        self.offers.is_empty() && self.notices.is_empty() && self.synced.state.books.held == 0
    }

    pub(super) fn is_running(&self) -> bool {
        matches!(self.life, Life::Running)
    }

    /// How it ended, once it has. There is no more work then.
    pub(super) fn outcome(&self) -> Option<Result<(), Error>> {
        let Life::Ended(failure) = &self.life else { return None };
        Some(failure.clone().map_or(Ok(()), Err))
    }

    pub(super) fn close(&mut self) {
        if self.is_running() {
            self.life = Life::Closing;
        }
    }

    pub(super) fn poll_notice(&mut self) -> Option<Notice> {
        self.due_notices = self.due_notices.checked_sub(1)?;
        self.notices.pop_front()
    }

    /// The next job, unless one is under way. Call it after every input, and some times a second.
    ///
    /// Messages come and go only here, so all that arrives during one job shares the next commit.
    pub(super) fn poll_work(&mut self, now: Duration) -> Option<Work> {
        let work = match std::mem::replace(&mut self.disk, Disk::Idle) {
            Disk::Idle if self.outcome().is_none() => self.next_work(now)?,
            Disk::Full(commit, retry_at) if now >= retry_at => Work::Commit(commit),
            waiting => {
                self.disk = waiting;
                return None;
            }
        };
        self.disk = Disk::Busy;
        Some(work)
    }

    fn next_work(&mut self, now: Duration) -> Option<Work> {
        if let Some(work) = self.poll_tidy(now).or_else(|| self.poll_divert(now)) {
            return Some(work);
        }
        self.settle(Vec::new());
        if let Some(work) = self.poll_load(now) {
            return Some(work);
        }
        while let Some(expired) = self.backlog.take_expired(now) {
            self.expire(expired);
        }
        self.admit(now);
        match self.life {
            Life::Closing if self.offers.is_empty() => self.life = Life::Leaving(now + PARTING_TIME),
            Life::Running | Life::Closing => self.stamp(now),
            Life::Leaving(_) | Life::Ended(_) => {}
        }
        if self.state != self.synced.state {
            return Some(Work::Commit(self.commit(now)));
        }
        if matches!(self.life, Life::Leaving(deadline) if self.uplink.is_shut() || now >= deadline) {
            self.life = Life::Ended(None);
        }
        None
    }

    fn poll_tidy(&mut self, now: Duration) -> Option<Work> {
        if self.state.books != self.synced.state.books {
            return None;
        }
        let offsets_in = |segment| {
            let stamped = self.state.stamped.iter().map(|stamped| stamped.extent.position);
            let held = stamped.filter(|at| at.segment() == segment).chain(self.backlog.positions_in(segment));
            let mut offsets: Vec<_> = held.map(|position| position.offset()).collect();
            offsets.sort_unstable();
            offsets
        };
        self.space.poll_tidy(self.appender.end().segment(), now, offsets_in).map(Work::Tidy)
    }

    fn commit(&mut self, now: Duration) -> Commit {
        let logged = self.appender.commit().into();
        let batches = std::iter::from_fn(|| self.appender.take(self.space.last_segment())).collect();
        let checkpoint = Checkpoint {
            state: self.state.clone(),
            marks: self.backlog.marks(),
            logged,
            clock: now,
            times: self.synced.times,
        };
        Commit { batches, checkpoint: Arc::new(checkpoint), oldest: self.backlog.oldest_held(&self.state) }
    }

    pub(super) fn handle_done(&mut self, done: Done, now: Duration) {
        self.disk = Disk::Idle;
        match done {
            Done::Committed(checkpoint) => (self.synced, self.due_notices) = (checkpoint, self.notices.len()),
            Done::Postponed(commit) if self.is_running() => self.disk = Disk::Full(commit, now + RETRY_PAUSE),
            Done::Postponed(_) => {
                let text = format!("the disk of the spool for {} is full; make room there", self.state.queue);
                self.fail(Fault::new(ErrorCode::DiskFull, text).into());
            }
            // The stream that asked for them may have given way to another.
            Done::Loaded { first, .. } if self.uplink.wanted(&self.synced.state) != Some(first) => {}
            Done::Loaded { envelopes, .. } => self.uplink.push(envelopes, now),
            Done::Diverted(disposals) => self.handle_diverted(disposals, now),
            Done::Tidied(tidied) => self.space.handle_tidied(&tidied, now),
            Done::Failed(error) => self.fail(error.into()),
        }
    }

    /// A failed sync may have dropped its bytes, so only a recovery can tell what the disk holds.
    fn fail(&mut self, error: Error) {
        tracing::error!(queue = self.state.queue, %error, "the spool has stopped");
        self.life = Life::Ended(Some(error));
    }
}

/// The connection's side.
impl Engine {
    pub(super) fn poll_frame(&mut self, link: Link, now: Duration) -> Option<ClientFrame> {
        let is_leaving = match self.life {
            Life::Running | Life::Closing => false,
            Life::Leaving(_) => true,
            Life::Ended(_) => return None,
        };
        // A stream in the last run's epoch is only for finishing what that run stamped.
        let synced = &self.synced.state;
        if self.uplink.is_shut() && synced.stamped.is_empty() && synced.cursor.epoch != self.epoch {
            return None;
        }
        self.uplink.poll_frame(link.handle, (&self.state, synced), is_leaving, now)
    }

    pub(super) fn handle_frame(
        &mut self,
        frame: BrokerFrame,
        link: Link,
        now: Duration,
    ) -> Result<(), Break> {
        self.uplink.handle_frame(frame, link, &mut self.state, now)
    }

    pub(super) fn handle_disconnect(&mut self) {
        self.uplink.handle_disconnect(&mut self.state);
    }

    pub(super) fn handle_unreachable(&mut self, error: &Error) {
        self.handle_disconnect();
        if self.is_running() {
            self.state.set_link(LinkState::Down, Some(&error.to_string()));
        }
    }

    /// How long the broker has answered nothing, if it is time to give up the connection.
    pub(super) fn poll_stall(&mut self, now: Duration) -> Option<Duration> {
        self.uplink.poll_stall(self.tuning.stall_after, &self.state, now).inspect(|&patience| {
            let reason = format!("the broker answered nothing for {}", format_duration(patience));
            self.state.set_link(LinkState::Stalled, Some(&reason));
        })
    }
}
