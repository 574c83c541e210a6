//! A sender's stream to a replicated queue, or to the topics of a manager that has some.
//!
//! ```text
//! frame -> letters -> sorted -> decided -> leg -> cluster -> (to topics: the manager) -> receipts
//! ```
//!
//! The manager gets a topic's message only after the cluster, and under the same number. So whatever it remembers of a
//! stream, the cluster has too.

mod answering;
mod deciding;
mod rooms;
mod sorting;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use mq_protocol::frame::{
    ClientFrame, Continuity, Envelope, OpenStream, Publish, Resend, Statement, StreamOpened, Ticket,
};
use mq_protocol::{ErrorCode, Fault, Outcome, Summary};

pub(crate) use self::deciding::FORWARDER;
pub(crate) use self::rooms::Rooms;
use super::commons::{Commons, Settled};
use super::jobs::Part;
use super::partition::LegId;
use super::queue::Queue;
use crate::manager::io::{ConnectionId, Input, Peer};
use crate::security::User;
use crate::stream::Answers;
use crate::time::Time;

/// The only handle of an inner connection.
const INNER: u32 = 0;

/// A stream's end, with the fault unless its sender has asked for that.
pub(crate) type End = Option<Fault>;

/// What a stream works with.
pub(crate) struct Scene<'a> {
    pub(crate) queues: &'a mut [Queue],
    pub(crate) rooms: &'a mut Rooms,
    pub(crate) commons: &'a mut Commons,
}

/// A message that is not answered.
#[derive(Debug)]
struct Letter {
    envelope: Envelope,
    /// Absent if it is a void, or is not for the cluster.
    summary: Option<Summary>,
    /// Its partition, if it is for the cluster, and whether the manager is to route it too.
    way: Option<Part>,
    is_routed: bool,
    is_atomic: bool,
    /// Whether it is in one atomic batch with the letter before it.
    is_joined: bool,
    arrived: Time,
    room: usize,
    /// Why it is refused, if this broker has decided so.
    refusal: Option<Arc<Fault>>,
    /// Whether the cluster has had its say or needs none, and what that was.
    is_settled: bool,
    outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    /// The manager has yet to answer the request.
    Opening,
    Open,
    /// Messages were let go for want of this room, or are wanted again for another reason.
    LetGo(usize),
    AskedAgain,
}

#[derive(Debug)]
pub(crate) struct Stream {
    /// Also that of its inner connection, if it is to topics.
    id: ConnectionId,
    pub(crate) peer: Peer,
    user: Option<Arc<User>>,
    request: OpenStream,
    opened_at: Time,
    /// Its queue, unless it is to topics.
    queue: Option<usize>,
    /// Picks the partition of messages that have no key.
    home: u64,
    flow: Flow,
    letters: VecDeque<Letter>,
    /// The numbers of the first letter, of the first that the manager lacks, and of the first that is not decided.
    first: u64,
    passed: u64,
    decided: u64,
    /// One more than the last number that ever came.
    received: u64,
    confirmed: u64,
    /// The partitions in which it has a leg. One that keeps no position uses the common legs, until it has tokens.
    legs: BTreeSet<Part>,
    has_own_legs: bool,
    /// Where the tokens are that it has been seen to take.
    tokens: BTreeMap<u16, Option<Part>>,
    /// The refusal that has broken its chain of messages.
    broken_by: Option<Arc<Fault>>,
    /// When a message was last admitted, when one was last answered, and when its sender last heard why it waits.
    admitted_at: Time,
    answered_at: Time,
    told_at: Time,
    /// What is full, if that holds it up.
    obstacle: String,
    /// The manager's window.
    window: Option<u32>,
    answers: Answers,
    closing: Option<u64>,
}

