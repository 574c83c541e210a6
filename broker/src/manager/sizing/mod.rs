//! Keeps checking each queue's plan against its traffic, and sizes the queues that ask for that.
//!
//! A queue is reviewed in one of its turns, at most once a second, so an idle one costs next to nothing.

mod arrivals;
mod learning;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use mq_protocol::status::Alarm;
use mq_sizing::units::{format_bytes, format_duration, format_measured};
use mq_sizing::{Plan, Storage, Workload};

use super::commons::Commons;
use super::queue::Queue;
use crate::config::{AutoSizing, Reservation};
use crate::measuring::Survey;
use crate::time::Time;

const REVIEW_EVERY: Duration = Duration::from_secs(1);
/// So often, an idle queue wakes to give back some of its reservation.
const IDLE_REVIEW: Duration = Duration::from_secs(6 * 3600);
/// Fewer arrivals say too little about the load.
const SURE_ARRIVALS: f64 = 99.0;
/// The load that raises the alarm, and that keeps it up.
const OVERLOAD: [f64; 2] = [1.05, 0.95];
/// The percentile at which a queue with no plan states the outage that it survives.
const USUAL_PERCENTILE: f64 = 0.99;

impl Queue {
    /// Gives the time at which it needs a turn even if nothing happens.
    pub(super) fn review(&mut self, commons: &mut Commons) -> Option<Time> {
        let (meter, now) = (self.meter.as_mut()?, commons.now);
        meter.recording.take_if(|recording| recording.until <= now);
        let recording_ends = meter.recording.as_ref().map(|recording| recording.until);
        let is_due = meter.survey.age(now).is_some_and(|age| age >= REVIEW_EVERY);
        if is_due {
            meter.survey = meter.survey.at(now);
        }
        if let Some(auto) =
            self.settings.auto.clone().filter(|auto| is_due || self.has_traffic_to_recall(auto, now))
        {
            self.resize(&auto, commons);
        }
        if is_due {
            self.watch_plan(commons);
        }
        let Reservation { memory, disk } = self.settings.reserved;
        recording_ends
            .or((self.settings.auto.is_some() && (memory > 0 || disk > 0)).then_some(now + IDLE_REVIEW))
    }

    /// Whether it has just started with traffic that it knows of, or has been idle for long.
    fn has_traffic_to_recall(&self, auto: &AutoSizing, now: Time) -> bool {
        let is_unplanned = self.meter.as_ref().is_some_and(|meter| meter.planned_for.is_none());
        match self.contents.traffic() {
            Some(traffic) => is_unplanned || traffic.as_of + IDLE_REVIEW <= now,
            None => auto.is_first_guess,
        }
    }

    fn resize(&mut self, auto: &AutoSizing, commons: &mut Commons) {
        let (servers, now) = (self.servers(commons), commons.now);
        let Some(meter) = &mut self.meter else { return };
        let guess = auto.is_first_guess.then(|| learning::first_guess(&auto.workload, now));
        let before = self.contents.traffic().or(guess.as_ref());
        // A queue that sheds has the depth that its own plan allows, which must not feed back into that.
        let depth = meter.normal_depth(auto.workload.percentile, now).filter(|_| self.shedder.is_none());
        let Some(traffic) = learning::learn(before, &meter.survey, servers, depth, now) else { return };
        self.contents.remember(traffic);
        if meter.planned_for.is_none_or(|old| learning::calls_for_plan(&old, &traffic)) {
            meter.planned_for = Some(traffic);
            let shape = self.settings.shape(commons.settings.segment_bytes);
            Arc::make_mut(&mut self.settings).sizing = learning::size(&traffic, &auto.workload)
                .map(|size| Box::new((size.clone(), Plan::new(&size, &shape))));
        }
        // What the budgets could not grant before, they may now.
        self.reserve_plan(auto, commons);
    }

    fn watch_plan(&mut self, commons: &Commons) {
        let alarm = self.plan_alarm(commons);
        let Some(meter) = &mut self.meter else { return };
        match (std::mem::replace(&mut meter.is_outgrown, alarm.is_some()), alarm) {
            (false, Some(alarm)) => tracing::warn!("{}", alarm.text),
            (true, None) => tracing::info!(queue = &*self.name, "the plan holds again"),
            _ => {}
        }
    }

