//! The runs, in order: eviction off, a trial that measures the two delays, and eviction on.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use mq_sizing::window::{Delays, WindowTuner};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::checker::Eviction;
use crate::crossing::Collected;
use crate::direct::{self, Expected};
use crate::failure::Failure;
use crate::meter::{self, Measured};
use crate::report::{Report, Target};
use crate::run::Run;
use crate::scenario::{Millis, Scenario};
use crate::{Flags, Runs};

/// What the published delays and target came to.
const HIT_RATE: f64 = 0.95;
/// Just under the longest gap between positions, so that the trial has misses all along, as the run will.
const TRIAL_WINDOW: Millis = 7_500;

pub(crate) fn make(flags: &Flags) -> Result<Report, Failure> {
    compare(flags, &direct::compute(&flags.scenario))
}

#[tokio::main]
async fn compare(flags: &Flags, expected: &Expected) -> Result<Report, Failure> {
    // Caught before there is a directory to leave behind.
    let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    let mut runner = Runner { flags, signals };
    let mut report = Report::new(flags, expected);

    if flags.eviction != Runs::On {
        let (collected, measured) = runner.run("eviction off", flags.scenario, Eviction::Off).await?;
        report.off = Some(report.judge("off", expected, &collected, measured));
    }
    if flags.eviction != Runs::Off {
        let (delay, trial) = match flags.target_delay {
            Some(delay) => (delay, None),
            None => runner.trial().await.map(|delays| (delays.mean(HIT_RATE), Some(delays)))?,
        };
        report.target = Some(Target::new(delay, trial));
        let (collected, measured) =
            runner.run("eviction on", flags.scenario, Eviction::TargetDelay(delay)).await?;
        report.on = Some(report.judge("on", expected, &collected, measured));
    }
    Ok(report.finish(meter::peak_bytes()?))
}

struct Runner<'a> {
    flags: &'a Flags,
    signals: [Signal; 2],
}

impl Runner<'_> {
    /// Measures a hit and a miss on this machine and store, over the first fifth of the same traffic.
    async fn trial(&mut self) -> Result<Delays, Failure> {
        let scenario = Scenario { duration: self.flags.scenario.duration / 5, ..self.flags.scenario };
        let window = scenario.real(TRIAL_WINDOW).max(WindowTuner::DEFAULT_MIN);
        let (_, measured) = self.run("trial", scenario, Eviction::After(window)).await?;
        // The first loads come in a burst, which makes them unlike the later ones.
        let delays = [measured.steady_uses, measured.uses].into_iter().find_map(|uses| {
            let [memory, load] = [uses.memory_delay_seconds?, uses.load_delay_seconds?];
            Some(Delays::new(Duration::from_secs_f64(memory), Duration::from_secs_f64(load)))
        });
        delays.ok_or(Failure::TooLittleTraffic)
    }

    async fn run(
        &mut self,
        title: &'static str,
        scenario: Scenario,
        eviction: Eviction,
    ) -> Result<(Collected, Measured), Failure> {
        let (started, is_quiet) = (Instant::now(), self.flags.json);
        let bar = if is_quiet { ProgressBar::hidden() } else { bar(title, scenario.end()) };
        let [interrupt, terminate] = &mut self.signals;
        let stop = async {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        let outcome = Run { scenario, store: self.flags.store.as_deref(), eviction, bar }.play(stop).await?;
        if !is_quiet {
            drop(writeln!(io::stderr(), "{title:12} took {:.1}s", started.elapsed().as_secs_f64()));
        }
        Ok(outcome)
    }
}

/// It hides itself where standard error is no terminal.
fn bar(title: &'static str, end: Millis) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:12} {bar:30.cyan/blue} {msg}");
    ProgressBar::new(end as u64)
        .with_style(style.expect("the template is valid"))
        .with_prefix(title)
        .with_finish(ProgressFinish::AndClear)
}
