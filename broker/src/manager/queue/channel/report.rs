//! What a channel tells an operator of its backlog.

use std::collections::VecDeque;
use std::time::Duration;

use mq_protocol::status::ChannelStatus;

use crate::manager::commons::Commons;
use crate::manager::queue::Queue;
use crate::time::Time;

/// The backlog is sampled this often, and its trend is taken over so many samples.
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const SAMPLES: usize = 4;

/// What status wants to know of the backlog, and cannot read from the disk then.
#[derive(Debug, Default)]
pub(super) struct Bearings {
    /// When the oldest message was accepted.
    oldest: Option<Time>,
    /// The depth, since messages began to wait for an open link.
    depths: VecDeque<(Time, u64)>,
}

impl Bearings {
    /// By how many messages a second the backlog grows, once that is known.
    fn growth(&self) -> Option<f64> {
        let (&(then, before), &(now, after)) = self.depths.front().zip(self.depths.get(SAMPLES - 1))?;
        Some((after as f64 - before as f64) / now.since(then).as_secs_f64())
    }
}

impl Queue {
    pub(super) fn take_bearings(&mut self, commons: &mut Commons) {
        let is_behind = self.is_forwarding() && self.contents.waiting() > 0;
        let Some(mut channel) = self.channel.take() else { return };
        let (bearings, now) = (&mut channel.bearings, commons.now);
        let waiting = self.contents.oldest();
        if waiting.is_none_or(|id| self.reach(id, commons)) {
            let stamped = self.contents.stamps().and_then(|stamps| stamps.ids.iter().find_map(|id| *id));
            let entries = [waiting, stamped].into_iter().flatten().filter_map(|id| self.contents.entry(id));
            bearings.oldest = entries.map(|entry| entry.row.accepted).min();
        }
        if !is_behind {
            bearings.depths.clear();
        } else if bearings.depths.back().is_none_or(|&(then, _)| then + SAMPLE_EVERY <= now) {
            bearings.depths.push_back((now, self.contents.tally().depth));
            bearings.depths.drain(..bearings.depths.len().saturating_sub(SAMPLES));
        }
        bearings.depths.back().into_iter().for_each(|&(then, _)| self.needs.wake_by(then + SAMPLE_EVERY));
        self.channel = Some(channel);
    }

    /// What keeps it from sending, on this side of the link.
    fn hindrance(&self, commons: &Commons) -> Option<&'static str> {
        let is_waiting =
            self.link().is_some_and(|link| link.sender.flow.len() == 0) && self.contents.waiting() > 0;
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
        let (bearings, depth) = (&channel.bearings, self.contents.tally().depth);
        let age = |time| commons.now.since(time).as_secs_f64();
        (status.name, status.to) = (channel.name.clone(), channel.to.clone());
        (status.from, status.accounts) = (self.address(commons), self.statement().into());
        channel.health.report(self.link().map(|link| &link.sender), self.hindrance(commons), &mut status);
        status.in_flight = self.contents.stamps().map_or(0, |stamps| stamps.ids.len() as u64);
        status.oldest_age_seconds = bearings.oldest.map(age);
        status.last_confirmation_seconds = self.current_bookmark().confirmed_at.map(age);
        status.drain_seconds =
            bearings.growth().filter(|&growth| growth < 0.0).map(|growth| depth as f64 / -growth);
        // A queue that sheds holds its backlog level, give or take.
        status.falling_behind =
            self.live_shedder().is_none() && bearings.growth().is_some_and(|growth| growth > 0.0);
        Some(status)
    }
}
