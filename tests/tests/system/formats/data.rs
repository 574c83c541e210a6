//! A data directory and its backup. Half of it is in a checkpoint, and half only in the log, as a crash leaves it.

use std::time::{Duration, SystemTime};

use mq_client::admin::Order;
use mq_client::{Message, Priority, Subscription};
use mq_mqtt::{Connect, Publish as Packet, Qos};
use mq_protocol::frame::{BrokerFrame, Credentials, Envelope, Hello, OpenStream, Progress, Publish};
use mq_protocol::{Outcome, Receipt};
use mq_tests::{Device, Site, Wire, announce, drain, fill, hello, packet, password_of, soon};
use serde_json::json;

use super::{copy, fixture, new_fixture};
use crate::{about, assert_numbers, next, register, small};

/// More than a page of a queue's index in all, and of a session's.
const TOLLS: u64 = 600;
const ORDERS: u64 = 70;
const FILES: [&str; 4] = ["broker.toml", "passwords", "data", "backup"];

/// It has every field of a descriptor.
fn rich(life: u64) -> Message {
    let mut message = small(life).with_source("lane-3").with_kind("passage").with_priority(Priority::HIGHEST);
    message = message.with_correlation_id("c").with_reply_to("replies").with_topic("toll/3");
    message = message.with_attribute("lane", 3).with_attribute("speed", 88.5).with_attribute("plate", "Ä-1");
    message = message.with_attribute("paid", true).with_attribute("photo", vec![0u8, 255]);
    (message.id, message.created) = (Some(7), Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30)));
    (message.reply_topic, message.content_type) = (Some("replies".into()), Some("text/plain".into()));
    message.with_expiry(Duration::from_hours(24 * 365 * 100))
}

async fn device(site: &Site, life: u64) -> Device {
    let (username, password) = (Some("admin".into()), Some(password_of("admin").into()));
    let session_expiry = Some(u32::MAX);
    Device::connect(site, Connect { username, password, session_expiry, ..hello(&format!("bus-{life}")) })
        .await
}

/// Sends two messages that may have been sent before: on a stream, and at QoS 2. Neither exchange is finished.
async fn send_once(site: &Site, life: u64) {
    let (mut wire, mut greeting) = (Wire::silent(site.address()).await, Hello::new(0, "lane".into()));
    greeting.credentials = Some(Credentials::new("admin", password_of("admin")));
    wire.send(greeting).await;
    wire.next().await;
    wire.send(OpenStream::new(
        0,
        "resent".into(),
        "lane".into(),
        life + 1,
        Progress::new(0, 1, 0),
        None,
        None,
    ))
    .await;
    wire.next().await;
    wire.send(Publish::new(0, 0, 0, false, vec![Envelope::new(small(life).encode().unwrap())])).await;
    let Some(BrokerFrame::Receipts(receipts)) = wire.next().await else { panic!("there is no receipt") };
    assert_eq!(receipts.runs[0].outcome, Outcome::Accepted(Receipt::Stored));
    let exactly_once = packet("$queue/resent", Qos::ExactlyOnce, small(life).payload);
    assert!(!device(site, life).await.publish(exactly_once).await.is_error());
}

/// Leaves some of every kind of state.
async fn live(site: &Site, life: u64) {
    let client = site.client().await;
    announce(&client, about("toll/1", life * TOLLS..(life + 1) * TOLLS)).await;
    drain(&client, "tolls", 5).await;
    fill(&client, "speeds", 0..5, small).await;
    fill(&client, "outbox", 3 * life..3 * life + 3, small).await;
    site.forwarded("up").await;

    let name = format!("made-{life}");
    let settings = json!({ "max_messages": 50 }).as_object().unwrap().clone();
    client.order(&Order::create(name.clone(), settings.clone())).await.unwrap();
    client.publisher(&name).unwrap().publish(rich(life)).await.unwrap();
    client.order(&Order::pause(name)).await.unwrap();
    client.order(&Order::create("gone", settings)).await.unwrap();
    fill(&client, "gone", 0..2, small).await;
    client.order(&Order::delete("gone")).await.unwrap();

    fill(&client, "jobs", life..life + 1, small).await;
    let mut jobs = client.consumer("jobs").limit(1).await.unwrap();
    next(&mut jobs).await.reject("torn");
    jobs.close().await.unwrap();
    site.queue_when("dead-letter", |queue| queue.books.depth == life + 1).await;

    let (name, topic) = (format!("patrol-{life}"), format!("orders/{life}"));
    let urgent = Subscription::from(&topic).with_selector("urgent IS NULL");
    register(client.session(&name).subscribe(urgent).subscribe("old").max_messages(ORDERS)).await;
    let session = client.session(&name).limit(0).await.unwrap();
    session.unsubscribe("old").await.unwrap();
    session.close().await.unwrap();
    announce(&client, about(&topic, 0..ORDERS + 2)).await;
    register(client.session("ended").subscribe("x")).await;
    client.end_session("ended").await.unwrap();

    let mut bus = device(site, life).await;
    bus.publish(Packet { retain: true, ..packet(&format!("state/{life}"), Qos::AtLeastOnce, "open") }).await;
    bus.leave().await;
    site.handed_over().await;
    send_once(site, life).await;
}

