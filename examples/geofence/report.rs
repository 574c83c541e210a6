//! The outcome, which is also its JSON, and what counts as a fault in it.

use std::time::Duration;

use mq_sizing::window::{Delays, Requirement};
use serde::Serialize;

use crate::Flags;
use crate::crossing::{Collected, Crossing};
use crate::direct::Expected;
use crate::meter::Measured;
use crate::scenario::Scenario;

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    #[serde(flatten)]
    pub(crate) scenario: Scenario,
    /// Its kind alone, since a URL may hold a password.
    pub(crate) store: &'static str,
    pub(crate) positions: u64,
    pub(crate) fence_updates: u64,
    pub(crate) direct_crossings: usize,
    pub(crate) target: Option<Target>,
    pub(crate) off: Option<Outcome>,
    pub(crate) on: Option<Outcome>,
    pub(crate) saving: Option<Saving>,
    /// The other process: the broker, the fleet and the subscribers, over all the runs.
    pub(crate) broker_peak_bytes: u64,
    pub(crate) faults: Vec<String>,
}

/// The delays are the trial's, if there was one.
#[derive(Debug, Serialize)]
pub(crate) struct Target {
    pub(crate) delay_seconds: f64,
    pub(crate) memory_delay_seconds: Option<f64>,
    pub(crate) load_delay_seconds: Option<f64>,
    pub(crate) required_hit_rate: Option<f64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Outcome {
    pub(crate) crossings: usize,
    pub(crate) exits: usize,
    /// Whether both lists are the direct ones, item for item.
    pub(crate) same_crossings: bool,
    pub(crate) steady_window_simulated_seconds: Option<f64>,
    #[serde(flatten)]
    pub(crate) measured: Measured,
}

/// The share of the checker's memory that eviction saves.
#[derive(Debug, Serialize)]
pub(crate) struct Saving {
    pub(crate) peak: f64,
    pub(crate) steady: f64,
}

impl Target {
    pub(crate) fn new(delay: Duration, trial: Option<Delays>) -> Self {
        Self {
            delay_seconds: delay.as_secs_f64(),
            memory_delay_seconds: trial.map(|delays| delays.memory.as_secs_f64()),
            load_delay_seconds: trial.map(|delays| delays.load.as_secs_f64()),
            required_hit_rate: trial
                .and_then(|delays| delays.requirement(delay).ok())
                .map(Requirement::hit_rate),
        }
    }
}

impl Report {
    pub(crate) fn new(flags: &Flags, expected: &Expected) -> Self {
        let is_url = flags.store.as_ref().is_some_and(|store| store.contains("://"));
        Self {
            scenario: flags.scenario,
            store: if is_url { "mysql" } else { "embedded" },
            positions: expected.positions,
            fence_updates: expected.fence_updates,
            direct_crossings: expected.crossings.len(),
            target: None,
            off: None,
            on: None,
            saving: None,
            broker_peak_bytes: 0,
            faults: Vec::new(),
        }
    }

    /// Holds a run's crossings against the direct ones, and notes any difference as a fault.
    pub(crate) fn judge(
        &mut self,
        mode: &str,
        expected: &Expected,
        got: &Collected,
        measured: Measured,
    ) -> Outcome {
        let exits: Vec<_> = expected.crossings.iter().copied().filter(|crossing| crossing.is_exit).collect();
        let lists = [("control room", &expected.crossings, &got.all), ("patrol", &exits, &got.exits)];
        let faults_before = self.faults.len();
        self.faults.extend(lists.into_iter().filter_map(|(subscriber, expected, got)| {
            Some(format!("with eviction {mode}, the {subscriber} {}", first_difference(expected, got)?))
        }));
        let speed = f64::from(self.scenario.speed);
        Outcome {
            crossings: got.all.len(),
            exits: got.exits.len(),
            same_crossings: self.faults.len() == faults_before,
            steady_window_simulated_seconds: measured.steady_window_seconds.map(|real| real * speed),
            measured,
        }
    }

    pub(crate) fn finish(self, broker_peak_bytes: u64) -> Self {
        let saving = self.off.as_ref().zip(self.on.as_ref()).map(|(off, on)| Saving {
            peak: 1.0 - on.measured.peak_bytes as f64 / off.measured.peak_bytes as f64,
            steady: 1.0 - on.measured.steady_bytes as f64 / off.measured.steady_bytes as f64,
        });
        Self { saving, broker_peak_bytes, ..self }
    }
}

fn first_difference(expected: &[Crossing], got: &[Crossing]) -> Option<String> {
    let place = (0..expected.len().max(got.len())).find(|&place| expected.get(place) != got.get(place))?;
    let [expected, got] = [expected, got].map(|list| match list.get(place) {
        Some(Crossing { at, vehicle, is_exit }) => {
            format!("vehicle {vehicle} {} at {at} ms", if *is_exit { "leaving" } else { "entering" })
        }
        None => "nothing".to_owned(),
    });
    Some(format!("got {got} in place of {expected}"))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn faults_after(change: fn(&mut Collected)) -> Vec<String> {
        let [exit, entry] = [(5, true), (9, false)].map(|(at, is_exit)| Crossing { at, vehicle: 7, is_exit });
        let expected = Expected { crossings: vec![exit, entry], ..Expected::default() };
        let mut got = Collected { all: vec![exit, entry], exits: vec![exit] };
        change(&mut got);
        let mut report = Report::new(&Flags::parse_from(["geofence"]), &expected);
        let outcome = report.judge("on", &expected, &got, Measured::default());
        assert_eq!(outcome.same_crossings, report.faults.is_empty());
        report.faults
    }

    #[test]
    fn any_difference_in_the_crossings_is_a_fault() {
        assert!(faults_after(|_| {}).is_empty());
        assert_eq!(
            faults_after(|got| got.exits.clear()),
            ["with eviction on, the patrol got nothing in place of vehicle 7 leaving at 5 ms"]
        );
        assert_eq!(faults_after(|got| got.all.push(got.all[1])).len(), 1);
        assert_eq!(faults_after(|got| got.all.reverse()).len(), 1);
        assert_eq!(faults_after(|got| got.all[1].at += 1).len(), 1);
    }
}
