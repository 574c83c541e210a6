//! What a session keeps for its consumer, and how it begins and ends.

use mq_client::{Client, ErrorCode, Receipt, Session, Subscription};
use mq_tests::{Relay, Site, announce, drain, fill, number_of, soon, take};

use crate::{SHORT_WINDOW, about, assert_numbers, next, register, small};

/// The numbers and attempts of so many deliveries, which are acknowledged. Redeliveries have no order.
async fn attempts(session: &mut Session, count: usize) -> Vec<(u64, u32)> {
    let mut found = Vec::new();
    for _ in 0..count {
        let delivery = next(session.as_mut()).await;
        found.push((number_of(delivery.payload()), delivery.attempt()));
        delivery.ack();
    }
    found.sort_unstable();
    found
}

async fn failure(session: &mut Session) -> Option<ErrorCode> {
    soon(session.recv()).await.unwrap_err().code()
}

#[tokio::test]
async fn subscriptions_unacknowledged_deliveries_and_attempts_survive_whatever_comes_between() {
    let restarts = [None, Some(false), Some(true)];
    for (evicted, crash) in
        [false, true].into_iter().flat_map(|evicted| restarts.map(|crash| (evicted, crash)))
    {
        let case = format!("evicted: {evicted}, crash: {crash:?}");
        let mut site = Site::start(if evicted { SHORT_WINDOW } else { "" }).await;
        let subscriptions = [Subscription::from("fast/+").with_selector("speed > 120"), "own".into()];
        let link = Relay::to(site.address()).await;
        let client = Client::connect(link.address()).await.unwrap();
        let mut session = client.session("s").subscribe("dropped").subscribe("own").limit(5).await.unwrap();
        session.subscribe(subscriptions[0].clone()).await.unwrap();
        session.unsubscribe("dropped").await.unwrap();
        announce(&site.client().await, about("own", 0..6)).await;
        assert_numbers(&take(session.as_mut(), 2).await, 0..2);
        let held = [next(session.as_mut()).await, next(session.as_mut()).await, next(session.as_mut()).await];
        site.sessions_when(|sessions| sessions.books.acked == 2).await;
        // This receipt follows the sync of the acknowledgements.
        fill(&site.client().await, "synced", 0..1, small).await;
        if evicted {
            site.all_evicted().await;
        }
        if let Some(crash) = crash {
            site.bounce(crash).await;
        }
        drop(link);
        site.sessions_when(|sessions| sessions.connected == 0 && !(evicted && sessions.ready > 0)).await;
        drop((held, session, client));

        let client = site.client().await;
        let fast = |number, speed: i64| small(number).with_topic("fast/1").with_attribute("speed", speed);
        announce(&client, about("dropped", [98]).chain([fast(99, 80), fast(6, 130)])).await;
        assert_eq!(site.session("s").await.books.depth, 5, "{case}");
        let mut session = client.session("s").await.unwrap();
        let mut kept = session.subscriptions();
        kept.sort_by(|one, other| one.filter.cmp(&other.filter));
        assert!(session.resumed() && kept == subscriptions, "{case}: {kept:?}");
        assert_eq!(attempts(&mut session, 5).await, [(2, 2), (3, 2), (4, 2), (5, 1), (6, 1)], "{case}");
    }
}

#[tokio::test]
async fn a_consumer_rides_out_a_crash_of_the_broker_and_misses_nothing() {
    let mut site = Site::start("").await;
    let link = Relay::to(site.address()).await;
    let mut session =
        Client::connect(link.address()).await.unwrap().session("s").subscribe("t").await.unwrap();
    site.bounce(true).await;
    announce(&site.client().await, about("t", 0..50)).await;
    link.cut(site.address());
    assert_numbers(&take(session.as_mut(), 50).await, 0..50);
    assert_eq!(session.restarts(), 0);
}

#[tokio::test]
async fn a_subscription_gets_what_is_published_while_it_stands_and_nothing_else() {
    let site = Site::start("").await;
    let client = site.client().await;
    register(client.session("everything").subscribe("t")).await;
    let session = client.session("s").limit(0).await.unwrap();
    announce(&client, about("t", 0..100)).await;
    session.subscribe("t").await.unwrap();
    announce(&client, about("t", 100..200)).await;
    site.handed_over().await;
    session.unsubscribe("t").await.unwrap();
    announce(&client, about("t", 200..300)).await;
    session.close().await.unwrap();
    assert_numbers(&site.drain_session("s").await, 100..200);
}

#[tokio::test]
async fn transient_messages_reach_online_offline_and_temporary_sessions_in_order() {
    let mut site = Site::start(SHORT_WINDOW).await;
    let client = site.client().await;
    register(client.session("offline").subscribe("t")).await;
    site.all_evicted().await;
    let mut online = client.session("online").subscribe("t").await.unwrap();
    let mut temporary = client.subscribe("t").await.unwrap();
    let topics = client.topics().unwrap();
    assert_eq!(topics.publish_to("t", small(0).with_transient(true)).await.unwrap(), Receipt::Buffered);
    announce(&client, (1..300).map(|number| small(number).with_topic("t").with_transient(number % 50 != 1)))
        .await;
    assert_numbers(&take(online.as_mut(), 300).await, 0..300);
    assert_numbers(&take(temporary.as_mut(), 300).await, 0..300);
    online.close().await.unwrap();
    temporary.close().await.unwrap();

    // An evicted session has nothing in RAM, so not even a crash can take its transient messages.
    assert_eq!(site.all_evicted().await.count, 2);
    site.bounce(true).await;
    assert_numbers(&site.drain_session("offline").await, 0..300);
}

