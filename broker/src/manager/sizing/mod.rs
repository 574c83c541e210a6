//! Keeps checking each queue's plan against its traffic, and sizes the queues that ask for that.
//!
//! A queue is reviewed in one of its turns, at most once a second, so an idle one costs next to nothing.

mod learning;
mod recording;
mod survey;
mod verdict;

use std::time::Duration;

use mq_protocol::status::Alarm;
use mq_sizing::units::{format_bytes, format_duration, format_number};
use mq_sizing::{Plan, Storage, Workload};

pub(crate) use self::recording::Recording;
pub(crate) use self::survey::Survey;
use super::commons::Commons;
use super::queue::Queue;
use crate::config::AutoSizing;
use crate::format::Traffic;
use crate::time::Time;

const REVIEW_EVERY: Duration = Duration::from_secs(1);
/// So often, an idle queue wakes to give back some of its reservation.
const IDLE_REVIEW: Duration = Duration::from_secs(6 * 3600);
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
        let is_unplanned = self.settings.sizing.is_none();
        if let Some(auto) = self.settings.auto.clone().filter(|auto| {
            let remembered = self.contents.traffic();
            let is_stale = remembered.is_some_and(|traffic| traffic.as_of + IDLE_REVIEW <= now);
            is_due || is_stale || (is_unplanned && (remembered.is_some() || auto.is_first_guess))
        }) {
            self.resize(&auto, commons);
        }
        if is_due {
            self.watch_plan(commons);
        }
        let holds_reservation = self.settings.auto.is_some() && self.settings.reserved.memory > 0;
        recording_ends.or(holds_reservation.then_some(now + IDLE_REVIEW))
    }

    fn resize(&mut self, auto: &AutoSizing, commons: &mut Commons) {
        let Some(meter) = &self.meter else { return };
        let guess = auto.is_first_guess.then(|| learning::first_guess(&auto.workload, commons.now));
        let before = self.contents.traffic().or(guess.as_ref());
        // A queue that sheds has the depth that its own plan allows, which must not feed back into that.
        let depth =
            meter.normal_depth(auto.workload.percentile, commons.now).filter(|_| self.shedder.is_none());
        let learned = learning::learn(before, &meter.survey, self.servers(commons), depth, commons.now);
        let traffic: Option<Traffic> = learned.or(before.copied().filter(|_| self.settings.sizing.is_none()));
        if let Some(size) = traffic.and_then(|traffic| learning::size(&traffic, &auto.workload)) {
            let plan = Plan::new(&size, &self.settings.shape(commons.settings.segment_bytes));
            self.settings.sizing = Some(Box::new((size, plan)));
        }
        traffic.into_iter().for_each(|traffic| self.contents.remember(traffic));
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
        let (causes, fix) = match self.settings.auto.as_deref() {
            None => (
                verdict::excesses(&size.workload, &survey, meter.is_outgrown),
                "size it again, or set auto = true",
            ),
            Some(auto) if auto.is_declared => {
                (self.shortfalls(&size.workload, &survey, commons), "add consumers, or raise the budget")
            }
            // Nobody has planned anything for it.
            Some(_) => return None,
        };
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

    /// What no resizing can make up for.
    fn shortfalls(&self, planned: &Workload, survey: &Survey, commons: &Commons) -> Vec<String> {
        let (wanted, granted) = (self.settings.reservation(), self.settings.reserved);
        let budgets = [("memory", wanted.memory, granted.memory), ("disk", wanted.disk, granted.disk)];
        let short = |(budget, wanted, granted)| {
            (granted < wanted).then(|| {
                let (rate, wanted, granted) =
                    (format_number(planned.rate), format_bytes(wanted), format_bytes(granted));
                format!("{rate}/s need {wanted} of {budget}, and it can reserve {granted}")
            })
        };
        let servers = self.servers(commons) as f64;
        let load = survey.rate().zip(survey.service()).map(|(rate, (work, _))| rate * work / servers);
        let is_behind = self.has_consumers() && self.shedder.is_none() && self.contents.waiting() > 0;
        let overload = load
            .filter(|&load| load > 1.0 && is_behind)
            .map(|load| format!("its load is {:.0}%", 100.0 * load));
        budgets.into_iter().filter_map(short).chain(overload).collect()
    }

    /// For how long it could take its present traffic with no consumer, if other queues stayed as they are.
    pub(super) fn outage_survival(&self, commons: &Commons) -> Option<Duration> {
        let survey = self.meter.as_ref()?.survey.at(commons.now);
        let (rate, bytes, settings, tally) =
            (survey.rate()?, survey.message_bytes()?, &self.settings, self.contents.tally());
        let overhead = match settings.storage {
            Storage::Memory => mq_sizing::RAM_OVERHEAD_BYTES,
            _ => mq_sizing::DISK_OVERHEAD_BYTES,
        };
        let rooms = [
            settings.limit_messages.map(|limit| limit.saturating_sub(tally.depth) as f64),
            settings
                .limit_bytes
                .map(|limit| limit.saturating_sub(tally.payload_bytes) as f64 / bytes.max(1.0)),
            self.free_bytes(commons).map(|free| free as f64 / (bytes + overhead as f64)),
        ];
        let percentile =
            settings.sizing.as_ref().map_or(USUAL_PERCENTILE, |sizing| sizing.0.workload.percentile);
        let room = rooms.into_iter().flatten().min_by(f64::total_cmp)?;
        Duration::try_from_secs_f64(verdict::arrivals_that_fit(room, percentile) / rate).ok()
    }
}
