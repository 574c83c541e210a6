//! Progress, on standard error: a line for each phase, and in a terminal a bar for the present one.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use mq_sizing::units::format_count;

use crate::report::PhaseReport;
use crate::scenario::Phase;
use crate::text::time;

const BAR_STEPS: u64 = 1000;

pub(crate) struct Progress {
    quiet: bool,
    bar: ProgressBar,
}

impl Progress {
    pub(crate) fn new(quiet: bool) -> Self {
        Self { quiet, bar: ProgressBar::hidden() }
    }

    pub(crate) fn begin(&mut self, phase: &Phase) {
        if self.quiet {
            return;
        }
        let style = ProgressStyle::with_template("{prefix:16} {bar:30.cyan/blue} {wide_msg}");
        // The bar hides itself where standard error is no terminal.
        self.bar = ProgressBar::new(BAR_STEPS)
            .with_style(style.expect("the template is valid"))
            .with_prefix(phase.title())
            .with_finish(ProgressFinish::AndClear);
    }

    /// `done` is the phase's share, from 0 to 1.
    pub(crate) fn show(&self, done: f64, simulated_seconds: f64, depth: u64) {
        self.bar.set_position((done * BAR_STEPS as f64) as u64);
        self.bar.set_message(format!(
            "{:>6}  depth {}",
            time(simulated_seconds.floor()),
            format_count(depth)
        ));
    }

    /// A part that has no bar.
    pub(crate) fn announce(&self, title: &str, figure: &str, text: &str) {
        if !self.quiet {
            drop(writeln!(io::stderr(), "{title:16} {figure:>6} {text}"));
        }
    }

    pub(crate) fn end(&self, report: &PhaseReport) {
        self.bar.finish_and_clear();
        if !self.quiet {
            let (title, simulated) = (report.phase.title(), time(report.simulated_seconds));
            let (real, depth) = (report.real_seconds, format_count(report.final_depth));
            drop(writeln!(
                io::stderr(),
                "{title:16} {simulated:>6} simulated in {real:4.1}s, depth now {depth}"
            ));
        }
    }
}
