//! `mq reconcile`: what each origin says that it has forwarded, beside what the broker has received.

use std::fmt;

use clap::Args;
use mq_client::Client;
use mq_client::status::{Accounts, ChannelStatus, OriginStatus, OriginsQuery};
use mq_sizing::units::format_count;
use serde::Serialize;

use crate::failure::Failure;
use crate::flags;
use crate::output::{Format, age, printable, table};
use crate::server::Server;

const ACCOUNTS: [&str; 5] = ["accepted", "forwarded", "held", "dropped", "diverted"];

#[derive(Args)]
pub(crate) struct Flags {
    /// Only this manager
    #[arg(long, value_name = "NAME", value_parser = flags::manager)]
    manager: Option<String>,
    /// Only the origins whose names begin with this
    #[arg(long, value_name = "NAME")]
    origin: Option<String>,
}

#[derive(Default, Serialize)]
struct Report {
    /// The spools and channels that forward to this broker.
    origins: Vec<OriginStatus>,
    /// The channels that forward its own queues.
    channels: Vec<ChannelStatus>,
    /// The sums over the origins.
    gaps: usize,
    missing: u64,
}

pub(crate) async fn run(flags: &Flags, server: &Server, format: Format) -> Result<(), Failure> {
    let client = server.connect(server.builder("reconcile")).await?;
    let (mut managers, mut report) = (client.status().await?.managers, Report::default());
    let all = || managers.iter().map(|manager| manager.name.clone()).collect();
    let names: Vec<_> = flags.manager.clone().map_or_else(all, |name| vec![name]);
    for name in &names {
        gather(&client, name, flags.origin.as_deref().unwrap_or_default(), &mut report.origins).await?;
    }
    client.close().await?;
    managers.retain(|manager| names.contains(&manager.name) && flags.origin.is_none());
    let channels = managers.into_iter().flat_map(|manager| manager.channels);
    report.channels = channels.filter(|channel| !channel.from.contains("://")).collect();
    report.gaps = report.origins.iter().map(|origin| origin.gaps.len()).sum();
    report.missing = report.origins.iter().map(|origin| origin.missing).fold(0, u64::saturating_add);
    format.print(&report)
}

async fn gather(
    client: &Client,
    manager: &str,
    prefix: &str,
    into: &mut Vec<OriginStatus>,
) -> Result<(), Failure> {
    let mut query = OriginsQuery::default();
    query.manager = Some(manager.to_owned());
    loop {
        let page = client.origins(&query).await?;
        into.extend(page.origins.into_iter().filter(|origin| origin.key.origin.starts_with(prefix)));
        if page.next <= query.after {
            return Ok(());
        }
        query.after = page.next;
    }
}

fn counts(accounts: Accounts) -> [String; 5] {
    [accounts.accepted, accounts.forwarded, accounts.held, accounts.dropped, accounts.diverted]
        .map(format_count)
}

fn origin_row(origin: &OriginStatus) -> Vec<String> {
    let names =
        [printable(&origin.key.origin), printable(&format!("{}@{}", origin.key.queue, origin.manager))];
    let here = [origin.received, origin.shed, origin.refused, origin.missing].map(format_count);
    let heard = if origin.connected {
        "connected".to_owned()
    } else {
        format!("{} ago", age(origin.last_heard_seconds))
    };
    names.into_iter().chain(counts(origin.accounts)).chain(here).chain([heard]).collect()
}

fn channel_row(channel: &ChannelStatus) -> Vec<String> {
    let names = [&channel.name, &channel.from, &channel.to].map(|name| printable(name));
    names.into_iter().chain(counts(channel.accounts)).chain([printable(&channel.state)]).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.channels.is_empty() {
            let header = [&["channel", "from", "to"][..], &ACCOUNTS, &["state"]].concat();
            writeln!(f, "{}\n", table(header, self.channels.iter().map(channel_row).collect(), 3..8))?;
        }
        if self.origins.is_empty() {
            return write!(f, "no such spool or channel has forwarded to this broker");
        }
        let here = ["received", "shed", "refused", "missing", "heard"];
        let header = [&["origin", "to"][..], &ACCOUNTS, &here].concat();
        writeln!(f, "{}\n", table(header, self.origins.iter().map(origin_row).collect(), 2..11))?;
        for OriginStatus { key, gaps, .. } in &self.origins {
            for gap in gaps {
                let (origin, found) = (format!("{} to {}", key.origin, key.queue), age(gap.age_seconds));
                writeln!(
                    f,
                    "{}",
                    printable(&format!("GAP {origin}, found {found} ago, {}: {}", gap.cause, gap.text))
                )?;
            }
        }
        match self.gaps {
            0 => write!(f, "no gaps"),
            gaps => write!(f, "{gaps} gap(s), {} message(s) missing", format_count(self.missing)),
        }
    }
}
