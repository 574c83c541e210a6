//! One sender's way into one partition.
//!
//! A leg has one bundle under way at a time, and so keeps its order. Each bundle takes the next *turn* of the leg's key,
//! which the cluster gives only once. A sender that has failed over has two legs with one key, on two brokers. Whichever
//! loses a turn looks up the winner's mark, and finds there what became of its own messages.

use std::collections::VecDeque;
use std::time::Duration;

use mq_protocol::frame::{Continuity, OpenStream, Statement};
use mq_protocol::{MAX_BATCH, Outcome, Receipt};

use crate::cluster::commons::Commons;
use crate::cluster::format::{Bundle, Mark, Packed};
use crate::cluster::jobs::Lookup;
use crate::format::{GapCause, Reason, StreamPosition};
use crate::manager::io::ConnectionId;
use crate::stream::{self, describe_gap, resume};
use crate::time::Time;

/// A bundle stops growing here, unless an atomic batch takes it further.
const BUNDLE_BYTES: usize = 256 << 10;
/// The most runs of outcomes, or tokens, in a mark.
const MAX_RUNS: usize = 2048;
/// For so long a mark is taken to be the latest. It only has to be younger than the cluster's memory of turns.
const TRUST: Duration = Duration::from_secs(10);

pub(crate) const REPLICATED: Outcome = Outcome::Accepted(Receipt::Replicated);

/// A message that this broker has decided. That stands unless the cluster turns out to have had it.
#[derive(Debug)]
pub(crate) struct Item {
    pub(crate) stream: ConnectionId,
    pub(crate) number: u64,
    pub(crate) outcome: Outcome,
    /// Present if it is to be stored.
    pub(crate) packed: Option<Packed>,
    /// Why it is shed, and its band.
    pub(crate) shed: Option<(Reason, u8)>,
    /// The token that it takes, or with no message frees.
    pub(crate) token: Option<u16>,
    /// Whether it is in one atomic batch with the item before it.
    pub(crate) is_joined: bool,
}

#[derive(Debug)]
pub(crate) struct Leg {
    /// What the cluster has, and on top of that the outcomes which needed no bundle.
    pub(super) mark: Mark,
    /// Whether those, or a statement, have yet to be saved.
    pub(super) is_unsaved: bool,
    author: u64,
    /// The sender's request, until its mark is looked up.
    opening: Option<Box<Opening>>,
    /// Whether it must win a turn with an empty bundle, which shows that its mark is the latest, before it goes by
    /// that. Tokens from an older one would call a new message a resend, a gap would be false, and so might a
    /// [loose end](has_loose_end).
    is_unproven: bool,
    /// The report of a gap, which stands only if the mark proves to be the latest.
    gap: Option<String>,
    /// Whether its numbers are the sender's, and so mean the same on any broker. If not, it counts for itself.
    is_numbered: bool,
    next_number: u64,
    /// Whether another broker could have a leg with its key.
    has_rivals: bool,
    /// When its mark was last known to be the latest.
    checked_at: Option<Time>,
    /// Some bundle that may yet arrive has numbers below this, so only winning a turn can decide them.
    contested: u64,
    confirmed: u64,
    /// Other legs have decided the numbers below this.
    inherited: u64,
    /// Each with its number in the mark.
    items: VecDeque<(u64, Item)>,
    statement: Option<Statement>,
    /// Whether it has started the sender's numbers again, which a sender that is long gone must not cause.
    pub(crate) wants_proof: bool,
    /// Whether a later epoch has the key.
    pub(crate) is_overtaken: bool,
}

#[derive(Debug)]
struct Opening {
    request: OpenStream,
    queue: String,
    /// Whether all the sender's messages come this way, so that a break in their numbers is a gap.
    is_sole: bool,
}

/// What is next for a leg.
pub(super) enum Step {
    Rest,
    Lookup,
    Append,
}

impl Leg {
    /// One that starts from nothing, under a key that nobody else has.
    pub(crate) fn anonymous(commons: &mut Commons) -> Self {
        let mut leg = Self::new(format!("once.{:032x}", commons.random.u128(..)), commons);
        (leg.has_rivals, leg.checked_at) = (false, Some(commons.now));
        leg.mark.position.tokens = Some(Default::default());
        leg
    }

