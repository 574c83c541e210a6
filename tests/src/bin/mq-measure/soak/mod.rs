//! A centre and a station with every feature on, under clients that come and go for a long time.

mod clients;
mod readings;
mod world;

use std::time::{Duration, Instant};

use mq_protocol::status::{Books, Status};
use mq_tests::Site;

use self::readings::{Readings, report_quarters};
use self::world::World;
use crate::Result;
use crate::gauges::MIB;

const SAMPLE_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// How long to run. The first quarter is for warming up, and must outlast the expiry of a minute.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=24 * 60))]
    minutes: u64,
}

pub(crate) async fn run(flags: &Flags) -> Result<bool> {
    let world = World::start(Instant::now() + Duration::from_secs(60 * flags.minutes)).await;
    let sampling = async {
        let mut readings = [&world.centre, &world.station].map(Readings::of);
        let mut cluster_log = Vec::new();
        while !world.is_over() {
            readings.iter_mut().try_for_each(Readings::take)?;
            let payments = world.centre.queue_when("payments", |_| true).await;
            cluster_log.extend(payments.replication.map(|own| own.log_bytes as f64 / MIB as f64));
            tokio::time::sleep(SAMPLE_EVERY).await;
        }
        Result::Ok((readings, cluster_log))
    };
    let (readings, ()) = tokio::join!(sampling, clients::run(&world));
    let (readings, cluster_log) = readings?;

    println!("The mean and the peak in each quarter of {} minute(s)\n", flags.minutes);
    println!("| | First | Second | Third | Last | Flat |\n|---|---|---|---|---|---|");
    let mut met = true;
    for (name, readings) in ["Centre", "Station"].into_iter().zip(readings) {
        met &= readings.report(name);
    }
    met &= report_quarters("Cluster: log, MiB", &cluster_log, 1.0);
    world.station.forwarded("up").await;
    clients::finish(&world).await;
    met &= report_books(&world, &settled(&world.centre).await);
    println!("\n{} connections came and went.", world.connections());
    world.stop().await;
    Ok(met)
}

/// Its status once nothing is on its way to a session or a dead-letter queue. The books balance at every look.
async fn settled(site: &Site) -> Status {
    site.handed_over().await;
    site.status_when(|status| status.queues.iter().all(|queue| queue.parked == 0)).await
}

/// Says whether each queue has accepted just what its publishers hold receipts for, and every fate was met.
fn report_books(world: &World, status: &Status) -> bool {
    println!("\n| Queue | Receipts | Accepted | Acked | Depth | Expired | Shed | Dead-lettered | Lost |");
    println!("|---|---|---|---|---|---|---|---|---|");
    let mut met = true;
    for (name, receipts) in world.receipts() {
        let books = status.queue(name).map(|queue| queue.books).unwrap_or_default();
        met &= books.accepted == receipts && books.lost == 0;
        let counts = [
            receipts,
            books.accepted,
            books.acked,
            books.depth,
            books.expired,
            books.shed,
            books.dead_lettered,
            books.lost,
        ];
        println!("| `{name}` | {} |", counts.map(|count| count.to_string()).join(" | "));
    }
    let sessions = &status.managers[0].sessions;
    println!(
        "\nSessions accepted {} messages, left RAM {} times and came back {} times; {} expired.",
        sessions.books.accepted, sessions.evictions, sessions.restores, sessions.expired
    );
    let total = |count: fn(&Books) -> u64| status.queues.iter().map(|queue| count(&queue.books)).sum::<u64>();
    let fates = [total(|own| own.expired), total(|own| own.shed), total(|own| own.dead_lettered)];
    let turns = [sessions.evictions, sessions.restores, sessions.expired];
    met && sessions.books.lost == 0 && !fates.contains(&0) && !turns.contains(&0)
}
