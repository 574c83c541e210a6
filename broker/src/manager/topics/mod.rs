//! Topics: one destination for streams, behind which routes lead to queues and sessions.
//!
//! ```text
//! stream -> fan-out -+-> queue, queue, ...           at once, all or none
//!                    +-> $topics -> session, ...     afterwards, in waves
//! ```
//!
//! One record holds a message for all of them. The queues are in RAM and take it at once. Sessions may be on
//! disk, and too many to name in one record, so for them it joins a queue of the manager's own. A publisher
//! therefore never waits for a session, and a crash halfway through a large audience loses nobody's copy.
//! While that queue is empty, a message that only temporary sessions want passes it by.
//!
//! That queue's books are the topics': `moved` went to queues alone, `acked` was offered to sessions, and `shed`
//! had no route. One that expires here is never counted by a session.

mod fanout;
mod posting;
mod reading;
mod retained;
mod sorting;
mod wave;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::fanout::{Fanout, Routing};
use self::posting::Round;
use self::reading::Tray;
use self::wave::Wave;
use super::Manager;
use super::queue::Needs;

#[derive(Debug, Default)]
pub(super) struct Topics {
    /// The slot of the queue in which messages wait for the sessions.
    pub(super) slot: usize,
    routing: Routing,
    pub(super) tray: Tray,
    /// The one that is being filled, while none is going round.
    wave: Wave,
    round: Option<Round>,
    /// The sessions that replaced a selector after the wave was indexed, so that its probes may miss them.
    reselected: BTreeSet<Arc<str>>,
}

impl Topics {
    pub(super) fn reselect(&mut self, session: &Arc<str>) {
        if self.round.is_some() || !self.wave.letters.is_empty() {
            self.reselected.insert(session.clone());
        }
    }

    /// The RAM of the wave.
    pub(super) fn wave_bytes(&self) -> u64 {
        self.round.as_ref().map_or(&self.wave, |round| &round.wave).bytes()
    }
}

impl Manager {
    pub(super) fn topics_turn(&mut self) -> Needs {
        let slot = self.topics.slot;
        // Whether a message expired on its way round is for its wave to say.
        self.queues[slot].sweep_from = self.topics.tray.next;
        self.queues[slot].begin_turn(&mut self.commons);
        let mut intake = std::mem::take(&mut self.queues[slot].intake);
        let mut needs = loop {
            let may_create = self.may_create_queue();
            let Self { queues, names, topics, sessions, agenda, commons, .. } = self;
            let (routing, directory) = (&mut topics.routing, &sessions.directory);
            let mut fanout = Fanout { queues, names, may_create, own: slot, routing, directory, agenda };
            let mut needs = intake.decide(&mut fanout, commons);
            self.pass_through();
            if let Some(name) = self.topics.routing.wanted_queue.take() {
                self.host(&name);
                continue;
            }
            let depth = self.queues[slot].contents.tally().depth;
            if self.stopping.is_none() && self.commons.failure.is_none() {
                needs.resources |= self.post().is_err();
            }
            if !intake.has_undecided() || self.queues[slot].contents.tally().depth == depth {
                break needs;
            }
        };
        self.queues[slot].intake = intake;
        needs.merge(self.queues[slot].end_turn(&mut self.commons));
        needs
    }
}
