//! Subscribers that are many, stuck or away stay within the manager's budgets, and cost the others nothing.

use futures_util::future::try_join_all;
use mq_client::Subscription;
use mq_tests::{Site, announce, enrol, fill, numbered, take, vehicle};

use crate::{about, assert_numbers, next, passage};

#[tokio::test]
async fn caches_and_stuck_subscribers_leave_room_for_one_that_keeps_up() {
    let site = Site::start("managers.m.memory = '16MiB'").await;
    let client = site.client().await;
    fill(&client, "backlog", 0..10_000, passage).await;
    let _stuck =
        try_join_all((0..3).map(|_| client.subscribe("flood").prefetch(1).into_future())).await.unwrap();
    announce(&client, (0..10_000).map(|number| passage(number).with_topic("flood"))).await;
    assert!(site.handed_over().await.books.shed > 0, "the stuck ones never filled up");

    let mut lively = client.subscribe("news").await.unwrap();
    announce(&client, about("news", 0..500)).await;
    let name = lively.name().to_owned();
    assert_eq!(site.session(&name).await.books.shed, 0);
    assert_numbers(&take(lively.as_mut(), 500).await, 0..500);
}

#[tokio::test]
async fn a_large_message_for_many_subscribers_is_held_once() {
    const BYTES: usize = 256 << 10;
    let site = Site::start("managers.m.memory = '16MiB'").await;
    let client = site.client().await;
    let mut sessions = try_join_all((0..100).map(|_| client.subscribe("all").into_future())).await.unwrap();
    announce(&client, [numbered(0, BYTES).with_topic("all")]).await;
    assert_eq!(site.handed_over().await.books.depth, 100);
    for session in &mut sessions {
        assert_eq!(next(session.as_mut()).await.payload().len(), BYTES);
    }
}

#[tokio::test]
async fn subscribers_that_hold_their_messages_are_crowded_out_and_can_still_acknowledge() {
    let site = Site::start("managers.m.sessions = { memory = '512KiB', idle_after = 'unlimited' }").await;
    let client = site.client().await;
    let mut sessions = Vec::new();
    for number in 0..300 {
        sessions.push(client.session(&vehicle(number)).subscribe("all").await.unwrap());
    }
    announce(&client, about("all", 0..20)).await;
    let mut held = Vec::new();
    for session in &mut sessions {
        for _ in 0..20 {
            held.push(next(session.as_mut()).await);
        }
    }
    site.sessions_when(|sessions| sessions.memory_bytes <= 512 << 10 && sessions.inactive > 250).await;
    held.into_iter().for_each(|delivery| delivery.ack());
    site.sessions_when(|sessions| sessions.books.acked == 300 * 20).await;
}

#[tokio::test]
async fn handing_over_waits_at_the_disk_budget_and_goes_on_when_sessions_end() {
    const SESSIONS: u64 = 500;
    let site = Site::start("managers.m.disk = '8MiB'").await;
    enrol(&site, 0..SESSIONS, |session, _| session.subscribe("all")).await;
    let client = site.client().await;
    announce(&client, about("all", 0..400)).await;
    let is_full = |kind: &str| kind == "disk-full";
    let status =
        site.status_when(|status| status.managers[0].alarms.iter().any(|alarm| is_full(&alarm.kind))).await;
    assert!(status.managers[0].topics.waiting > 0);

    for number in 1..SESSIONS {
        client.end_session(&vehicle(number)).await.unwrap();
    }
    assert_numbers(&site.drain_session(&vehicle(0)).await, 0..400);
}

#[tokio::test]
async fn a_selector_that_is_replaced_during_a_wave_judges_all_that_is_on_its_way() {
    let site = Site::start("managers.m.sessions = { memory = '1MiB', idle_after = '20ms' }").await;
    enrol(&site, 0..3000, |session, _| session.subscribe("all")).await;
    let client = site.client().await;
    let mut last = client.session("zebra").subscribe("all").await.unwrap();
    // One batch is one wave, which takes a while to reach the last name.
    let batch = about("all", 0..40).map(|message| message.with_attribute("lane", 1));
    client.topics().unwrap().publish_atomic(batch).await.unwrap();
    last.subscribe(Subscription::new("all".into(), "lane = 1".into())).await.unwrap();

    assert_eq!(site.session("zebra").await.books.accepted, 40);
    assert_numbers(&take(last.as_mut(), 40).await, 0..40);
}
