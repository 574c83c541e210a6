//! The flags that the questions have in common with `mq-size buffer`.
//!
//! Only their names and relations are declared here. [`like_buffer`] fills in the rest, so that a flag is
//! described, read and defaulted in one way everywhere.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use clap::{Arg, Args, Command};
use mq_sizing::units::parse_duration;
use mq_sizing::{QueueShape, Storage, Workload};

use crate::program::arguments::rate_of_lanes;
use crate::program::buffer;
use crate::program::failure::Failure;

static BUFFER: LazyLock<Command> = LazyLock::new(|| buffer::Flags::augment_args(Command::new("buffer")));

/// Gives `flag` the parser, the default and, unless it has its own, the help of `buffer`'s flag of that name.
pub(super) fn like_buffer(flag: Arg) -> Arg {
    let Some(model) = BUFFER.get_arguments().find(|model| model.get_id() == flag.get_id()) else {
        return flag;
    };
    let help = flag.get_help().or(model.get_help()).cloned().unwrap_or_default();
    let is_required = flag.is_required_set() && model.get_default_values().is_empty();
    flag.help(help)
        .required(is_required)
        .value_parser(model.get_value_parser().clone())
        .value_names(model.get_value_names().unwrap_or_default())
        .default_values(model.get_default_values())
}

#[derive(Args)]
pub(super) struct Rate {
    #[arg(long, required_unless_present_any = ["every", "stations", "lanes"])]
    #[arg(conflicts_with_all = ["every", "stations", "lanes"])]
    rate: Option<f64>,
    #[arg(long, value_parser = parse_duration)]
    every: Option<Duration>,
    #[arg(long, requires = "every")]
    stations: Option<u64>,
    #[arg(long, requires = "every")]
    lanes: Option<u64>,
}

impl Rate {
    pub(super) fn per_second(&self) -> Result<f64, Failure> {
        match self.every {
            Some(every) => rate_of_lanes(self.stations, self.lanes, every),
            None => Ok(self.rate.unwrap_or_default()),
        }
    }
}

/// What no question asks about.
#[derive(Args)]
pub(super) struct Queue {
    #[arg(long)]
    batch: u32,
    #[arg(long, value_parser = parse_duration, required_unless_present = "service_times")]
    service_time: Option<Duration>,
    #[arg(long, conflicts_with_all = ["service_time", "cv"])]
    service_times: Option<PathBuf>,
    #[arg(long, value_parser = parse_duration, conflicts_with = "service_time")]
    service_unit: Option<Duration>,
    /// Standard deviation of the service time over its mean: 0 is constant, 1 exponential [default: 1]
    #[arg(long)]
    cv: Option<f64>,
    /// Mean payload, such as 512B or 4KiB, from which the sizes in bytes follow
    #[arg(long)]
    pub(super) message_size: Option<u64>,
    #[arg(long)]
    percentile: f64,
}

impl Queue {
    /// Reads the file of service times, if there is one.
    pub(super) fn workload(&self, rate: f64) -> Result<Workload, Failure> {
        // Waits and losses do not depend on the size, and no bytes are reported without one.
        let workload =
            Workload::new(rate, self.service_time.unwrap_or_default(), self.message_size.unwrap_or(1))
                .cv(self.cv.unwrap_or(1.0))
                .percentile(self.percentile)
                .batch(self.batch);
        Ok(match &self.service_times {
            Some(path) => workload.service_times(buffer::measured::read(path, self.service_unit)?),
            None => workload,
        })
    }
}

/// What only a queue's plan depends on.
#[derive(Args)]
pub(super) struct Planning {
    #[arg(long)]
    pub(super) burst: f64,
    #[arg(long)]
    storage: Storage,
    #[arg(long)]
    in_flight: u64,
}

impl Planning {
    pub(super) fn shape(&self) -> QueueShape {
        let mut shape = QueueShape::default();
        (shape.storage, shape.in_flight) = (self.storage, self.in_flight);
        shape
    }
}
