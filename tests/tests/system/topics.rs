//! Where a published message goes, and what its receipt means.

use mq_client::{Client, ErrorCode, Message, Receipt, Subscription};
use mq_tests::{Relay, Site, announce, drain, enrol, fill, numbered, soon, take, vehicle};

use crate::{SHORT_WINDOW, about, assert_numbers, register, small};

async fn drain_queue(site: &Site, queue: &str) -> Vec<u64> {
    drain(&site.client().await, queue, site.queue(queue).await.books.depth).await
}

#[tokio::test]
async fn filters_and_selectors_choose_the_same_for_queues_and_for_every_kind_of_session() {
    const TOPICS: [&str; 6] =
        ["toll", "toll/1/passage", "toll/2/passage", "toll/2/fault", "tolls", "$SYS/load"];
    type Wants = fn(&str, i64, i64) -> bool;
    let routes: [(&str, &str, Wants); 6] = [
        ("toll/2/fault", "", |topic, _, _| topic == "toll/2/fault"),
        ("toll/+/passage", "", |topic, _, _| topic.ends_with("passage")),
        ("toll/#", "", |topic, _, _| topic == "toll" || topic.starts_with("toll/")),
        ("#", "lane = 3", |topic, _, lane| topic != "$SYS/load" && lane == 3),
        ("$SYS/+", "NOT speed BETWEEN 60 AND 140", |topic, speed, _| {
            topic == "$SYS/load" && !(60..=140).contains(&speed)
        }),
        ("toll/+/passage", "speed > 120 AND lane IN (1, 2)", |topic, speed, lane| {
            topic.ends_with("passage") && speed > 120 && matches!(lane, 1 | 2)
        }),
    ];
    let mut config = SHORT_WINDOW.to_owned();
    for (index, (filter, selector, _)) in routes.iter().enumerate() {
        let selector = if selector.is_empty() { String::new() } else { format!(", selector = '{selector}'") };
        config += &format!("\nqueues.r{index}.topics = [{{ filter = '{filter}'{selector} }}]");
    }
    let site = Site::start(&config).await;
    let (client, mut temporaries) = (site.client().await, Vec::new());
    let subscriptions =
        routes.map(|(filter, selector, _)| Subscription::from(filter).with_selector(selector));
    for (index, subscription) in subscriptions.iter().enumerate() {
        register(client.session(&format!("r{index}")).subscribe(subscription.clone())).await;
    }
    site.all_evicted().await;
    for subscription in subscriptions {
        temporaries.push(client.subscribe(subscription).await.unwrap());
    }

    let mut random = fastrand::Rng::with_seed(1);
    let traffic: Vec<_> = (0..600)
        .map(|number| (number, TOPICS[random.usize(..6)], random.i64(40..160), random.i64(1..5)))
        .collect();
    let message = |&(number, topic, speed, lane): &(u64, &str, i64, i64)| {
        small(number).with_topic(topic).with_attribute("speed", speed).with_attribute("lane", lane)
    };
    announce(&client, traffic.iter().map(message)).await;

    for (index, ((.., wants), temporary)) in routes.iter().zip(&mut temporaries).enumerate() {
        let wanted = traffic.iter().filter(|&&(_, topic, speed, lane)| wants(topic, speed, lane));
        let wanted: Vec<u64> = wanted.map(|&(number, ..)| number).collect();
        assert!(wanted.len() > 10);
        assert_eq!(drain_queue(&site, &format!("r{index}")).await, wanted);
        assert_eq!(site.drain_session(&format!("r{index}")).await, wanted);
        assert_eq!(take(temporary.as_mut(), wanted.len() as u64).await, wanted);
    }
    site.sessions_when(|sessions| sessions.books.depth == 0).await;
}

#[tokio::test]
async fn a_message_that_matches_twice_arrives_once_and_only_on_its_own_manager() {
    let site =
        Site::start("[managers.m.queues]\nq.topics = ['a/#', 'a/b']\n[managers.n.queues]\nq.topics = ['#']")
            .await;
    let client = site.client().await;
    register(client.session("s").subscribe("a/#").subscribe("+/b").subscribe("a/b")).await;
    let mut elsewhere = client.session("s@n").subscribe("#").await.unwrap();
    announce(&client, about("a/b", 0..3)).await;
    client.topics_on("n").unwrap().publish_to("a/b", small(9)).await.unwrap();
    assert_numbers(&drain_queue(&site, "q").await, 0..3);
    assert_numbers(&site.drain_session("s").await, 0..3);
    assert_eq!(drain_queue(&site, "q@n").await, [9]);
    assert_eq!(take(elsewhere.as_mut(), 1).await, [9]);
}

