//! `mq queue browse`.

use clap::{Args, value_parser};
use mq_client::Client;
use mq_client::admin::{BrowsePage, BrowseQuery, Browsed};
use mq_sizing::units::format_bytes;

use crate::failure::Failure;
use crate::flags;
use crate::output::{self, Format, age, printable};

/// So much of a payload fits in a row.
const SHOWN_BYTES: u64 = 60;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// QUEUE or QUEUE@MANAGER
    #[arg(value_parser = flags::queue)]
    queue: String,
    /// Show at most this many
    #[arg(long, value_name = "N", default_value = "20", value_parser = value_parser!(u32).range(1..=200))]
    limit: u32,
    /// Show those after this place
    #[arg(long, value_name = "PLACE")]
    after: Option<String>,
}

pub(super) async fn run(client: &Client, flags: Flags, format: Format) -> Result<(), Failure> {
    let mut query = BrowseQuery::new(flags.queue);
    (query.after, query.limit) = (flags.after, Some(flags.limit));
    query.payload_bytes = (format == Format::Text).then_some(SHOWN_BYTES);
    let page = client.browse(&query).await?;
    format.print_with(&page, || table(&page))
}

fn table(BrowsePage { messages, next, .. }: &BrowsePage) -> String {
    if messages.is_empty() {
        return "no messages".to_owned();
    }
    let header = vec!["state", "priority", "age", "attempts", "size", "payload", "attributes"];
    let table = output::table(header, messages.iter().map(row).collect(), 1..5);
    next.iter().fold(table, |table, next| format!("{table}\nfor more, add --after {}", printable(next)))
}

fn row(seen: &Browsed) -> Vec<String> {
    let (message, more) = (&seen.message, if seen.truncated { "…" } else { "" });
    let payload = message["payload"].as_str().map_or_else(|| message["payload"].to_string(), str::to_owned);
    let attributes = message["attributes"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| format!("{name}={value}"));
    let cells = [
        seen.state.clone(),
        message["priority"].to_string(),
        age(seen.age_seconds),
        seen.attempts.to_string(),
        format_bytes(seen.payload_bytes),
        payload + more,
        attributes.collect::<Vec<_>>().join(" "),
    ];
    cells.iter().map(|cell| printable(cell)).collect()
}
