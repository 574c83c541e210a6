//! Whether a channel makes progress, and what it tells an operator.

use std::collections::VecDeque;
use std::time::Duration;

use mq_protocol::status::ChannelStatus;
use mq_protocol::{ErrorCode, Fault};
use mq_sizing::units::format_duration;

use super::HangUp;
use super::link::{Link, Phase};
use crate::config::crossing_allowance;
use crate::manager::commons::Commons;
use crate::manager::queue::Queue;
use crate::time::Time;

/// The backlog is sampled this often, and its trend is taken over so many samples.
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const SAMPLES: usize = 4;

#[derive(Clone, Debug)]
pub(super) enum Trouble {
    /// The destination is full.
    Blocked(String),
    /// It has closed the stream.
    Refused(String),
    /// It has not answered in time.
    Stalled(String),
}

#[derive(Debug, Default)]
pub(super) struct Health {
    pub(super) trouble: Option<Trouble>,
    /// When the oldest message was accepted.
    oldest: Option<Time>,
    /// The depth, since messages began to wait for an open link.
    depths: VecDeque<(Time, u64)>,
    pub(super) sent_bytes: u64,
    pub(super) plain_bytes: u64,
}

impl Health {
    /// By how many messages a second the backlog grows, once that is known.
    fn growth(&self) -> Option<f64> {
        let (&(then, before), &(now, after)) = self.depths.front().zip(self.depths.get(SAMPLES - 1))?;
        Some((after as f64 - before as f64) / now.since(then).as_secs_f64())
    }
}

impl Queue {
    /// Hangs up on a far end that owes an answer for too long. Heartbeats show only that a connection is there.
    pub(super) fn watch(
        &mut self,
        link: &Link,
        health: &mut Health,
        commons: &Commons,
    ) -> Result<(), HangUp> {
        let (since, cost) = match (&link.phase, link.flow.awaited()) {
            (Phase::Opening, _) => (link.heard_at, 0),
            (Phase::Open, Some((sent, cost))) => (sent.max(link.heard_at), cost),
            _ => return Ok(()),
        };
        let patience = link.stall_after + crossing_allowance(cost);
        if commons.now < since + patience {
            self.needs.wake_by(since + patience);
            return Ok(());
        }
        let text = format!("the far end has confirmed nothing for {}", format_duration(patience));
        health.trouble = Some(Trouble::Stalled(text.clone()));
        Err(Some(Fault::new(ErrorCode::TimedOut, text)))
    }

    /// Notes what status will want to know, and cannot read from the disk then.
    pub(super) fn take_bearings(&mut self, commons: &mut Commons) {
        let is_behind = self.is_forwarding() && self.contents.waiting() > 0;
        let Some(mut channel) = self.channel.take() else { return };
        let (health, now) = (&mut channel.health, commons.now);
        let waiting = self.contents.oldest();
        if waiting.is_none_or(|id| self.reach(id, commons)) {
            let stamped = self.contents.stamps().and_then(|stamps| stamps.ids.iter().find_map(|id| *id));
            let entries = [waiting, stamped].into_iter().flatten().filter_map(|id| self.contents.entry(id));
            health.oldest = entries.map(|entry| entry.row.accepted).min();
        }
        if !is_behind {
            health.depths.clear();
        } else if health.depths.back().is_none_or(|&(then, _)| then + SAMPLE_EVERY <= now) {
            health.depths.push_back((now, self.contents.tally().depth));
            health.depths.drain(..health.depths.len().saturating_sub(SAMPLES));
        }
        health.depths.back().into_iter().for_each(|&(then, _)| self.needs.wake_by(then + SAMPLE_EVERY));
        self.channel = Some(channel);
    }

    /// What keeps it from sending, on this side of the link.
    fn hindrance(&self, commons: &Commons) -> Option<&'static str> {
        let is_waiting = self.link().is_some_and(|link| link.flow.len() == 0) && self.contents.waiting() > 0;
        if self.contents.is_paused() {
            Some("its queue is paused; `mq queue resume` ends that")
        } else if commons.now < self.read_after {
            Some("its messages cannot be read from the disk just now; see the log")
        } else {
            (is_waiting && self.has_parked())
                .then_some("its dead letters have no room; drain the dead-letter queue")
        }
    }

    pub(crate) fn channel_status(&self, commons: &Commons) -> Option<ChannelStatus> {
        let (channel, mut status) = (self.channel.as_ref()?, ChannelStatus::default());
        let (health, depth) = (&channel.health, self.contents.tally().depth);
        let age = |time| commons.now.since(time).as_secs_f64();
        (status.name, status.to) = (channel.name.clone(), channel.to.clone());
        (status.from, status.accounts) = (self.address(commons), self.statement(0).into());
        let (state, reason) = match (&health.trouble, self.is_forwarding()) {
            (Some(Trouble::Stalled(why)), _) => ("stalled", Some(&**why)),
            (Some(Trouble::Refused(why)), _) => ("refused", Some(&**why)),
            (_, false) => ("down", None),
            (Some(Trouble::Blocked(why)), true) => ("blocked", Some(&**why)),
            (None, true) if self.hindrance(commons).is_some() => ("blocked", self.hindrance(commons)),
            (None, true) => (if depth == 0 { "idle" } else { "sending" }, None),
        };
        (status.state, status.reason) = (state.to_owned(), reason.map(str::to_owned));
        status.in_flight = self.contents.stamps().map_or(0, |stamps| stamps.ids.len() as u64);
        status.oldest_age_seconds = health.oldest.map(age);
        status.last_confirmation_seconds = self.current_bookmark().confirmed_at.map(age);
        status.round_trip_seconds =
            self.link().and_then(|link| link.flow.round_trip).map(|span| span.as_secs_f64());
        status.drain_seconds =
            health.growth().filter(|&growth| growth < 0.0).map(|growth| depth as f64 / -growth);
        // A queue that sheds holds its backlog level, give or take.
        status.falling_behind =
            self.live_shedder().is_none() && health.growth().is_some_and(|growth| growth > 0.0);
        (status.sent_bytes, status.plain_bytes) = (health.sent_bytes, health.plain_bytes);
        Some(status)
    }
}
