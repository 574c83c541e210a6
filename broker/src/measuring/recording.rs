//! The arrivals that `mq trace` has yet to fetch.

use std::collections::VecDeque;
use std::time::Duration;

use mq_protocol::status::{Arrivals, ArrivalsMark, ArrivalsQuery};
use mq_protocol::{Address, ErrorCode, Fault};

use crate::manager::Manager;
use crate::manager::queue::Queue;
use crate::time::Time;

const MAX_ARRIVALS: usize = 1 << 16;
const MAX_RECORDINGS: usize = 4;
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
    pub(crate) fn add(&mut self, payload_bytes: usize, now: Time) {
        if self.arrivals.len() == MAX_ARRIVALS {
            self.arrivals.pop_front();
        }
        self.arrivals.push_back((now, payload_bytes as u32));
        self.next.count += 1;
    }

    fn since(&self, mark: ArrivalsMark) -> Arrivals {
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

impl Manager {
    pub(crate) fn arrivals(&mut self, query: &ArrivalsQuery) -> Result<Arrivals, Fault> {
        let (now, wall_offset) = (self.commons.now, self.wall_offset);
        let address = Address::parse(&query.queue)
            .map_err(|error| Fault::new(ErrorCode::BadName, error.to_string()))?;
        let refuse = |code, cause| Fault::new(code, format!("{}: {cause}", query.queue));
        let not_measured =
            || refuse(ErrorCode::NoSuchQueue, "only a queue with a lasting name can be traced");
        if address.is_topics() || address.is_temporary() {
            return Err(not_measured());
        }
        let slot = self.find_queue(&query.queue, true)?;
        let is_traced = |queue: &Queue| queue.meter.as_ref().is_some_and(|meter| meter.recording.is_some());
        if !is_traced(&self.queues[slot])
            && self.queues.iter().filter(|(_, queue)| is_traced(queue)).count() >= MAX_RECORDINGS
        {
            return Err(refuse(
                ErrorCode::LimitReached,
                "four of the manager's queues are being traced; end one of those",
            ));
        }
        let meter = self.queues[slot].meter.as_mut().ok_or_else(not_measured)?;
        let recording = meter.recording.get_or_insert_with(|| {
            let mut next = ArrivalsMark::default();
            next.recording = wall_offset.saturating_add_unsigned(now.0);
            Box::new(Recording { arrivals: VecDeque::new(), next, wall_offset, until: now })
        });
        recording.until = now + PATIENCE;
        self.agenda.activate(slot);
        Ok(recording.since(query.from.unwrap_or(recording.next)))
    }
}
