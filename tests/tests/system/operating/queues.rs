//! Queues under an operator's hands, through `mq`.

use mq_client::admin::{BrowseQuery, Order};
use mq_client::{ErrorCode, Message, Priority};
use mq_tests::{Site, drain, fill, soon};
use serde_json::json;

use crate::programs::{json_of, mq};
use crate::{assert_numbers, next, passage, register, small};

const DECLARED: &str = "[managers.m.queues]\nq = { ram_messages = 10 }\nother = {}\nsmall = { max_messages = 100, when_full = 'drop-oldest' }\nram.storage = 'memory'";

async fn fails(site: &Site, arguments: &str, code: i32, cause: &str) {
    let output = mq(site, arguments, "").await;
    assert!(
        output.status.code() == Some(code) && String::from_utf8_lossy(&output.stderr).contains(cause),
        "{arguments}: {output:?}"
    );
}

#[tokio::test]
async fn a_queue_that_is_created_and_changed_survives_a_kill() {
    let mut site = Site::start(DECLARED).await;
    let sizing = "sizing.rate=333 sizing.service_time=1ms sizing.message_size=512B sizing.outage=15m";
    json_of(&mq(&site, &format!("queue create tolls {sizing} expiry=1h topics=['toll/+'] --json"), "").await);
    assert!(mq(&site, "pub toll/7", "one\n").await.status.success());
    json_of(&mq(&site, "queue change tolls sizing.outage=30m expiry= --json", "").await);
    let before = site.queue("tolls").await;
    assert!(before.limit_messages > Some(333 * 1800), "{before:?}");

    site.bounce(true).await;
    let shown = json_of(&mq(&site, "queue show tolls --json", "").await);
    let settings = json!({ "sizing": { "rate": 333, "service_time": "1ms", "message_size": "512B", "outage": "30m" }, "topics": ["toll/+"] });
    assert_eq!(
        json!([shown["declared_by"], shown["settings"], shown["depth"]]),
        json!(["operator", settings, 1])
    );
    assert_eq!(shown["limit_messages"].as_u64(), before.limit_messages);
    assert!(site.offline(&["check"]).await.1.contains(r#""name":"tolls""#));
}

#[tokio::test]
async fn an_order_that_cannot_be_carried_out_says_why_and_changes_nothing() {
    let site = Site::start(DECLARED).await;
    fill(&site.client().await, "q", 0..3, small).await;
    register(site.client().await.session("s")).await;
    let too_much =
        "storage=memory sizing.rate=1e6 sizing.service_time=100ns sizing.message_size=1KiB sizing.outage=1h";
    for (arguments, code, cause) in [
        ("queue create new max_mesages=5", 2, "managers.m.queues.new.max_mesages: unknown key"),
        ("queue create new max_messages=0", 2, "max_messages"),
        ("queue create new a=1 a.b=2", 2, "set twice"),
        ("queue create ~new", 2, "only a queue that lasts"),
        (&format!("queue create new {too_much}"), 2, "memory"),
        ("queue create new backoff=[]", 2, "new.backoff: invalid type: list"),
        ("queue create new storage.replicated={}", 2, "all brokers must agree"),
        ("queue create q", 1, "the configuration file declares it"),
        ("queue change missing max_messages=5", 1, "no-such-queue"),
        ("queue delete q --yes", 1, "the configuration file declares it"),
        ("queue delete dead-letter --yes", 1, "needs it"),
        ("queue move q missing", 1, "no-such-queue"),
        ("queue move q q", 2, "another queue"),
        ("queue move q $topics", 2, "another queue"),
        ("queue move q ram", 2, "a crash would lose them"),
        ("replay --from missing", 1, "no-such-queue"),
        ("queue browse q --after nowhere", 2, "no place"),
        ("queue purge q", 2, "purge q with its 3 message(s) without being asked, add --yes"),
        ("queue delete q", 2, "--yes"),
        ("sessions --end s", 2, "--yes"),
    ] {
        fails(&site, arguments, code, cause).await;
    }
    let status = site.status_when(|_| true).await;
    assert_eq!(
        (status.queues.len(), status.queue("q").unwrap().books.depth, status.managers[0].sessions.count),
        (5, 3, 1)
    );
}

#[tokio::test]
async fn queues_made_on_first_use_count_against_an_operator_s_too() {
    let site = Site::start("managers.m.max_queues = 3").await;
    let client = site.client().await;
    let create = async |queue: &str| client.order(&Order::create(queue, Default::default())).await;
    fill(&client, "used", 0..1, small).await;
    create("created").await.unwrap();
    assert_eq!(create("too-many").await.unwrap_err().code(), Some(ErrorCode::LimitReached));
    create("used").await.unwrap();
    client.order(&Order::delete("created")).await.unwrap();
    create("another").await.unwrap();
}

#[tokio::test]
async fn a_paused_queue_takes_messages_and_delivers_none_even_after_a_kill() {
    let mut site = Site::start(DECLARED).await;
    json_of(&mq(&site, "queue pause q --json", "").await);
    fill(&site.client().await, "q", 0..5, small).await;
    site.bounce(true).await;
    let mut consumer = site.client().await.consumer("q").await.unwrap();
    let queue = site.queue("q").await;
    assert_eq!((queue.paused, queue.consumers, queue.in_flight, queue.books.depth), (true, 1, 0, 5));
    json_of(&mq(&site, "queue resume q --json", "").await);
    assert_numbers(&mq_tests::take(&mut consumer, 5).await, 0..5);
}

#[tokio::test]
async fn browsing_pages_through_ram_and_disk_in_the_order_of_delivery_and_takes_nothing() {
    let site = Site::start(DECLARED).await;
    let client = site.client().await;
    let message = |number: u64| {
        Message::new(format!("{number} é"))
            .with_priority(Priority::new(if number == 700 { 9 } else { 4 }).unwrap())
    };
    fill(&client, "q", 0..1500, message).await;
    let (mut query, mut seen) = (BrowseQuery::new("q"), Vec::new());
    query.limit = Some(200);
    loop {
        let page = client.browse(&query).await.unwrap();
        seen.extend(page.messages.iter().map(|one| {
            one.message["payload"].as_str().unwrap().trim_end_matches(" é").parse::<u64>().unwrap()
        }));
        let Some(next) = page.next else { break };
        query.after = Some(next);
    }
    assert_numbers(&seen, [700].into_iter().chain(0..700).chain(701..1500));
    (query.after, query.payload_bytes) = (None, Some(5));
    let first = client.browse(&query).await.unwrap().messages.remove(0);
    assert_eq!(
        (&first.message["payload"], first.truncated, first.payload_bytes, first.attempts),
        (&json!("700 "), true, 6, 0)
    );
    query.after = Some("ffffffffffffffff".into());
    assert_eq!(client.browse(&query).await.unwrap().messages, []);
    assert!(
        String::from_utf8_lossy(&mq(&site, "queue browse q --limit 2", "").await.stdout).contains("700 é")
    );
    assert_eq!(site.queue("q").await.books.depth, 1500);
}

#[tokio::test]
async fn moving_and_purging_are_durable_and_counted() {
    let mut site = Site::start(DECLARED).await;
    let client = site.client().await;
    fill(&client, "q", 0..9000, passage).await;
    let mut consumer = client.consumer("q").limit(1).await.unwrap();
    let held = next(&mut consumer).await;
    let moved = json_of(&mq(&site, "queue move q other --count 5000 --json", "").await);
    assert_eq!(json!([moved["messages"], moved["skipped"]]), json!([5000, 1]));
    fails(&site, "queue move q small", 1, "it stopped short").await;
    assert_eq!(json_of(&mq(&site, "queue purge q --yes --json", "").await)["messages"], 3899);

    site.bounce(true).await;
    drop(held);
    let books = site.queue("q").await.books;
    assert_eq!((books.moved, books.purged, books.depth), (5100, 3899, 1));
    let client = site.client().await;
    assert_numbers(&drain(&client, "other", 5000).await, 1..5001);
    assert_numbers(&drain(&client, "small", 100).await, 5001..5101);
}

#[tokio::test]
async fn dead_letters_go_back_to_their_own_queues_as_they_were() {
    let site = Site::start(DECLARED).await;
    let client = site.client().await;
    for queue in ["small", "q", "other"] {
        fill(&client, queue, 0..3, |number| small(number).with_attribute("lane", 3)).await;
        let mut consumer = client.consumer(queue).limit(3).await.unwrap();
        for _ in 0..3 {
            next(&mut consumer).await.reject("no such tariff");
        }
        consumer.close().await.unwrap();
    }
    site.queue_when("dead-letter", |queue| queue.books.depth == 9).await;
    fill(&client, "small", 0..99, small).await;
    assert_eq!(json_of(&mq(&site, "replay --from other --count 2 --json", "").await)["messages"], 2);
    assert_eq!((site.queue("q").await.books.depth, site.queue("other").await.books.depth), (0, 2));
    fails(&site, "replay", 1, "small@m: the queue is full").await;
    assert_eq!((site.queue("dead-letter").await.books.depth, site.queue("small").await.books.shed), (2, 0));
    let back = client.browse(&BrowseQuery::new("q")).await.unwrap().messages.remove(0);
    assert_eq!((back.attempts, &back.message["attributes"]), (0, &json!({ "lane": 3 })));
    assert_numbers(&drain(&client, "other", 3).await, 0..3);
}

#[tokio::test]
async fn a_deleted_queue_sends_its_clients_away_and_stays_gone() {
    for (config, crash) in [(DECLARED, true), ("", true), ("", false)] {
        let mut site = Site::start(config).await;
        let client = site.client().await;
        client.order(&Order::create("doomed", Default::default())).await.unwrap();
        fill(&client, "doomed", 0..3000, small).await;
        let mut consumer = client.consumer("doomed").limit(5).await.unwrap();
        let held = next(&mut consumer).await;
        assert_eq!(json_of(&mq(&site, "queue delete doomed --yes --json", "").await)["messages"], 3000);
        let end = loop {
            if let Err(error) = soon(consumer.recv()).await {
                break error;
            }
        };
        assert_eq!(end.code(), Some(ErrorCode::NoSuchQueue));
        drop(held);
        assert!(client.status().await.unwrap().queue("doomed").is_none());

        site.bounce(crash).await;
        assert!(site.status_when(|_| true).await.queue("doomed").is_none());
        json_of(&mq(&site, "queue create doomed --json", "").await);
        assert_eq!(site.queue("doomed").await.books.accepted, 0);
    }
}

#[tokio::test]
async fn the_lists_and_the_calculator_print_tables_and_json() {
    let pool = "pools.server.queues = ['q']\nchannels.onward = { from = 'other', to = 'small' }";
    let site = Site::start(
        &DECLARED.replace("[managers.m.queues]", &format!("[managers.m]\n{pool}\n[managers.m.queues]")),
    )
    .await;
    let estimate = "estimate tolls --rate 333 --service-time 1ms --message-size 512B --outage 15m";
    for (arguments, text, pointer, value) in [
        ("pools", "server", "/0/name", json!("server")),
        ("channels", "onward", "/0/manager", json!("m")),
        ("alarms", "no alarms", "", json!([])),
        ("queue list", "small", "/0/name", json!("q")),
        ("queue show small", "max_messages = 100", "/declared_by", json!("file")),
        (estimate, "[managers.m.queues.tolls]", "/plan/percentile_messages", json!(4)),
    ] {
        let output = mq(&site, arguments, "").await;
        assert!(String::from_utf8_lossy(&output.stdout).contains(text), "{output:?}");
        assert_eq!(
            json_of(&mq(&site, &format!("{arguments} --json"), "").await).pointer(pointer),
            Some(&value),
            "{arguments}"
        );
    }
    let estimate = json_of(&mq(&site, &format!("{estimate} --json"), "").await);
    let planned = Site::start(estimate["toml"].as_str().unwrap()).await.queue("tolls").await;
    assert_eq!(planned.limit_messages, estimate["limit_messages"].as_u64());
    assert!(String::from_utf8_lossy(&mq(&site, "completions bash", "").await.stdout).contains("purge"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_that_a_topic_keeps_filling_is_deleted_with_its_pause_and_its_books() {
    let mut site = Site::start("").await;
    let client = site.client().await;
    fill(&client, "q", 0..12_000, small).await;
    client.order(&Order::pause("q")).await.unwrap();
    let topics = site.client().await.topics().unwrap();
    let flood = tokio::spawn(async move {
        while topics.publish(small(0).with_topic("$queue/q").with_transient(true)).await.is_ok() {}
    });
    site.queue_when("q", |queue| queue.books.depth > 12_000).await;
    assert!(client.order(&Order::delete("q")).await.unwrap().messages > 12_000);
    flood.abort();
    fill(&client, "q", 0..3, small).await;

    site.bounce(true).await;
    let status = site.status_when(|_| true).await;
    let queue = status.queue("q").unwrap();
    assert_eq!(
        (queue.paused, queue.books.purged, queue.books.depth, &status.managers[0].alarms[..]),
        (false, 0, 3, &[][..])
    );
}
