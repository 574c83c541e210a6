//! What clients ask of a session, done in the order in which they asked.

use std::sync::Arc;

use mq_protocol::frame::{
    self, BrokerFrame, ClientFrame, EndSession, OpenSession, SessionOpened, Subscribe, Subscribed,
};
use mq_protocol::{Address, ErrorCode, Fault, MAX_UNANSWERED_SUBSCRIBES};

use super::session::{Life, Subscription};
use crate::format::{Fate, Manner, SessionChange, session_key};
use crate::manager::Manager;
use crate::manager::access::may_subscribe;
use crate::manager::io::Peer;
use crate::manager::queue::{Failure, Needs};
use crate::security::User;
use crate::time::Time;

const MAX_KNOWN_MEMBERS: usize = 256;
const OTHER_MEMBERS: &str = "$share/others";

const ERRAND_BYTES: usize = 256;
const ITEM_BYTES: usize = 64;

#[derive(Debug)]
pub(crate) enum Errand {
    /// A message or a review needs it in RAM, and nothing else.
    Visit,
    Frame {
        peer: Peer,
        /// Its connection may be gone by the time that this is run.
        user: Option<Arc<User>>,
        frame: Box<ClientFrame>,
        asked: Time,
    },
    Disconnected(Peer),
}

impl Errand {
    pub(super) fn bytes(&self) -> u64 {
        let Self::Frame { frame, .. } = self else { return 0 };
        let texts =
            |all: &[frame::Subscription]| all.iter().map(|one| ITEM_BYTES + one.text_bytes()).sum::<usize>();
        let items = match &**frame {
            ClientFrame::OpenSession(open) => texts(&open.subscriptions),
            ClientFrame::Subscribe(Subscribe { add, remove, .. }) => {
                texts(add) + remove.iter().map(|filter| ITEM_BYTES + filter.len()).sum::<usize>()
            }
            ClientFrame::Settle(settle) => settle.runs.len() * ITEM_BYTES,
            _ => 0,
        };
        (ERRAND_BYTES + items) as u64
    }

    fn is_subscribe(&self) -> bool {
        matches!(self, Self::Frame { frame, .. } if matches!(**frame, ClientFrame::Subscribe(_)))
    }
}

impl Manager {
    /// Takes a frame that gives a new handle to a session.
    pub(in crate::manager) fn approach_session(
        &mut self,
        peer: Peer,
        frame: ClientFrame,
    ) -> Result<(), Fault> {
        let (ClientFrame::OpenSession(OpenSession { session, .. })
        | ClientFrame::EndSession(EndSession { session, .. })) = &frame
        else {
            return Ok(());
        };
        let address = Address::parse(session).ok().filter(|address| !address.is_topics());
        let bad_name = || Fault::new(ErrorCode::BadName, "a session is named as a queue is".to_owned());
        let key = session_key(address.ok_or_else(bad_name)?.queue);
        let refuse = |code, cause: &str| Err(self.session_fault(&key, code, cause));
        if let Some(failure) = &self.commons.failure {
            return refuse(ErrorCode::StorageFailed, failure);
        }
        if let Some(cause) = self.lacks_handles().or_else(|| self.lacks_session_ram(&key)) {
            return refuse(ErrorCode::LimitReached, cause);
        }
        if let ClientFrame::OpenSession(open) = &frame {
            self.check_request(&key, open)?;
        }
        self.sessions.peers.insert(peer, key);
        self.session_frame(peer, frame);
        Ok(())
    }

    /// Takes a later frame of such a handle.
    pub(in crate::manager) fn session_frame(&mut self, peer: Peer, frame: ClientFrame) {
        if let Some(key) = self.sessions.peers.get(&peer).cloned() {
            let (user, asked) = (self.commons.user(peer).cloned(), self.commons.now);
            self.send_on_errand(key, Errand::Frame { peer, user, frame: Box::new(frame), asked });
        }
    }