    /// That of a stream which keeps a position.
    pub(crate) fn of(
        key: String,
        (request, opened_at): (OpenStream, Time),
        (queue, is_sole): (&str, bool),
        commons: &mut Commons,
    ) -> Self {
        let mut leg = Self::new(key, commons);
        (leg.is_numbered, leg.contested) = (!request.has_tokens, request.progress.sent);
        leg.is_unproven = request.has_tokens;
        let is_new = leg.is_numbered && request.forwarder.is_none() && request.progress.sent == 0;
        leg.opening = Some(Opening { request, queue: queue.to_owned(), is_sole }.into());
        if is_new {
            leg.found(Lookup { mark: None, crowded_out: None }, commons);
            leg.checked_at = Some(opened_at);
        }
        leg
    }

    fn new(key: String, commons: &mut Commons) -> Self {
        Self {
            mark: Mark { key, ..Mark::default() },
            is_unsaved: false,
            author: commons.random.u64(..),
            opening: None,
            is_unproven: false,
            gap: None,
            is_numbered: false,
            next_number: 0,
            has_rivals: true,
            checked_at: None,
            contested: 0,
            confirmed: 0,
            inherited: 0,
            items: VecDeque::new(),
            statement: None,
            wants_proof: false,
            is_overtaken: false,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.opening.is_none() && !self.is_unproven
    }

    /// The sender has the answers below this number.
    pub(crate) fn confirm(&mut self, confirmed: u64) {
        self.confirmed = if self.is_numbered { confirmed } else { u64::MAX };
    }

    pub(crate) fn holds_token(&self, token: u16) -> bool {
        self.mark.position.tokens.as_ref().is_some_and(|tokens| tokens.contains(&token))
    }

    pub(crate) fn has_room_for_token(&self) -> bool {
        self.mark.position.runs() + self.items.len() < MAX_RUNS
    }

    /// The outcome of a message that the cluster has had before.
    pub(crate) fn recall(&self, number: u64, token: Option<u16>) -> Option<Outcome> {
        let position = &self.mark.position;
        match self.is_numbered {
            true => (number < position.next()).then(|| position.outcome_of(number).1),
            false => {
                token.filter(|&token| self.items.is_empty() && self.holds_token(token)).map(|_| REPLICATED)
            }
        }
    }

    pub(super) fn push(&mut self, item: Item) {
        self.next_number = if self.is_numbered { item.number } else { self.next_number } + 1;
        self.items.push_back((self.next_number - 1, item));
    }

    pub(super) fn state(&mut self, statement: Statement, wall: Time) {
        match self.mark.position.ledger.as_mut().filter(|_| !self.wants_proof) {
            Some(ledger) => {
                ledger.state(statement);
                (self.mark.position.touched, self.is_unsaved) = (wall, true);
            }
            None => self.statement = Some(statement),
        }
    }

    pub(super) fn withdraw(&mut self, stream: ConnectionId) -> impl Iterator<Item = Item> + use<> {
        let is_unsent = |(number, item): &(u64, Item)| item.stream == stream && *number >= self.contested;
        let (gone, kept): (VecDeque<_>, _) = std::mem::take(&mut self.items).into_iter().partition(is_unsent);
        self.items = kept;
        gone.into_iter().map(|(_, item)| item)
    }

    pub(super) fn into_items(self) -> impl Iterator<Item = Item> {
        self.items.into_iter().map(|(_, item)| item)
    }

    /// The first item, if it needs no bundle, and whether its outcome is new.
    pub(super) fn pop_decided(&mut self, wall: Time) -> Option<(Item, bool)> {
        let (number, first) = self.items.front().filter(|_| self.is_open())?;
        if *number < self.mark.position.next() {
            let recalled = self.recall(*number, None).filter(|_| *number < self.inherited);
            let (_, item) = self.items.pop_front()?;
            return Some((Item { outcome: recalled.unwrap_or(item.outcome), ..item }, recalled.is_none()));
        }
        if first.packed.is_some() || first.token.is_some() || *number < self.contested {
            return None;
        }
        let (number, item) = self.items.pop_front()?;
        self.mark.position.confirm(self.confirmed.min(number));
        note(&mut self.mark.position, number, &item, wall);
        if self.is_numbered {
            // The turn's winner may not know that it has won, and must not take this outcome for its own.
            (self.mark.author, self.is_unsaved) = (self.author, true);
        }
        Some((item, true))
    }

    pub(super) fn next_step(&self, troubled_at: Time, commons: &Commons) -> Step {
        let trust = TRUST.min(commons.settings.duplicate_window / 2);
        let is_fresh = |then| !self.has_rivals || (troubled_at < then && commons.now.since(then) < trust);
        if self.is_overtaken || (self.is_open() && self.items.is_empty()) {
            Step::Rest
        } else if self.checked_at.is_some_and(is_fresh) {
            Step::Append
        } else {
            Step::Lookup
        }
    }

    /// The first items, for the next turn.
    pub(super) fn bundle(&mut self, max_bytes: usize, wall: Time) -> Bundle {
        let mut mark = Mark { turn: self.mark.turn + 1, author: self.author, ..self.mark.clone() };
        mark.position.confirm(self.confirmed.min(self.items.front().map_or(0, |(number, _)| *number)));
        let mut messages = Vec::new();
        let count = if self.is_unproven { 0 } else { self.fitting(max_bytes.min(BUNDLE_BYTES)) };
        for (number, item) in self.items.range(..count) {
            let is_resend = !note(&mut mark.position, *number, item, wall);
            messages.extend(item.packed.clone().filter(|_| !is_resend));
        }
        self.contested = self.contested.max(mark.position.next());
        Bundle::pack(mark, wall, messages)
    }

    /// How many items go into one bundle.
    fn fitting(&self, max_bytes: usize) -> usize {
        let (mut whole_units, mut bytes) = (0, 0);
        for (index, (_, item)) in self.items.iter().enumerate() {
            whole_units = if item.is_joined { whole_units } else { index };
            bytes += item.packed.as_ref().map_or(0, |packed| packed.envelope.message.len());
            if whole_units > 0 && (bytes > max_bytes || index >= MAX_BATCH) {
                return whole_units;
            }
        }
        self.items.len()
    }

    /// Its bundle has won its turn.
    pub(super) fn advance_to(&mut self, mark: Mark, commons: &mut Commons) {
        self.gap.take().into_iter().for_each(|gap| commons.report_gap(gap));
        let statement = self.mark.position.ledger.as_ref().map(|ledger| ledger.statement());
        (self.mark, self.checked_at, self.is_unproven) = (mark, Some(commons.now), false);
        self.mark.position.ledger.iter_mut().zip(statement).for_each(|(ledger, stated)| ledger.state(stated));
    }

    /// Its bundle has lost its turn, or may have.
    pub(super) fn doubt(&mut self) {
        self.checked_at = None;
    }

    pub(super) fn found(&mut self, found: Lookup, commons: &mut Commons) {
        self.checked_at = Some(commons.now);
        if let Some(opening) = self.opening.take() {
            return self.open(&opening, found, commons);
        }
        let Some(mut later) = found.mark.filter(|mark| mark.turn > self.mark.turn) else { return };
        let epoch = |mark: &Mark| mark.position.ledger.as_ref().map(|ledger| ledger.epoch);
        // A rival that has been sent what this leg has answered already is the one that the sender listens to.
        let is_behind =
            self.is_numbered && later.position.next().max(self.confirmed) < self.mark.position.next();
        if is_behind || epoch(&later) != epoch(&self.mark) {
            self.is_overtaken = true;
            return;
        }
        if later.author != self.author {
            // Whoever has won one turn may have the next under way.
            self.contested = self.contested.max(self.next_number);
            self.gap = None;
            if !self.is_numbered {
                later.position.restart(0);
            }
            self.inherited = later.position.next();
            self.is_unproven |= has_loose_end(&later.position, self.confirmed);
        }
        self.mark = *later;
    }

    fn open(&mut self, Opening { request, queue, is_sole }: &Opening, found: Lookup, commons: &mut Commons) {
        let (mut request, mut position) = (request.clone(), None);
        if let Some(mark) = found.mark {
            (self.mark.turn, self.mark.author, position) = (mark.turn, mark.author, Some(mark.position));
        }
        let kept_since = commons.settings.resends.keep.map(|keep| commons.wall.minus(keep));
        let horizon = kept_since.into_iter().chain(found.crowded_out).max();
        let confirmed = request.progress.confirmed;
        // The ticket of a stream to topics is the manager's, and tells nothing of the cluster.
        let is_cluster = request.ticket.is_some_and(|ticket| ticket.store == commons.settings.store());
        request.progress.stored = if *is_sole && is_cluster && position.is_none() { confirmed } else { 0 };
        // What is shed needs no bundle, so a forwarder could have receipts and no mark, as after a restore.
        self.is_unproven |= *is_sole && request.forwarder.is_some() && position.is_none();
        position.iter_mut().filter(|_| !is_sole).for_each(|position| position.confirm(confirmed));
        let was_restored = position.as_ref().is_some_and(|own| own.next() > confirmed);
        let epoch = position.as_ref().and_then(|own| Some(own.ledger.as_ref()?.epoch));
        self.wants_proof = was_restored && epoch.is_some_and(|epoch| epoch != request.epoch);
        self.is_unproven |=
            !self.wants_proof && position.as_ref().is_some_and(|own| has_loose_end(own, confirmed));

        let found = stream::Lookup { position, horizon, namesake: None };
        let resumption = resume(&request, found, queue, commons.settings.store(), commons.wall);
        self.mark.position = resumption.position;
        if resumption.continuity == Continuity::Lapsed {
            self.mark.position.restart(resumption.start);
        }
        let Some(ledger) = self.mark.position.ledger.as_mut().filter(|_| *is_sole || self.wants_proof) else {
            return self.forget_gaps();
        };
        resumption.suspected.into_iter().for_each(|gap| ledger.note(gap));
        if let Some(gap) =
            resumption.gap.or(resumption.suspected).filter(|gap| gap.cause != GapCause::ReceiverCrashed)
        {
            let manager = &commons.settings.manager;
            let report = format!("{:?} to {queue}@{manager}: {}", request.origin, describe_gap(&gap));
            match self.wants_proof {
                true => commons.report_gap(report),
                false => (self.gap, self.is_unproven) = (Some(report), true),
            }
        }
    }

    /// The numbers that it has not seen have gone other ways.
    fn forget_gaps(&mut self) {
        if let Some(ledger) = &mut self.mark.position.ledger {
            ledger.gaps.retain(|gap| gap.cause == GapCause::SenderRestored);
            ledger.missing = 0;
        }
    }

    pub(super) fn take_statement(&mut self) -> Option<Statement> {
        let is_ready = self.is_open() && !self.wants_proof;
        self.statement.take_if(|_| is_ready)
    }
}

/// Whether a position ends in unconfirmed outcomes that may have been saved with no bundle. A leg that looked before
/// that has decided those messages afresh, and its bundle may yet win the turn.
fn has_loose_end(position: &StreamPosition, confirmed: u64) -> bool {
    position.next() > confirmed && position.outcome_of(position.next() - 1).1 != REPLICATED
}

/// Takes a position past an item. Says whether its token was free, if it has one.
fn note(position: &mut StreamPosition, number: u64, item: &Item, wall: Time) -> bool {
    position.pass_over(number, MAX_RUNS);
    position.decide(1, item.outcome, MAX_RUNS);
    position.touched = wall;
    match position.tokens.as_mut().zip(item.token) {
        Some((tokens, token)) if item.packed.is_some() => tokens.insert(token),
        Some((tokens, token)) => tokens.remove(&token),
        None => true,
    }
}

#[cfg(test)]
mod tests {
    use mq_protocol::frame::{Progress, Ticket};

