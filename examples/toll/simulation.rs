//! Plays the phases against the broker, in steps of simulated time.
//!
//! In a step, the stations publish what passed and wait for the receipts, the centre acknowledges what it
//! had time to serve, and the broker is asked for its depth. The clock waits for all three, so a slow machine
//! makes the run longer and leaves the queue's history as it is.

use std::time::{Duration, Instant};

use mq_broker::Broker;
use mq_broker::status::QueueStatus;
use mq_sizing::units::format_count;

use crate::centre::Centre;
use crate::failure::{Failure, patiently};
use crate::ledger::Ledger;
use crate::plan::{Figures, Plan};
use crate::progress::Progress;
use crate::report::{Peaks, PhaseReport, Report};
use crate::scenario::{self, Kind, MOST_STATIONS, Phase, QUEUE, SERVICE_SECONDS, Scenario};
use crate::stations::Stations;
use crate::text::time;
use crate::{drivers, telemetry};

/// Long enough for the queue to forget its depth, so that each sample is a fresh one.
const SHORTEST_STEP_SECONDS: f64 = 0.05;
/// A step's arrivals are all in the queue before any is served, so they must fit the plan's spare room.
const MOST_ARRIVALS_PER_STEP: f64 = 3000.0;

struct Simulation<'a> {
    broker: &'a Broker,
    plan: Plan,
    stations: Stations,
    centre: Centre,
    ledger: Ledger,
    progress: Progress,
    /// In simulated seconds.
    now: f64,
    /// As the broker last reported it.
    queue: QueueStatus,
    peaks: Peaks,
}

pub(crate) async fn run(broker: &Broker, scenario: Scenario, progress: Progress) -> Result<Report, Failure> {
    let started = Instant::now();
    let server = broker.native_addr().expect("the broker was given a listener");
    let queue = broker.status().await.queue(QUEUE).cloned().unwrap_or_default();
    let limit = queue.limit_messages.ok_or_else(|| Failure::Plan(format!("{QUEUE} has no limit")))?;
    let mut random = fastrand::Rng::with_seed(scenario.seed);
    let mut simulation = Simulation {
        broker,
        plan: Plan::read(limit)?,
        stations: Stations::new(server, random.fork()),
        centre: Centre::new(server, random.fork()),
        ledger: Ledger::default(),
        progress,
        now: 0.0,
        queue,
        peaks: Peaks::default(),
    };

    let mut phases: Vec<PhaseReport> = Vec::new();
    for phase in scenario.phases() {
        let planned =
            simulation.plan.expect(&phase, phases.last().map_or(0.0, |last| last.simulated_seconds))?;
        phases.push(simulation.play(phase, planned).await?);
    }
    simulation.serve(Vec::new(), f64::INFINITY).await?;

    let Simulation { plan, stations, mut centre, mut ledger, progress, now, peaks, .. } = simulation;
    patiently("the centre to close", centre.staff(0, now)).await?;
    patiently("the stations to close", stations.close()).await?;
    progress.announce("idle drivers", &format_count(scenario.drivers()), "sessions, in real time");
    let drivers = drivers::run(broker, scenario.drivers()).await?;
    progress.announce("rush hour", &time(scenario.rush_seconds()), "in real time");
    let rush = telemetry::run(broker, scenario.rush_seconds(), random, &mut ledger).await?;
    let queue = broker.status().await.queue(QUEUE).cloned().unwrap_or_default();
    let passages = ledger.audit();
    Ok(Report {
        scenario,
        percentile: plan.percentile(),
        phases,
        overload_sizing: plan.objection(MOST_STATIONS),
        peaks,
        faults: crate::report::faults(&queue, &passages, &drivers, &rush),
        drivers,
        rush,
        passages,
        queue,
        real_seconds: started.elapsed().as_secs_f64(),
    })
}

