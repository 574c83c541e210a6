//! The arrivals that `mq trace` has yet to fetch.

use std::collections::VecDeque;
use std::time::Duration;

use mq_protocol::status::{Arrivals, ArrivalsMark};

use crate::time::Time;

const MAX_ARRIVALS: usize = 1 << 16;
/// A recording ends once nobody has asked for this long.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Recording {
    /// The last ones, each with its payload's length.
    arrivals: VecDeque<(Time, u32)>,
    next: ArrivalsMark,
    /// Wall time less the manager's, as it was at the start. A clock that jumps later must not bend the trace.
    wall_offset: i64,
    pub(crate) until: Time,
}

impl Recording {
    pub(crate) fn new(wall_offset: i64, now: Time) -> Self {
        let mut next = ArrivalsMark::default();
        next.recording = wall_offset.saturating_add_unsigned(now.0);
        Self { arrivals: VecDeque::new(), next, wall_offset, until: now }
    }

    pub(crate) fn add(&mut self, payload_bytes: usize, now: Time) {
        if self.arrivals.len() == MAX_ARRIVALS {
            self.arrivals.pop_front();
        }
        self.arrivals.push_back((now, payload_bytes as u32));
        self.next.count += 1;
    }

    /// The arrivals from a mark on, or with no mark only the present one. Asking keeps the recording going.
    pub(crate) fn fetch(&mut self, mark: Option<ArrivalsMark>, now: Time) -> Arrivals {
        self.until = now + PATIENCE;
        let mark = mark.unwrap_or(self.next);
        let is_own = mark.recording == self.next.recording;
        let wanted = self.next.count.saturating_sub(if is_own { mark.count } else { 0 });
        let kept = wanted.min(self.arrivals.len() as u64);
        let mut answer = Arrivals::default();
        let arrivals = self.arrivals.range(self.arrivals.len() - kept as usize..);
        answer.arrivals = arrivals
            .map(|&(time, bytes)| (self.wall_offset.saturating_add_unsigned(time.0), bytes))
            .collect();
        (answer.has_gap, answer.next) = (!is_own || kept < wanted, self.next);
        answer
    }
}