impl Stream {
    pub(crate) fn open(
        (peer, user): (Peer, Option<Arc<User>>),
        mut request: OpenStream,
        queue: Option<usize>,
        commons: &mut Commons,
    ) -> Self {
        let id = commons.new_inner();
        if queue.is_none() {
            commons.effects.inward.extend(user.clone().map(|user| Input::SignedIn(id, user)));
            let mut inner = request.clone();
            inner.handle = INNER;
            commons.effects.inward.push(Input::Frame(id, inner.into()));
        }
        // Accounts are kept by origin, and nobody must be able to write in another's.
        if let Some(user) = user.as_ref().filter(|user| !user.name.is_empty()) {
            request.origin = format!("{}:{}", user.name, request.origin);
        }
        let mut stream = Self {
            id,
            peer,
            home: sorting::home(&request),
            user,
            queue,
            flow: Flow::Opening,
            letters: VecDeque::new(),
            first: 0,
            passed: 0,
            decided: 0,
            received: 0,
            confirmed: 0,
            legs: BTreeSet::new(),
            has_own_legs: request.epoch != 0 && !request.has_tokens,
            tokens: BTreeMap::new(),
            broken_by: None,
            admitted_at: commons.now,
            answered_at: commons.now,
            told_at: commons.now,
            obstacle: String::new(),
            window: None,
            answers: Answers::default(),
            closing: None,
            opened_at: commons.now,
            request,
        };
        if queue.is_some() {
            stream.greet(commons);
        }
        stream
    }

    /// Nothing is looked up first, so that even without a quorum a sender can be told why it waits. What a lookup
    /// finds shows in the receipts.
    fn greet(&mut self, commons: &mut Commons) {
        let ticket = Ticket::new(commons.settings.store(), commons.wall.0);
        let continuity = match self.request.ticket {
            None => Continuity::New,
            Some(held) if held.store == ticket.store => Continuity::Known,
            Some(_) => Continuity::OtherStore,
        };
        self.opened(StreamOpened::new(self.peer.handle, ticket, continuity), commons);
    }

    fn opened(&mut self, mut opened: StreamOpened, commons: &mut Commons) {
        let progress = self.request.progress;
        let unknown = if opened.continuity == Continuity::Lapsed { progress.sent } else { 0 };
        self.start_at(progress.confirmed.max(unknown));
        opened.handle = self.peer.handle;
        commons.send(self.peer, opened);
    }

    fn start_at(&mut self, number: u64) {
        (self.first, self.passed, self.decided, self.confirmed) = (number, number, number, number);
        (self.flow, self.answers) = (Flow::Open, Answers::starting_at(number));
    }

    pub(crate) fn id(&self) -> ConnectionId {
        self.id
    }

    fn end(&self) -> u64 {
        self.first + self.letters.len() as u64
    }

    fn is_forwarder(&self) -> bool {
        self.request.forwarder.is_some()
    }

    /// Its forwarder and queue, if it has both.
    pub(crate) fn forwarding(&self) -> Option<(u64, usize)> {
        self.request.forwarder.zip(self.queue)
    }

    /// Whether it has to be looked at even if its sender says nothing.
    pub(crate) fn is_busy(&self) -> bool {
        !self.letters.is_empty() || matches!(self.flow, Flow::LetGo(_))
    }

    pub(crate) fn receive(&mut self, frame: Publish, scene: &mut Scene<'_>) -> Result<(), End> {
        let breach = |text| Err(Some(Fault::new(ErrorCode::BadFrame, format!("Publish {text}"))));
        let Publish { first, confirmed, .. } = frame;
        if self.flow == Flow::Opening {
            return breach("came before StreamOpened; wait for that first".to_owned());
        }
        if confirmed > self.first && self.letters.is_empty() {
            self.start_at(confirmed);
        }
        let end = first.checked_add(frame.messages.len() as u64);
        self.received = self.received.max(end.unwrap_or(u64::MAX));
        if matches!(self.flow, Flow::LetGo(_)) || (self.flow == Flow::AskedAgain && first > self.end()) {
            return Ok(());
        }
        if end.is_none() || first != self.end() || confirmed > first {
            return breach(format!(
                "has first = {first} and confirmed = {confirmed}, but {} is next",
                self.end()
            ));
        }
        (self.flow, self.confirmed) = (Flow::Open, self.confirmed.max(confirmed.min(self.first)));
        if self.letters.is_empty() {
            self.answered_at = scene.commons.now;
        }
        self.take_in(frame, scene);
        Ok(())
    }