    pub(in crate::manager) fn session_disconnected(&mut self, peer: Peer) {
        if let Some(key) = self.sessions.peers.remove(&peer) {
            self.send_on_errand(key, Errand::Disconnected(peer));
        }
    }

    /// Runs a session's errands, and ends it if its time has come.
    pub(in crate::manager) fn session_turn(&mut self, slot: usize) -> Needs {
        let mut needs = Needs::default();
        while self.commons.failure.is_none()
            && self.stopping.is_none()
            && let Some(session) = self.sessions.residents.get_mut(&slot)
        {
            if session.deadline().is_some_and(|deadline| deadline <= self.commons.now) {
                self.change_session(slot, SessionChange::Ending(Fate::Expired));
            } else if let Life::Ending(fate) = session.life {
                needs.resources = !self.queues[slot].empty(fate, &mut self.commons);
                if needs.resources {
                    break;
                }
                self.change_session(slot, SessionChange::Removed);
            } else if session.answer.is_some() && self.commons.journal.synced() < session.gate {
                needs.sync = true;
                break;
            } else if let Some((peer, answer)) = session.peer.zip(session.answer.take()) {
                self.commons.send(peer, answer.0);
                answer
                    .1
                    .into_iter()
                    .for_each(|credit| self.queues[slot].add_consumer(peer, credit, self.commons.now));
            } else if let Some(errand) = session.errands.pop_front() {
                self.sessions.errand_bytes -= errand.bytes();
                self.run(slot, errand);
            } else {
                needs.time = session.deadline();
                if self.queues[slot].contents.tally().depth == 0 {
                    session.errands.shrink_to_fit();
                }
                // Saving it sets its next review.
                if session.review <= self.commons.now
                    || needs.time.is_some_and(|deadline| deadline < session.review)
                {
                    self.note_session(slot, true);
                }
                break;
            }
        }
        needs
    }

    fn run(&mut self, slot: usize, errand: Errand) {
        let (own, queue) = (self.sessions.residents[&slot].peer, &self.queues[slot]);
        let is_attached = |peer| own == Some(peer) || queue.has_consumer(peer);
        let (peer, user, frame, asked) = match errand {
            Errand::Frame { peer, user, frame, asked } => (peer, user, frame, asked),
            Errand::Disconnected(peer) if is_attached(peer) => {
                return self.leave(slot, peer, Failure::Abandoned);
            }
            Errand::Disconnected(_) | Errand::Visit => return,
        };
        let session = &self.sessions.residents[&slot];
        let stranger =
            user.as_ref().filter(|user| session.owner.as_ref().is_some_and(|owner| *owner != user.name));
        match *frame {
            // Its connection is gone, so it must not take the session from one that is there.
            ClientFrame::OpenSession(_) if !self.sessions.peers.contains_key(&peer) => {}
            ClientFrame::OpenSession(_) if stranger.is_some() => self.turn_away_stranger(slot, peer),
            ClientFrame::EndSession(_) if stranger.is_some_and(|user| !user.is_admin()) => {
                self.turn_away_stranger(slot, peer)
            }
            ClientFrame::OpenSession(open) => {
                if let Err(fault) = self.open_session(slot, (peer, user), open, asked) {
                    self.turn_away(peer, fault);
                }
            }
            ClientFrame::EndSession(_) if self.sessions.residents[&slot].life == Life::Absent => {
                let cause = "there is no such session; check the name with `mq sessions`";
                self.turn_away(
                    peer,
                    self.session_fault(&self.queues[slot].name, ErrorCode::NoSuchSession, cause),
                );
            }
            ClientFrame::EndSession(_) => {
                self.unseat(slot, ErrorCode::SessionEnded, "another client has ended it");
                self.change_session(slot, SessionChange::Ending(Fate::Purged));
                self.bid_farewell(slot, peer);
            }
            _ if !is_attached(peer) => {}
            ClientFrame::Settle(settle) => {
                self.use_session(slot, asked);
                self.queues[slot].settle(peer, &settle, &mut self.commons);
            }
            ClientFrame::Subscribe(subscribe) => self.subscribe(slot, (peer, user), &subscribe, asked),
            ClientFrame::Close(_) => {
                self.leave(slot, peer, Failure::Abandoned);
                if self.queues[slot].is_temporary() {
                    self.change_session(slot, SessionChange::Ending(Fate::Expired));
                }
                self.bid_farewell(slot, peer);
            }
            _ => self.unseat(slot, ErrorCode::BadFrame, "its handle takes only Settle, Subscribe and Close"),
        }
    }

