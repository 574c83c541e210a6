//! What a gateway's queues and streams share, and all that comes out of it.

use std::sync::Arc;

use fastrand::Rng;
use mq_protocol::admin::Effect;
use mq_protocol::frame::{BrokerFrame, Closed};
use mq_protocol::{Fault, Outcome};

use super::format::SeatId;
use super::jobs::Job;
use super::partition::OrderId;
use crate::config::ClusterSettings;
use crate::manager::io::{ConnectionId, Input, Peer};
use crate::time::Time;

/// The gateway's own connections to its manager are numbered from here, far above any client's.
const FIRST_INNER: ConnectionId = 1 << 63;

#[derive(Debug, Default)]
pub(crate) struct Effects {
    /// For clients.
    pub(crate) frames: Vec<(ConnectionId, BrokerFrame)>,
    /// For the manager, on inner connections.
    pub(crate) inward: Vec<Input>,
    pub(crate) jobs: Vec<Job>,
    pub(crate) orders: Vec<(OrderId, Effect)>,
}

/// The cluster has had its say on a stream's message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settled {
    pub(crate) stream: ConnectionId,
    pub(crate) number: u64,
    pub(crate) outcome: Outcome,
}

#[derive(Debug)]
pub(crate) struct Commons {
    pub(crate) settings: Arc<ClusterSettings>,
    pub(crate) seat: SeatId,
    /// Timers go by the first. The second is for what other brokers must understand: ages and back-offs.
    pub(crate) now: Time,
    pub(crate) wall: Time,
    pub(crate) random: Rng,
    pub(crate) effects: Effects,
    pub(crate) settled: Vec<Settled>,
    /// The handles that their queues have ended.
    pub(crate) departed: Vec<Peer>,
    pub(crate) wake_at: Time,
    pub(crate) is_stopping: bool,
    /// The latest gap in a forwarder's numbers, and how many there have been.
    pub(crate) gaps: Option<(String, u64)>,
    last_inner: ConnectionId,
}

impl Commons {
    pub(crate) fn new(settings: Arc<ClusterSettings>, mut random: Rng) -> Self {
        Self {
            settings,
            seat: random.u64(..),
            now: Time::default(),
            wall: Time::default(),
            random,
            effects: Effects::default(),
            settled: Vec::new(),
            departed: Vec::new(),
            wake_at: Time::NEVER,
            is_stopping: false,
            gaps: None,
            last_inner: FIRST_INNER,
        }
    }

    /// Whether this time has come. If not, the gateway is woken when it has.
    pub(crate) fn is_due(&mut self, time: Time) -> bool {
        if self.now < time {
            self.wake_by(time);
        }
        time <= self.now
    }

    pub(crate) fn wake_by(&mut self, time: Time) {
        self.wake_at = self.wake_at.min(time);
    }

    pub(crate) fn new_inner(&mut self) -> ConnectionId {
        self.last_inner += 1;
        self.last_inner
    }

    pub(crate) fn send(&mut self, peer: Peer, frame: impl Into<BrokerFrame>) {
        self.effects.frames.push((peer.connection, frame.into()));
    }

    pub(crate) fn close(&mut self, peer: Peer, fault: Option<Fault>) {
        self.send(peer, Closed::new(peer.handle, fault));
    }

    pub(crate) fn report_gap(&mut self, text: String) {
        tracing::warn!("{text}");
        self.gaps = Some((text, self.gaps.as_ref().map_or(1, |(_, count)| count + 1)));
    }
}
