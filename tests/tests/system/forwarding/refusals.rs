//! What the far end can never take is a dead letter. What it cannot take now waits.

use mq_tests::{Uplink, drain, fill, numbered};

use super::STATION;
use crate::programs::mq;
use crate::{assert_numbers, small};

#[tokio::test]
async fn poison_is_parked_with_its_reason_and_can_be_replayed() {
    let forbidden = "[managers.station.channels.aside]\nfrom = 'photos'\nto = 'mq://CENTRE/photos'";
    let centre = "max_message_size = '1KiB'\n[managers.m.queues.tolls]";
    let mut link = Uplink::start(&format!("{STATION}{forbidden}"), centre).await;
    let client = link.station.client().await;
    // The first fits in a frame of the centre's, and the second does not.
    let bytes =
        |number| [(40, 2000), (60, 500_000)].iter().find(|own| own.0 == number).map_or(16, |own| own.1);
    fill(&client, "photos", 0..1, small).await;
    fill(&client, "tolls", 0..102, |number| numbered(number, bytes(number))).await;
    let good = (0..102).filter(|&number| bytes(number) == 16);
    assert_numbers(&drain(&link.centre.client().await, "tolls", 100).await, good);
    link.station.queue_when("dead-letter", |letters| letters.books.depth == 3).await;
    assert_eq!(link.station.forwarded("up").await.accounts.diverted, 2);
    assert!(!link.centre.log().contains("hanging up"), "{}", link.centre.log());

    let letters =
        String::from_utf8(mq(&link.station, "get dead-letter --json --count 3", "").await.stdout).unwrap();
    let [tolls, photos] = ["too-large", "no-such-queue"].map(|reason| {
        letters
            .lines()
            .filter(|line| line.contains(reason))
            .map(|line| format!("{line}\n"))
            .collect::<String>()
    });
    link.centre.configure("[managers.m]");
    link.centre.bounce(false).await;
    link.mend();
    link.station.forwarded("aside").await;
    assert!(mq(&link.station, "put tolls --jsonl", &tolls).await.status.success());
    assert!(mq(&link.station, "put photos --jsonl", &photos).await.status.success());
    let mut replayed = drain(&link.centre.client().await, "tolls", 2).await;
    replayed.sort_unstable();
    assert_eq!((replayed, drain(&link.centre.client().await, "photos", 1).await), (vec![40, 60], vec![0]));
}

#[tokio::test]
async fn a_full_destination_holds_the_channel_up_and_refuses_nothing() {
    let centre = "managers.m.queues.tolls = { max_messages = 100, when_full = 'refuse' }";
    let link = Uplink::start(&format!("{STATION}stall_after = '1s'"), centre).await;
    fill(&link.station.client().await, "tolls", 0..1000, small).await;
    let has_waited = |seconds: Option<f64>| seconds > Some(1.5);
    let blocked = link.station.channel_when("up", |up| has_waited(up.last_confirmation_seconds)).await;
    assert_eq!((&*blocked.state, blocked.accounts.held), ("blocked", 900));
    assert!(blocked.reason.unwrap().contains("the queue is full at 100"));
    assert_numbers(&drain(&link.centre.client().await, "tolls", 1000).await, 0..1000);
    assert_eq!(link.centre.queue("tolls").await.refused, 0);
}

#[tokio::test]
async fn a_queue_that_the_centre_once_had_is_waited_for() {
    let mut link = Uplink::start(STATION, "[managers.m.queues.tolls]").await;
    link.station.forwarded("up").await;
    for (config, state) in [("[managers.m.queues.trolls]", "refused"), ("[managers.m.queues.tolls]", "idle")]
    {
        link.centre.stop().await;
        link.centre.configure(config);
        fill(&link.station.client().await, "tolls", 0..10, small).await;
        link.centre.restart().await;
        link.mend();
        link.station.channel_when("up", |up| up.state == state).await;
    }
    assert_eq!(link.centre.queue("tolls").await.books.accepted, 20);
}

#[tokio::test]
async fn a_topic_that_no_route_wants_is_not_deleted_and_full_dead_letters_show() {
    let queues = "[managers.station.queues]\ntolls.in_flight = 5\ndead-letter.max_messages = 5";
    let link = Uplink::start(&format!("{}{queues}", STATION.replace("/tolls", "/$topics")), "").await;
    let client = link.station.client().await;
    fill(&client, "tolls", 0..30, |number| small(number).with_topic("toll/17")).await;
    let blocked =
        link.station.channel_when("up", |up| up.state == "blocked" && up.accounts.diverted == 5).await;
    assert!(blocked.reason.unwrap().contains("dead letters have no room"));
    assert_numbers(&drain(&client, "dead-letter", 30).await, 0..30);
}
