//! What a queue tells an operator.

use mq_protocol::status::QueueStatus;

use super::Queue;
use crate::manager::commons::Commons;

impl Queue {
    pub(crate) fn status(&self, commons: &Commons) -> QueueStatus {
        let (tally, holding) = (self.contents.tally(), self.contents.holding());
        let mut status = QueueStatus::default();
        status.manager = commons.settings.name.clone();
        status.name = self.name.to_string();
        status.storage = self.settings.storage.to_string();
        status.books = self.contents.books();
        status.refused = self.contents.counters().refused;
        status.consumers = self.consumers.len() as u64;
        status.in_flight = holding.out();
        status.delayed = holding.delayed();
        status.parked = holding.parked().len() as u64;
        status.peak_depth = self.contents.peak_depth();
        status.payload_bytes = tally.payload_bytes;
        status.memory_bytes = tally.memory_bytes() + holding.bytes();
        status.disk_bytes = tally.log_bytes;
        status.ram_messages = self.settings.ram_messages;
        status.limit_messages = self.settings.limit_messages;
        status.limit_bytes = self.settings.limit_bytes;
        status.routes = self.settings.routes;
        status.plan = self.settings.plan_status();
        if let Some((plan, meter)) = status.plan.as_mut().zip(self.meter.as_ref()) {
            plan.observed_percentile_messages = meter.normal_depth(plan.percentile, commons.now);
        }
        status.outage_survival_seconds = self.outage_survival(commons).map(|span| span.as_secs_f64());
        status.measured = self.meter.as_ref().map(|meter| meter.report(self.servers(commons), commons.now));
        let drops = self.contents.drops();
        status.shedding =
            self.shedder.as_ref().map(|shedder| shedder.status(drops, self.in_flight_cap(commons)));
        for dropped in drops.iter() {
            *status.shed_by_reason.entry(dropped.reason.name().to_owned()).or_default() += dropped.count;
        }
        status
    }
}