    /// Keeps as many of a frame's messages as there is room for.
    fn take_in(&mut self, frame: Publish, scene: &mut Scene<'_>) {
        let start = self.letters.len();
        for (index, envelope) in frame.messages.into_iter().enumerate() {
            let mut letter = self.sort(envelope, scene.commons);
            (letter.is_atomic, letter.is_joined) = (frame.atomic, frame.atomic && index > 0);
            // One that is for the manager alone may have to wait behind the cluster's.
            let before = self.letters.back().map(|last| last.room);
            letter.room = letter.way.map(|part| part.queue).or(before).unwrap_or(scene.rooms.local());
            if !letter.is_joined && !scene.rooms.has_room(letter.room, self.is_forwarder()) {
                self.flow = Flow::LetGo(letter.way.map_or(scene.rooms.local(), |part| part.queue));
                return;
            }
            letter.keep_bytes();
            scene.rooms.enter(letter.room, &letter.envelope);
            self.letters.push_back(letter);
        }
        if frame.atomic {
            sorting::keep_together(&mut self.letters.make_contiguous()[start..]);
        }
    }

    /// Has the sender send the undecided messages again.
    fn let_go(&mut self, rooms: &mut Rooms) {
        let undecided = self.letters.drain((self.decided - self.first) as usize..);
        undecided.for_each(|letter| rooms.leave(letter.room, &letter.envelope));
        self.flow = Flow::LetGo(self.queue.unwrap_or(rooms.local()));
    }

    pub(crate) fn state(&mut self, mut statement: Statement, scene: &mut Scene<'_>) {
        let Some(queue) = self.queue else {
            statement.handle = INNER;
            return self.tell_manager(statement, scene.commons);
        };
        if self.is_forwarder() {
            let part = sorting::partition_for(None, self.home, queue, &scene.commons.settings);
            self.leg(part, scene);
            let legs = &mut scene.queues[queue].partitions[part.partition].legs;
            legs.state(LegId::Of(self.id), statement, scene.commons.wall);
        }
    }

    pub(crate) fn close(&mut self, confirmed: u64) {
        self.closing = Some(confirmed);
    }

    pub(crate) fn settle(&mut self, Settled { number, outcome, .. }: Settled) {
        let index = number.checked_sub(self.first).and_then(|index| index.try_into().ok());
        if let Some(letter) = index.and_then(|index| self.letters.get_mut(index)) {
            (letter.is_settled, letter.outcome) = (true, Some(outcome));
        }
    }

    /// Does all that it can do now.
    pub(crate) fn advance(&mut self, scene: &mut Scene<'_>) -> Result<(), End> {
        if !scene.commons.is_stopping {
            self.decide(scene)?;
        }
        self.answer(scene)?;
        if let Flow::LetGo(room) = self.flow
            && self.letters.is_empty()
            && scene.rooms.has_room(room, self.is_forwarder())
        {
            self.flow = Flow::AskedAgain;
            let window = scene.rooms.window(room, self.is_forwarder());
            scene.commons.send(self.peer, Resend::new(self.peer.handle, self.first, window));
        }
        self.keep_waiting(scene)
    }

    /// Gives back all that it has. What it had waiting is undecided, and its sender may send it again.
    pub(crate) fn leave(self, scene: &mut Scene<'_>) {
        self.letters.iter().for_each(|letter| scene.rooms.leave(letter.room, &letter.envelope));
        let waiting: BTreeSet<_> =
            self.letters.iter().filter(|own| !own.is_settled).filter_map(|own| own.way).collect();
        waiting
            .iter()
            .for_each(|part| scene.queues[part.queue].partitions[part.partition].legs.withdraw(self.id));
        for part in self.legs {
            scene.queues[part.queue].partitions[part.partition].legs.remove(LegId::Of(self.id));
        }
        scene.commons.effects.inward.extend(self.queue.is_none().then_some(Input::Disconnected(self.id)));
    }

    fn tell_manager(&self, frame: impl Into<ClientFrame>, commons: &mut Commons) {
        commons.effects.inward.push(Input::Frame(self.id, frame.into()));
    }
}
