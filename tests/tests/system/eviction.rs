//! Sessions leave RAM, and nobody but the operator can tell.

use std::time::Duration;

use mq_client::{ErrorCode, Priority, SessionWhenFull};
use mq_protocol::status::{SessionsQuery, Status};
use mq_tests::{Site, announce, anonymous_bytes, enrol, number_of, orders, take, vehicle};

use crate::clock::with_fake_clock;
use crate::{SHORT_WINDOW, about, assert_numbers, next, passage, register, small};

#[tokio::test]
async fn a_connected_session_is_evicted_and_still_gets_messages_and_gives_verdicts() {
    let site = Site::start(SHORT_WINDOW).await;
    let client = site.client().await;
    let mut session = client.session("s").subscribe("t").await.unwrap();
    assert_eq!(site.all_evicted().await.connected, 1);
    announce(&client, about("t", 0..2)).await;
    let (first, second) = (next(session.as_mut()).await, next(session.as_mut()).await);

    site.all_evicted().await;
    let status = site.session("s").await;
    assert_eq!((status.state.as_str(), status.connected, status.in_flight), ("inactive", true, 2));
    first.ack();
    site.sessions_when(|sessions| sessions.books.acked == 1 && sessions.ready == 0).await;
    second.retry_after(Duration::from_millis(100));
    let again = next(session.as_mut()).await;
    assert_eq!((number_of(again.payload()), again.attempt()), (1, 2));
    again.ack();

    site.sessions_when(|sessions| sessions.books.acked == 2 && sessions.ready == 0).await;
    session.subscribe("u").await.unwrap();
    site.all_evicted().await;
    announce(&client, about("u", [2])).await;
    assert_eq!(take(session.as_mut(), 1).await, [2]);
}

#[tokio::test]
async fn a_message_for_an_evicted_offline_session_leaves_it_inactive() {
    // With no window, a session that woke would stay ready for all to see.
    let mut site = Site::start("managers.m.sessions.idle_after = 'unlimited'").await;
    register(site.client().await.session("s").subscribe("t")).await;
    site.bounce(false).await;
    announce(&site.client().await, about("t", 0..10)).await;
    let status = site.session("s").await;
    assert_eq!((status.state.as_str(), status.books.depth), ("inactive", 10));
    assert_eq!(site.handed_over().await.ready, 0);
    assert_numbers(&site.drain_session("s").await, 0..10);
    assert_eq!(site.session("s").await.state, "ready");
}

#[tokio::test]
async fn a_backlog_far_larger_than_the_memory_budget_comes_back_in_order_within_it() {
    const BUDGET: u64 = 4 << 20;
    let mut site = Site::start(&format!("{SHORT_WINDOW}\nmemory = '{BUDGET}B'")).await;
    let client = site.client().await;
    register(client.session("s").subscribe("t")).await;
    site.all_evicted().await;
    announce(&client, (0..60_000).map(|number| passage(number).with_topic("t"))).await;
    site.bounce(true).await;
    site.all_evicted().await;

    let drained_within_budget = |status: &Status| {
        assert!(status.managers[0].memory_bytes <= BUDGET, "{status:#?}");
        assert!(anonymous_bytes(site.pid()).is_none_or(|bytes| bytes <= BUDGET + (16 << 20)));
        status.managers[0].sessions.books.acked == 60_000
    };
    let (numbers, _) = tokio::join!(site.drain_session("s"), site.status_when(drained_within_budget));
    assert_numbers(&numbers, 0..60_000);
}

#[tokio::test]
async fn a_broadcast_reaches_each_of_thousands_once_though_the_broker_is_killed_halfway() {
    const FLEET: u64 = 3000;
    let mut site = Site::start(&format!("{SHORT_WINDOW}\nsessions.memory = '2MiB'")).await;
    let filters = ["fleet/all", "fleet/+", "#"];
    enrol(&site, 0..FLEET, |session, number| {
        session.subscribe(filters[number as usize % 3]).subscribe("+/all")
    })
    .await;
    site.all_evicted().await;
    announce(&site.client().await, about("fleet/all", 0..2)).await;
    for (reached, crash) in [(FLEET / 3, true), (FLEET, false), (FLEET + FLEET / 3, true)] {
        site.status_when(|status| status.managers[0].sessions.books.accepted >= reached).await;
        site.bounce(crash).await;
    }
    let sessions = site.all_evicted().await;
    assert!(sessions.books.accepted == 2 * FLEET && sessions.memory_bytes <= 2 << 20, "{sessions:#?}");

    let (client, mut query, mut listed) = (site.client().await, Some(SessionsQuery::default()), 0);
    while let Some(asked) = query {
        let page = client.sessions(&asked).await.unwrap();
        assert_eq!(page.sessions.iter().find(|session| session.books.depth != 2), None);
        listed += page.sessions.len() as u64;
        query = page.next.map(|next| asked.with_after(next));
    }
    assert_eq!(listed, FLEET);
    for number in (0..FLEET).step_by(199) {
        assert_numbers(&site.drain_session(&vehicle(number)).await, 0..2);
    }
}

