use std::path::PathBuf;

const EXAMPLES: &str = r#"Examples:
  Stations, regions and a centre:
    mq-size network examples/managers/toll.toml

A file to start from:
  message_size = "512B"

  [managers.station]
  count = 100
  rate = 3.3              # messages a second, at each station
  to = "centre"
  bandwidth = "128kbit/s" # of each station's link
  outage = "4h"           # the longest that the link is down

  [managers.centre]
  service_time = "1ms"
  downtime = "15m"        # the longest that the manager is down

docs/sizing-networks.md lists every key."#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    /// TOML file that describes the managers, or - for standard input
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub(super) file: PathBuf,
}
