//! A centre and a station with every feature on, under clients that come and go for a long time.

mod clients;
mod readings;
mod world;

use std::time::{Duration, Instant};

use mq_protocol::status::Status;
use mq_tests::Site;

use self::readings::Readings;
use self::world::World;
use crate::Result;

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
        while !world.is_over() {
            readings.iter_mut().try_for_each(Readings::take)?;
            tokio::time::sleep(SAMPLE_EVERY).await;
        }
        Result::Ok(readings)
    };
    let (readings, ()) = tokio::join!(sampling, clients::run(&world));

    println!("The mean and the peak in each quarter of {} minute(s)\n", flags.minutes);
    println!("| | First | Second | Third | Last | Flat |\n|---|---|---|---|---|---|");
    let mut met = true;
    for (name, readings) in ["Centre", "Station"].into_iter().zip(readings?) {
        met &= readings.report(name);
    }
    world.station.forwarded("up").await;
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

/// Says whether each queue has accepted just what its publishers hold receipts for.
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
    met && sessions.books.lost == 0
}
