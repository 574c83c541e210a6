//! Caps, shares and slow links. `mq-measure catch-up` has how closely the rates are met.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use mq_client::Priority;
use mq_tests::{Site, Uplink, drain, fill};

use super::{STATION, alarm};
use crate::{assert_numbers, passage, small};

#[tokio::test]
async fn compression_saves_bytes_and_a_bandwidth_is_not_exceeded() {
    let link = Uplink::severed(&format!("{STATION}compress = true\nbandwidth = '100kB/s'"), "").await;
    fill(&link.station.client().await, "tolls", 0..5000, passage).await;
    let started = Instant::now();
    link.mend();
    let up = link.station.forwarded("up").await;
    assert!(up.plain_bytes > 5000 * 512 && link.relay.sent_bytes() < up.plain_bytes / 5, "{up:?}");
    assert!(link.relay.sent_bytes() as f64 <= 100e3 * (started.elapsed().as_secs_f64() + 0.2));
    assert_numbers(&drain(&link.centre.client().await, "tolls", 5000).await, 0..5000);
}

#[tokio::test]
async fn stations_share_the_centres_catch_up_rate() {
    let link = Uplink::severed(STATION, "managers.m.queues.tolls.catch_up_rate = 1000").await;
    let config =
        |own| format!("{}origin = 's{own}'", STATION.replace("CENTRE", &link.relay.address().to_string()));
    let stations = join_all((0..4).map(async |own| Site::start(&config(own)).await)).await;
    for (own, station) in stations.iter().enumerate() {
        fill(&station.client().await, "tolls", 0..10_000 * (1 + own as u64), small).await;
    }
    link.mend();
    let received = async |least| {
        let have_it = |origins: &[_]| {
            origins.iter().filter(|own: &&mq_client::status::OriginStatus| own.received >= least).count() >= 4
        };
        link.centre
            .origins_when(have_it)
            .await
            .iter()
            .take(4)
            .map(|origin| origin.received)
            .collect::<Vec<_>>()
    };
    let (started, before) = (Instant::now(), received(1).await);
    let after = received(before.iter().max().unwrap() + 400).await;
    let shares: Vec<_> = after.iter().zip(before).map(|(after, before)| after - before).collect();
    assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 50, "{shares:?}");
    assert!(after.iter().sum::<u64>() as f64 <= 1000.0 * (started.elapsed().as_secs_f64() + 0.1));
}

#[tokio::test]
async fn a_cap_below_the_arrival_rate_is_flagged() {
    let link = Uplink::start(&format!("{STATION}max_rate = 10"), "").await;
    let client = link.station.client().await;
    let traffic = async {
        loop {
            fill(&client, "tolls", 0..10, small).await;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let is_flagged = |status: &_| alarm(status, "channel").is_some_and(|text| text.contains("falls behind"));
    tokio::select! {
        _ = traffic => {}
        _ = link.station.status_when(is_flagged) => {}
    }
    link.station.channel_when("up", |up| !up.falling_behind && up.drain_seconds.is_some()).await;
}

#[tokio::test]
async fn an_alarm_overtakes_a_backlog_on_a_slow_line() {
    let link = Uplink::start(STATION, "").await;
    link.relay.throttle(100_000);
    let client = link.station.client().await;
    fill(&client, "tolls", 1..10_000, passage).await;
    link.station.channel_when("up", |up| up.accounts.forwarded > 200).await;
    fill(&client, "tolls", 0..1, |number| passage(number).with_priority(Priority::HIGHEST)).await;
    let then = link.station.channel_when("up", |_| true).await;
    assert!(then.in_flight < 500, "{then:?}");
    let ahead = then.accounts.forwarded + then.in_flight;
    link.centre.queue_when("tolls", |tolls| tolls.books.accepted > ahead).await;
    assert_eq!(drain(&link.centre.client().await, "tolls", 1).await, [0]);
}

#[tokio::test]
async fn a_slow_link_sheds_telemetry_at_the_station_and_carries_every_toll() {
    let station = format!(
        "{STATION}[managers.station.channels.readings]\nfrom = 'speeds'\nto = 'mq://CENTRE/speeds'
         [managers.station.queues]
         tolls = {{}}
         speeds = {{ storage = 'memory', max_delay = '2s', shed.policy = 'random' }}
         [managers.station.pools.uplink]\nqueues = ['tolls', 'speeds']\nbandwidth = '200kB/s'"
    );
    let link = Uplink::start(&station, "").await;
    link.relay.set_round_trip(Duration::from_millis(100));
    link.station.forwarded("readings").await;
    let (client, started) = (link.station.client().await, Instant::now());
    let mut rounds = 0;
    while rounds < 200 || !link.station.queue("speeds").await.shed_by_reason.contains_key("overload") {
        fill(&client, "tolls", 2 * rounds..2 * (rounds + 1), passage).await;
        fill(&client, "speeds", 0..40, passage).await;
        tokio::time::sleep(Duration::from_millis(20)).await;
        rounds += 1;
    }
    assert_numbers(&drain(&link.centre.client().await, "tolls", 2 * rounds).await, 0..2 * rounds);
    let readings = link.station.forwarded("readings").await.accounts;
    assert!(link.relay.sent_bytes() as f64 <= 200e3 * (started.elapsed().as_secs_f64() + 0.3));
    assert!(readings.forwarded > 0 && readings.dropped > 0, "{readings:?}");
    assert_eq!(link.centre.queue("speeds").await.books.accepted + readings.dropped, 40 * rounds);
    let mut consumer = link.centre.client().await.consumer("speeds").await.unwrap();
    while crate::next(&mut consumer).await.weight().get() == 1.0 {}
}
