//! The consumer of a routed queue or of a session. A session's also subscribes, unsubscribes, starts afresh and ends.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use mq_protocol::ErrorCode;
use mq_protocol::frame::{
    BrokerFrame, ClientFrame, Close, Closed, Deliver, EndSession, OpenConsumer, OpenSession, SessionWhenFull,
    Settle, SettleRun, Subscribe, Subscription, Terms, Verdict,
};

use super::{FILTERS, HOLDERS, Interest, Kind, MORTAL_EXPIRY, SELECTORS};
use crate::simulation::model::Model;
use crate::simulation::network::{HANDLE, Next};
use crate::simulation::scenario::pick;
use crate::time::Time;

/// What a reader does in the present life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simulation) enum Mood {
    Busy,
    /// It stays connected, and seldom says anything.
    Quiet,
    Away,
    /// It acknowledges everything at once, unless it can leave its messages to expire with its session.
    Draining,
    Ending,
}

pub(in crate::simulation) struct Reader {
    holder: usize,
    pub(in crate::simulation) mood: Mood,
    /// Whether it has ended its session for good.
    has_ended: bool,
    visit: Visit,
}

/// What belongs to one connection.
#[derive(Default)]
struct Visit {
    began: Time,
    is_open: bool,
    is_ending: bool,
    next_tag: u64,
    credit: u64,
    /// Message numbers by tag.
    held: BTreeMap<u64, usize>,
    acked: Vec<usize>,
    closing: Option<Time>,
    /// The filter of the `Subscribe` that is unanswered, and what it is to select.
    changing: Option<(usize, Option<Interest>)>,
    last_firsts: BTreeMap<(u64, u8), usize>,
}

impl Reader {
    pub(in crate::simulation) fn new(holder: usize) -> Self {
        Self { holder, mood: Mood::Busy, has_ended: false, visit: Visit::default() }
    }

    fn kind(&self) -> Kind {
        HOLDERS[self.holder].1
    }

    /// Whether it would connect now. If its last connection lingers, that makes a takeover. It waits instead if
    /// frames from there could still change its session, which no client could keep track of.
    pub(in crate::simulation) fn would_connect(&self, lingers: bool) -> bool {
        let is_settled = self.visit.is_open && self.visit.changing.is_none() && !self.kind().is_queue();
        let has_business = match self.mood {
            Mood::Away => false,
            Mood::Draining => self.kind() != Kind::Mortal,
            Mood::Ending => !self.has_ended,
            Mood::Busy | Mood::Quiet => true,
        };
        has_business && (is_settled || !lingers)
    }

    pub(in crate::simulation) fn connect(&mut self, model: &mut Model, random: &mut Rng) -> ClientFrame {
        let (credit, kind) = (random.u32(1..40), self.kind());
        self.visit = Visit { began: model.now, credit: credit.into(), ..Visit::default() };
        let name = HOLDERS[self.holder].0.trim_start_matches('@').to_owned();
        if kind.is_queue() {
            return OpenConsumer::new(HANDLE, name, credit).into();
        }
        let is_restless = self.mood == Mood::Busy && random.u8(..15) == 0;
        if is_restless || self.mood == Mood::Ending {
            model.topics.release(self.holder);
            if self.mood == Mood::Ending || random.bool() {
                self.visit.is_ending = true;
                return EndSession::new(HANDLE, name).into();
            }
        }
        let mut terms = Terms::default();
        terms.expiry_ms = (kind == Kind::Mortal).then_some(MORTAL_EXPIRY.as_millis() as u64);
        terms.max_messages = (kind == Kind::Small).then_some(30);
        terms.when_full = Some(pick(random, [SessionWhenFull::DropOldest, SessionWhenFull::DropNewest]));
        let is_bare = model.topics.rolls[self.holder].sure.is_empty();
        let wanted = is_bare.then(|| self.take_interest(model, random));
        OpenSession::new(HANDLE, name, credit, is_restless, terms, wanted.map(stated).into_iter().collect())
            .into()
    }

    fn take_interest(&self, model: &mut Model, random: &mut Rng) -> Interest {
        let selector = if random.bool() { 0 } else { random.usize(..SELECTORS.len()) };
        let interest = Interest { filter: random.usize(..FILTERS.len()), selector };
        model.topics.doubt(self.holder, interest.filter, Some(interest));
        interest
    }

