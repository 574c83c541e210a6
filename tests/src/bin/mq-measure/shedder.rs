//! What a shedder costs while it has nothing to shed.

use std::time::Instant;

use bytes::Bytes;
use mq_client::{Client, Consumer, Error, Message, Publisher};
use mq_tests::Site;

use crate::{PAYLOAD_BYTES, Result, median};

const TARGET: f64 = 0.05;
const WINDOW: usize = 1024;
const UTILITY: &str = "utility = [{ from = 0, to = 50, value = 0.2 }, { from = 50, to = 250, value = 1 }]";

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Messages in each run
    #[arg(long, default_value_t = 50_000, value_parser = clap::value_parser!(u64).range(1000..=2_000_000))]
    count: u64,
    /// Rounds of one run for each queue, of which the median ratio counts
    #[arg(long, default_value_t = 101, value_parser = clap::value_parser!(u16).range(1..=1001))]
    rounds: u16,
}

pub(crate) async fn run(flags: &Flags) -> Result<bool> {
    let armed = |keys: &str| format!("max_delay = '5s', shed = {{ {keys} }}");
    let cases = [
        ("none", String::new()),
        ("none, again", String::new()),
        ("random", armed("policy = 'random'")),
        ("semantic, by attribute", armed(&format!("policy = 'semantic', attribute = 'speed', {UTILITY}"))),
        ("semantic, by JSON field", armed(&format!("policy = 'semantic', attribute = '$.speed', {UTILITY}"))),
    ];
    println!("{} rounds of {} messages of {PAYLOAD_BYTES} B\n", flags.rounds, flags.count);
    println!("| Storage | Shedder | msg/s | Cost |\n|---|---|---|---|");
    let mut met = true;
    for storage in ["memory", "persistent"] {
        let queue = |(place, (_, keys))| format!("queues.q{place} = {{ storage = '{storage}', {keys} }}\n");
        let queues: String = cases.iter().map(|(name, keys)| (name, keys)).enumerate().map(queue).collect();
        let mut site = Site::start(&format!("[managers.main]\n{queues}")).await;
        let (station, centre) =
            (Client::builder().window(WINDOW).connect(site.address()).await?, site.client().await);
        let mut ends = Vec::new();
        for queue in (0..cases.len()).map(|place| format!("q{place}")) {
            ends.push((station.publisher(&queue)?, centre.consumer(&queue).await?));
        }
        // A machine's speed drifts by more than the target, so only short runs that are neighbours are compared.
        let (mut rates, mut order) = (vec![Vec::new(); cases.len()], Vec::from_iter(0..cases.len()));
        for round in 0..flags.rounds {
            fastrand::Rng::with_seed(round.into()).shuffle(&mut order);
            for &place in &order {
                rates[place].push(rate(&mut ends[place], flags.count).await?);
            }
        }
        site.stop().await;
        for ((name, keys), own) in cases.iter().zip(&rates) {
            let cost = 1.0 - median(own.iter().zip(&rates[0]).map(|(own, plain)| own / plain).collect());
            println!("| {storage} | {name} | {:.0} | {:.1}% |", median(own.clone()), 100.0 * cost);
            met &= keys.is_empty() || cost < TARGET;
        }
    }
    Ok(met)
}

/// Messages a second, from the first one's publishing to the last one's acknowledgement.
async fn rate((publisher, consumer): &mut (Publisher, Consumer), count: u64) -> Result<f64> {
    let head = r#"{"plate": "P-00000017", "lane": 3, "speed": 87.5, "note": ""#;
    let payload = Bytes::from(format!("{head:<0$}\"}}", PAYLOAD_BYTES - 2));

    let started = Instant::now();
    let publishing = async {
        for number in 0..count {
            drop(
                publisher
                    .send(Message::new(payload.clone()).with_attribute("speed", (number % 200) as u32))
                    .await?,
            );
        }
        publisher.flush().await
    };
    let consuming = async {
        for _ in 0..count {
            consumer.recv().await?.ok_or(Error::Closed)?.ack();
        }
        Ok(())
    };
    // It would wait for ever for a message that was shed.
    mq_tests::soon(async { tokio::try_join!(publishing, consuming) }).await?;
    Ok(count as f64 / started.elapsed().as_secs_f64())
}
