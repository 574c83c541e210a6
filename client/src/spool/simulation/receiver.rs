//! A broker's side of a forwarder's stream, which panics when the forwarder breaks a rule.

use std::collections::BTreeSet;

use mq_protocol::frame::{
    BrokerFrame, ClientFrame, Closed, Continuity, Envelope, OpenStream, OutcomeRun, Progress, Publish,
    Receipts, StreamOpened, Ticket,
};
use mq_protocol::status::Accounts;
use mq_protocol::{ErrorCode, Fault, Message, Outcome, Receipt};

use super::model::{id_of, is_poison};

const STORED: Outcome = Outcome::Accepted(Receipt::Stored);

#[derive(Default)]
pub(super) struct Receiver {
    /// The ids that it has stored, in order.
    pub(super) stored: Vec<u64>,
    /// The numbers of stored messages whose answers went with a lapsed position.
    pub(super) doubted: BTreeSet<u64>,
    pub(super) accounts: Accounts,
    pub(super) resends: u64,
    pub(super) lacks_queue: bool,
    /// By number: the message's id, unless it came as a void, and its outcome. A lapse skips some numbers.
    history: Vec<Option<(Option<u64>, Outcome)>>,
    /// The sender has let it forget the outcomes below this number.
    forgotten: u64,
    /// That of the last stream to send anything.
    epoch: u64,
    open: Option<OpenStream>,
    closed_epochs: BTreeSet<u64>,
    /// Tickets from before the last lapse are worth nothing.
    lapses: u64,
    store: u64,
    /// Whether anything has been published to this store.
    is_store_used: bool,
}

impl Receiver {
    pub(super) fn lapse(&mut self) {
        self.lapses += 1;
    }

    /// Becomes another store. It keeps its memory, so that a resend is no excuse for a double.
    pub(super) fn change_store(&mut self) {
        (self.store, self.is_store_used) = (self.store + 1, false);
    }

    pub(super) fn handle_disconnect(&mut self) {
        self.open = None;
    }

    pub(super) fn handle_frame(&mut self, frame: ClientFrame) -> Option<BrokerFrame> {
        match frame {
            ClientFrame::OpenStream(open) => Some(self.handle_open(open)),
            ClientFrame::Publish(publish) => Some(self.handle_publish(&publish).into()),
            ClientFrame::Statement(statement) => {
                let (old, new) = (self.accounts, Accounts::from(statement));
                let lifetime = |all: Accounts| [all.accepted, all.forwarded, all.dropped, all.diverted];
                assert!(
                    lifetime(old).iter().zip(lifetime(new)).all(|(old, new)| *old <= new),
                    "{old:?}, {new:?}"
                );
                self.accounts = new;
                None
            }
            ClientFrame::Close(close) => {
                self.closed_epochs.insert(self.open.take().expect("an open stream").epoch);
                self.forgotten = self.forgotten.max(close.confirmed);
                Some(Closed::new(close.handle, None).into())
            }
            other => panic!("a spool has no use for {other:?}"),
        }
    }

    fn handle_open(&mut self, open: OpenStream) -> BrokerFrame {
        assert!(self.open.is_none(), "the handle is in use");
        assert!(open.epoch != 0 && !self.closed_epochs.contains(&open.epoch), "the epoch is spent");
        if self.lacks_queue {
            return Closed::new(open.handle, Some(Fault::new(ErrorCode::NoSuchQueue, String::new()))).into();
        }
        let (Progress { confirmed, sent, .. }, next) = (open.progress, self.history.len() as u64);
        assert!(confirmed >= self.forgotten, "it asks again for answers that it had confirmed");
        assert!(sent >= next, "it has sent messages whose stamps it does not have");
        assert!(open.epoch == self.epoch || confirmed >= next, "it has left an epoch unfinished");
        let has_ticket = open.ticket.is_some_and(|ticket| ticket.store == self.store);
        assert!(
            has_ticket || !self.is_store_used,
            "it has sent messages under a ticket that it does not have"
        );
        self.forgotten = confirmed;
        let continuity = match open.ticket {
            None => Continuity::New,
            Some(ticket) if ticket.time < self.lapses => {
                let is_stored = |number: &u64| matches!(self.history[*number as usize], Some((_, STORED)));
                self.doubted.extend((confirmed..next).filter(is_stored));
                self.history.resize(sent as usize, None);
                self.epoch = open.epoch;
                Continuity::Lapsed
            }
            Some(_) if has_ticket => Continuity::Known,
            Some(_) => Continuity::OtherStore,
        };
        let opened = StreamOpened::new(open.handle, Ticket::new(self.store, self.lapses), continuity);
        self.open = Some(open);
        opened.into()
    }

    fn handle_publish(&mut self, publish: &Publish) -> Receipts {
        self.is_store_used = true;
        self.epoch = self.open.as_ref().expect("an open stream").epoch;
        self.forgotten = self.forgotten.max(publish.confirmed);
        assert!(
            (self.forgotten..=self.history.len() as u64).contains(&publish.first),
            "a number is out of turn"
        );
        let numbered = (publish.first..).zip(&publish.messages);
        let runs =
            numbered.map(|(number, envelope)| OutcomeRun::new(1, self.decide(number, envelope))).collect();
        Receipts::new(publish.handle, publish.first, runs, String::new(), None)
    }

    fn decide(&mut self, number: u64, envelope: &Envelope) -> Outcome {
        let id = (!envelope.is_void()).then(|| id_of(&Message::decode(envelope.message.clone()).unwrap()));
        if let Some(earlier) = self.history.get(number as usize) {
            assert!(!self.doubted.contains(&number), "it resends to a lapsed position");
            let (first_id, outcome) = earlier.expect("it resends to a lapsed position");
            assert!(id.zip(first_id).is_none_or(|(id, first_id)| id == first_id), "a number is given twice");
            self.resends += 1;
            return outcome;
        }
        let outcome = match id {
            None => Outcome::Refused(ErrorCode::Void),
            Some(id) if is_poison(id) => Outcome::Refused(ErrorCode::BadMessage),
            Some(id) => {
                assert!(self.stored.last() < Some(&id), "message {id} is doubled or out of order");
                self.stored.push(id);
                STORED
            }
        };
        self.history.push(Some((id, outcome)));
        outcome
    }
}
