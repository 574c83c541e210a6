//! Running memory queues under Poisson traffic, against what their plans predict.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::try_join_all;
use mq_client::{Client, Consumer};
use mq_protocol::status::QueueStatus;
use mq_sizing::Workload;
use mq_tests::Site;
use tokio::runtime::Handle;

use crate::Result;

const SERVICE: Duration = Duration::from_millis(5);
const RATE: f64 = 160.0;
/// Depths at this load vary slowly, so one queue alone would have to run for a quarter of an hour.
const TWINS: u64 = 12;
/// The broker's histograms cover this much at least.
const SECONDS: f64 = 100.0;
const AUTO_RATES: [f64; 2] = [40.0, 120.0];
const TARGET: f64 = 0.15;

pub(crate) async fn run() -> Result<bool> {
    let twins = |cv: u8| (0..TWINS).map(move |twin| format!("cv{cv}-{twin}"));
    let mut config =
        "[managers.m]\nqueues.auto = { storage = 'memory', sizing = { auto = true, outage = '5m' } }\n"
            .to_owned();
    for (cv, name) in [0, 1].into_iter().flat_map(|cv| twins(cv).map(move |name| (cv, name))) {
        let sizing = format!("rate = {RATE}, service_time = '5ms', message_size = '8B', cv = {cv}");
        config += &format!("queues.{name} = {{ storage = 'memory', sizing = {{ {sizing} }} }}\n");
    }
    let mut site = Site::start(&config).await;
    let (client, mut random) = (site.client().await, Rng::with_seed(1));
    let steady = [0, 1].into_iter().flat_map(|cv| twins(cv).map(move |name| (cv, name)));
    let steady: Vec<_> =
        steady.map(|(cv, name)| drive(&client, name, cv, vec![(SECONDS, RATE)], random.fork())).collect();
    let tripling = drive(
        &client,
        "auto".to_owned(),
        1,
        AUTO_RATES.map(|rate| (SECONDS / 2.0, rate)).into(),
        random.fork(),
    );
    let (steady, tripling) = tokio::try_join!(try_join_all(steady), tripling)?;
    site.stop().await;

    println!(
        "{TWINS} queues of each kind for {SECONDS} s: Poisson arrivals at {RATE}/s, and 5 ms of service\n"
    );
    println!(
        "| Service | Mean depth: predicted | observed | p99 depth: predicted | observed |\n|---|---|---|---|---|"
    );
    let mut met = true;
    for ((name, cv), queues) in
        [("constant", 0.0), ("exponential", 1.0)].into_iter().zip(steady.chunks(TWINS as usize))
    {
        let predicted = Workload::new(RATE, SERVICE, 8).cv(cv).size()?;
        let depths: Vec<_> = queues.iter().filter_map(|stages| stages[0].measured.as_ref()?.depth).collect();
        let [mean, p99] =
            [depths.iter().map(|depth| depth.mean).sum::<f64>(), depths.iter().map(|depth| depth.p99).sum()]
                .map(|sum| sum / TWINS as f64);
        println!(
            "| {name} | {:.2} | {mean:.2} | {} | {p99:.1} |",
            predicted.mean_messages, predicted.percentile_messages
        );
        met &= is_near(mean, predicted.mean_messages) && is_near(p99, predicted.percentile_messages as f64);
    }
    println!(
        "\n| Automatic sizing at | Planned rate | Outage backlog | Reserved RAM | Refused |\n|---|---|---|---|---|"
    );
    for (rate, queue) in AUTO_RATES.into_iter().zip(tripling) {
        let plan = queue.plan.unwrap_or_default();
        println!(
            "| {rate}/s | {:.1}/s | {} | {} B | {} |",
            plan.rate, plan.outage_messages, plan.reserved_memory_bytes, queue.refused
        );
        met &= queue.refused == 0 && (0.95..1.3).contains(&(plan.rate / rate));
    }
    Ok(met)
}

fn is_near(observed: f64, predicted: f64) -> bool {
    (observed / predicted - 1.0).abs() <= TARGET
}

fn exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

/// Feeds a queue for each stage's seconds at its rate, while a consumer works. Gives its status after each.
async fn drive(
    client: &Client,
    queue: String,
    cv: u8,
    stages: Vec<(f64, f64)>,
    mut random: Rng,
) -> Result<Vec<QueueStatus>> {
    let (publisher, consumer) = (client.publisher(&queue)?, client.consumer(&queue).await?);
    let (runtime, service_times) = (Handle::current(), random.fork());
    thread::spawn(move || serve(consumer, cv, service_times, &runtime));
    let (start, mut at, mut end, mut statuses) = (Instant::now(), 0.0, 0.0, Vec::new());
    for (seconds, rate) in stages {
        end += seconds;
        while at < end {
            tokio::time::sleep_until((start + Duration::from_secs_f64(at)).into()).await;
            drop(publisher.send(vec![0; 8]).await?);
            at += exponential(&mut random) / rate;
        }
        statuses.push(client.status().await?.queue(&queue).ok_or("a queue is missing")?.clone());
    }
    Ok(statuses)
}

/// Sleeps until deadlines, so that oversleeping does not add to the load. It ends with the connection.
fn serve(mut consumer: Consumer, cv: u8, mut random: Rng, runtime: &Handle) -> Option<()> {
    let mut free_at = Instant::now();
    loop {
        let delivery = match consumer.try_recv().ok()? {
            Some(waiting) => waiting,
            None => runtime.block_on(consumer.recv()).ok()?.inspect(|_| free_at = Instant::now())?,
        };
        free_at += SERVICE.mul_f64(if cv == 0 { 1.0 } else { exponential(&mut random) });
        thread::sleep(free_at.saturating_duration_since(Instant::now()));
        delivery.ack();
    }
}
