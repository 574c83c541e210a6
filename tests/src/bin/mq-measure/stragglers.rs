//! Disk use when a few messages are never consumed, among gigabytes that are.

use mq_tests::{Site, drain, fill, numbered};

use crate::gauges::{MIB, mebibytes, settled_disk};
use crate::{PAYLOAD_BYTES, Result};

/// So many messages fill about half a segment, so that every segment gets a straggler.
const ROUND: u64 = 7000;
/// A file system gives each packed segment a block.
const BYTES_PER_STRAGGLER: u64 = 4096;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The payload to pass through, in GiB
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u64).range(1..=100))]
    gibibytes: u64,
}

pub(crate) async fn run(flags: &Flags) -> Result<bool> {
    let mut site = Site::start("").await;
    let (baseline, client) = (settled_disk(&site).await, site.client().await);
    let message = |number| numbered(number, PAYLOAD_BYTES);
    let rounds = (flags.gibibytes << 30).div_ceil(ROUND * PAYLOAD_BYTES as u64);
    let mut peak = 0;
    for round in 0..rounds {
        fill(&client, "forgotten", round..round + 1, message).await;
        tokio::join!(fill(&client, "busy", 0..ROUND, message), drain(&client, "busy", ROUND));
        peak = peak.max(site.disk_bytes());
    }
    let settled = settled_disk(&site).await;
    site.kill().await;
    site.restart().await;
    if !drain(&site.client().await, "forgotten", rounds).await.into_iter().eq(0..rounds) {
        return Err("the stragglers did not come back in order".into());
    }
    site.stop().await;

    let met = settled <= baseline + MIB + rounds * BYTES_PER_STRAGGLER;
    let [baseline, peak, settled] = [baseline, peak, settled].map(mebibytes);
    println!("| Consumed | Never consumed | Disk at first, MiB | Peak | At the end |\n|---|---|---|---|---|");
    println!("| {} GiB | {rounds} messages | {baseline} | {peak} | {settled} |", flags.gibibytes);
    Ok(met)
}