impl Simulation<'_> {
    async fn play(&mut self, phase: Phase, planned: Figures) -> Result<PhaseReport, Failure> {
        patiently("the stations to connect", self.stations.open(phase.stations)).await?;
        patiently("the centre's consumers", self.centre.staff(phase.consumers, self.now)).await?;
        let (started, start, before) = (Instant::now(), self.now, self.queue.clone());
        let end = phase.seconds.map(|seconds| start + seconds);
        let normal_depth = before.plan.as_ref().map_or(0, |plan| plan.percentile_messages);
        let mut depths = Vec::new();
        self.progress.begin(&phase);
        loop {
            let lag = started.elapsed().as_secs_f64() * phase.speed - (self.now - start);
            let until = (self.now + self.step_seconds(&phase, lag)).min(end.unwrap_or(f64::INFINITY));
            let due = started + Duration::from_secs_f64((until - start) / phase.speed);
            if due > Instant::now() {
                tokio::time::sleep_until(due.into()).await;
            }
            self.step(until).await?;

            let depth = self.queue.books.depth;
            depths.push(depth);
            let done = match phase.seconds {
                Some(seconds) => (until - start) / seconds,
                None => 1.0 - depth as f64 / before.books.depth.max(1) as f64,
            };
            self.progress.show(done, until - start, depth);
            // A broker that doubled messages would stay deep for ever, with the centre's work all done.
            let drained = depth <= normal_depth || self.centre.is_idle();
            if end.map_or(drained, |end| until >= end) {
                break;
            }
        }

        let simulated_seconds = self.now - start;
        let report = PhaseReport {
            phase,
            simulated_seconds,
            real_seconds: started.elapsed().as_secs_f64(),
            accepted: self.queue.books.accepted - before.books.accepted,
            refused: self.queue.refused - before.refused,
            final_depth: self.queue.books.depth,
            samples: depths.len(),
            planned,
            observed: self.figures(phase.kind, simulated_seconds, before.books.depth, depths),
        };
        self.progress.end(&report);
        Ok(report)
    }

    /// A machine that lags behind the phase's speed takes longer steps, which share each disk sync among more
    /// messages. A drain ends in short ones, so that its end is seen when it comes.
    fn step_seconds(&self, phase: &Phase, lag: f64) -> f64 {
        let mut longest = MOST_ARRIVALS_PER_STEP / scenario::rate(phase.stations);
        if phase.seconds.is_none() {
            longest = longest.min(self.queue.books.depth as f64 * SERVICE_SECONDS / phase.consumers as f64);
        }
        lag.min(longest).max(SHORTEST_STEP_SECONDS)
    }

    async fn step(&mut self, until: f64) -> Result<(), Failure> {
        let arrivals = patiently("a receipt", self.stations.publish(until, &mut self.ledger)).await?;
        self.serve(arrivals, until).await?;
        self.now = until;
        Ok(())
    }

    async fn serve(&mut self, arrivals: Vec<f64>, until: f64) -> Result<(), Failure> {
        patiently("a delivery", self.centre.serve(arrivals, until, &mut self.ledger)).await?;
        patiently("the broker to count an acknowledgement", self.measure()).await
    }

    /// Reads the broker's status, once the acknowledgements on their way have reached it.
    async fn measure(&mut self) -> Result<(), Failure> {
        loop {
            let status = self.broker.status().await;
            self.peaks.note(&status);
            if let Some(queue) = status.queue(QUEUE).filter(|queue| queue.books.acked >= self.centre.acked())
            {
                self.queue = queue.clone();
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    fn figures(&self, kind: Kind, seconds: f64, first_depth: u64, mut depths: Vec<u64>) -> Figures {
        let final_depth = self.queue.books.depth;
        match kind {
            Kind::Normal => {
                depths.sort_unstable();
                let samples = depths.len() as f64;
                Figures::Steady {
                    mean_depth: depths.iter().sum::<u64>() as f64 / samples,
                    percentile_depth: depths[(samples * self.plan.percentile()).ceil() as usize - 1],
                }
            }
            Kind::Outage => Figures::Backlog { final_depth },
            Kind::CatchUp | Kind::SecondConsumer => Figures::Drain { drain_seconds: seconds },
            Kind::Overload => self.plan.growing((final_depth as f64 - first_depth as f64) / seconds),
        }
    }
}