    fn open_session(
        &mut self,
        slot: usize,
        (peer, user): (Peer, Option<Arc<User>>),
        mut open: OpenSession,
        asked: Time,
    ) -> Result<(), Fault> {
        let session = &self.sessions.residents[&slot];
        // Members that never return leave their marks. Later ones share one that stays, so that there is room for them.
        if open.manner == frame::Manner::Shared && session.subscriptions.len() >= MAX_KNOWN_MEMBERS {
            open.subscriptions.iter_mut().skip(1).for_each(|mark| *mark = OTHER_MEMBERS.into());
        }
        let resumed = session.life == Life::Alive;
        self.check_growth(slot, &open.subscriptions, (!open.fresh).then_some(&[]))?;
        if open.manner != frame::Manner::Shared || session.terms.manner != Manner::Shared {
            self.unseat(slot, ErrorCode::TakenOver, "another consumer has taken it over");
        }
        let is_ending = matches!(self.sessions.residents[&slot].life, Life::Ending(_));
        if resumed && (open.fresh || is_ending) {
            self.change_session(slot, SessionChange::Ending(Fate::Purged));
            let again = Errand::Frame { peer, user, frame: Box::new(open.into()), asked };
            self.sessions.errand_bytes += again.bytes();
            self.sessions.residents.entry(slot).and_modify(|session| session.errands.push_front(again));
            return Ok(());
        }
        self.change_session(slot, SessionChange::Attached);
        // One from before there were users goes to the first who opens it.
        let is_unowned =
            self.sessions.residents[&slot].owner.is_none() && open.manner != frame::Manner::Shared;
        let owner = user.filter(|_| is_unowned);
        owner.iter().for_each(|user| self.change_session(slot, SessionChange::Owned(&user.name)));
        self.use_session(slot, asked);
        if !resumed && open.manner == frame::Manner::Ordered {
            self.change_session(slot, SessionChange::Born(self.commons.next_sequence + 1));
        }
        self.queues[slot].resume_suspended(&mut self.commons);
        let changed = self.agree(slot, &open) | self.resubscribe(slot, &open.subscriptions, &[]);
        let session = &self.sessions.residents[&slot];
        let all = session.subscriptions.iter().map(Subscription::stated).collect();
        let mut opened = SessionOpened::new(peer.handle, resumed, all);
        opened.birth = session.birth;
        self.answer(slot, peer, (opened.into(), Some(open.credit)), changed || !resumed || owner.is_some());
        Ok(())
    }

    fn subscribe(
        &mut self,
        slot: usize,
        (peer, user): (Peer, Option<Arc<User>>),
        Subscribe { add, remove, .. }: &Subscribe,
        asked: Time,
    ) {
        let waiting = &self.sessions.residents[&slot].errands;
        if waiting.iter().filter(|errand| errand.is_subscribe()).nth(MAX_UNANSWERED_SUBSCRIBES).is_some() {
            let cause = format!(
                "more than {MAX_UNANSWERED_SUBSCRIBES} Subscribes are unanswered; wait for Subscribed"
            );
            return self.unseat(slot, ErrorCode::BadFrame, &cause);
        }
        self.use_session(slot, asked);
        let checked = self
            .check_routes(&self.queues[slot].name, add)
            .and_then(|()| user.map_or(Ok(()), |user| may_subscribe(&user, add)))
            .and_then(|()| self.check_growth(slot, add, Some(remove)));
        let is_barrier = add.is_empty() && remove.is_empty();
        let changed = checked.is_ok() && self.resubscribe(slot, add, remove);
        let mut answer = Subscribed::new(peer.handle, checked.err());
        answer.has_retained = self.commons.retention.is_used;
        self.answer(slot, peer, (answer.into(), None), changed || is_barrier);
    }