    pub(super) fn plan_alarm(&self, commons: &Commons) -> Option<Alarm> {
        let (meter, (size, _)) = self.meter.as_ref().zip(self.settings.sizing.as_deref())?;
        let survey = meter.survey.at(commons.now);
        let (mut causes, fix) = match self.settings.auto.as_deref() {
            None => (
                verdict::excesses(&size.workload, &survey, meter.is_outgrown),
                "size it again, or set auto = true",
            ),
            Some(auto) if auto.is_declared => (
                self.shortfalls(&size.workload, &survey),
                "add consumers, raise the budget, or lower in_flight",
            ),
            // Nobody has planned anything for it.
            Some(_) => return None,
        };
        causes.extend(self.overload(&survey, meter.is_outgrown, commons));
        let survival =
            self.outage_survival(commons).filter(|_| !size.workload.outage.is_zero()).map(|span| {
                let (span, planned) = (Duration::from_secs(span.as_secs()), size.workload.outage);
                format!(
                    "; an outage of {} is survived, against {}",
                    format_duration(span),
                    format_duration(planned)
                )
            });
        let (address, survival) = (self.address(commons), survival.unwrap_or_default());
        let text = format!("{address} has outgrown its plan: {}{survival}; {fix}", causes.join(", and "));
        (!causes.is_empty()).then(|| Alarm::new("plan", text))
    }

    /// What an automatic plan lacks, while the traffic is anywhere near it.
    fn shortfalls(&self, planned: &Workload, survey: &Survey) -> Vec<String> {
        let (wanted, granted) = (self.settings.reservation(), self.settings.reserved);
        let budgets = [("memory", wanted.memory, granted.memory), ("disk", wanted.disk, granted.disk)];
        let short = |(budget, wanted, granted)| {
            (granted < wanted).then(|| {
                let (rate, wanted, granted) =
                    (format_measured(planned.rate), format_bytes(wanted), format_bytes(granted));
                format!("{rate}/s need {wanted} of {budget}, and it can reserve {granted}")
            })
        };
        let is_near = survey.rate().is_some_and(|rate| rate > planned.rate / 2.0);
        budgets.into_iter().filter(|_| is_near).filter_map(short).collect()
    }

    /// Says so if its consumers will never catch up, and it may not shed.
    fn overload(&self, survey: &Survey, is_raised: bool, commons: &Commons) -> Option<String> {
        let load = survey.rate()? * survey.service()?.0 / self.servers(commons) as f64;
        let is_behind = self.has_consumers()
            && self.shedder.is_none()
            && self.contents.tally().depth > self.servers(commons);
        let is_sure = survey.offered >= SURE_ARRIVALS;
        (is_behind && is_sure && load > OVERLOAD[usize::from(is_raised)])
            .then(|| format!("its consumers have a load of {:.0}%", 100.0 * load))
    }

    /// For how long it could take its present traffic with no consumer, if other queues stayed as they are.
    pub(super) fn outage_survival(&self, commons: &Commons) -> Option<Duration> {
        let survey = self.meter.as_ref()?.survey.at(commons.now);
        let (rate, bytes, settings, tally) =
            (survey.rate()?, survey.message_bytes()?, &self.settings, self.contents.tally());
        let costed_bytes = survey.costed_bytes()?;
        let overhead = match settings.storage {
            Storage::Memory => mq_sizing::RAM_OVERHEAD_BYTES,
            _ => mq_sizing::DISK_OVERHEAD_BYTES,
        };
        let rooms = [
            settings.limit_messages.map(|limit| limit.saturating_sub(tally.depth) as f64),
            settings
                .limit_bytes
                .map(|limit| limit.saturating_sub(tally.payload_bytes) as f64 / bytes.max(1.0)),
            self.free_bytes(commons).map(|free| free as f64 / (costed_bytes + overhead as f64)),
        ];
        let percentile =
            settings.sizing.as_ref().map_or(USUAL_PERCENTILE, |sizing| sizing.0.workload.percentile);
        let room = rooms.into_iter().flatten().min_by(f64::total_cmp)?;
        Duration::try_from_secs_f64(verdict::arrivals_that_fit(room, percentile) / rate).ok()
    }
}
