//! Sessions, and the messages in them, run out of time without being woken.

use std::time::Duration;

use mq_tests::{Site, announce, enrol, numbered, orders, take, vehicle};

use crate::{SHORT_WINDOW, about, register, small};

const BRIEF: Duration = Duration::from_millis(200);

#[tokio::test]
async fn expiry_frees_the_disk_and_wakes_no_session() {
    const FLEET: u64 = 200;
    let mut site =
        Site::start("[managers.m]\nsegment_size = '256KiB'\nsessions.idle_after = 'unlimited'").await;
    enrol(&site, 0..FLEET, |session, number| session.subscribe(orders(number))).await;
    let order = |number| numbered(number, 16_384).with_topic(orders(number % FLEET));
    announce(&site.client().await, (0..5 * FLEET).map(order)).await;
    site.handed_over().await;
    assert!(site.disk_bytes() > 15 << 20);
    enrol(&site, 0..FLEET, |session, _| session.expiry(10 * BRIEF)).await;
    site.stop().await;

    // With no window, a session that woke would stay ready for all to see.
    site.restart().await;
    let gone = site
        .sessions_when(|sessions| {
            assert_eq!(sessions.ready, 0);
            sessions.count == 0
        })
        .await;
    assert_eq!((gone.expired, gone.books.expired), (FLEET, 5 * FLEET));
    site.status_when(|_| site.disk_bytes() < 4 << 20).await;
    assert!(!site.client().await.session(&vehicle(0)).await.unwrap().resumed());
}

#[tokio::test]
async fn only_the_time_without_a_consumer_counts_towards_expiry() {
    let site = Site::start(SHORT_WINDOW).await;
    let client = site.client().await;
    let mut connected = client.session("connected").subscribe("t").expiry(BRIEF).await.unwrap();
    register(client.session("at-once").subscribe("t").expiry(Duration::ZERO)).await;
    register(client.session("left").subscribe("t").expiry(2 * BRIEF)).await;
    assert_eq!(site.sessions_when(|sessions| sessions.expired == 2).await.count, 1);
    announce(&client, about("t", [0])).await;
    assert_eq!(take(connected.as_mut(), 1).await, [0]);
    connected.close().await.unwrap();
    assert_eq!(site.sessions_when(|sessions| sessions.count == 0).await.books.accepted, 1);
}

#[tokio::test]
async fn a_shorter_expiry_in_the_configuration_reaches_sessions_that_are_already_evicted() {
    let mut site = Site::start("[managers.m]").await;
    enrol(&site, 0..50, |session, number| session.subscribe(orders(number))).await;
    site.configure("managers.m.sessions.expiry = '200ms'");
    site.bounce(false).await;
    site.sessions_when(|sessions| sessions.expired == 50).await;
}

#[tokio::test]
async fn a_message_expires_in_an_evicted_session_whether_or_not_that_is_resumed() {
    let site = Site::start(&format!("{SHORT_WINDOW}\nqueues.clock.topics = ['t']")).await;
    let client = site.client().await;
    for name in ["resumed", "asleep"] {
        register(client.session(name).subscribe("t")).await;
    }
    site.all_evicted().await;
    // It outlasts the moment for which a session is in RAM to book a message.
    announce(&client, [small(0).with_topic("t").with_expiry(10 * BRIEF), small(1).with_topic("t")]).await;
    site.queue_when("clock", |queue| queue.books.expired == 1).await;
    let mut resumed = client.session("resumed").await.unwrap();
    assert_eq!(take(resumed.as_mut(), 1).await, [1]);

    site.sessions_when(|sessions| sessions.books.expired == 2).await;
    let asleep = site.session("asleep").await;
    assert_eq!((asleep.state.as_str(), asleep.books.depth), ("inactive", 1));
}