    use super::*;

    /// The leg of a forwarder that has had receipts for so many messages.
    fn unopened(confirmed: u64) -> (Leg, Commons) {
        let config = "[managers.m]
            cluster.servers = ['nats://127.0.0.1']
            queues.q.storage = 'replicated'";
        let settings = crate::Config::from_toml(config).unwrap().managers[0].cluster.clone().unwrap();
        let mut commons = Commons::new(settings, fastrand::Rng::with_seed(1));
        commons.now = Time(1);
        let (mut progress, ticket) = (Progress::default(), Ticket::new(commons.settings.store(), 1));
        (progress.confirmed, progress.sent) = (confirmed, confirmed);
        let request = OpenStream::new(0, "q".into(), "station".into(), 5, progress, Some(ticket), Some(7));
        (Leg::of("key".into(), (request, commons.now), ("q", true), &mut commons), commons)
    }

    /// The same, after a lookup that found no mark.
    fn unmarked(confirmed: u64) -> (Leg, Commons) {
        let (mut leg, mut commons) = unopened(confirmed);
        leg.found(Lookup { mark: None, crowded_out: None }, &mut commons);
        (leg, commons)
    }

    fn win_turn(leg: &mut Leg, commons: &mut Commons) {
        assert!(!leg.is_open() && matches!(leg.next_step(Time(0), commons), Step::Append));
        let mark = leg.bundle(BUNDLE_BYTES, commons.wall).mark;
        leg.advance_to(mark, commons);
        assert!(leg.is_open());
    }

