//! A replicated queue as its consumers and its operator see it, through two brokers.

use std::collections::BTreeMap;
use std::time::Duration;

use mq_client::{Message, Receipt};
use mq_protocol::admin::{BrowseQuery, Order};
use mq_tests::{Authority, Cluster, Site, drain, fill, number_of, soon, take};

use super::{TOLLS, alarm, broker, pair, served};
use crate::programs::mq;
use crate::{assert_numbers, next, passage, small};

#[tokio::test]
#[ignore = "needs nats-server"]
async fn lines_go_in_at_one_broker_and_come_out_in_order_at_either() {
    let (_cluster, sites) = pair(TOLLS).await;
    let put = mq(&sites[0], "put tolls --json", "one\ntwo\nthree\nfour\n").await;
    assert_eq!(crate::programs::json_of(&put)["receipts"]["replicated"], 4);
    for (turn, line) in ["one\n", "two\n", "three\n"].into_iter().enumerate() {
        assert_eq!(mq(&sites[1 - turn % 2], "get tolls --count 1", "").await.stdout, line.as_bytes());
    }
    for site in &sites {
        let tolls = site.queue_when("tolls", |tolls| tolls.books.acked == 3).await;
        assert_eq!((&*tolls.storage, tolls.books.depth, tolls.payload_bytes), ("replicated", 1, 4));
        assert!(String::from_utf8(mq(site, "status", "").await.stdout).unwrap().contains("2 brokers"));
        let metrics = site.http().send("GET /metrics", "").await.text();
        assert!(metrics.contains(r#"cluster_available{manager="m",queue="tolls"} 1"#), "{metrics}");
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn consumers_at_two_brokers_compete_even_for_the_messages_of_one_bundle() {
    let (_cluster, sites) = pair(TOLLS).await;
    let clients = [sites[0].client().await, sites[1].client().await];
    clients[0].publisher("tolls").unwrap().publish_atomic((0..50).map(small)).await.unwrap();
    let mut slow = clients[0].consumer("tolls").prefetch(1).await.unwrap();
    let held = next(&mut slow).await;
    assert_numbers(&drain(&clients[1], "tolls", 49).await, 1..50);
    held.release();
    assert_eq!(next(&mut slow).await.attempt(), 1);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_key_keeps_its_order_across_partitions_and_brokers() {
    let (_cluster, sites) = pair(&format!("{TOLLS}partitions = 4\npartition_key = 'plate'")).await;
    let message = |number| passage(number).with_attribute("plate", format!("car {}", number % 16));
    fill(&sites[0].client().await, "tolls", 0..3000, message).await;
    fill(&sites[1].client().await, "tolls", 3000..6000, message).await;
    let numbers = drain(&sites[0].client().await, "tolls", 6000).await;
    let mut by_plate = BTreeMap::<_, Vec<_>>::new();
    numbers.iter().for_each(|number| by_plate.entry(number % 16).or_default().push(*number));
    by_plate.iter().for_each(|(&plate, numbers)| assert_numbers(numbers, (plate..6000).step_by(16)));
    assert!(!numbers.is_sorted(), "all went through one partition");

    let split =
        sites[0].client().await.publisher("tolls").unwrap().publish_atomic((0..16).map(message)).await;
    assert!(split.unwrap_err().to_string().contains("one queue and partition"));
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_broker_with_other_partitions_is_kept_out() {
    let cluster = Cluster::start_with(1, "").await;
    let _first = broker(&cluster, &format!("{TOLLS}partitions = 2")).await;
    let second = Site::start(&format!("{}{TOLLS}partitions = 3", cluster.table())).await;
    second
        .status_when(|status| alarm(status, "cluster").is_some_and(|why| why.contains("partitions = 2")))
        .await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn attempts_count_across_brokers_and_dead_letters_can_be_replayed() {
    let (_cluster, sites) =
        pair(&format!("{TOLLS}max_attempts = 3\nbackoff.first = '10ms'\nin_flight = 1")).await;
    fill(&sites[0].client().await, "tolls", 0..2, small).await;
    for attempt in 1..=3 {
        let mut consumer =
            sites[attempt as usize % 2].client().await.consumer("tolls").limit(1).await.unwrap();
        let delivery = next(&mut consumer).await;
        assert_eq!((number_of(delivery.payload()), delivery.attempt()), (0, attempt));
        delivery.retry();
        soon(consumer.close()).await.unwrap();
    }
    sites[0].queue_when("tolls", |tolls| tolls.books.dead_lettered == 1).await;
    let client = sites[1].client().await;
    let letters = client.browse(&BrowseQuery::new("dead-letter")).await.unwrap();
    assert_eq!(letters.messages[0].message["attributes"]["dead-letter.attempts"], 3);
    assert!(mq(&sites[1], "replay", "").await.status.success());
    assert_numbers(&drain(&sites[0].client().await, "tolls", 2).await, [1, 0]);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn leases_run_out_and_messages_expire() {
    let (_cluster, sites) = pair(&format!("{TOLLS}lease = '50ms'\nexpiry = '1500ms'")).await;
    let client = sites[0].client().await;
    fill(&client, "tolls", 0..1, |number| small(number).with_expiry(Duration::from_micros(1))).await;
    fill(&client, "tolls", 1..2, small).await;
    let mut consumer = client.consumer("tolls").await.unwrap();
    let (first, second) = (next(&mut consumer).await, next(&mut consumer).await);
    assert_eq!([&first, &second].map(|own| (number_of(own.payload()), own.attempt())), [(1, 1), (1, 2)]);
    drop((first, second));
    soon(consumer.close()).await.unwrap();
    fill(&client, "tolls", 2..3000, small).await;
    assert_eq!(sites[1].queue_when("tolls", |tolls| tolls.books.expired == 3000).await.books.depth, 0);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn an_order_at_one_broker_holds_at_all() {
    let (_cluster, sites) = pair(&format!("{TOLLS}partitions = 2")).await;
    let [near, far] = [sites[0].client().await, sites[1].client().await];
    let queue = || "tolls".to_owned();
    near.order(&Order::pause(queue())).await.unwrap();
    let mut consumer = far.consumer("tolls").limit(5).await.unwrap();
    fill(&near, "tolls", 0..30, small).await;
    sites[1].queue_when("tolls", |tolls| tolls.paused && tolls.books.depth == 30).await;
    let mut query = BrowseQuery::new("tolls");
    let page = far.browse(&query).await.unwrap();
    query.after = page.next;
    assert_eq!((page.messages.len(), far.browse(&query).await.unwrap().messages.len()), (20, 10));
    assert!(consumer.try_recv().unwrap().is_none());

    near.order(&Order::resume(queue())).await.unwrap();
    assert_numbers(&take(&mut consumer, 5).await, 0..5);
    soon(consumer.close()).await.unwrap();
    assert_eq!(near.order(&Order::purge(queue())).await.unwrap().messages, 25);
    fill(&far, "tolls", 30..31, small).await;
    assert_numbers(&drain(&near, "tolls", 1).await, [30]);
    assert!(!mq(&sites[0], "queue create other storage=replicated", "").await.status.success());
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_local_queue_that_is_made_replicated_takes_its_messages_along() {
    let (cluster, mut site) =
        (Cluster::start_with(1, "").await, Site::start("managers.m.queues.tolls = {}").await);
    fill(&site.client().await, "tolls", 0..2000, passage).await;
    site.configure(&format!("{}{TOLLS}", cluster.table()));
    assert!(site.reload().await.unwrap_err().contains("only a restart"));
    site.bounce(false).await;
    assert_numbers(&drain(&broker(&cluster, TOLLS).await.client().await, "tolls", 2000).await, 0..2000);
    site.queue_when("tolls", |tolls| tolls.replication.as_ref().unwrap().ramp_messages == 0).await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn it_signs_in_under_tls_and_says_when_it_cannot() {
    let mut site = Site::new("");
    let [certificate, key] = Authority::new(&site, "ca").issue("server");
    let settings = format!(
        "tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {:?}, verify: true }}
        authorization {{ users: [{{ user: weir, password: sesame, permissions: {{
            publish: ['weir.>', '$JS.API.STREAM.>'], subscribe: ['weir.news.>', '_INBOX.>'] }} }}] }}",
        site.path("ca.pem")
    );
    let cluster = Cluster::start_with(1, &settings).await;
    let access = "ca = 'ca.pem'\ncertificate = 'server.pem'\nkey = 'server.key'\nuser = 'weir'\npassword_file = 'secret'";
    site.configure(&format!("{}{access}\n{TOLLS}", cluster.table()));
    std::fs::write(site.path("secret"), "wrong").unwrap();
    site.restart().await;
    site.status_when(|status| alarm(status, "cluster").is_some_and(|why| why.contains("authorization")))
        .await;
    std::fs::write(site.path("secret"), "sesame").unwrap();
    site.reload().await.unwrap();
    served(&site).await;
    let publisher = site.client().await.publisher("tolls").unwrap();
    assert_eq!(publisher.publish(Message::new("lane 3")).await.unwrap(), Receipt::Replicated);
    assert!(!site.log().contains("sesame"));
}
