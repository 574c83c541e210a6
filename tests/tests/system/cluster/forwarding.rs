//! Channels into a replicated queue, and out of one.

use mq_tests::{Site, drain, fill};

use super::{TOLLS, alarm, pair};
use crate::{assert_numbers, passage};

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_stations_channel_fails_over_and_loses_and_doubles_nothing() {
    let (_cluster, mut centre) = pair(TOLLS).await;
    let to = format!("mq://{}/tolls", super::both(&centre));
    let station =
        Site::start(&format!("[managers.station.channels.up]\nfrom = 'tolls'\nto = '{to}'\nmax_rate = 5000"))
            .await;
    fill(&station.client().await, "tolls", 0..10_000, passage).await;
    station.channel_when("up", |up| up.accounts.forwarded > 1000).await;
    centre[0].kill().await;
    station.forwarded("up").await;
    assert_numbers(&drain(&centre[1].client().await, "tolls", 10_000).await, 0..10_000);
    assert_eq!(centre[1].queue("tolls").await.books.accepted, 10_000);
    let origins = centre[1].origins_when(|all| all.iter().any(|own| own.accounts.forwarded == 10_000)).await;
    assert_eq!(
        (&*origins[0].key.origin, origins[0].received, &origins[0].gaps[..]),
        ("tolls@station", 10_000, &[][..])
    );
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn one_broker_forwards_a_replicated_queue_and_another_takes_over() {
    let mut province = Site::start("").await;
    let channel = format!(
        "[managers.m.channels.up]\nfrom = 'tolls'\nto = 'mq://{}/tolls'\nmax_rate = 5000",
        province.keep_address()
    );
    let (_cluster, mut centre) = pair(&format!("{TOLLS}{channel}")).await;
    fill(&centre[0].client().await, "tolls", 0..10_000, passage).await;
    let first = centre[0].channel_when("up", |up| up.accounts.forwarded > 1000).await;
    let holder = usize::from(first.state == "standby");
    centre[1 - holder].channel_when("up", |up| up.state == "standby").await;
    assert!(
        centre[0]
            .client()
            .await
            .consumer("tolls")
            .await
            .unwrap_err()
            .to_string()
            .contains("a channel forwards it")
    );
    centre[holder].kill().await;
    assert_eq!(centre[1 - holder].forwarded("up").await.accounts.forwarded, 10_000);
    assert_eq!(province.queue("tolls").await.books.accepted, 10_000);
    assert_numbers(&drain(&province.client().await, "tolls", 10_000).await, 0..10_000);
    assert_eq!(province.origins_when(|_| true).await[0].gaps, []);

    province.kill().await;
    std::fs::remove_dir_all(province.path("data")).unwrap();
    province.restart().await;
    centre[1 - holder]
        .status_when(|status| alarm(status, "gap").is_some_and(|why| why.contains("another store")))
        .await;
}
