use std::path::PathBuf;
use std::time::Duration;

use mq_sizing::units::parse_duration;
use mq_sizing::window::Delays;

use crate::program::failure::Failure;
use crate::program::{plot, trace};

/// Each takes a pass over the trace.
const MAX_WINDOWS: usize = 100;

const EXAMPLES: &str = "\
Examples:
  The hit rate that holds the mean delay to 30 ms:
    mq-size window --memory-delay 13.11ms --load-delay 349.91ms --target-delay 30ms

  The window that reaches it on recorded traffic, with a plot:
    mq-size window --memory-delay 13.11ms --load-delay 349.91ms --target-delay 30ms \\
      --trace positions.csv --time-column timestamp --id-column vehicle_id --plot window.svg";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    /// Mean delay of a use that finds its object in RAM, such as 13ms
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    memory_delay: Duration,
    /// Mean delay, in all, of a use that has to load its object
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    load_delay: Duration,
    /// Mean delay to stay within
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(super) target_delay: Duration,
    #[command(flatten)]
    pub(super) trace: trace::Flags,
    /// Name of the column that says which object was used, or its number from 1 [default: the obvious one]
    #[arg(long, value_name = "NAME", requires = "trace")]
    pub(super) id_column: Option<String>,
    /// Windows to tabulate
    #[arg(long, value_name = "DURATIONS", requires = "trace", value_delimiter = ',')]
    #[arg(default_value = "1s,10s,30s,1m,2m,5m,10m,30m,1h", value_parser = parse_duration)]
    windows: Vec<Duration>,
    /// Also draw the plots in this SVG file
    #[arg(long, value_name = "FILE", requires = "trace", value_parser = plot::svg::path_parser())]
    pub(super) plot: Option<PathBuf>,
}

impl Flags {
    pub(super) fn windows(&self) -> Result<&[Duration], Failure> {
        if self.windows.len() > MAX_WINDOWS {
            let cause = format!("there are over {MAX_WINDOWS}; give fewer");
            return Err(Failure::Flag { flag: "--windows", cause });
        }
        Ok(&self.windows)
    }

    pub(super) fn delays(&self) -> Result<Delays, Failure> {
        let delays = Delays::new(self.memory_delay, self.load_delay);
        if delays.load < delays.memory { Err(Failure::LoadFasterThanMemory(delays)) } else { Ok(delays) }
    }
}
