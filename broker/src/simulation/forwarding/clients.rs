//! Those who feed the chain, empty it, and carry frames along it.

use std::collections::VecDeque;

use fastrand::Rng;
use mq_protocol::frame::{
    BrokerFrame, Envelope, OpenConsumer, OpenStream, Progress, Publish, Settle, SettleRun, Verdict,
};
use mq_protocol::{ErrorCode, Message};

use super::model::{MAX_FRAME_BYTES, Model};
use crate::link::{Line, Side, Switchboard};
use crate::manager::io::ConnectionId;
use crate::simulation::site::Site;
use crate::simulation::wires::Wires;

/// Sends each message once, and never again.
pub(super) struct Source {
    site: usize,
    queue: &'static str,
    wire: ConnectionId,
    /// Once the stream is open, the next number in it.
    next: Option<u64>,
    unanswered: VecDeque<usize>,
}

impl Source {
    pub(super) fn new(site: usize, queue: &'static str) -> Self {
        Self { site, queue, wire: 0, next: None, unanswered: VecDeque::new() }
    }

    pub(super) fn is_done(&self) -> bool {
        self.unanswered.is_empty()
    }

    pub(super) fn act(&mut self, wires: &mut Wires, model: &mut Model, is_calm: bool, random: &mut Rng) {
        if wires.is_gone(self.wire) {
            *self = Self { wire: wires.connect(self.site), ..Self::new(self.site, self.queue) };
            let open =
                OpenStream::new(0, self.queue.into(), "lane".into(), 0, Progress::default(), None, None);
            return wires.send(self.wire, open);
        }
        while let Some(frame) = wires.receive(self.wire, model.now) {
            match frame {
                BrokerFrame::StreamOpened(_) => self.next = Some(0),
                BrokerFrame::Receipts(receipts) => {
                    for run in receipts.runs {
                        self.unanswered
                            .drain(..run.count as usize)
                            .for_each(|own| model.answered(own, run.outcome));
                    }
                }
                _ => wires.hang_up(self.wire),
            }
        }
        let Some(first) = self.next.filter(|_| !is_calm && self.is_done()) else { return };
        let made: Vec<_> = (0..random.u8(1..12)).map(|_| model.create(self.queue, random)).collect();
        self.unanswered.extend(made.iter().map(|(number, _)| number));
        self.next = Some(first + made.len() as u64);
        let messages =
            made.into_iter().map(|(_, message)| Envelope::new(message.encode().unwrap())).collect();
        wires.send(self.wire, Publish::new(0, first, first, false, messages));
    }
}

/// Acknowledges all that comes.
pub(super) struct Sink {
    site: usize,
    queue: &'static str,
    wire: ConnectionId,
    pub(super) is_away: bool,
}

impl Sink {
    pub(super) fn new(site: usize, queue: &'static str) -> Self {
        Self { site, queue, wire: 0, is_away: false }
    }

    pub(super) fn act(&mut self, wires: &mut Wires, model: &mut Model) {
        if wires.is_gone(self.wire) {
            self.wire = wires.connect(self.site);
            return wires.send(self.wire, OpenConsumer::new(0, self.queue.into(), 64));
        }
        while let Some(frame) = (!self.is_away).then(|| wires.receive(self.wire, model.now)).flatten() {
            let BrokerFrame::Deliver(deliver) = frame else { continue };
            let count = deliver.deliveries.len() as u32;
            for delivery in deliver.deliveries {
                let message = Message::decode(delivery.envelope.message).unwrap();
                model.arrived(self.queue, &message, delivery.attempt);
            }
            wires.send(
                self.wire,
                Settle::new(0, count, vec![SettleRun::new(deliver.first, count, Verdict::Ack)]),
            );
        }
    }
}

/// A broker's link to the next one: the real switchboard, between two wires.
pub(super) struct Carrier {
    site: usize,
    lines: Vec<Line>,
    /// The near wire and the far one.
    link: Option<(Switchboard, [ConnectionId; 2])>,
}

impl Carrier {
    pub(super) fn new(site: usize, own: &Site) -> Self {
        let line = |(place, settings): (usize, &_)| Line {
            place,
            manager: own.settings.name.clone(),
            settings: Clone::clone(settings),
        };
        Self { site, lines: own.settings.channels.iter().enumerate().map(line).collect(), link: None }
    }

    pub(super) fn act(&mut self, wires: &mut Wires, model: &mut Model, random: &mut Rng) {
        let (switchboard, ends) = self.link.get_or_insert_with(|| {
            let switchboard = Switchboard::new(&self.lines, (1 << 20, MAX_FRAME_BYTES), random.fork());
            (switchboard, [self.site, self.site + 1].map(|site| wires.connect(site)))
        });
        let mut outcome = switchboard.advance(model.now);
        let side = if random.bool() { Side::Near } else { Side::Far };
        while outcome.is_ok()
            && let Some(frame) = wires.receive(ends[side as usize], model.now)
        {
            model.watch(&frame);
            outcome = switchboard.hear(side, frame, model.now);
        }
        switchboard.news.clear();
        switchboard.frames.drain(..).for_each(|(side, frame)| wires.send(ends[side as usize], frame));
        if let Err(fault) = &outcome {
            assert_eq!(fault.code, ErrorCode::TimedOut);
            model.tally.note("stalled channels");
        }
        if outcome.is_err() || !ends.iter().all(|&end| wires.is_up(end)) {
            ends.iter().for_each(|&end| wires.hang_up(end));
            self.link = None;
        }
    }
}
