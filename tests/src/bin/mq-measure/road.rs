//! A million records from lanes to a centre, through kills and cuts.

use std::time::{Duration, Instant};

use mq_tests::Road;

use crate::Result;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The records of all the lanes together
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(100..=20_000_000))]
    records: u64,
    /// For how many seconds the records and the faults come
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// Chooses the faults
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub(crate) async fn run(&Flags { records, seconds, seed }: &Flags) -> Result<bool> {
    let (road, started) =
        (Road { stations: 10, records, span: Duration::from_secs(seconds), seed }, Instant::now());
    let faults = tokio::spawn(road.run()).await?;
    println!(
        "{records} records arrived once each and in order, in {:.0?}, through {faults}",
        started.elapsed()
    );
    Ok(true)
}
