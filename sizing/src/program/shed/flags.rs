use std::path::PathBuf;

use crate::program::plot;

const EXAMPLES: &str = r#"Examples:
  Toll records that share two servers with telemetry:
    mq-size shed examples/networks/toll.toml

A file to start from:
  servers = 1     # seconds of work that can be done each second
  headroom = 0.9  # the share of that to use

  [inputs.positions]
  rate = 2000     # messages a second

  [operators.track]
  from = "positions"
  cost = "1ms"    # for each message

  [outputs.map]
  from = "track"

docs/shed-planning.md lists every key, and examples/networks has more files."#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    /// TOML file that describes the network, or - for standard input
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub(super) file: PathBuf,
    /// Also draw the plots in this SVG file
    #[arg(long, value_name = "FILE", value_parser = plot::svg::path_parser())]
    pub(super) plot: Option<PathBuf>,
}
