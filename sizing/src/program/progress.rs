//! A progress bar for work that turns out to be long.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Shorter work would only make the bar flicker.
const PATIENCE: Duration = Duration::from_millis(250);

/// Drawn on standard error if that is a terminal, and cleared when dropped.
pub(crate) struct Progress {
    bar: ProgressBar,
    /// `None` once the bar is shown.
    hidden_since: Option<Instant>,
}

impl Progress {
    pub(crate) fn new(activity: &'static str, steps: u64) -> Self {
        let bar = ProgressBar::with_draw_target(Some(steps), ProgressDrawTarget::hidden());
        if let Ok(style) = ProgressStyle::with_template("{msg} {bar:40} {percent}%, {eta} left") {
            bar.set_style(style);
        }
        Self { bar: bar.with_message(activity), hidden_since: Some(Instant::now()) }
    }

    pub(crate) fn step(&mut self) {
        if self.hidden_since.take_if(|start| start.elapsed() >= PATIENCE).is_some() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(1);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
