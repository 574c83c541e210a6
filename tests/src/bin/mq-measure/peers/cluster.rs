//! A replicated queue beside a direct client of the same three servers, and what a message costs there.

use std::time::Duration;

use mq_sizing::units::format_count;
use mq_tests::{Cluster, Site};

use super::dialect::Protocol;
use super::line::Endpoint;
use super::load::{self, Work};
use crate::gauges::cpu_time;
use crate::{Result, allow_open_files, median};

/// The share of a direct client's rate that a replicated queue is to reach.
const TARGET: f64 = 0.8;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Runs of each side, of which the median counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=25))]
    runs: u8,
    /// For how long each run publishes
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=30))]
    seconds: u64,
    /// Only the rows whose names have this word
    #[arg(long, value_name = "WORD", default_value = "")]
    only: String,
}

/// The rate, the p99 latency, and the CPU time for each message of the broker and of the servers.
type Figures = [f64; 4];

pub(crate) async fn run(flags: &Flags) -> Result<bool> {
    allow_open_files()?;
    let plain = Work { span: Duration::from_secs(flags.seconds), ..Work::PLAIN };
    let rows = [
        ("One publisher, 512 B", plain, true),
        ("One publisher, 64 B", Work { bytes: 64, ..plain }, false),
        ("One publisher, 4 KiB", Work { bytes: 4096, ..plain }, false),
        ("20 publishers, 50 in flight each", Work { publishers: 20, ..plain }, false),
        ("1,000 publishers, one in flight each", Work { publishers: 1000, ..plain }, false),
        ("Paced at 1,000/s", Work { period: Some(Duration::from_millis(1)), ..plain }, false),
    ];
    println!(
        "| Work | Through | msg/s | Ratio | p99, µs | Broker's CPU, µs | Servers' CPU, µs |\n|---|---|--:|--:|--:|--:|--:|"
    );
    let (mut is_met, mut costs) = (true, Vec::new());
    for (title, work, has_target) in rows.into_iter().filter(|(title, ..)| title.contains(&flags.only)) {
        let (mut ours, mut direct) = (Vec::new(), Vec::new());
        for _ in 0..flags.runs {
            ours.push(once(work, true).await?);
            direct.push(once(work, false).await?);
        }
        let [ours, direct] = [ours, direct]
            .map(|runs| [0, 1, 2, 3].map(|at| median(runs.iter().map(|run| run[at]).collect())));
        costs.push([ours[2], ours[3]]);
        let ratio = ours[0] / direct[0];
        is_met &= !has_target || ratio >= TARGET;
        let count = |value: f64| format_count(value.round() as u64);
        println!(
            "| {title} | WeirMQ | {} | {ratio:.2} | {} | {:.2} | {:.2} |",
            count(ours[0]),
            count(ours[1]),
            ours[2],
            ours[3]
        );
        println!(
            "| | a direct client | {} | | {} | | {:.2} |",
            count(direct[0]),
            count(direct[1]),
            direct[3]
        );
    }
    // The small and the large messages fix a line, and what the crowd pays above that is for its bundles.
    if let [_, small, large, _, crowd, _] = costs[..] {
        let [broker, servers] = [0, 1].map(|side| {
            let kibibyte = (large[side] - small[side]) / (4.0 - 0.0625);
            let message = small[side] - 0.0625 * kibibyte;
            format!("{message:.1},{kibibyte:.1},{:.0}", crowd[side] - message - 0.5 * kibibyte)
        });
        println!("\nFor mq-size cluster: --broker-cost {broker} --server-cost {servers}");
    }
    Ok(is_met)
}

/// On a fresh cluster.
async fn once(work: Work, has_broker: bool) -> Result<Figures> {
    let (cluster, mut site) = (Cluster::start().await, None);
    let (address, protocol) = if has_broker {
        let site = site.insert(
            Site::start(&format!(
                "{}[managers.m.queues.replicated]\nstorage = 'replicated'",
                cluster.table()
            ))
            .await,
        );
        site.queue_when("replicated", |queue| queue.replication.as_ref().is_some_and(|own| own.available))
            .await;
        (site.address(), Protocol::Native("replicated"))
    } else {
        (cluster.address(0), Protocol::JetStream("replicated"))
    };
    let times = || {
        let servers = cluster.pids().flatten().filter_map(cpu_time).sum::<Duration>();
        [site.as_ref().and_then(|site| cpu_time(site.pid())).unwrap_or_default(), servers]
    };
    let before = times();
    let outcome = load::run(&Endpoint { address, protocol, tls: None }, work, &|| false).await?;
    let (after, messages) = (times(), outcome.messages as f64);
    let [broker, servers] =
        [0, 1].map(|side| after[side].saturating_sub(before[side]).as_secs_f64() * 1e6 / messages);
    Ok([messages / outcome.seconds, outcome.p99_micros as f64, broker, servers])
}
