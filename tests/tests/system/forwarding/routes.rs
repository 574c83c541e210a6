//! Where channels lead: within a process, over several hops, back to the station, and in a circle.

use std::time::Duration;

use mq_client::{Message, Priority, Value};
use mq_tests::{Relay, Site, Uplink, drain, fill};

use super::STATION;
use crate::programs::{json_of, mq};
use crate::{assert_numbers, next, passage, small};

#[tokio::test]
async fn messages_cross_a_process_and_a_network_and_both_ends_agree() {
    let station = format!("managers.lane.channels.on = {{ from = 'q', to = 'tolls@station' }}\n{STATION}");
    let Uplink { station, centre, relay: _relay } = Uplink::start(&station, "").await;
    fill(&station.client().await, "q@lane", 0..20_000, passage).await;
    assert_numbers(&drain(&centre.client().await, "tolls", 20_000).await, 0..20_000);

    centre.origins_when(|origins| origins.iter().any(|origin| origin.accounts.forwarded == 20_000)).await;
    let report = json_of(&mq(&centre, "reconcile --json", "").await);
    let origin = &report["origins"][0];
    assert_eq!((&origin["origin"], &report["gaps"]), (&"tolls@station".into(), &0.into()));
    let counts =
        ["accepted", "forwarded", "held", "dropped", "received", "missing"].map(|name| origin[name].as_u64());
    assert_eq!(counts, [20_000, 20_000, 0, 0, 20_000, 0].map(Some));
    let text = String::from_utf8(mq(&station, "reconcile", "").await.stdout).unwrap();
    assert!(text.contains("q@lane") && text.contains("20,000") && text.ends_with("no gaps\n"), "{text}");
}

#[tokio::test]
async fn commands_come_back_over_the_connection_that_the_station_dialled() {
    let down = "[managers.station.channels.down]\nfrom = 'mq://CENTRE/commands.17'\nto = 'commands'\ncompress = true";
    let mut link = Uplink::start(&format!("{STATION}{down}"), "").await;
    for round in 0..4 {
        let numbers = 500 * round..500 * (round + 1);
        fill(&link.centre.client().await, "commands.17", numbers.clone(), passage).await;
        fill(&link.station.client().await, "tolls", numbers, passage).await;
        if round % 2 == 0 { &mut link.centre } else { &mut link.station }.bounce(true).await;
        link.mend();
    }
    link.centre.forwarded("down@station").await;
    link.station.forwarded("up").await;
    // The other one is that which asks.
    link.centre.status_when(|status| status.connections == 2).await;
    for (site, queue) in [(&link.station, "commands"), (&link.centre, "tolls")] {
        assert_eq!(site.queue(queue).await.books.accepted, 2000);
        assert_numbers(&drain(&site.client().await, queue, 2000).await, 0..2000);
    }
    link.station.channel_when("down", |down| down.state == "idle" && down.accounts.forwarded == 2000).await;
}

#[tokio::test]
async fn a_message_that_comes_round_again_is_a_dead_letter() {
    let back = "[managers.station.channels.back]\nfrom = 'mq://CENTRE/back'\nto = 'tolls'";
    let centre = "managers.m.channels.turn = { from = 'tolls', to = 'back' }";
    let link = Uplink::start(&format!("{STATION}{back}"), centre).await;
    let client = link.station.client().await;
    fill(&client, "tolls", 0..10, small).await;
    let letter = next(&mut client.consumer("dead-letter").await.unwrap()).await;
    let reason = letter.message().attributes.get("dead-letter.reason");
    assert!(matches!(reason, Some(Value::Text(reason)) if reason.starts_with("loop")), "{reason:?}");
    link.station.queue_when("tolls", |tolls| tolls.books.dead_lettered == 10).await;
    assert_eq!(link.centre.queue("tolls").await.books.accepted, 10);
}

#[tokio::test]
async fn topics_priorities_and_what_is_left_of_an_expiry_arrive() {
    let centre = Site::start("managers.m.queues.passages.topics = ['toll/#']").await;
    let relay = Relay::to(centre.address()).await;
    let station =
        Site::start(&STATION.replace("CENTRE/tolls", &format!("{}/$topics", relay.address()))).await;
    let hour = Duration::from_secs(3600);
    let sent = Message::new("x").with_topic("toll/17").with_priority(Priority::HIGHEST).with_expiry(hour);
    fill(&station.client().await, "tolls", 0..1, |_| sent.clone()).await;
    let delivery = next(&mut centre.client().await.consumer("passages").await.unwrap()).await;
    assert_eq!((&delivery.message().topic, delivery.message().priority), (&sent.topic, sent.priority));
    assert!(delivery.message().expiry.is_some_and(|left| hour / 2 < left && left < hour));
}

#[tokio::test]
async fn a_channel_that_leaves_the_configuration_gives_its_messages_back() {
    let mut link = Uplink::start(STATION, "").await;
    link.station.forwarded("up").await;
    link.relay.swallow();
    fill(&link.station.client().await, "tolls", 0..10, small).await;
    link.station.channel_when("up", |up| up.sent_bytes > 0 || up.state == "down").await;
    link.station.configure("[managers.station]");
    link.station.bounce(true).await;
    assert_numbers(&drain(&link.station.client().await, "tolls", 10).await, 0..10);
}
