//! The report for people: the load and the plan first, then the road map and the plots.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use mq_sizing::shed::Objective;
use mq_sizing::units::{format_duration, format_number};

use super::Report;
use super::report::{Entry, InputLoad, Outcome, Sampler};
use crate::program::section::{line, percent, rough_number, section, table};

const MAX_ROWS: usize = 24;
const MAX_OUTPUT_COLUMNS: usize = 6;
const MAX_LISTED: usize = 4;

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        section(out, "Load, in servers: seconds of work each second", self.load_lines())?;
        let mut next =
            |title: &str, lines: Vec<String>| writeln!(out).and_then(|()| section(out, title, lines));
        let aim = match self.objective {
            Objective::Accuracy => "the least error",
            Objective::Throughput => "the highest output rate",
            _ => "the least loss of utility",
        };
        next(&format!("Plan for {aim}"), self.plan_lines())?;
        next("Outputs", self.outputs.iter().map(outcome).collect())?;
        next("Road map: the share that each output gets, and that each drop keeps", self.road_map_lines())?;
        let graphs: Vec<_> = self.outputs.iter().filter_map(knees).collect();
        if !graphs.is_empty() {
            next("Knees of the loss-tolerance graphs", graphs)?;
        }
        self.charts.in_characters().try_for_each(|(title, lines)| next(title, lines))?;
        if !self.warnings.is_empty() {
            writeln!(out)?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {warning}"))
    }
}

impl Report {
    fn load_lines(&self) -> Vec<String> {
        let [servers, headroom] = [self.servers, self.headroom].map(format_number);
        let mut lines: Vec<_> =
            self.inputs.iter().map(|input| line(&input.name, self.working(input))).collect();
        lines.push(line(
            "load",
            format!("{}, or {} of capacity", rough_number(self.load), percent(self.load / self.servers)),
        ));
        lines.push(line("budget", format!("{headroom} × {servers} = {}", rough_number(self.budget))));
        lines
    }

    fn working(&self, input: &InputLoad) -> String {
        let rate = format!("{}/s", format_number(input.rate));
        let rate = match self.melt_time.filter(|_| input.queued > 0.0) {
            Some(time) => {
                format!("({rate} + {} queued / {})", format_number(input.queued), format_duration(time))
            }
            None => rate,
        };
        let seconds = input.coefficient_seconds;
        let cost =
            Duration::try_from_secs_f64(seconds).map_or_else(|_| format!("{seconds:.1e}s"), format_duration);
        format!("{rate} × {cost} = {}", rough_number(input.load))
    }

    fn plan_lines(&self) -> Vec<String> {
        let plan = &self.plan;
        if self.feasible && plan.drops.is_empty() {
            return vec!["Nothing is shed: the load is within the budget.".into()];
        }
        let mut lines = Vec::new();
        if !self.feasible {
            lines.push(format!(
                "The budget cannot be met: what cannot be shed needs {} servers, at this headroom.",
                rough_number(plan.load / self.headroom)
            ));
        }
        lines.extend(plan.drops.iter().map(|sampler| {
            let place = match &sampler.after {
                Some(split) => format!("between {split} and {}", sampler.before),
                None => format!("at input {}", sampler.before),
            };
            format!("Drop {} {place}.", percent(1.0 - sampler.kept))
        }));
        let [before, saved, after] = [self.load, plan.saved, plan.load].map(rough_number);
        let paid = match self.drop_cost.is_zero() {
            true => String::new(),
            false => format!(", with {} for each message that meets a drop", format_duration(self.drop_cost)),
        };
        let (term, figure) = self.measure(plan);
        lines.extend([line("load", format!("{before} − {saved} = {after}{paid}")), line(term, figure)]);
        lines
    }

    /// What the objective makes the best of.
    fn measure(&self, entry: &Entry) -> (&'static str, String) {
        match self.objective {
            Objective::Accuracy => ("error", error(entry.relative_error.unwrap_or(0.0))),
            Objective::Throughput => ("output rate", format!("{}/s", rough_number(entry.output_rate))),
            _ => ("loss", rough_number(entry.loss)),
        }
    }

    fn road_map_lines(&self) -> Vec<String> {
        let sheddable = self.outputs.iter().filter(|output| !output.lossless);
        let names: Vec<_> =
            sheddable.clone().take(MAX_OUTPUT_COLUMNS).map(|output| output.name.as_str()).collect();
        let (all, shown) = (self.road_map.len(), self.road_map.len().min(MAX_ROWS));
        let entries = (0..shown).map(|row| &self.road_map[row * (all - 1) / (shown - 1).max(1)]);
        let rows = entries.clone().map(|entry| {
            let figures = [rough_number(entry.saved), rough_number(entry.load), self.measure(entry).1];
            figures.into_iter().chain(names.iter().map(|&name| percent(entry.delivered[name]))).collect()
        });
        let mut lines = table(&[&["saved", "load", self.measure(&self.plan).0], &names[..]].concat(), rows);
        let last_column = ["drops keep".into()].into_iter().chain(entries.map(|entry| drops(&entry.drops)));
        lines.iter_mut().zip(last_column).for_each(|(line, drops)| line.push_str(&drops));

        let outputs = sheddable.count();
        if shown < all || names.len() < outputs {
            lines.push(format!(
                "This is {shown} of {all} entries and {} of {outputs} outputs; --json has all.",
                names.len()
            ));
        }
        lines
    }
}

fn outcome(output: &Outcome) -> String {
    let (kept, dropped) = (percent(output.delivered), percent(1.0 - output.delivered));
    let words = match &output.keeping {
        _ if output.lossless => "lossless".into(),
        _ if output.delivered == 1.0 => "keeping everything".into(),
        _ if output.delivered == 0.0 => "keeping nothing".into(),
        keeping => {
            let worth = match output.relative_error {
                Some(bound) => format!("error {}", error(bound)),
                None => format!("utility {}", percent(output.utility)),
            };
            format!("keeping {}, dropping {dropped}; {worth}", keeping.as_ref().unwrap_or(&kept))
        }
    };
    format!("{}: {words}", output.name)
}

/// `None` for a straight line.
fn knees(output: &Outcome) -> Option<String> {
    let inner = output.tolerance.get(1..output.tolerance.len() - 1).filter(|inner| !inner.is_empty())?;
    let words = inner
        .iter()
        .map(|knee| format!("{} delivered is worth {}", percent(knee.delivered), percent(knee.utility)));
    Some(format!("{}: {}", output.name, shortened(words)))
}

fn drops(samplers: &[Sampler]) -> String {
    shortened(samplers.iter().map(|Sampler { after, before, kept }| match after {
        Some(split) => format!("{split}→{before} {}", percent(*kept)),
        None => format!("{before} {}", percent(*kept)),
    }))
}

fn shortened(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = (items.len() > MAX_LISTED).then(|| format!("{} more", items.len() - MAX_LISTED));
    items.take(MAX_LISTED).chain(more).collect::<Vec<_>>().join(", ")
}

fn error(bound: f64) -> String {
    if bound.is_finite() { percent(bound) } else { "unbounded".into() }
}
