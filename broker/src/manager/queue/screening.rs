//! What a queue does with each arrival before it is copied or logged: measure it, value it, and perhaps drop it.

use mq_protocol::frame::Envelope;
use mq_protocol::{Descriptor, Summary};

use super::Queue;
use super::admission::Place;
use crate::config::WhenFull;
use crate::format::{DropCount, Record};
use crate::manager::commons::{Commons, Obstacle};
use crate::shedding::{Lot, Standing};
use crate::time::Time;

impl Queue {
    /// Whether it sheds rather than hold up a publisher or take the last of a budget.
    pub(crate) fn yields(&self) -> bool {
        self.settings.when_full == WhenFull::Shed
    }

    pub(crate) fn begin_unit(&mut self, lot: Lot) {
        self.shedder.iter_mut().for_each(|shedder| shedder.begin(lot));
    }

    /// Adds a message to the unit being decided.
    pub(crate) fn appraise(&mut self, descriptor: &Descriptor<'_>, envelope: &Envelope) {
        self.shedder.iter_mut().for_each(|shedder| shedder.appraise(descriptor, envelope));
    }

    /// Whether the plan drops that unit. Without a consumer there is an outage, and no overload.
    pub(crate) fn drops_unit(&mut self) -> bool {
        let backlog = self.contents.backlog();
        self.has_consumers()
            && self.shedder.as_mut().is_some_and(|shedder| shedder.drops(|band| backlog.count_below(band)))
    }

    /// Takes the unit's next message. Gives its standing, unless it is shed.
    pub(crate) fn arrive(
        &mut self,
        summary: &Summary,
        envelope: &Envelope,
        place: Place,
        now: Time,
    ) -> Option<Standing> {
        let (weight, buffer) = (envelope.weight, self.sized_buffer().unwrap_or(u64::MAX));
        let has_consumers = self.has_consumers();
        if let Some(meter) = &mut self.meter {
            let depth = self.contents.tally().depth;
            let is_normal = has_consumers && meter.attendance.outage_backlog == 0;
            meter.accepted(
                (envelope.message.len(), summary.payload_bytes),
                depth,
                is_normal.then_some(buffer),
                now,
            );
            if !matches!(place, Place::Shed(_)) {
                meter.last_queued = now;
            }
        }
        let standing = match &mut self.shedder {
            Some(shedder) => shedder.admit(weight, !matches!(place, Place::Shed(_)), now),
            None => Standing { band: 0, weight },
        };
        let Place::Shed(reason) = place else { return Some(standing) };
        let dropped = DropCount { reason, band: standing.band, count: 1 };
        self.contents.accept_and_shed(dropped);
        if !summary.transient && self.is_durable() {
            self.unrecorded.add(dropped);
        }
        None
    }

    /// Logs how many persistent messages were shed as they came, and says whether there were any. On a full disk
    /// they are left to the next checkpoint.
    pub(crate) fn log_drops(&mut self, commons: &mut Commons) -> bool {
        let drops = std::mem::take(&mut self.unrecorded);
        let logs = !drops.is_empty() && !matches!(commons.can_log(0, false), Err(Obstacle::Full(_)));
        if logs {
            commons.journal.append(&Record::Shed { queue: &self.name, drops }, &[]);
        }
        logs
    }
}
