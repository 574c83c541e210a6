//! `mq estimate`: the plan that the broker would give a queue. `mq-size` does much more, and needs no broker.

use clap::Args;
use mq_client::admin::EstimateQuery;

use crate::failure::Failure;
use crate::flags;
use crate::output::{Format, printable};
use crate::server::Server;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// The queue to write the configuration for
    #[arg(value_parser = flags::queue)]
    queue: Option<String>,
    /// Messages a second
    #[arg(long, value_name = "N", value_parser = number)]
    rate: f64,
    /// The consumer's mean time for one, such as 1ms
    #[arg(long, value_name = "TIME")]
    service_time: String,
    /// The mean payload, such as 512B
    #[arg(long, value_name = "SIZE")]
    message_size: String,
    /// How long the consumer may be away, such as 15m
    #[arg(long, value_name = "TIME")]
    outage: Option<String>,
    /// The share of the time for which the buffer must suffice [default: 99]
    #[arg(long, value_name = "P", value_parser = mq_sizing::units::parse_percentile)]
    percentile: Option<f64>,
    /// The factor on that depth [default: 3]
    #[arg(long, value_name = "N", value_parser = number)]
    burst: Option<f64>,
    /// How much the service time varies [default: 1]
    #[arg(long, value_name = "N", value_parser = number)]
    cv: Option<f64>,
    /// The consumers [default: 1]
    #[arg(long, value_name = "N")]
    servers: Option<u32>,
    /// The messages that arrive together [default: 1]
    #[arg(long, value_name = "N")]
    batch: Option<u32>,
    /// memory, persistent, hybrid or replicated [default: hybrid]
    #[arg(long, value_name = "KIND")]
    storage: Option<String>,
}

pub(crate) async fn run(flags: Flags, server: &Server, format: Format) -> Result<(), Failure> {
    let mut query = EstimateQuery::default();
    (query.rate, query.service_time, query.message_size) =
        (flags.rate, flags.service_time, flags.message_size);
    (query.outage, query.percentile, query.burst, query.cv) =
        (flags.outage, flags.percentile, flags.burst, flags.cv);
    (query.servers, query.batch, query.storage, query.queue) =
        (flags.servers, flags.batch, flags.storage, flags.queue);
    let estimate = server.with("estimate", async |client| Ok(client.estimate(&query).await?)).await?;
    format.print_with(&estimate, || {
        let lines = estimate.arithmetic.iter().map(String::as_str).chain([""]).chain(estimate.toml.lines());
        lines.map(printable).collect::<Vec<_>>().join("\n")
    })
}

fn number(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("write a number")
}