    #[test]
    fn a_new_forwarder_has_a_mark_before_it_is_answered() {
        let (mut leg, mut commons) = unmarked(0);
        win_turn(&mut leg, &mut commons);
        assert_eq!((leg.mark.turn, commons.gaps), (1, None));
    }

    #[test]
    fn a_gap_is_reported_once_the_mark_proves_to_be_the_latest() {
        let (mut leg, mut commons) = unmarked(95);
        assert_eq!(commons.gaps, None);
        win_turn(&mut leg, &mut commons);
        assert!(commons.gaps.unwrap().0.contains("95 message(s) from number 0"));
    }

    #[test]
    fn a_lookup_that_was_out_of_date_is_no_gap() {
        let ((mut leg, mut commons), mut latest) = (unmarked(95), unmarked(0).0.mark);
        (latest.turn, latest.author) = (9, 1);
        latest.position.decide(95, REPLICATED, MAX_RUNS);
        leg.doubt();
        leg.found(Lookup { mark: Some(latest.into()), crowded_out: None }, &mut commons);
        win_turn(&mut leg, &mut commons);
        assert_eq!((commons.gaps, leg.mark.position.ledger.unwrap().missing), (None, 0));
    }

    const SHED: Outcome = Outcome::Accepted(Receipt::Shed);

