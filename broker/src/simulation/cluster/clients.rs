//! Those who talk to the gateways: senders of every kind, consumers, and the far end of a channel.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use bytes::Bytes;
use fastrand::Rng;
use mq_protocol::frame::*;
use mq_protocol::{ErrorCode, Outbox, Outcome, Receipt, TOPICS};

use super::model::Model;
use crate::manager::io::delivery_cost;

const FRAME_BYTES: u32 = 1 << 20;

/// One end of a connection.
pub(super) struct Turn<'a> {
    pub(super) out: &'a mut VecDeque<ClientFrame>,
    pub(super) model: &'a mut Model,
    pub(super) random: &'a mut Rng,
    /// Whether the run is ending, and whether the broker has surely kept its seat.
    pub(super) is_calm: bool,
    pub(super) is_current: bool,
}

pub(super) trait Client {
    fn connect(&mut self, turn: &mut Turn<'_>);
    fn act(&mut self, _turn: &mut Turn<'_>) {}
    /// Gives the cost of what was delivered, or `None` to hang up.
    fn hear(&mut self, frame: BrokerFrame, turn: &mut Turn<'_>) -> Option<u64>;
    fn is_finished(&self) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manner {
    Resending,
    Forwarding,
    /// As over HTTP: what is unanswered when the connection breaks is forgotten.
    Careless,
}

pub(super) struct Sender {
    queue: &'static str,
    destination: &'static str,
    manner: Manner,
    outbox: Outbox<usize>,
    stream: u64,
}

impl Sender {
    pub(super) fn new(queue: &'static str, manner: Manner, random: &mut Rng) -> Self {
        let destination = if random.u8(..3) == 0 { TOPICS } else { queue };
        let stream = random.u64(1..);
        let outbox = Outbox::new(destination.to_owned(), format!("lane {stream}"), stream);
        Self { queue, destination, manner, outbox, stream }
    }

    fn send(&mut self, turn: &mut Turn<'_>) {
        self.outbox.secure(self.outbox.progress().confirmed);
        let frames = std::iter::from_fn(|| self.outbox.next_publish(|_, _| unreachable!()));
        turn.out.extend(frames.map(ClientFrame::from));
    }
}

impl Client for Sender {
    fn connect(&mut self, turn: &mut Turn<'_>) {
        let names = (self.destination.to_owned(), "station".to_owned());
        match self.manner {
            Manner::Careless => {
                (self.outbox, self.stream) = (Outbox::new(names.0, names.1, 0), turn.random.u64(..))
            }
            Manner::Forwarding if self.outbox.is_empty() => {
                let (progress, ticket) = (self.outbox.progress(), self.outbox.ticket());
                self.outbox = Outbox::forwarding(names, self.stream, turn.random.u64(1..), progress, ticket);
            }
            _ => {}
        }
        turn.out.push_back(self.outbox.open(0).into());
    }

    fn act(&mut self, turn: &mut Turn<'_>) {
        if turn.is_calm || self.outbox.len() > 100 {
            return;
        }
        let atomic = self.manner != Manner::Forwarding && turn.random.u8(..6) == 0;
        let messages =
            turn.model.create(self.queue, self.stream, (turn.random.usize(1..12), atomic), turn.random);
        match atomic {
            true => self.outbox.push_atomic(messages),
            false => messages.into_iter().for_each(|(message, number)| self.outbox.push(message, number)),
        }
        self.send(turn);
    }

    fn hear(&mut self, frame: BrokerFrame, turn: &mut Turn<'_>) -> Option<u64> {
        let answer = |number, answer| turn.model.answered(number, answer);
        match frame {
            BrokerFrame::StreamOpened(opened) => self.outbox.opened(&opened, FRAME_BYTES, answer),
            BrokerFrame::Receipts(receipts) => self.outbox.receipts(&receipts, answer).unwrap(),
            BrokerFrame::Resend(resend) => self.outbox.resend(&resend).unwrap(),
            BrokerFrame::Closed(Closed { fault: Some(fault), .. }) => {
                assert!(matches!(fault.code, ErrorCode::TakenOver | ErrorCode::Unavailable), "{fault}");
                return None;
            }
            other => panic!("a sender got {other:?}"),
        }
        self.send(turn);
        Some(0)
    }

    fn is_finished(&self) -> bool {
        self.outbox.is_empty()
    }
}

/// A sender at MQTT's QoS 2, with one message at a time under the same identifier.
pub(super) struct Device {
    epoch: u64,
    outbox: Outbox<()>,
    /// The message until it is received, and whether its release is owed.
    message: Option<(Bytes, usize)>,
    owes_release: bool,
}

impl Device {
    pub(super) fn new(random: &mut Rng) -> Self {
        let outbox = Outbox::new(String::new(), String::new(), 0);
        Self { epoch: random.u64(1..), outbox, message: None, owes_release: false }
    }

    fn send(&mut self, turn: &mut Turn<'_>) {
        if self.outbox.is_empty() && !self.is_finished() {
            let mut envelope =
                self.message.clone().map_or_else(Envelope::void, |(message, _)| Envelope::new(message));
            envelope.token = Some(1);
            self.outbox.push_envelope(envelope, ());
        }
        turn.out.extend(self.outbox.next_publish(|_, _| {}).map(ClientFrame::from));
    }
}

impl Client for Device {
    fn connect(&mut self, turn: &mut Turn<'_>) {
        self.outbox = Outbox::new(TOPICS.to_owned(), "device".to_owned(), self.epoch);
        let mut open = self.outbox.open(0);
        open.has_tokens = true;
        turn.out.push_back(open.into());
    }

    fn act(&mut self, turn: &mut Turn<'_>) {
        if self.is_finished() && !turn.is_calm {
            self.message = turn.model.create("keyed", self.epoch, (1, false), turn.random).pop();
            self.send(turn);
        }
    }

    fn hear(&mut self, frame: BrokerFrame, turn: &mut Turn<'_>) -> Option<u64> {
        match frame {
            BrokerFrame::StreamOpened(opened) => self.outbox.opened(&opened, FRAME_BYTES, |_, _| {}),
            BrokerFrame::Receipts(receipts) => {
                let answer = |(), answer: Result<_, _>| {
                    self.owes_release = self.message.is_some() && answer.is_ok();
                    self.message
                        .take()
                        .into_iter()
                        .zip([answer])
                        .for_each(|((_, number), answer)| turn.model.answered(number, answer));
                };
                self.outbox.receipts(&receipts, answer).unwrap();
            }
            BrokerFrame::Resend(resend) => self.outbox.resend(&resend).unwrap(),
            _ => return None,
        }
        self.send(turn);
        Some(0)
    }

    fn is_finished(&self) -> bool {
        self.message.is_none() && !self.owes_release
    }
}

pub(super) struct Consumer {
    queue: &'static str,
    unread: VecDeque<(u64, Delivery)>,
    acked: Vec<usize>,
    is_closing: bool,
}

impl Consumer {
    pub(super) fn new(queue: &'static str) -> Self {
        Self { queue, unread: VecDeque::new(), acked: Vec::new(), is_closing: false }
    }
}

impl Client for Consumer {
    fn connect(&mut self, turn: &mut Turn<'_>) {
        *self = Self::new(self.queue);
        turn.out.push_back(OpenConsumer::new(0, self.queue.to_owned(), 1 << turn.random.u8(..8)).into());
    }

    fn act(&mut self, turn: &mut Turn<'_>) {
        let mut runs = Vec::new();
        for (tag, delivery) in self.unread.drain(..self.unread.len().min(turn.random.usize(1..40))) {
            let number = turn.model.seen(&delivery.envelope, delivery.attempt, turn.is_current);
            let verdict = match turn.random.u8(..40) {
                0 => Verdict::Retry(None),
                1 => Verdict::Retry(Some(turn.random.u32(..300))),
                2 => Verdict::Reject("no".to_owned()),
                _ => Verdict::Ack,
            };
            if verdict == Verdict::Ack {
                turn.model.acked(number, false);
                self.acked.push(number);
            }
            runs.push(SettleRun::new(tag, 1, verdict));
        }
        let (credit, leaves) =
            (runs.len() as u32, !self.is_closing && !turn.is_calm && turn.random.u8(..60) == 0);
        runs.extend(leaves.then(|| SettleRun::new(0, u32::MAX, Verdict::Release)));
        turn.out.extend((!runs.is_empty()).then(|| Settle::new(0, credit, runs).into()));
        if leaves {
            (self.is_closing, self.unread) = (true, VecDeque::new());
            turn.out.push_back(Close::new(0, 0).into());
        }
    }

    fn hear(&mut self, frame: BrokerFrame, turn: &mut Turn<'_>) -> Option<u64> {
        match frame {
            BrokerFrame::Deliver(Deliver { first, deliveries, .. }) => {
                let cost = deliveries.iter().map(|one| delivery_cost(one.envelope.message.len())).sum();
                self.unread.extend((first..).zip(deliveries).filter(|_| !self.is_closing));
                Some(cost)
            }
            BrokerFrame::Closed(closed) => {
                assert_eq!(closed.fault, None);
                self.acked.drain(..).for_each(|number| turn.model.acked(number, turn.is_current));
                None
            }
            _ => Some(0),
        }
    }
}

/// The destination of the channel of `onward`. Each broker has a link to it.
#[derive(Default)]
pub(super) struct FarEnd {
    epoch: u64,
    next: u64,
    /// The link that last opened the stream.
    owner: usize,
    refused: BTreeSet<u64>,
}

pub(super) struct Link(pub(super) Rc<RefCell<FarEnd>>, pub(super) usize);

impl Client for Link {
    fn connect(&mut self, turn: &mut Turn<'_>) {
        let (terms, [queue, name, to]) =
            (ChannelTerms::new(None, None, false, 3000), ["onward", "up", "far"].map(str::to_owned));
        turn.out.push_back(OpenChannel::new(0, queue, name, to, String::new(), FRAME_BYTES, terms).into());
    }

    fn hear(&mut self, frame: BrokerFrame, turn: &mut Turn<'_>) -> Option<u64> {
        let far = &mut *self.0.borrow_mut();
        match frame {
            // A broker that has lost the channel and does not know it yet.
            BrokerFrame::OpenStream(open)
                if open.epoch != far.epoch && open.progress.confirmed < far.next =>
            {
                return None;
            }
            BrokerFrame::OpenStream(open) => {
                assert!(open.progress.confirmed <= far.next, "the channel has skipped numbers");
                (far.epoch, far.owner) = (open.epoch, self.1);
                turn.out.push_back(StreamOpened::new(0, Ticket::new(1, 1), Continuity::Known).into());
            }
            BrokerFrame::Publish(_) if far.owner != self.1 => return None,
            BrokerFrame::Publish(publish) => {
                let mut runs = Vec::new();
                for (number, envelope) in (publish.first..).zip(&publish.messages) {
                    assert!(number <= far.next, "the channel has skipped numbers");
                    if number == far.next && turn.random.u8(..50) == 0 {
                        far.refused.insert(number);
                    } else if number == far.next {
                        turn.model.forwarded(envelope);
                    }
                    far.next = far.next.max(number + 1);
                    let refusal =
                        far.refused.contains(&number).then_some(Outcome::Refused(ErrorCode::TooLarge));
                    runs.push(OutcomeRun::new(1, refusal.unwrap_or(Outcome::Accepted(Receipt::Stored))));
                }
                turn.out.push_back(Receipts::new(0, publish.first, runs, String::new(), None).into());
            }
            BrokerFrame::Closed(_) => return None,
            _ => {}
        }
        Some(0)
    }
}
