//! A broker's RAM and disk while a backlog builds, is recovered after SIGKILL, and drains.

use std::time::Instant;

use futures_util::future::join_all;
use mq_tests::{Site, drain, fill, numbered};

use crate::gauges::{MIB, Watch, mebibytes, settled_disk};
use crate::{PAYLOAD_BYTES, Result};

const BUDGET: u64 = 64 * MIB;
const ALLOWANCE: u64 = 16 * MIB;
/// The store keeps a little free space.
const DISK_ALLOWANCE: u64 = MIB;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The backlogs to try
    #[arg(default_values_t = [300_000, 3_000_000], value_parser = clap::value_parser!(u64).range(1..=100_000_000))]
    messages: Vec<u64>,
    /// The bytes in each payload
    #[arg(long, default_value_t = PAYLOAD_BYTES as u64, value_parser = clap::value_parser!(u64).range(8..=65_536))]
    size: u64,
    /// The connections that publish at once
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=900))]
    stations: u64,
}

pub(crate) async fn run(flags: &Flags) -> Result<bool> {
    println!(
        "Messages of {} B from {} station(s), a budget of {} MiB, peak anonymous resident memory in MiB\n",
        flags.size,
        flags.stations,
        BUDGET / MIB
    );
    println!(
        "| Backlog | Filling | Restarting | Draining | Restart, s | Disk at first, MiB | Full | Drained |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let mut met = true;
    for &count in &flags.messages {
        met &= measure(count, flags).await?;
    }
    Ok(met)
}

async fn measure(count: u64, flags: &Flags) -> Result<bool> {
    let mut site = Site::start(&format!("managers.main.memory = '{BUDGET}B'")).await;
    let baseline = settled_disk(&site).await;

    let watch = Watch::start(site.pid());
    let share = count.div_ceil(flags.stations);
    let station = async |index: u64| {
        let numbers = index * share..count.min((index + 1) * share);
        fill(&site.client().await, "tolls", numbers, |number| numbered(number, flags.size as usize)).await;
    };
    join_all((0..flags.stations).map(station)).await;
    let (filling, full) = (watch.peak()?, site.disk_bytes());
    site.kill().await;

    let (started, child) = (Instant::now(), site.spawn());
    let watch = Watch::start(child.id().ok_or("the broker ended")?);
    site.adopt(child).await;
    let (seconds, restarting) = (started.elapsed().as_secs_f64(), watch.peak()?);

    let watch = Watch::start(site.pid());
    let mut numbers = drain(&site.client().await, "tolls", count).await;
    // A stable sort keeps each station's order.
    numbers.sort_by_key(|number| number / share);
    if !numbers.into_iter().eq(0..count) {
        return Err("the backlog did not drain in order".into());
    }
    let drained = settled_disk(&site).await;
    let draining = watch.peak()?;
    site.stop().await;

    let met =
        filling.max(restarting).max(draining) <= BUDGET + ALLOWANCE && drained <= baseline + DISK_ALLOWANCE;
    let [filling, restarting, draining, baseline, full, drained] =
        [filling, restarting, draining, baseline, full, drained].map(mebibytes);
    println!(
        "| {count} | {filling} | {restarting} | {draining} | {seconds:.2} | {baseline} | {full} | {drained} |"
    );
    Ok(met)
}
