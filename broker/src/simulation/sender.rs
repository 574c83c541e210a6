//! A station: the real outbox, fed with numbered messages.

use std::collections::VecDeque;

use fastrand::Rng;
use mq_protocol::frame::{BrokerFrame, ClientFrame};
use mq_protocol::{Outbox, TOPICS};

use super::model::Model;
use super::network::{HANDLE, Next};

const MAX_FRAME_BYTES: u32 = 1 << 20;

pub(super) struct Sender {
    pub(super) queue: &'static str,
    outbox: Outbox<usize>,
    /// Tells this stream's messages from those of others.
    stream: u64,
    window: usize,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Opening,
    Open,
    Closing,
}

impl Sender {
    pub(super) fn new(queue: &'static str, random: &mut Rng) -> Self {
        let stream = random.u64(1..);
        let outbox = Outbox::new(queue.to_owned(), "station".to_owned(), stream);
        Self { queue, outbox, stream, window: random.usize(1..120), state: State::Opening }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.outbox.is_empty()
    }

    pub(super) fn connect(&mut self, random: &mut Rng) -> ClientFrame {
        if self.state == State::Closing {
            *self = Self::new(self.queue, random);
        }
        self.state = State::Opening;
        self.outbox.open(HANDLE).into()
    }

    /// Makes new messages, or now and then ends the stream.
    pub(super) fn act(&mut self, out: &mut VecDeque<ClientFrame>, model: &mut Model, random: &mut Rng) {
        if self.state == State::Open && self.outbox.is_empty() && random.u8(..20) == 0 {
            self.state = State::Closing;
            out.push_back(self.outbox.close(HANDLE).into());
        }
        if self.state == State::Closing || self.outbox.len() >= self.window {
            return;
        }
        let atomic = random.u8(..6) == 0;
        let count = random.usize(1..if atomic { 5 } else { 16 });
        let messages = match self.queue {
            TOPICS => (0..count)
                .map(|_| model.topics.create(self.stream, model.max_payload, model.now, random))
                .collect(),
            queue => model.create(queue, self.stream, count, atomic, random),
        };
        match atomic {
            true => self.outbox.push_atomic(messages),
            false => messages.into_iter().for_each(|(message, number)| self.outbox.push(message, number)),
        }
        self.send(out, model);
    }

    pub(super) fn receive(
        &mut self,
        frame: BrokerFrame,
        out: &mut VecDeque<ClientFrame>,
        model: &mut Model,
    ) -> Next {
        match frame {
            BrokerFrame::StreamOpened(opened) => {
                model.opened(opened.continuity);
                self.state = State::Open;
                self.outbox.opened(&opened, MAX_FRAME_BYTES, |number, answer| {
                    model.answered(self.queue, number, answer)
                });
            }
            BrokerFrame::Receipts(receipts) => {
                self.outbox
                    .receipts(&receipts, |number, answer| model.answered(self.queue, number, answer))
                    .unwrap();
            }
            BrokerFrame::Resend(resend) => {
                model.tally.note("resends asked for");
                self.outbox.resend(&resend).unwrap();
            }
            BrokerFrame::Closed(closed) => {
                if let Some(fault) = closed.fault {
                    model.dismissed(&fault);
                    self.outbox.fail(&fault, |number, answer| model.answered(self.queue, number, answer));
                }
                return Next::HangUp;
            }
            other => panic!("a sender got {other:?}"),
        }
        self.send(out, model);
        Next::Stay
    }

    pub(super) fn disconnected(&mut self) {
        self.outbox.disconnected();
    }

    fn send(&mut self, out: &mut VecDeque<ClientFrame>, model: &mut Model) {
        while let Some(publish) =
            self.outbox.next_publish(|number, answer| model.answered(self.queue, number, answer))
        {
            out.push_back(publish.into());
        }
    }
}
