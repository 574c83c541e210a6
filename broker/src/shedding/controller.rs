//! When a pool sheds, and how much work it then lets in.
//!
//! Estimates of load are noisy, and a queue is there to absorb noise. So it takes a backlog to start shedding. The
//! budget is then the capacity, corrected by a term that steers the backlog to a low level. That melts a standing one,
//! makes up for errors in the estimates, and leaves consumers enough never to run dry.

use std::time::Duration;

use crate::time::Time;

/// The fill at which a backlog is held.
pub(crate) const TARGET_FILL: f64 = 0.25;
/// The share of the capacity that is withheld for each unit of fill above that, and the most that is.
const GAIN: f64 = 0.5;
const MAX_MELT: f64 = 0.9;
/// A lossless backlog is melted over this many seconds, with at most this share of the capacity.
const LOSSLESS_MELT: (f64, f64) = (1.0, 0.25);
/// The least work beyond a stated headroom that is let through as a burst, in seconds of the usable capacity.
const BURST_SECONDS: f64 = 0.25;
/// Shedding is over once everything has been kept for this long.
const CALM: Duration = Duration::from_millis(500);
/// The share of the usable capacity under which lossless load must fall to clear the alarm.
const ALARM_CLEARS: f64 = 0.9;

/// A pool at one moment. Work is in seconds of one server.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub(crate) servers: f64,
    /// The work that is offered each second, and the part that may not be shed.
    pub(crate) offered: f64,
    pub(crate) lossless: f64,
    /// The work that stands in lossless queues.
    pub(crate) lossless_backlog: f64,
    /// The work of a burst that must pass.
    pub(crate) burst: f64,
    /// The greatest [fill](super::Demand::fill) of all the queues, and of those that shed.
    pub(crate) fill: f64,
    pub(crate) shedding_fill: f64,
}

#[derive(Debug)]
pub(crate) struct Controller {
    headroom: f64,
    /// The backlog that there would be if only the usable capacity were there.
    debt: f64,
    was_pressed: bool,
    /// While it is engaged, when there was last too much.
    last_excess: Option<Time>,
    is_swamped: bool,
}

impl Controller {
    pub(crate) fn new(headroom: f64) -> Self {
        Self { headroom, debt: 0.0, was_pressed: false, last_excess: None, is_swamped: false }
    }

    pub(crate) fn is_engaged(&self) -> bool {
        self.last_excess.is_some()
    }

    /// Whether it must be asked again even if nothing happens.
    pub(crate) fn is_alert(&self) -> bool {
        self.is_engaged() || self.was_pressed || self.debt > 0.0
    }

    /// Whether lossless traffic alone is more than the pool can do.
    pub(crate) fn is_swamped(&self) -> bool {
        self.is_swamped
    }

    /// The work to let in each second, if it is engaged. `load` has lasted for `step`.
    pub(crate) fn budget(&mut self, load: &Load, step: Duration, now: Time) -> Option<f64> {
        let usable = load.servers * self.headroom;
        let (has_reserve, burst) = (self.headroom < 1.0, load.burst.max(BURST_SECONDS * usable));
        if has_reserve {
            let growth = (load.offered - usable) * step.as_secs_f64();
            self.debt = (self.debt + growth).clamp(0.0, burst + BURST_SECONDS * usable);
        }
        // One look may fall just after a batch that the consumers are about to take.
        let is_pressed = load.fill > 1.0 || self.debt > burst;
        if std::mem::replace(&mut self.was_pressed, is_pressed) && is_pressed {
            self.last_excess.get_or_insert(now);
        }
        let last_excess = self.last_excess.as_mut()?;

        // A reserve is not to be spent on keeping consumers busy.
        let melt =
            (GAIN * (load.shedding_fill - TARGET_FILL)).clamp(if has_reserve { 0.0 } else { -1.0 }, MAX_MELT);
        let lossless_melt = (load.lossless_backlog / LOSSLESS_MELT.0).min(LOSSLESS_MELT.1 * usable);
        let budget = usable - melt * (usable - load.lossless).max(0.0) - lossless_melt;

        self.is_swamped = load.lossless > usable * if self.is_swamped { ALARM_CLEARS } else { 1.0 };
        if load.offered > budget || is_pressed || self.is_swamped {
            *last_excess = now;
        }
        self.last_excess.take_if(|last| now.since(*last) >= CALM);
        self.is_engaged().then_some(budget)
    }
}