    pub(in crate::simulation) fn act(
        &mut self,
        out: &mut VecDeque<ClientFrame>,
        model: &mut Model,
        random: &mut Rng,
    ) {
        if !self.visit.is_open
            || self.visit.closing.is_some()
            || (self.mood == Mood::Quiet && random.u8(..10) > 0)
        {
            return;
        }
        self.settle(out, model, random);
        let is_busy = self.mood == Mood::Busy;
        if !self.would_connect(false)
            || (self.mood == Mood::Ending && !self.kind().is_queue())
            || (is_busy && random.u8(..8) == 0)
        {
            self.visit.closing = Some(model.now);
            self.disconnected(model);
            out.push_back(Close::new(HANDLE, 0).into());
        } else if is_busy && !self.kind().is_queue() && self.visit.changing.is_none() && random.u8(..5) == 0 {
            let (filter, added) =
                (random.usize(..FILTERS.len()), random.bool().then(|| self.take_interest(model, random)));
            let removed = added.is_none().then(|| {
                model.topics.doubt(self.holder, filter, None);
                FILTERS[filter].0.to_owned()
            });
            self.visit.changing = Some((added.map_or(filter, |added| added.filter), added));
            out.push_back(
                Subscribe::new(
                    HANDLE,
                    added.map(stated).into_iter().collect(),
                    removed.into_iter().collect(),
                )
                .into(),
            );
        }
    }

    fn settle(&mut self, out: &mut VecDeque<ClientFrame>, model: &mut Model, random: &mut Rng) {
        let mut runs = Vec::new();
        self.visit.held.retain(|&tag, &mut number| {
            let verdict = match if matches!(self.mood, Mood::Draining | Mood::Ending) {
                u8::MAX
            } else {
                random.u8(..40)
            } {
                0..6 => return true,
                6 => Verdict::Retry(None),
                7 => {
                    model.topics.rejected(self.holder, number);
                    Verdict::Reject("no".to_owned())
                }
                _ => {
                    model.topics.acked(self.holder, number);
                    self.visit.acked.push(number);
                    Verdict::Ack
                }
            };
            runs.push(SettleRun::new(tag, 1, verdict));
            false
        });
        self.visit.credit += runs.len() as u64;
        out.extend((!runs.is_empty()).then(|| Settle::new(HANDLE, runs.len() as u32, runs).into()));
    }

    pub(in crate::simulation) fn receive(&mut self, frame: BrokerFrame, model: &mut Model) -> Next {
        let (next, is_strict) = (model.topics.next_number(), !model.topics.harmed);
        model.topics.expire(model.now);
        let roll = &mut model.topics.rolls[self.holder];
        match frame {
            BrokerFrame::ConsumerOpened(_) => self.visit.is_open = true,
            BrokerFrame::SessionOpened(opened) => {
                roll.opened(&opened, next, is_strict);
                roll.alive_at = if opened.resumed { roll.alive_at } else { self.visit.began };
                self.visit.is_open = true;
                model.tally.note(if opened.resumed { "sessions resumed" } else { "sessions created" });
            }
            BrokerFrame::Subscribed(answer) => {
                let (filter, interest) = self.visit.changing.take().expect("nothing was asked");
                match answer.fault {
                    Some(fault) => model.dismissed(&fault),
                    None => roll.confirm(filter, interest, next),
                }
            }
            BrokerFrame::Deliver(deliver) => self.take(deliver, model),
            BrokerFrame::Closed(closed) => {
                self.closed(&closed, model);
                return Next::HangUp;
            }
            other => panic!("a reader got {other:?}"),
        }
        Next::Stay
    }

    fn take(&mut self, deliver: Deliver, model: &mut Model) {
        let visit = &mut self.visit;
        assert!(visit.is_open, "a delivery came before the handle was open");
        assert_eq!(deliver.first, visit.next_tag, "tags are not consecutive");
        for delivery in deliver.deliveries {
            visit.credit = visit.credit.checked_sub(1).expect("a delivery came with no credit for it");
            let (number, line) = model.topics.delivered(self.holder, &delivery);
            let last = line.and_then(|line| visit.last_firsts.insert(line, number));
            assert!(last < Some(number), "publication {number} was first delivered after {last:?}");
            visit.held.insert(visit.next_tag, number);
            visit.next_tag += 1;
        }
    }

    fn closed(&mut self, closed: &Closed, model: &mut Model) {
        let is_absent = closed.fault.as_ref().is_none_or(|fault| fault.code == ErrorCode::NoSuchSession);
        self.has_ended = self.mood == Mood::Ending && self.visit.is_ending && is_absent;
        match &closed.fault {
            Some(_) if self.visit.is_ending && is_absent => {}
            Some(fault) => model.dismissed(fault),
            None if self.visit.is_ending => model.tally.note("sessions ended"),
            None => {
                self.visit.acked.iter().for_each(|&number| model.topics.ack_confirmed(self.holder, number));
                model.topics.rolls[self.holder].alive_at = self.visit.closing.expect("nobody asked to close");
            }
        }
    }

    /// It can no longer tell whether the broker counts it as attached.
    pub(in crate::simulation) fn disconnected(&self, model: &mut Model) {
        model.topics.rolls[self.holder].is_open = false;
    }
}

fn stated(interest: Interest) -> Subscription {
    let (filter, selector) = interest.texts();
    Subscription::new(filter.to_owned(), selector.to_owned())
}