    /// Has an answer sent once all that it vouches for is durable.
    fn answer(&mut self, slot: usize, peer: Peer, answer: (BrokerFrame, Option<u32>), changed: bool) {
        let Some(session) = self.sessions.residents.get_mut(&slot) else { return };
        if changed && !self.queues[slot].is_temporary() {
            session.gate = self.commons.journal.gate();
        }
        (session.peer, session.answer) = (Some(peer), Some(Box::new(answer)));
    }

    /// Lets a consumer go. This is how its unsettled deliveries failed.
    fn leave(&mut self, slot: usize, peer: Peer, failure: Failure) {
        self.queues[slot].remove(peer, self.sessions.failure_of(slot, failure), &mut self.commons);
        let Some(session) = self.sessions.residents.get_mut(&slot) else { return };
        session.peer = self.queues[slot].any_consumer();
        if session.peer.is_some() {
            return;
        }
        // Besides its filter, a shared session has a subscription for each member that means to return.
        let is_deserted = session.terms.manner == Manner::Shared && session.subscriptions.len() <= 1;
        self.change_session(slot, SessionChange::Left(self.commons.now));
        if is_deserted {
            self.change_session(slot, SessionChange::Ending(Fate::Expired));
        }
    }

    /// Sends the consumers away.
    fn unseat(&mut self, slot: usize, code: ErrorCode, cause: &str) {
        while let Some(peer) = self.sessions.residents[&slot].peer {
            // It may have died of a message, and been replaced before its connection was known to be dead.
            self.leave(slot, peer, Failure::Crashed("the consumer was replaced"));
            self.turn_away(peer, self.session_fault(&self.queues[slot].name, code, cause));
        }
    }

    fn turn_away_stranger(&mut self, slot: usize, peer: Peer) {
        let cause = "it is another user's; choose another name, or ask an operator to end it";
        self.turn_away(peer, self.session_fault(&self.queues[slot].name, ErrorCode::Forbidden, cause));
    }

    fn turn_away(&mut self, peer: Peer, fault: Fault) {
        self.sessions.peers.remove(&peer);
        self.commons.close(peer, Some(fault));
    }

    /// Closes a handle once all that it did is durable.
    fn bid_farewell(&mut self, slot: usize, peer: Peer) {
        self.sessions.peers.remove(&peer);
        match self.queues[slot].is_temporary() {
            true => self.commons.close(peer, None),
            false => self.commons.farewells.push_back((self.commons.journal.gate(), peer)),
        }
    }

    /// Sends every session's client away, since the store can no longer keep up with the sessions.
    pub(in crate::manager) fn fail_sessions(&mut self, fault: &Fault) {
        for (peer, key) in std::mem::take(&mut self.sessions.peers) {
            if let Some(&slot) = self.names.get(&key) {
                self.queues[slot].remove(
                    peer,
                    self.sessions.failure_of(slot, Failure::Interrupted),
                    &mut self.commons,
                );
            }
            self.commons.close(peer, Some(fault.clone()));
        }
        self.sessions.residents.values_mut().for_each(|session| session.peer = None);
        self.sessions.dormant.clear();
    }

    pub(super) fn session_fault(&self, key: &Arc<str>, code: ErrorCode, cause: &str) -> Fault {
        let name = crate::format::session_name(key).unwrap_or(key);
        Fault::new(code, format!("session {name}@{}: {cause}", self.commons.settings.name))
    }
}