async fn write(site: &mut Site) {
    site.add_users(&["admin"]).await;
    site.restart().await;
    live(site, 0).await;
    site.bounce(false).await;
    live(site, 1).await;
    let (mut backup, mut bytes) = (site.client().await.backup().await.unwrap(), Vec::new());
    while let Some(piece) = backup.next_piece().await.unwrap() {
        bytes.extend(piece);
    }
    std::fs::write(site.path("backup"), bytes).unwrap();
    site.kill().await;
}

async fn check(site: &mut Site) {
    let (code, report) = site.offline(&["verify"]).await;
    assert_eq!(code, 0, "{report}");
    site.restart().await;
    let (client, status) = (site.client().await, site.status_when(|_| true).await);
    assert_eq!(status.managers[0].alarms, []);
    let books = |name| {
        status.queue(name).map(|queue| queue.books).map(|b| [b.accepted, b.acked, b.shed, b.dead_lettered])
    };
    assert_eq!(books("tolls"), Some([2 * TOLLS, 10, 0, 0]));
    assert_eq!(books("speeds"), Some([10, 0, 8, 0]));
    assert_eq!(books("jobs"), Some([2, 0, 0, 2]));
    assert_eq!(books("gone"), None);
    assert_numbers(&drain(&client, "tolls", 2 * TOLLS - 10).await, 10..2 * TOLLS);

    let mut speeds = client.consumer("speeds").await.unwrap();
    let survivors = [next(&mut speeds).await, next(&mut speeds).await];
    assert_eq!(survivors.iter().map(|survivor| survivor.weight().get()).sum::<f64>(), 10.0);
    let letter = next(&mut client.consumer("dead-letter").await.unwrap()).await;
    assert_eq!(letter.message().attributes.get("dead-letter.reason"), Some(&"rejected: torn".into()));

    fill(&client, "outbox", 6..7, small).await;
    assert_numbers(&drain(&client, "inbox", 7).await, 0..7);
    let origins = site.origins_when(|origins| origins[0].received == 7).await;
    assert_eq!((origins.len(), origins[0].gaps.len()), (1, 0));

    for life in 0..2 {
        let made = format!("made-{life}");
        let queue = site.queue(&made).await;
        assert_eq!((queue.paused, queue.limit_messages), (true, Some(50)));
        client.order(&Order::resume(made.clone())).await.unwrap();
        assert_eq!(*next(&mut client.consumer(&made).await.unwrap()).await.message(), rich(life));

        let (name, topic) = (format!("patrol-{life}"), format!("orders/{life}"));
        let unwanted =
            [small(0).with_topic(&topic).with_attribute("urgent", true), small(0).with_topic("old")];
        announce(&client, about(&topic, [ORDERS + 2]).chain(unwanted)).await;
        assert_eq!(site.session(&name).await.owner.as_deref(), Some("admin"));
        assert_numbers(&site.drain_session(&name).await, 3..ORDERS + 3);

        send_once(site, life).await;
        let mut bus = device(site, life).await;
        assert!(bus.welcome.session_present);
        bus.subscribe(&format!("state/{life}"), Qos::AtMostOnce).await;
        assert_eq!(bus.receive().await.payload, "open");
    }
    assert_eq!(site.queue("resent").await.books.accepted, 4);
    assert!(soon(client.end_session("ended")).await.is_err());
    site.stop().await;
}

fn site_with(version: &str, files: &[&str]) -> Site {
    let site = Site::new("");
    files.iter().for_each(|name| copy(&fixture(version).join("site").join(name), &site.path(name)));
    site
}

#[tokio::test]
async fn a_data_directory_of_version_1_opens_whole() {
    check(&mut site_with("v1", &FILES[..3])).await;
}

#[tokio::test]
async fn a_backup_of_version_1_is_restored_whole() {
    let mut site = site_with("v1", &["broker.toml", "passwords", "backup"]);
    let (code, report) = site.offline(&["restore", &site.path("backup").display().to_string()]).await;
    assert_eq!(code, 0, "{report}");
    check(&mut site).await;
}

#[tokio::test]
async fn this_build_s_own_data_passes_the_same_checks() {
    let mut site = site_with("v1", &FILES[..1]);
    write(&mut site).await;
    if let Some(folder) = new_fixture("site") {
        FILES.iter().for_each(|name| copy(&site.path(name), &folder.join(name)));
    }
    check(&mut site).await;
}