    /// Another leg's mark, after so many messages with this outcome.
    fn rival(turn: u64, count: u32, outcome: Outcome) -> Lookup {
        let mut mark = Mark { turn, author: 1, ..unmarked(0).0.mark };
        mark.position.decide(count, outcome, MAX_RUNS);
        Lookup { mark: Some(mark.into()), crowded_out: None }
    }

    fn item(number: u64, outcome: Outcome) -> Item {
        Item { stream: 0, number, outcome, packed: None, shed: None, token: None, is_joined: false }
    }

    #[test]
    fn a_message_that_was_shed_with_no_bundle_may_yet_be_stored() {
        let (mut leg, mut commons) = unopened(0);
        leg.found(rival(9, 5, SHED), &mut commons);
        assert!(!leg.is_open());
        leg.doubt();
        leg.found(rival(10, 5, REPLICATED), &mut commons);
        win_turn(&mut leg, &mut commons);
        assert_eq!(leg.recall(4, None), Some(REPLICATED));
    }

    #[test]
    fn a_rival_s_loose_end_is_proved_before_it_is_passed_on() {
        let (mut leg, mut commons) = unopened(0);
        leg.found(rival(9, 5, REPLICATED), &mut commons);
        assert!(leg.is_open());
        leg.push(item(5, REPLICATED));
        leg.found(rival(10, 6, SHED), &mut commons);
        assert!(leg.pop_decided(commons.wall).is_none());
        win_turn(&mut leg, &mut commons);
        let (item, is_new) = leg.pop_decided(commons.wall).unwrap();
        assert_eq!((item.outcome, is_new, leg.mark.position.next()), (SHED, false, 6));
    }

    #[test]
    fn a_leg_signs_what_it_adds_to_another_s_mark() {
        let (mut leg, mut commons) = unopened(0);
        leg.found(rival(9, 5, REPLICATED), &mut commons);
        leg.push(item(5, SHED));
        assert!(leg.pop_decided(commons.wall).is_some_and(|(_, is_new)| is_new));
        assert_eq!((leg.mark.turn, leg.mark.author), (9, leg.author));
    }
}
