//! Links that fall silent, lose confirmations, break again and again, or lead to a centre that does nothing.

use futures_util::{SinkExt, StreamExt};
use mq_protocol::Codec;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Continuity, Heartbeat, StreamOpened, Ticket, Welcome};
use mq_tests::{Uplink, drain, fill, numbered};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::codec::Framed;

use super::{STATION, alarm};
use crate::clock::with_fake_clock;
use crate::programs::mq;
use crate::{assert_numbers, passage, small};

#[tokio::test]
async fn a_half_open_link_is_noticed_and_loses_nothing() {
    let link = Uplink::severed(&format!("{STATION}max_rate = 4000"), "").await;
    fill(&link.station.client().await, "tolls", 0..5000, passage).await;
    link.mend();
    link.station.channel_when("up", |up| up.accounts.forwarded > 0).await;
    link.relay.swallow();
    let down = link.station.channel_when("up", |up| up.state == "down").await;
    assert!(down.reason.unwrap().contains("nothing has passed for 600ms"));
    assert!(
        down.accounts.held > 0 && down.accounts.forwarded <= link.centre.queue("tolls").await.books.accepted
    );
    link.mend();
    link.station.forwarded("up").await;
    assert_eq!(link.centre.queue("tolls").await.books.accepted, 5000);
    assert_numbers(&drain(&link.centre.client().await, "tolls", 5000).await, 0..5000);
}

/// Delivers a batch whose confirmation is lost, and kills both ends.
async fn lose_a_confirmation(link: &mut Uplink) {
    link.station.forwarded("up").await;
    link.relay.swallow_replies();
    fill(&link.station.client().await, "tolls", 0..100, small).await;
    link.centre.queue_when("tolls", |tolls| tolls.books.accepted == 100).await;
    assert_eq!(link.station.queue("tolls").await.books.depth, 100);
    link.station.kill().await;
    link.centre.kill().await;
}

async fn assert_stored_once(mut link: Uplink) {
    link.centre.restart().await;
    link.mend();
    link.station.restart().await;
    fill(&link.station.client().await, "tolls", 100..110, small).await;
    assert_eq!(link.station.forwarded("up").await.accounts.forwarded, 110);
    assert_eq!(link.centre.queue("tolls").await.books.accepted, 110);
    assert_numbers(&drain(&link.centre.client().await, "tolls", 110).await, 0..110);
    assert_eq!(link.centre.origins_when(|_| true).await[0].gaps, []);
}

#[tokio::test]
async fn a_lost_confirmation_doubles_nothing_across_restarts() {
    let mut link = Uplink::start(&STATION.replace("200ms", "1m"), "").await;
    lose_a_confirmation(&mut link).await;
    assert_stored_once(link).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn nor_a_week_later() {
    let mut link = Uplink::start(&STATION.replace("200ms", "1m"), "").await;
    lose_a_confirmation(&mut link).await;
    for site in [&mut link.station, &mut link.centre] {
        let _ = with_fake_clock(site, "+7d");
    }
    assert_stored_once(link).await;
}

#[tokio::test]
async fn order_holds_across_spills_and_twenty_reconnects() {
    let link =
        Uplink::start(&format!("{STATION}[managers.station.queues.tolls]\nram_messages = 50"), "").await;
    let (client, message) =
        (link.station.client().await, |number| passage(number).with_transient(number % 3 > 0));
    for round in 0..20 {
        let cut = async {
            link.centre.queue_when("tolls", |tolls| tolls.books.accepted > 500 * round).await;
            link.mend();
        };
        tokio::join!(fill(&client, "tolls", 500 * round..500 * (round + 1), message), cut);
    }
    link.station.forwarded("up").await;
    assert_eq!(link.centre.queue("tolls").await.books.accepted, 10_000);
    assert_numbers(&drain(&link.centre.client().await, "tolls", 10_000).await, 0..10_000);
}

/// Opens streams and answers heartbeats, but confirms nothing.
async fn listen_idly(socket: TcpStream) -> Option<()> {
    let mut wire = Framed::new(socket, Codec::<ClientFrame>::new());
    wire.codec_mut().set_limit(1 << 20);
    loop {
        let answer: BrokerFrame = match wire.next().await?.ok()? {
            ClientFrame::Hello(hello) => Welcome::new(1, hello.heartbeat_ms, 1 << 20).into(),
            ClientFrame::OpenStream(open) => {
                StreamOpened::new(open.handle, Ticket::new(1, 0), Continuity::New).into()
            }
            _ => Heartbeat.into(),
        };
        wire.send(answer).await.ok()?;
    }
}

#[tokio::test]
async fn a_centre_that_confirms_nothing_shows_as_stalled_until_it_is_replaced() {
    let link = Uplink::start(&format!("{STATION}stall_after = '1s'"), "").await;
    let client = link.station.client().await;
    fill(&client, "tolls", 0..1, small).await;
    link.station.channel_when("up", |up| up.accounts.forwarded == 1).await;
    let mock = TcpListener::bind("127.0.0.1:0").await.unwrap();
    link.relay.cut(mock.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = mock.accept().await {
            tokio::spawn(listen_idly(socket));
        }
    });
    fill(&client, "tolls", 1..50, small).await;

    let stalled = link.station.channel_when("up", |up| up.state == "stalled").await;
    assert_eq!(stalled.accounts.held, 49);
    assert!(stalled.oldest_age_seconds >= Some(1.0) && stalled.last_confirmation_seconds >= Some(1.0));
    let text = String::from_utf8(mq(&link.station, "status", "").await.stdout).unwrap();
    assert!(
        text.contains("ALARM channel: channel up, with 49 waiting, is stalled") && text.contains("s ago"),
        "{text}"
    );

    link.mend();
    link.station.forwarded("up").await;
    assert_eq!(alarm(&link.station.status_when(|_| true).await, "channel"), None);
    assert_numbers(&drain(&link.centre.client().await, "tolls", 50).await, 0..50);
}

#[tokio::test]
async fn a_large_message_crosses_a_slow_line_although_its_neighbour_stalls_behind_it() {
    let photos = "[managers.station.channels.photos]\nfrom = 'photos'\nto = 'mq://CENTRE/photos'";
    let link = Uplink::start(&format!("{STATION}stall_after = '1s'\n{photos}"), "").await;
    link.relay.throttle(100_000);
    let client = link.station.client().await;
    fill(&client, "photos", 0..1, |number| numbered(number, 300_000)).await;
    link.station.channel_when("photos", |photos| photos.sent_bytes > 0).await;
    fill(&client, "tolls", 0..10, small).await;
    link.station.forwarded("up").await;
    assert!(link.station.forwarded("photos").await.sent_bytes < 400_000, "it was sent again");
    assert_eq!(link.centre.queue("tolls").await.books.accepted, 10);
}

#[tokio::test]
async fn a_start_without_the_channel_doubles_nothing() {
    let mut link = Uplink::start(&STATION.replace("200ms", "1m"), "").await;
    lose_a_confirmation(&mut link).await;
    link.station.configure("[managers.station]");
    link.station.restart().await;
    link.station.stop().await;
    link.station.configure(&STATION.replace("CENTRE", &link.relay.address().to_string()));
    assert_stored_once(link).await;
}
