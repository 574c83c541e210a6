//! A real gateway, with its jobs polled by hand, and a stand-in for its manager.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use fastrand::Rng;
use mq_protocol::frame::{
    BrokerFrame, ClientFrame, Continuity, OutcomeRun, Receipts, Resend, StreamOpened, Ticket,
};
use mq_protocol::{ErrorCode, Outcome, Receipt};

use super::model::Model;
use super::servers::Line;
use crate::cluster::Gateway;
use crate::cluster::engine::News;
use crate::cluster::jobs::{Done, Part};
use crate::config::ClusterSettings;
use crate::manager::io::{ConnectionId, Input};
use crate::time::Time;

type Running = Pin<Box<dyn Future<Output = (Part, Done)>>>;

pub(super) struct Broker {
    pub(super) gateway: Gateway,
    line: Arc<Line>,
    jobs: Vec<Running>,
    pub(super) inputs: VecDeque<Input>,
    pub(super) news: VecDeque<News>,
    /// What the manager has to say, and the message that it waits for on each stream that it has asked to resend.
    replies: Vec<(ConnectionId, BrokerFrame)>,
    asked_again: BTreeMap<ConnectionId, u64>,
    pub(super) frozen_until: Time,
    /// Whether anything has happened to it that could cost it its seat.
    pub(super) is_shaken: bool,
    /// When it is stopping, the time by which it must have.
    pub(super) deadline: Option<Time>,
    /// Whether it is to have a turn even with no input.
    pub(super) is_nudged: bool,
}

impl Broker {
    pub(super) fn start(settings: Arc<ClusterSettings>, line: Line, random: &mut Rng) -> Self {
        Self {
            gateway: Gateway::new(settings, random.fork()),
            line: line.into(),
            jobs: Vec::new(),
            inputs: VecDeque::new(),
            news: VecDeque::new(),
            replies: Vec::new(),
            asked_again: BTreeMap::new(),
            frozen_until: Time::default(),
            is_shaken: false,
            deadline: None,
            is_nudged: true,
        }
    }

    pub(super) fn next_turn(&self, now: Time) -> Time {
        let has_input =
            self.is_nudged || !self.inputs.is_empty() || !self.news.is_empty() || !self.replies.is_empty();
        let wake = if has_input { now } else { self.gateway.wake_at() };
        if now < self.frozen_until { self.frozen_until } else { wake }
    }

    /// The gateway gets a turn only if it has input or has asked for one. Gives its frames for clients.
    pub(super) fn turn(
        &mut self,
        now: Time,
        model: &mut Model,
        random: &mut Rng,
    ) -> Vec<(ConnectionId, BrokerFrame)> {
        if now < self.frozen_until {
            return Vec::new();
        }
        self.gateway.set_time(now, Time(now.0 + (1 << 50)));
        let mut has_input = self.next_turn(now) <= now;
        self.jobs.retain_mut(|job| {
            let Poll::Ready((part, done)) = job.as_mut().poll(&mut Context::from_waker(Waker::noop())) else {
                return true;
            };
            self.gateway.complete(part, done);
            has_input = true;
            false
        });
        if !has_input {
            return Vec::new();
        }
        self.news.drain(..).for_each(|news| self.gateway.hear_cluster(&news));
        self.replies.drain(..).for_each(|(connection, frame)| self.gateway.hear_manager(connection, frame));
        self.inputs.drain(..).for_each(|input| self.gateway.handle(input));
        let effects = self.gateway.advance();
        assert!(now < self.gateway.wake_at(), "the gateway would spin");
        self.is_nudged = false;
        for job in effects.jobs {
            let line = self.line.clone();
            let mut job: Pin<Box<dyn Future<Output = _>>> = Box::pin(async move { job.run(&*line).await });
            assert!(job.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            self.jobs.push(job);
        }
        for input in effects.inward {
            if let Input::Frame(connection, frame) = input {
                let reply = self.as_manager(connection, frame, model, random);
                self.replies.extend(reply.map(|frame| (connection, frame)));
            }
        }
        effects.frames
    }

    /// It has no routes of its own, takes dead letters unless it is full, and at times wants messages again.
    fn as_manager(
        &mut self,
        connection: ConnectionId,
        frame: ClientFrame,
        model: &mut Model,
        random: &mut Rng,
    ) -> Option<BrokerFrame> {
        let publish = match frame {
            ClientFrame::OpenStream(_) => {
                return Some(StreamOpened::new(0, Ticket::new(1, 1), Continuity::New).into());
            }
            ClientFrame::Publish(publish) => publish,
            _ => return None,
        };
        if self.asked_again.get(&connection).is_some_and(|&first| first != publish.first) {
            return None;
        }
        if self.asked_again.remove(&connection).is_none() && random.u8(..40) == 0 {
            self.asked_again.insert(connection, publish.first);
            return Some(Resend::new(0, publish.first, None).into());
        }
        let outcome = |envelope: &mq_protocol::frame::Envelope| match envelope.elsewhere {
            Some(outcome) => outcome,
            None if envelope.is_void() => Outcome::Accepted(Receipt::Stored),
            None if random.u8(..10) == 0 => Outcome::Refused(ErrorCode::QueueFull),
            None => {
                model.buried(envelope);
                Outcome::Accepted(Receipt::Stored)
            }
        };
        let runs = publish.messages.iter().map(outcome).map(|outcome| OutcomeRun::new(1, outcome)).collect();
        Some(Receipts::new(0, publish.first, runs, String::new(), None).into())
    }
}
