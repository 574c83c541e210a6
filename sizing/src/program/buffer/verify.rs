//! `--verify`: a seeded simulation beside the formula.

use std::fmt::{self, Display, Formatter};

use mq_sizing::simulation::{self, Estimate, STRETCHES, Simulation};
use mq_sizing::units::format_count;
use mq_sizing::{BufferSize, Method};
use serde::Serialize;

use super::charts::percentile_name;
use crate::program::failure::Failure;
use crate::program::progress::Progress;
use crate::program::section::{percent, rough_number, rough_seconds, section, table};

#[derive(Serialize)]
pub(super) struct Verification {
    #[serde(flatten)]
    run: Simulation,
    /// Whether every figure of the model is within its interval.
    agrees: bool,
    #[serde(skip)]
    rows: Vec<Row>,
}

struct Row {
    name: String,
    model: f64,
    simulated: Estimate,
    format: fn(f64) -> String,
}

impl Verification {
    pub(super) fn new(size: &BufferSize, seed: u64) -> Result<Self, Failure> {
        let mut progress = Progress::new("Simulating", STRETCHES);
        let run = simulation::simulate(&size.workload, seed, |_| progress.step())?;
        let row = |name: &str, model, simulated, format| Row { name: name.into(), model, simulated, format };
        let [depth, wait] = ["depth", "wait"].map(|figure| format!("{} {figure}", percentile_name(size)));
        let mut rows = vec![
            row("mean depth", size.mean_messages, run.mean_messages, rough_number as fn(f64) -> String),
            row(&depth, size.percentile_messages as f64, run.percentile_messages, |n| format_count(n as u64)),
            row("mean wait", size.mean_wait_seconds, run.mean_wait_seconds, rough_seconds),
        ];
        // A bound, or a brief simulation, is not expected to fall within the interval of a long one.
        if size.percentile_wait_method == size.method {
            rows.push(row(&wait, size.percentile_wait_seconds, run.percentile_wait_seconds, rough_seconds));
        }
        rows.extend(
            size.blocking
                .zip(run.blocking)
                .map(|(model, simulated)| row("refused", model, simulated, percent)),
        );
        Ok(Self { agrees: rows.iter().all(|row| row.simulated.contains(row.model)), run, rows })
    }

    pub(super) fn warning(&self, method: Method) -> Option<String> {
        let warning = if !self.run.is_long_enough {
            "the simulation is too short for this load and percentile, so its intervals cannot be trusted"
        } else if !self.agrees && method == Method::Simulated {
            "the model is itself a shorter simulation, with an error of its own; trust the intervals"
        } else if !self.agrees {
            "the model is outside an interval, as each is by chance in one run of a hundred; try another --seed"
        } else {
            return None;
        };
        Some(warning.into())
    }
}

impl Display for Verification {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.rows.iter().map(|&Row { ref name, model, simulated, format }| {
            let interval = format!("{} to {}", format(simulated.low), format(simulated.high));
            let verdict = if simulated.contains(model) { "agrees" } else { "differs" };
            vec![name.clone(), format(model), format(simulated.value), interval, verdict.into()]
        });
        let title =
            format!("Simulation of {} messages, seed {}", format_count(self.run.messages), self.run.seed);
        section(out, &title, table(&["", "model", "simulated", "99% interval", ""], rows))
    }
}