#[tokio::test]
async fn a_payload_is_stored_once_and_stays_until_its_last_target_has_it() {
    const PAYLOADS: u64 = 200 * 32_768;
    let queues: String = (0..10).map(|index| format!("\nqueues.q{index}.topics = ['maps']")).collect();
    let mut site = Site::start(&format!("{SHORT_WINDOW}\nsegment_size = '256KiB'{queues}")).await;
    enrol(&site, 0..10, |session, _| session.subscribe("maps")).await;
    let before = site.disk_bytes();
    announce(&site.client().await, (0..200).map(|number| numbered(number, 32_768).with_topic("maps"))).await;
    site.all_evicted().await;
    assert!((PAYLOADS..before + 2 * PAYLOADS).contains(&site.disk_bytes()), "{}", site.disk_bytes());

    for index in 0..10 {
        assert_numbers(&drain_queue(&site, &format!("q{index}")).await, 0..200);
        if index == 9 {
            site.bounce(true).await;
        }
        assert_numbers(&site.drain_session(&vehicle(index)).await, 0..200);
    }
    site.status_when(|_| site.disk_bytes() < PAYLOADS / 2).await;
}

#[tokio::test]
async fn one_full_lossless_queue_keeps_a_message_or_a_batch_from_everybody() {
    let config = "[managers.m.queues]
        open.topics = ['#']
        tight = { topics = ['t'], max_messages = 3, when_full = 'refuse' }
        latest = { topics = ['t'], max_messages = 2, when_full = 'drop-oldest' }";
    let site = Site::start(config).await;
    let client = site.client().await;
    register(client.session("s").subscribe("#")).await;
    let topics = client.topics().unwrap();
    announce(&client, about("t", 0..2)).await;

    let batch = topics.publish_atomic(about("other", [100]).chain(about("t", 101..103))).await.unwrap_err();
    assert!(batch.code() == Some(ErrorCode::QueueFull) && batch.to_string().contains("tight"), "{batch}");
    assert_eq!(topics.publish_to("t", small(2)).await.unwrap(), Receipt::Stored);
    assert_eq!(topics.publish_to("t", small(103)).await.unwrap_err().code(), Some(ErrorCode::QueueFull));
    assert_eq!(topics.publish_to("other", small(3)).await.unwrap(), Receipt::Stored);

    let status = site.status_when(|_| true).await;
    assert_eq!((status.managers[0].topics.published, status.managers[0].topics.refused), (4, 4));
    assert_eq!(["open", "tight", "latest"].map(|name| status.queue(name).unwrap().refused), [0, 4, 0]);
    assert_eq!(status.queue("latest").unwrap().books.shed, 1, "nothing is dropped for a refused message");
    assert_numbers(&drain_queue(&site, "open").await, 0..4);
    assert_numbers(&site.drain_session("s").await, 0..4);
    assert_numbers(&drain_queue(&site, "tight").await, 0..3);
    assert_numbers(&drain_queue(&site, "latest").await, 1..3);
}

#[tokio::test]
async fn a_publisher_waits_for_the_slowest_lossless_queue_and_holds_up_no_other() {
    let config = "[managers.m.queues]
        open.topics = ['#']
        slow = { topics = ['t'], max_messages = 10, wait_timeout = 'unlimited' }";
    let site = Site::start(config).await;
    let (client, other) = (site.client().await, site.client().await);
    let publishing = tokio::spawn(async move { announce(&client, about("t", 0..500)).await });
    site.queue_when("slow", |queue| queue.books.depth == 10).await;
    announce(&other, about("other", [1000])).await;
    assert_numbers(&drain_queue(&site, "open").await, (0..10).chain([1000]));
    assert!(!publishing.is_finished());

    assert_numbers(&drain(&other, "slow", 500).await, 0..500);
    soon(publishing).await.unwrap();
    assert_numbers(&drain_queue(&site, "open").await, 10..500);
}

#[tokio::test]
async fn a_wait_for_a_full_queue_ends_at_that_queues_timeout() {
    let config = "[managers.m.queues]
        open = { topics = ['t'], wait_timeout = 'unlimited' }
        slow = { topics = ['t'], max_messages = 1, wait_timeout = '50ms' }";
    let site = Site::start(config).await;
    let topics = site.client().await.topics().unwrap();
    topics.publish_to("t", small(0)).await.unwrap();
    assert_eq!(soon(topics.publish_to("t", small(1))).await.unwrap_err().code(), Some(ErrorCode::QueueFull));
    assert_eq!((site.queue("slow").await.refused, site.queue("open").await.books.accepted), (1, 1));
}

