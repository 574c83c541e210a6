//! A session that is full, and a manager that has enough sessions.

use mq_client::{ErrorCode, SessionWhenFull};
use mq_tests::{Site, announce, drain, enrol, orders, take, vehicle};

use crate::{SHORT_WINDOW, about, assert_numbers, register, small};

#[tokio::test]
async fn a_full_session_drops_as_it_asked_counts_that_and_blocks_nobody() {
    for evicted in [false, true] {
        let window = if evicted { SHORT_WINDOW } else { "[managers.m]" };
        let mut site = Site::start(&format!("{window}\nqueues.q.topics = ['t']")).await;
        let client = site.client().await;
        let session = |name| client.session(name).subscribe("t");
        register(session("latest").max_messages(300).when_full(SessionWhenFull::DropOldest)).await;
        register(session("earliest").max_messages(300).when_full(SessionWhenFull::DropNewest)).await;
        register(session("light").max_bytes(10 * 16)).await;
        register(session("roomy")).await;
        for first in [0, 500, 1000] {
            site.sessions_when(|sessions| sessions.ready == if evicted { 0 } else { 4 }).await;
            announce(&client, about("t", first..first + 500)).await;
        }

        site.bounce(true).await;
        for (name, kept) in
            [("latest", 1200..1500), ("earliest", 0..300), ("light", 1490..1500), ("roomy", 0..1500)]
        {
            let books = site.session(name).await.books;
            assert_eq!(
                (books.accepted, books.shed),
                (1500, 1500 - (kept.end - kept.start)),
                "{name}, {evicted}"
            );
            assert_numbers(&site.drain_session(name).await, kept);
        }
        assert_numbers(&drain(&site.client().await, "q", 1500).await, 0..1500);
    }
}

#[tokio::test]
async fn a_consumer_that_never_acknowledges_holds_up_neither_publisher_nor_neighbour() {
    let site = Site::start("").await;
    let client = site.client().await;
    let _stuck = client.session("stuck").subscribe("t").max_messages(5).await.unwrap();
    let mut lively = client.session("lively").subscribe("t").await.unwrap();
    for first in [0, 1000] {
        announce(&client, about("t", first..first + 1000)).await;
        assert_numbers(&take(lively.as_mut(), 1000).await, first..first + 1000);
    }
    let books = site.session("stuck").await.books;
    assert_eq!((books.depth, books.shed), (5, 1995));
}

#[tokio::test]
async fn a_managers_limits_are_defaults_and_ceilings() {
    let site =
        Site::start("managers.m.sessions = { max_messages = 10, when_full = 'drop-newest', expiry = '1h' }")
            .await;
    let client = site.client().await;
    register(client.session("plain").subscribe("t")).await;
    register(client.session("greedy").subscribe("t").max_messages(1000).expiry(std::time::Duration::MAX))
        .await;
    register(client.session("modest").subscribe("t").max_messages(3)).await;
    // A term that is left out stays as it was.
    register(client.session("modest")).await;
    announce(&client, about("t", 0..20)).await;
    for (name, kept) in [("plain", 10), ("greedy", 10), ("modest", 3)] {
        assert!(site.session(name).await.expires_in_seconds.unwrap() <= 3600.0);
        assert_numbers(&site.drain_session(name).await, 0..kept);
    }
}

#[tokio::test]
async fn the_cap_counts_evicted_sessions_and_turns_away_only_new_ones() {
    let mut site = Site::start(&format!("{SHORT_WINDOW}\nsessions.max_sessions = 20")).await;
    enrol(&site, 0..10, |session, _| session).await;
    site.all_evicted().await;
    let client = site.client().await;
    let racing = (10..50).map(|number| client.session(&vehicle(number)).into_future());
    let admitted: Vec<_> = futures_util::future::join_all(racing).await.into_iter().flatten().collect();
    assert_eq!(admitted.len(), 10);
    drop(admitted);

    site.bounce(true).await;
    let client = site.client().await;
    let refusal = client.session("new").await.unwrap_err();
    assert!(refusal.code() == Some(ErrorCode::LimitReached) && refusal.to_string().contains("max_sessions"));
    register(client.session(&vehicle(0)).subscribe("t")).await;
    register(client.session(&vehicle(1)).fresh(true)).await;
    client.end_session(&vehicle(2)).await.unwrap();
    register(client.session("new")).await;
    assert_eq!(site.handed_over().await.count, 20);
}

#[tokio::test]
async fn more_consumers_than_may_be_ready_are_all_served() {
    let site = Site::start("managers.m.sessions = { idle_after = 'unlimited', max_ready = 8 }").await;
    let (client, mut sessions) = (site.client().await, Vec::new());
    for number in 0..40 {
        sessions.push(client.session(&vehicle(number)).subscribe(orders(number)).await.unwrap());
    }
    for round in 0..3 {
        assert_eq!(site.sessions_when(|sessions| sessions.ready <= 8).await.connected, 40);
        announce(&client, (0..40).map(|number| small(100 * round + number).with_topic(orders(number)))).await;
        for (number, session) in (0..).zip(&mut sessions) {
            assert_eq!(take(session.as_mut(), 1).await, [100 * round + number]);
        }
    }
    site.sessions_when(|sessions| sessions.books.acked == 120 && sessions.ready <= 8).await;
}
