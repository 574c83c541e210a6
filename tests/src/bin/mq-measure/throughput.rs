//! WeirMQ and JetStream, back to back, at the window that suits JetStream best.

use mq_tests::{Site, program};
use tokio::process::Command;

use crate::{PAYLOAD_BYTES, Result, jetstream, median};

const WINDOWS: [u64; 3] = [256, 1024, 4096];
const TARGET: f64 = 3.0;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Messages in each run
    #[arg(long, default_value_t = 500_000, value_parser = clap::value_parser!(u64).range(1000..=2_000_000))]
    count: u64,
    /// Runs of each side, of which the median counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=25))]
    runs: u8,
}

pub(crate) async fn run(flags: &Flags) -> Result<bool> {
    println!(
        "{} messages of {PAYLOAD_BYTES} B, median of {}, beside {}\n",
        flags.count,
        flags.runs,
        jetstream::version()?
    );
    println!("| WeirMQ queue | JetStream storage | Window | WeirMQ msg/s | JetStream msg/s | Ratio |");
    println!("|---|---|---|---|---|---|");
    let mut met = true;
    for (ours, our_receipt, theirs, their_receipt) in
        [("memory", "in RAM", "memory", "in RAM"), ("persistent", "synced", "file", "not synced")]
    {
        let window = best_window(theirs, flags.count / 2)?;
        let (mut our_rates, mut their_rates) = (Vec::new(), Vec::new());
        // In turns, so that a machine that slows down slows both.
        for _ in 0..flags.runs {
            their_rates.push(jetstream::rate(theirs, flags.count, window)?);
            our_rates.push(rate(ours, flags.count, window).await?);
        }
        eprintln!("{ours}: {our_rates:.0?} against {their_rates:.0?}");
        let (our_rate, their_rate) = (median(our_rates), median(their_rates));
        let ratio = our_rate / their_rate;
        println!(
            "| {ours}, {our_receipt} | {theirs}, {their_receipt} | {window} | {our_rate:.0} | {their_rate:.0} | {ratio:.1}× |"
        );
        met &= ratio >= TARGET;
    }
    Ok(met)
}

fn best_window(storage: &str, count: u64) -> Result<u64> {
    let mut best = (0.0, WINDOWS[0]);
    for window in WINDOWS {
        let rate = median((0..3).map(|_| jetstream::rate(storage, count, window)).collect::<Result<_>>()?);
        if rate > best.0 {
            best = (rate, window);
        }
    }
    Ok(best.1)
}

/// Messages a second through a fresh broker's queue of this storage, as `mq bench` measures it.
async fn rate(storage: &str, count: u64, window: u64) -> Result<f64> {
    let mut site = Site::start(&format!("managers.main.queues.bench.storage = '{storage}'")).await;
    let flags = format!(
        "bench --json --count {count} --size {PAYLOAD_BYTES}B --window {window} --server {}",
        site.address()
    );
    let output = Command::new(program("mq")).args(flags.split(' ')).output().await?;
    site.stop().await;
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let failure = || format!("mq bench failed: {}", String::from_utf8_lossy(&output.stderr)).into();
    report["messages_per_second"].as_f64().ok_or_else(failure)
}
