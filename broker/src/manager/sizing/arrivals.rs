//! Records a queue's arrivals for `mq trace`.

use mq_protocol::status::{Arrivals, ArrivalsQuery};
use mq_protocol::{ErrorCode, Fault};

use crate::manager::Manager;
use crate::manager::declarations::parse_address;
use crate::manager::queue::Queue;
use crate::measuring::Recording;

const MAX_RECORDINGS: usize = 4;

impl Manager {
    pub(crate) fn arrivals(&mut self, query: &ArrivalsQuery) -> Result<Arrivals, Fault> {
        let (now, wall_offset) = (self.commons.now, self.wall_clock.offset);
        let address = parse_address(&query.queue)?;
        let refuse = |code, cause| Fault::new(code, format!("{}: {cause}", query.queue));
        let not_measured =
            || refuse(ErrorCode::NoSuchQueue, "only a queue with a lasting name can be traced");
        if address.is_topics() || address.is_temporary() {
            return Err(not_measured());
        }
        let slot = self.find_listed(address.queue)?;
        let is_traced = |queue: &Queue| queue.meter.as_ref().is_some_and(|meter| meter.recording.is_some());
        if !is_traced(&self.queues[slot])
            && self.queues.iter().filter(|(_, queue)| is_traced(queue)).count() >= MAX_RECORDINGS
        {
            return Err(refuse(
                ErrorCode::LimitReached,
                "four of the manager's queues are being traced; end one of those",
            ));
        }
        self.agenda.activate(slot);
        let meter = self.queues[slot].meter.as_mut().ok_or_else(not_measured)?;
        let recording = meter.recording.get_or_insert_with(|| Recording::new(wall_offset, now).into());
        Ok(recording.fetch(query.from, now))
    }
}