#[tokio::test]
async fn a_resend_reaches_each_target_once_after_a_cut_a_kill_and_a_stop() {
    let mut site = Site::start(&format!(
        "{SHORT_WINDOW}\n[managers.m.queues]\na.topics = ['t']\nb.topics = ['#']\nsynced = {{}}"
    ))
    .await;
    register(site.client().await.session("s").subscribe("t")).await;
    let link = Relay::to(site.address()).await;
    let topics = Client::connect(link.address()).await.unwrap().topics().unwrap();
    for (first, crash) in [(0, None), (100, Some(true)), (200, Some(false))] {
        topics.publish_to("t", small(first)).await.unwrap();
        link.swallow_replies();
        for message in about("t", first + 1..first + 100) {
            drop(topics.send(message).await.unwrap());
        }
        site.queue_when("a", |queue| queue.books.depth == first + 100).await;
        fill(&site.client().await, "synced", 0..1, small).await;
        if let Some(crash) = crash {
            site.bounce(crash).await;
        }
        link.cut(site.address());
        soon(topics.flush()).await.unwrap();
    }
    assert_eq!(site.status_when(|_| true).await.managers[0].topics.published, 300);
    assert_numbers(&drain_queue(&site, "a").await, 0..300);
    assert_numbers(&drain_queue(&site, "b").await, 0..300);
    assert_numbers(&site.drain_session("s").await, 0..300);
}

#[tokio::test]
async fn a_message_that_nobody_wants_is_shed_and_counted() {
    let site =
        Site::start("managers.m.queues.q.topics = [{ filter = 'toll/#', selector = 'lane = 1' }]").await;
    let client = site.client().await;
    register(client.session("s").subscribe("vehicle/1")).await;
    let topics = client.topics().unwrap();
    for topic in ["weather", "toll/1", "vehicle/2"] {
        assert_eq!(topics.publish_to(topic, small(0)).await.unwrap(), Receipt::Shed, "{topic}");
    }
    assert_eq!(topics.publish_to("vehicle/1", small(1)).await.unwrap(), Receipt::Stored);
    let counts = site.status_when(|status| status.managers[0].topics.waiting == 0).await.managers[0].topics;
    assert_eq!((counts.published, counts.unrouted, counts.refused), (4, 3, 0));
}

#[tokio::test]
async fn a_message_with_a_bad_topic_is_refused_alone() {
    let site = Site::start("managers.m.queues.q.topics = ['#']").await;
    let topics = site.client().await.topics().unwrap();
    let mut bad: Vec<Message> = ["", "a/+", "#", "a\0", &"a".repeat(1025), &"/".repeat(64)]
        .map(|topic| small(99).with_topic(topic))
        .into();
    bad.push(small(99));
    let mut receipts = Vec::new();
    for (good, bad) in about("t", 0..).zip(bad) {
        receipts.push((topics.send(bad).await.unwrap(), topics.send(good).await.unwrap()));
    }
    for (bad, good) in receipts {
        assert_eq!(soon(bad).await.unwrap_err().code(), Some(ErrorCode::BadTopic));
        assert_eq!(soon(good).await.unwrap(), Receipt::Stored);
    }
    let batch = topics.publish_atomic(about("t", [99]).chain(about("+", [99]))).await;
    assert_eq!(batch.unwrap_err().code(), Some(ErrorCode::BadTopic));
    assert_numbers(&drain_queue(&site, "q").await, 0..7);
}

#[tokio::test]
async fn a_bad_selector_is_refused_with_its_position_wherever_it_is_given() {
    let site = Site::start("").await;
    let client = site.client().await;
    let open = client.session("open").subscribe("kept").await.unwrap();
    let nested = format!("{}paid{}", "(".repeat(4000), ")".repeat(4000));
    for (selector, position) in [("speed==120", "at character 6:"), (&nested, "at character 33:")] {
        let bad = Subscription::from("kept").with_selector(selector);
        let opening = client.session("new").subscribe("good").subscribe(bad.clone()).await.unwrap_err();
        for error in [opening, open.subscribe(bad).await.unwrap_err()] {
            assert!(
                error.code() == Some(ErrorCode::BadSelector) && error.to_string().contains(position),
                "{error}"
            );
        }
        let sub = crate::programs::mq(&site, &format!("sub t --session new --selector {selector}"), "").await;
        assert!(
            sub.status.code() == Some(2) && String::from_utf8_lossy(&sub.stderr).contains(position),
            "{sub:?}"
        );

        let unstarted =
            Site::new(&format!("managers.m.queues.q.topics = [{{ filter = 't', selector = '{selector}' }}]"));
        let (code, error) = unstarted.offline(&[]).await;
        assert!(code == 2 && error.contains("q.topics[0].selector") && error.contains(position), "{error}");
    }
    assert_eq!(open.subscribe("a/#/b").await.unwrap_err().code(), Some(ErrorCode::BadTopic));
    assert_eq!(site.handed_over().await.count, 1);
    let kept = site.session("open").await;
    assert!(kept.connected && kept.subscriptions.len() == 1 && kept.subscriptions[0].selector.is_none());
}