#[tokio::test]
async fn a_backlog_for_many_sleeping_sessions_keeps_each_ones_order_priorities_and_limits() {
    const FLEET: u64 = 600;
    const EACH: u64 = 70;
    let mut site = Site::start(&format!("{SHORT_WINDOW}\nsessions.memory = '1MiB'")).await;
    enrol(&site, 0..FLEET, |session, number| {
        let session = session.subscribe(orders(number));
        match number % 4 {
            0 => session.max_messages(10),
            1 => session.max_bytes(10 * 16).when_full(SessionWhenFull::DropNewest),
            _ => session,
        }
    })
    .await;
    site.all_evicted().await;
    let is_urgent = |number: &u64| number % FLEET % 4 == 2 && number / FLEET % 3 == 1;
    let message = |number| {
        let message = small(number).with_topic(orders(number % FLEET));
        if is_urgent(&number) { message.with_priority(Priority::HIGHEST) } else { message }
    };
    announce(&site.client().await, (0..FLEET * EACH).map(message)).await;
    site.bounce(true).await;
    let books = site.handed_over().await.books;
    assert_eq!((books.accepted, books.shed), (FLEET * EACH, FLEET / 2 * (EACH - 10)));

    for number in (0..FLEET).step_by(37) {
        let mut expected: Vec<u64> = (number..FLEET * EACH).step_by(FLEET as usize).collect();
        match number % 4 {
            0 => drop(expected.drain(..EACH as usize - 10)),
            1 => expected.truncate(10),
            _ => expected.sort_by_key(|number| !is_urgent(number)),
        }
        assert_numbers(&site.drain_session(&vehicle(number)).await, expected);
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_fleet_of_offline_sessions_holds_no_ram_gets_its_messages_and_expires_asleep() {
    const FLEET: u64 = 100_000;
    const STEP: u64 = FLEET / 100;
    let config = |window| {
        format!(
            "[managers.m]\nsegment_size = '1MiB'\nsessions = {{ idle_after = '{window}', max_sessions = {FLEET} }}"
        )
    };
    let mut site = Site::start(&config("100ms")).await;
    let hours =
        |number: u64| Duration::from_secs(if number.is_multiple_of(STEP) { 100 * 3600 } else { 3600 });
    enrol(&site, 0..FLEET, |session, number| session.subscribe(orders(number)).expiry(hours(number))).await;
    site.sessions_when(|sessions| sessions.inactive == FLEET && sessions.memory_bytes <= 64 * FLEET).await;
    // The process's fixed costs count too, so the figure to hold it to is that of a million.
    assert!(anonymous_bytes(site.pid()).unwrap() <= 64 * 1_000_000);
    let client = site.client().await;
    assert_eq!(client.session("one-more").await.unwrap_err().code(), Some(ErrorCode::LimitReached));

    let chosen = (0..FLEET).step_by(STEP as usize);
    announce(&client, chosen.clone().map(|number| passage(number).with_topic(orders(number)))).await;
    for number in chosen {
        assert_eq!(site.drain_session(&vehicle(number)).await, [number]);
    }

    site.stop().await;
    let full = site.disk_bytes();
    // With no window, a session that woke would stay ready for all to see.
    site.configure(&config("unlimited"));
    let _clock = with_fake_clock(&mut site, "+2h");
    site.restart().await;
    let sessions = site
        .sessions_when(|sessions| {
            assert_eq!(sessions.ready, 0);
            sessions.expired == FLEET - 100
        })
        .await;
    assert_eq!((sessions.count, sessions.books.acked), (100, 100));
    site.status_when(|_| site.disk_bytes() < full / 2).await;
    register(site.client().await.session("one-more")).await;
}
