//! What a queue tells an operator.

use mq_protocol::admin::TailPoint;
use mq_protocol::status::QueueStatus;
use mq_sizing::BufferSize;

use super::Queue;
use crate::manager::commons::Commons;

/// About so many depths make up a tail.
const TAIL_POINTS: u64 = 48;
/// It goes on to the depth that this share of arrivals exceeds.
const RAREST: f64 = 1e-4;

/// The share of arrivals that find more than each depth, by a plan and as observed.
pub(crate) fn tail(size: Option<&BufferSize>, observed: Option<impl Fn(u64) -> f64>) -> Vec<TailPoint> {
    let point = |depth| {
        let mut point = TailPoint::default();
        (point.depth, point.predicted) = (depth, size.map(|size| size.tail(depth)));
        point.observed = observed.as_ref().map(|share| share(depth));
        point
    };
    let is_rare = |point: TailPoint| {
        [point.predicted, point.observed].into_iter().flatten().all(|share| share < RAREST)
    };
    let deepest = (3..40).map(|power| 1 << power).find(|&depth| is_rare(point(depth)));
    let deepest = deepest.filter(|_| size.is_some() || observed.is_some());
    deepest
        .into_iter()
        .flat_map(|last: u64| (0..=last).step_by(last.div_ceil(TAIL_POINTS) as usize))
        .map(point)
        .collect()
}

impl Queue {
    pub(crate) fn tail(&self, commons: &Commons) -> Vec<TailPoint> {
        let observed = self.meter.as_ref().and_then(|meter| meter.normal_tail(commons.now));
        tail(self.settings.sizing.as_deref().map(|(size, _)| size), observed)
    }

    pub(crate) fn status(&self, commons: &Commons) -> QueueStatus {
        let (tally, holding) = (self.contents.tally(), self.contents.holding());
        let mut status = QueueStatus::default();
        status.manager = commons.settings.name.clone();
        status.name = self.name.to_string();
        status.storage = self.settings.storage.to_string();
        status.paused = self.contents.is_paused();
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
