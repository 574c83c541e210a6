//! The outbox answers every message once, and never guesses.

use bytes::Bytes;
use mq_protocol::frame::*;
use mq_protocol::{ErrorCode, Fault, Outbox, Outcome, Receipt};

struct Sender {
    outbox: Outbox<u32>,
    answers: Vec<(u32, Result<Receipt, ErrorCode>)>,
}

fn record(
    answers: &mut Vec<(u32, Result<Receipt, ErrorCode>)>,
) -> impl FnMut(u32, Result<Receipt, Fault>) + '_ {
    |token, result| answers.push((token, result.map_err(|fault| fault.code)))
}

impl Sender {
    fn new() -> Self {
        let mut sender = Self { outbox: Outbox::new("tolls".into(), "lane".into(), 9), answers: Vec::new() };
        sender.reopen(Ticket::new(1, 10), Continuity::New);
        sender
    }

    fn reopen(&mut self, ticket: Ticket, continuity: Continuity) -> OpenStream {
        let open = self.outbox.open(1);
        self.outbox.opened(&StreamOpened::new(1, ticket, continuity), 1000, record(&mut self.answers));
        open
    }

    fn push(&mut self, tokens: std::ops::Range<u32>) {
        tokens.for_each(|token| self.outbox.push(Bytes::from_static(b"\x04\0"), token));
    }

    /// Each frame's first number, length, and whether it is atomic.
    fn send(&mut self) -> Vec<(u64, usize, bool)> {
        std::iter::from_fn(|| self.outbox.next_publish(record(&mut self.answers)))
            .map(|frame| (frame.first, frame.messages.len(), frame.atomic))
            .collect()
    }

    fn stored(&mut self, first: u64, count: u32) -> bool {
        let runs = vec![OutcomeRun::new(count, Outcome::Accepted(Receipt::Stored))];
        self.outbox
            .receipts(&Receipts::new(1, first, runs, String::new(), None), record(&mut self.answers))
            .is_ok()
    }
}

#[test]
fn a_resend_keeps_its_numbers_its_batches_and_the_first_ticket() {
    let mut sender = Sender::new();
    sender.push(0..2);
    sender.outbox.push_atomic((2..5).map(|token| (Bytes::new(), token)));
    sender.push(5..6);
    assert_eq!(sender.send(), [(0, 2, false), (2, 3, true), (5, 1, false)]);
    assert!(sender.stored(0, 1));
    sender.reopen(Ticket::new(1, 20), Continuity::Known);
    let open = sender.reopen(Ticket::new(1, 30), Continuity::Known);
    assert_eq!((open.progress, open.ticket), (Progress::new(1, 6, 1), Some(Ticket::new(1, 10))));
    assert_eq!(sender.send(), [(1, 1, false), (2, 3, true), (5, 1, false)]);
    sender.outbox.resend(&Resend::new(1, 5, None)).unwrap();
    assert_eq!(sender.send(), [(5, 1, false)]);
}

#[test]
fn a_lapsed_position_makes_only_what_was_sent_unknown() {
    let mut sender = Sender::new();
    sender.push(0..1);
    sender.send();
    sender.push(1..2);
    sender.reopen(Ticket::new(1, 20), Continuity::Lapsed);
    assert_eq!(sender.answers, [(0, Err(ErrorCode::Unknown))]);
    assert_eq!(sender.send(), [(1, 1, false)]);
}

#[test]
fn a_failed_stream_refuses_only_what_was_never_sent() {
    let mut sender = Sender::new();
    sender.push(0..1);
    sender.send();
    sender.push(1..2);
    sender.outbox.fail(&Fault::new(ErrorCode::NoSuchQueue, String::new()), record(&mut sender.answers));
    assert_eq!(sender.answers, [(0, Err(ErrorCode::Unknown)), (1, Err(ErrorCode::NoSuchQueue))]);
}

#[test]
fn a_message_too_large_for_a_frame_is_refused_in_its_turn_and_takes_no_number() {
    let mut sender = Sender::new();
    sender.push(0..1);
    sender.outbox.push(vec![0; 1000].into(), 1);
    sender.push(2..3);
    assert_eq!(sender.send(), [(0, 1, false)]);
    assert!(sender.stored(0, 1));
    assert_eq!(sender.send(), [(1, 1, false)]);
    assert_eq!(sender.answers, [(0, Ok(Receipt::Stored)), (1, Err(ErrorCode::TooLarge))]);
}

#[test]
fn receipts_for_what_is_not_unanswered_are_an_error() {
    let mut sender = Sender::new();
    sender.push(0..2);
    sender.send();
    assert!(!sender.stored(1, 1) && !sender.stored(0, 3));
    assert!(sender.answers.is_empty());
}

fn forwarder(progress: Progress, continuity: Continuity) -> Sender {
    let outbox = Outbox::forwarding(("tolls".into(), "lane".into()), 3, 9, progress, None);
    let mut sender = Sender { outbox, answers: Vec::new() };
    assert_eq!(sender.reopen(Ticket::new(1, 10), continuity).forwarder, Some(3));
    sender
}

#[test]
fn a_forwarder_confirms_only_the_answers_on_its_disk() {
    let mut sender = forwarder(Progress::new(100, 102, 0), Continuity::Known);
    sender.push(0..1);
    assert_eq!(sender.send(), [(100, 1, false)]);
    assert!(!sender.stored(100, 2), "the second was stamped, but not sent on this connection");
    assert!(sender.stored(100, 1));
    for secured in [100, 101] {
        sender.outbox.secure(secured);
        sender.push(0..1);
        assert_eq!(sender.outbox.next_publish(|_, _| ()).unwrap().confirmed, secured);
    }
}

#[test]
fn a_forwarder_sends_a_void_for_what_no_frame_can_carry() {
    let mut sender = forwarder(Progress::default(), Continuity::New);
    sender.outbox.push(vec![0; 2000].into(), 0);
    sender.push(1..2);
    let frame = sender.outbox.next_publish(|_, _| panic!("answered early")).unwrap();
    assert_eq!(frame.messages.iter().map(Envelope::is_void).collect::<Vec<_>>(), [true, false]);
    let runs = vec![OutcomeRun::new(1, Outcome::Refused(ErrorCode::Void))];
    sender
        .outbox
        .receipts(&Receipts::new(1, 0, runs, String::new(), None), record(&mut sender.answers))
        .unwrap();
    assert!(sender.stored(1, 1));
    assert_eq!(sender.answers, [(0, Err(ErrorCode::TooLarge)), (1, Ok(Receipt::Stored))]);
}

#[test]
fn a_forwarder_gives_up_on_every_stamp_of_a_lapsed_position() {
    let sender = forwarder(Progress::new(100, 140, 90), Continuity::Lapsed);
    assert_eq!(sender.outbox.progress(), Progress::new(140, 140, 90));
}
