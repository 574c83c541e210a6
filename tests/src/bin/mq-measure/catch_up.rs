//! Backlogs over a link with a long round trip: how much of the bandwidth is used, and when they end.

use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use mq_client::Client;
use mq_tests::{Relay, Site, fill, numbered, program};
use tokio::process::Command;

use crate::{PAYLOAD_BYTES, Result};

const ROUND_TRIP: Duration = Duration::from_millis(300);
const BANDWIDTH: u64 = 1 << 20;
const CATCH_UP_RATE: u64 = 4000;
/// What a hop's mark and an envelope add to an encoded message.
const FRAMING_BYTES: usize = 13;
const TICK: Duration = Duration::from_millis(20);

/// What limits the catch-up.
#[derive(Clone, Copy, PartialEq)]
enum Limit {
    Channel,
    Line,
    Centre,
}

struct Case {
    name: &'static str,
    limit: Limit,
    stations: u64,
    /// Of all the stations together.
    rate: f64,
    outage_seconds: f64,
}

const CASES: [Case; 3] = [
    Case {
        name: "the channel's `bandwidth`, 1 MiB/s",
        limit: Limit::Channel,
        stations: 1,
        rate: 333.3,
        outage_seconds: 120.0,
    },
    Case {
        name: "the line itself, 1 MiB/s",
        limit: Limit::Line,
        stations: 1,
        rate: 333.3,
        outage_seconds: 120.0,
    },
    Case {
        name: "the centre's `catch_up_rate`, 4,000/s",
        limit: Limit::Centre,
        stations: 20,
        rate: 1000.0,
        outage_seconds: 80.0,
    },
];

struct Outcome {
    seconds: f64,
    /// Of the limit.
    used: f64,
    /// The least that a station had forwarded halfway, as a share of the most.
    evenness: f64,
}

pub(crate) async fn run() -> Result<bool> {
    println!(
        "| Limit | Stations | Backlog | Limit used | Predicted | Took | Off by | Least share |\n|---|---|---|---|---|---|---|---|"
    );
    let mut met = true;
    for case in &CASES {
        let (predicted, Outcome { seconds, used, evenness }) = (predict(case).await?, catch_up(case).await?);
        let (error, backlog) = (seconds / predicted - 1.0, (case.rate * case.outage_seconds) as u64);
        met &= (0.9..1.01).contains(&used) && error.abs() <= 0.1 && evenness >= 0.8;
        let [used, error, evenness] = [used, error, evenness].map(|share| 100.0 * share);
        println!(
            "| {} | {} | {backlog} | {used:.1}% | {predicted:.1} s | {seconds:.1} s | {error:+.1}% | {evenness:.0}% |",
            case.name, case.stations
        );
    }
    Ok(met)
}

/// Asks `mq-size`, with the time that one message takes of the limit as its service time.
async fn predict(case: &Case) -> Result<f64> {
    let mut message = numbered(0, PAYLOAD_BYTES);
    (message.id, message.created) = (Some(0), Some(SystemTime::now()));
    let service_seconds = match case.limit {
        Limit::Centre => 1.0 / CATCH_UP_RATE as f64,
        _ => (message.encode()?.len() + FRAMING_BYTES) as f64 / BANDWIDTH as f64,
    };
    let arguments = format!(
        "buffer --json --rate {} --service-time {:.1}us --message-size {PAYLOAD_BYTES}B --outage {}s",
        case.rate,
        1e6 * service_seconds,
        case.outage_seconds
    );
    let output = Command::new(program("mq-size")).args(arguments.split(' ')).output().await?;
    let plan: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    Ok(plan["drain_seconds"].as_f64().ok_or("mq-size gave no drain time")?)
}

async fn catch_up(case: &Case) -> Result<Outcome> {
    let cap = if case.limit == Limit::Centre { CATCH_UP_RATE.to_string() } else { "'unlimited'".to_owned() };
    let centre = Site::start(&format!("managers.centre.queues.tolls.catch_up_rate = {cap}")).await;
    let relay = Relay::to(centre.address()).await;
    relay.set_round_trip(ROUND_TRIP);
    if case.limit == Limit::Line {
        relay.throttle(BANDWIDTH);
    }
    let mut stations = join_all((0..case.stations).map(|number| behind(case, number, &relay))).await;

    // The clock starts before the brokers do, and so counts their recovery and their handshakes.
    let started = Instant::now();
    join_all(stations.iter_mut().map(Site::restart)).await;
    let clients = join_all(stations.iter().map(Site::client)).await;
    let (seconds, evenness) = tokio::select! {
        watched = watch(case, &clients, started) => watched?,
        Err(error) = live_traffic(case, &clients, started) => return Err(error),
    };
    let used = match case.limit {
        Limit::Centre => centre.queue("tolls").await.books.accepted as f64 / CATCH_UP_RATE as f64,
        _ => relay.sent_bytes() as f64 / BANDWIDTH as f64,
    };
    Ok(Outcome { seconds, used: used / seconds, evenness })
}

/// A stopped station, with its share of the outage's backlog.
async fn behind(case: &Case, number: u64, relay: &Relay) -> Site {
    let manager = format!("[managers.station-{number}]\nmemory = '64MiB'");
    let mut station = Site::start(&manager).await;
    let backlog = (case.rate * case.outage_seconds) as u64 / case.stations;
    fill(&station.client().await, "tolls", 0..backlog, |number| numbered(number, PAYLOAD_BYTES)).await;
    station.stop().await;
    let cap = if case.limit == Limit::Channel { format!("{BANDWIDTH}B/s") } else { "unlimited".to_owned() };
    let to = format!("mq://{}/tolls", relay.address());
    station.configure(&format!(
        "{manager}\nchannels.up = {{ from = 'tolls', to = '{to}', bandwidth = '{cap}' }}"
    ));
    station
}

async fn live_traffic(case: &Case, stations: &[Client], started: Instant) -> Result<()> {
    let publishers =
        stations.iter().map(|client| client.publisher("tolls")).collect::<mq_client::Result<Vec<_>>>()?;
    for (number, publisher) in (0..).zip(publishers.iter().cycle()) {
        tokio::time::sleep_until((started + Duration::from_secs_f64(number as f64 / case.rate)).into()).await;
        drop(publisher.send(numbered(number, PAYLOAD_BYTES)).await?);
    }
    Ok(())
}

/// Waits until every station holds no more than the live traffic of two round trips. Gives the seconds that this
/// took, and how evenly the stations had been served halfway.
async fn watch(case: &Case, stations: &[Client], started: Instant) -> Result<(f64, f64)> {
    let usual = 2.0 * ROUND_TRIP.as_secs_f64() * case.rate / case.stations as f64;
    let mut evenness = None;
    while started.elapsed().as_secs_f64() < 10.0 * case.outage_seconds {
        let mut accounts = Vec::new();
        for client in stations {
            accounts.push(client.status().await?.channel("up").ok_or("no channel")?.accounts);
        }
        let forwarded = accounts.iter().map(|own| own.forwarded as f64);
        if forwarded.clone().sum::<f64>() >= case.rate * case.outage_seconds / 2.0 {
            evenness
                .get_or_insert(forwarded.clone().fold(f64::MAX, f64::min) / forwarded.fold(0.0, f64::max));
        }
        if accounts.iter().all(|own| own.held as f64 <= usual) {
            return Ok((started.elapsed().as_secs_f64(), evenness.unwrap_or(0.0)));
        }
        tokio::time::sleep(TICK * case.stations.min(5) as u32).await;
    }
    Err("the backlog never ended".into())
}