#[tokio::test]
async fn a_temporary_session_promises_only_ram_and_leaves_nothing_behind() {
    let site = Site::start("").await;
    let link = Relay::to(site.address()).await;
    let mut session = Client::connect(link.address()).await.unwrap().subscribe("t").await.unwrap();
    let topics = site.client().await.topics().unwrap();
    link.cut(site.address());
    assert_eq!(topics.publish_to("t", small(0)).await.unwrap(), Receipt::Buffered);
    assert_eq!(take(session.as_mut(), 1).await, [0]);
    session.close().await.unwrap();
    site.sessions_when(|sessions| sessions.count == 0).await;
    assert_eq!(topics.publish_to("t", small(1)).await.unwrap(), Receipt::Shed);
}

#[tokio::test]
async fn the_newest_consumer_takes_a_session_over_with_what_the_former_held() {
    for evicted in [false, true] {
        let site = Site::start(if evicted { SHORT_WINDOW } else { "" }).await;
        let (first, second) = (site.client().await, site.client().await);
        let mut former = first.session("s").subscribe("t").await.unwrap();
        announce(&first, about("t", [0])).await;
        let held = next(former.as_mut()).await;
        site.sessions_when(|sessions| !evicted || sessions.ready == 0).await;

        let mut newest = second.session("s").await.unwrap();
        assert_eq!(failure(&mut former).await, Some(ErrorCode::TakenOver));
        held.ack();
        announce(&first, about("t", [1])).await;
        assert_eq!(attempts(&mut newest, 2).await, [(0, 2), (1, 1)]);
        assert_eq!(site.sessions_when(|sessions| sessions.books.acked == 2).await.connected, 1);
    }
}

#[tokio::test]
async fn a_fresh_session_has_nothing_of_the_former_even_after_a_crash() {
    let mut site = Site::start(SHORT_WINDOW).await;
    let client = site.client().await;
    register(client.session("s").subscribe("old").max_messages(2000)).await;
    announce(&client, about("old", 0..1000)).await;
    site.all_evicted().await;
    let fresh = client.session("s").fresh(true).subscribe("new").await.unwrap();
    assert!(!fresh.resumed());
    fresh.close().await.unwrap();

    site.bounce(true).await;
    announce(&site.client().await, about("old", [1000]).chain(about("new", [1001]))).await;
    assert_eq!(site.session("s").await.max_messages, None);
    assert_eq!(site.drain_session("s").await, [1001]);
    let sessions = site.handed_over().await;
    assert_eq!((sessions.count, sessions.books.purged), (1, 1000));
}

#[tokio::test]
async fn an_ended_session_is_gone_for_good_and_its_consumer_is_told() {
    let mut site = Site::start(SHORT_WINDOW).await;
    let client = site.client().await;
    register(client.session("offline").subscribe("t")).await;
    announce(&client, about("t", 0..1000)).await;
    let mut online = client.session("online").subscribe("t").await.unwrap();
    site.all_evicted().await;
    for name in ["offline", "online"] {
        soon(client.end_session(name)).await.unwrap();
    }
    assert_eq!(failure(&mut online).await, Some(ErrorCode::SessionEnded));

    site.bounce(true).await;
    let client = site.client().await;
    assert_eq!(client.end_session("offline").await.unwrap_err().code(), Some(ErrorCode::NoSuchSession));
    announce(&client, about("t", [1000])).await;
    let sessions = site.handed_over().await;
    assert_eq!((sessions.count, sessions.books.accepted, sessions.books.purged), (0, 1000, 1000));
}

#[tokio::test]
async fn a_poison_message_is_dead_lettered_from_its_session_alone_across_evictions_and_a_crash() {
    let mut site =
        Site::start(&format!("{SHORT_WINDOW}\nsessions.max_attempts = 3\nsessions.backoff.first = '1ms'"))
            .await;
    let client = site.client().await;
    for name in ["poisoned", "immune"] {
        register(client.session(name).subscribe("t")).await;
    }
    announce(&client, about("t", [7])).await;
    for attempt in 1..=3 {
        let mut session = site.client().await.session("poisoned").limit(1).await.unwrap();
        let poison = next(session.as_mut()).await;
        assert_eq!(poison.attempt(), attempt);
        session.close().await.unwrap();
        if attempt == 2 { site.bounce(true).await } else { drop(site.all_evicted().await) }
    }
    let client = site.client().await;
    let mut letters = client.consumer("dead-letter").limit(1).await.unwrap();
    let letter = next(&mut letters).await;
    assert_eq!(letter.message().attributes.get("dead-letter.session"), Some(&"poisoned".into()));
    assert_eq!(letter.message().topic.as_deref(), Some("t"));
    letter.release();
    letters.close().await.unwrap();
    assert_eq!(drain(&client, "dead-letter", 1).await, [7]);

    announce(&client, about("t", [8])).await;
    assert_eq!(site.session("poisoned").await.books.dead_lettered, 1);
    assert_eq!(site.drain_session("poisoned").await, [8]);
    assert_eq!(site.drain_session("immune").await, [7, 8]);
}
