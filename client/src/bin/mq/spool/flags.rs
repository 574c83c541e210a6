//! The flags with which `mq put` sets up a spool.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use mq_client::Spool;
use mq_client::spool::{SpoolBuilder, WhenFull};
use mq_sizing::units::parse_bytes;

use super::Forwarding;
use crate::flags::{max_bytes, max_messages, positive_duration};

#[derive(Args)]
#[command(
    next_help_heading = "Spool (an origin, limit, policy or segment size that is left out stays as it is)"
)]
pub(crate) struct SpoolFlags {
    /// Sync the lines to this directory, with or without a broker, and forward them from there
    #[arg(long = "spool", id = "spool", value_name = "DIR", conflicts_with = "atomic")]
    directory: Option<PathBuf>,
    /// The name under which the broker keeps the spool's accounts [default: HOST/DIR]
    #[arg(long, value_name = "NAME", requires = "spool")]
    origin: Option<String>,
    /// Size the spool for so many messages a second, with --message-size and --outage
    #[arg(long, value_name = "N", requires_all = ["spool", "message_size", "outage"])]
    rate: Option<f64>,
    /// The largest payload to size it for, such as 512B
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, requires = "rate")]
    message_size: Option<u64>,
    /// The outage to size it for, such as 72h
    #[arg(long, value_name = "TIME", value_parser = positive_duration, requires = "rate")]
    outage: Option<Duration>,
    /// The most messages to hold [default: 1000000]
    #[arg(long, value_name = "N", value_parser = max_messages, requires = "spool")]
    max_messages: Option<u64>,
    /// The most payload to hold [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = max_bytes, requires = "spool")]
    max_bytes: Option<u64>,
    /// wait, refuse, drop-oldest, random or lowest-priority [default: wait]
    #[arg(long, value_name = "POLICY", requires = "spool")]
    when_full: Option<WhenFull>,
    /// How long a line waits for room before it is refused [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = positive_duration, requires = "spool")]
    wait_timeout: Option<Duration>,
    /// The size of the spool's files, in which a message must fit [default: 4MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, requires = "spool")]
    segment_size: Option<u64>,
    #[command(flatten)]
    forwarding: Forwarding,
}

/// A spool to open, and how long to stay with it.
pub(crate) struct Spooling {
    pub(crate) settings: SpoolBuilder,
    pub(crate) forwarding: Forwarding,
}

impl SpoolFlags {
    /// What they ask for, if they name a spool.
    pub(crate) fn into_spooling(self) -> Option<Spooling> {
        let mut builder = Spool::builder(self.directory?);
        if let (Some(rate), Some(size), Some(outage)) = (self.rate, self.message_size, self.outage) {
            builder = builder.sized_for(rate, size, outage);
        }
        builder = self.origin.iter().fold(builder, SpoolBuilder::origin);
        builder = self.max_messages.into_iter().fold(builder, SpoolBuilder::max_messages);
        builder = self.max_bytes.into_iter().fold(builder, SpoolBuilder::max_bytes);
        builder = self.when_full.into_iter().fold(builder, SpoolBuilder::when_full);
        builder = self.wait_timeout.into_iter().fold(builder, SpoolBuilder::wait_timeout);
        let segment_bytes = self.segment_size.map(|bytes| bytes.try_into().unwrap_or(u32::MAX));
        builder = segment_bytes.into_iter().fold(builder, SpoolBuilder::segment_size);
        Some(Spooling { settings: builder, forwarding: self.forwarding })
    }
}
