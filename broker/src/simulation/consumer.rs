//! A consumer that gives every kind of verdict, in any order, and sometimes takes a long break.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use mq_protocol::DEAD_LETTER;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Close, OpenConsumer, Settle, SettleRun, Verdict};

use super::model::{Model, is_publication};
use super::network::{HANDLE, Next};
use super::scenario::VAULT;
use crate::time::Time;

#[derive(Default)]
pub(super) struct Consumer {
    pub(super) queue: &'static str,
    /// While it is away, a backlog builds.
    pub(super) away: bool,
    /// From now on it acknowledges everything at once.
    pub(super) draining: bool,
    visit: Visit,
}

/// What belongs to one connection.
#[derive(Default)]
struct Visit {
    next_tag: u64,
    credit: u64,
    /// Message numbers by tag.
    held: BTreeMap<u64, usize>,
    /// The tags of dead letters that came from topics, which are acknowledged unchecked.
    strays: Vec<u64>,
    acked: Vec<usize>,
    closing: bool,
    /// The last first delivery of each stream and priority.
    last_firsts: BTreeMap<(u64, u8), usize>,
    /// When the messages that it asked to have again later are due.
    due: BTreeMap<usize, Time>,
}

impl Consumer {
    pub(super) fn new(queue: &'static str) -> Self {
        Self { queue, ..Self::default() }
    }

    pub(super) fn connect(&mut self, random: &mut Rng) -> ClientFrame {
        let credit = random.u32(1..80);
        self.visit = Visit { credit: credit.into(), ..Visit::default() };
        OpenConsumer::new(HANDLE, self.queue.to_owned(), credit).into()
    }

    pub(super) fn act(&mut self, out: &mut VecDeque<ClientFrame>, model: &mut Model, random: &mut Rng) {
        if self.visit.closing {
            return;
        }
        let mut runs: Vec<_> =
            self.visit.strays.drain(..).map(|tag| SettleRun::new(tag, 1, Verdict::Ack)).collect();
        let mut credit = runs.len() as u32;
        for (tag, number) in std::mem::take(&mut self.visit.held) {
            let Some(verdict) = self.judge(number, model, random) else {
                self.visit.held.insert(tag, number);
                continue;
            };
            model.judged(number, &verdict);
            credit += 1;
            match runs.last_mut() {
                Some(run) if run.verdict == verdict && run.first + u64::from(run.count) == tag => {
                    run.count += 1
                }
                _ => runs.push(SettleRun::new(tag, 1, verdict)),
            }
        }
        self.visit.credit += u64::from(credit);
        out.extend((credit > 0).then(|| Settle::new(HANDLE, credit, runs).into()));
        if !self.draining && (self.away || random.u8(..60) == 0) {
            self.visit.closing = true;
            out.push_back(
                Settle::new(HANDLE, 0, vec![SettleRun::new(self.visit.next_tag, u32::MAX, Verdict::Release)])
                    .into(),
            );
            out.push_back(Close::new(HANDLE, 0).into());
        }
    }

    fn judge(&mut self, number: usize, model: &Model, random: &mut Rng) -> Option<Verdict> {
        Some(match if self.draining { u8::MAX } else { random.u8(..50) } {
            0..8 => return None,
            8 => Verdict::Retry(None),
            9 => {
                let delay = random.u32(..300);
                self.visit.due.insert(number, model.now + Duration::from_millis(delay.into()));
                Verdict::Retry(Some(delay))
            }
            10 => Verdict::Reject("no".to_owned()),
            11 if self.queue != VAULT => Verdict::Release,
            _ => {
                self.visit.acked.push(number);
                Verdict::Ack
            }
        })
    }

    pub(super) fn receive(&mut self, frame: BrokerFrame, model: &mut Model) -> Next {
        let visit = &mut self.visit;
        match frame {
            BrokerFrame::ConsumerOpened(_) => {}
            BrokerFrame::Deliver(deliver) => {
                assert_eq!(deliver.first, visit.next_tag, "tags are not consecutive");
                for delivery in deliver.deliveries {
                    visit.credit =
                        visit.credit.checked_sub(1).expect("a delivery came with no credit for it");
                    if self.queue == DEAD_LETTER && is_publication(&delivery.envelope.message) {
                        visit.strays.push(visit.next_tag);
                    } else if !visit.closing {
                        let (number, line) = model.delivered(self.queue, &delivery);
                        if self.queue == VAULT && model.is_exact(number) {
                            assert!(
                                visit.due.remove(&number).is_none_or(|due| due <= model.now),
                                "{number} came back early"
                            );
                            let last = (delivery.attempt == 1)
                                .then(|| visit.last_firsts.insert(line, number))
                                .flatten();
                            assert!(
                                last < Some(number),
                                "message {number} was first delivered after {last:?}"
                            );
                        }
                        visit.held.insert(visit.next_tag, number);
                    }
                    visit.next_tag += 1;
                }
            }
            BrokerFrame::Closed(closed) => {
                match &closed.fault {
                    Some(fault) => model.dismissed(fault),
                    None => visit.acked.iter().for_each(|&number| model.ack_confirmed(self.queue, number)),
                }
                return Next::HangUp;
            }
            other => panic!("a consumer got {other:?}"),
        }
        Next::Stay
    }
}
