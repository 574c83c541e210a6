//! The console in a browser, against a broker under load. With `MQ_SCREENSHOTS=DIR` it leaves pictures there.

use std::time::Duration;

use mq_client::{Client, Message};
use mq_tests::{Browser, Site, fill, password_of};
use tokio::task::JoinSet;

use super::HTTP;
use crate::{register, small};

const LOADED: &str = "
[managers.centre]
disk = '10GiB'
sessions.idle_after = '3s'
channels.province = { from = 'summaries', to = 'archive' }
[managers.centre.queues]
tolls.sizing = { rate = 333, service_time = '1ms', message_size = '512B', outage = '15m' }
plates = { in_flight = 16, sizing = { rate = 40, service_time = '10ms', message_size = '2KiB', outage = '10m' } }
summaries.max_messages = 50000
archive = {}
[managers.centre.queues.speeds]
storage = 'memory'
max_messages = 10000
max_delay = '500ms'
shed = { policy = 'semantic', attribute = 'speed', utility = [
    { to = 60, value = 0.1 }, { from = 60, to = 100, value = 0.3 }, { from = 100, to = 130, value = 0.6 }, { from = 130, value = 1 },
] }";
const MARKUP: &str = "<img src=x onerror=\"document.title='broken'\">";

/// Publishes at random times.
async fn arrive(client: Client, queue: &str, rate: f64, bytes: usize) {
    let (publisher, mut random, mut due) =
        (client.publisher(queue).unwrap(), fastrand::Rng::with_seed(7), tokio::time::Instant::now());
    loop {
        due += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / rate);
        tokio::time::sleep_until(due).await;
        let (lane, speed) = (random.u8(1..9), random.i64(20..160));
        let payload = format!("{:bytes$}", format!(r#"{{"lane": {lane}, "speed": {speed}}}"#));
        drop(publisher.send(Message::new(payload).with_attribute("speed", speed)).await);
    }
}

async fn serve(client: Client, queue: &str, milliseconds: u64) {
    let mut consumer = client.consumer(queue).prefetch(16).await.unwrap();
    while let Ok(Some(delivery)) = consumer.recv().await {
        if milliseconds > 0 {
            tokio::time::sleep(Duration::from_millis(milliseconds)).await;
        }
        delivery.ack();
    }
}

async fn open(site: &Site) -> Browser {
    let browser = Browser::start().await;
    browser.open(&format!("http://{}/", site.listener("http"))).await;
    browser
}

/// Whether the chart under a heading has drawn a line in the accent's blue, which no axis has.
fn is_drawn(heading: &str) -> String {
    format!(
        "[...document.querySelectorAll('section')].filter(card => card.querySelector('h2')?.innerText === '{heading}')
            .flatMap(card => [...card.querySelectorAll('canvas')])
            .some(own => own.getContext('2d').getImageData(0, 0, own.width, own.height).data
                .some((_, at, all) => at % 4 === 0 && all[at + 2] - all[at] > 100))"
    )
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it needs Chromium"]
async fn the_console_shows_a_loaded_broker() {
    let mut site = Site::start(&format!("{HTTP}{LOADED}")).await;
    let (browser, client, mut load) = (open(&site).await, site.client().await, JoinSet::new());
    browser.until_shown(".verdict.good", "Is anything being lost?\n\nNo").await;
    browser.until_shown(".verdict", "Which queue is outgrowing its plan?\n\nNone").await;
    for (queue, rate, bytes, service) in [
        ("tolls", 300.0, 512, 0),
        ("plates", 120.0, 2048, 10),
        ("speeds", 400.0, 30, 5),
        ("summaries", 5.0, 99, 0),
    ] {
        load.spawn(arrive(client.clone(), queue, rate, bytes));
        load.spawn(serve(client.clone(), if queue == "summaries" { "archive" } else { queue }, service));
    }
    for number in 0..60 {
        register(client.session(&format!("bus-{number}")).subscribe(&*format!("fleet/{number}/#"))).await;
    }

    browser.until_shown(".verdict.warn", "Is anything being lost?\n\nOnly by policy").await;
    browser.until_shown(".verdict", "Which queue is outgrowing its plan?\n\nplates").await;
    browser.until_shown(".verdict", "plates: full in").await;
    browser.until(&is_drawn("plates")).await;
    if std::env::var_os("MQ_SCREENSHOTS").is_some() {
        tokio::time::sleep(Duration::from_secs(45)).await;
    }
    let brightness = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))";
    for (name, width, scheme, is_bright) in
        [("light", 1440, "light", true), ("narrow", 360, "light", true), ("dark", 1440, "dark", false)]
    {
        browser.set_screen(width, 900, scheme).await;
        browser
            .until(&format!(
                "{brightness} > 128 === {is_bright} && document.documentElement.scrollWidth <= innerWidth"
            ))
            .await;
        browser.until("[...document.querySelectorAll('.uplot')].every(plot => plot.clientWidth === plot.parentNode.clientWidth)").await;
        browser.screenshot(&format!("overview-{name}")).await;
    }
    browser.choose("Light or dark").await;
    browser.until(&format!("{brightness} > 128")).await;

    browser.choose("tolls").await;
    for chart in ["Depth against the planned size", "Messages a second", "Predicted against observed tail"] {
        browser.until(&is_drawn(chart)).await;
    }
    browser.screenshot("tolls").await;
    browser.choose("Overview").await;
    browser.choose("speeds").await;
    browser.until_shown("section", "keeping speed").await;
    browser.until("[...document.querySelectorAll('progress.warn')].some(bar => bar.value === 1)").await;
    browser.screenshot("speeds").await;

    browser.choose("Sessions").await;
    browser.until_shown(".figures", "Inactive, on disk\n60").await;
    browser.until(&is_drawn("Ready and inactive")).await;
    browser.screenshot("sessions").await;
    browser.choose("Next page").await;
    browser.until_shown("td", "fleet/9/#").await;
    browser.choose("Channels").await;
    browser.until_shown("td", "summaries@centre → archive@centre").await;
    browser.screenshot("channels").await;

    browser.choose("What if").await;
    browser.until_shown("#toml", "rate = 333").await;
    browser.screenshot("what-if").await;
    browser.tab_to("rate").await;
    browser.press("5000").await;
    browser.until_shown(".failure", "sizing.").await;
    browser.tab_to("servers").await;
    browser.press("8").await;
    browser.until_shown("#toml", "servers = 8").await;
    assert_eq!(Site::new(&browser.text("#toml").await).offline(&["check"]).await.0, 0);

    let complaints = browser.complaints().await;
    assert!(complaints.iter().all(|complaint| complaint.contains("api/v1/estimate")), "{complaints:#?}");
    assert_eq!(
        browser
            .value("performance.getEntriesByType('resource').every(({ name }) => name.startsWith(origin))")
            .await,
        true
    );
    load.shutdown().await;
    site.kill().await;
    browser.until_shown("#trouble", "These figures are not live").await;
}

#[tokio::test]
#[ignore = "it needs Chromium"]
async fn an_operator_signs_in_and_handles_hostile_messages_by_keyboard() {
    let users = "password_file = 'passwords'\nusers.admin.role = 'admin'\nusers.watcher.role = 'read-only'";
    let mut site = Site::new(&format!(
        "{HTTP}{users}\nmanagers.m.queues.'-1' = {{ max_messages = 3, when_full = 'refuse' }}"
    ));
    site.add_users(&["admin", "watcher"]).await;
    site.restart().await;
    let (browser, client) = (open(&site).await, site.client().await);
    let sign_in = async |user: &str, password: &str| {
        browser.until("document.activeElement.name === 'user' && !document.activeElement.value").await;
        browser.press(&format!("{user}\t{password}\n")).await;
    };
    let texts = [MARKUP, "=1+1", "a;@SUM(A1)\n -2"];
    fill(&client, "-1", 0..3, |number| Message::new(texts[number as usize]).with_attribute(MARKUP, MARKUP))
        .await;

    sign_in("watcher", "wrong").await;
    browser.until_shown(".failure", "the password is wrong").await;
    browser.screenshot("sign-in").await;
    sign_in("watcher", &password_of("watcher")).await;
    browser.until_shown(".verdict", "lost?\n\nNo").await;
    client.publisher("-1").unwrap().publish(small(0)).await.unwrap_err();
    browser.until_shown(".verdict.bad", "refused").await;
    browser.choose("Export CSV").await;
    assert!(browser.download("queues.csv").await.contains("\"m\",\"'-1\",\"hybrid\",3,"));
    browser.choose("-1").await;
    browser.until_shown(".failure", "user watcher may not browse").await;
    assert!(!browser.text("main").await.contains("Purge"));

    browser.choose("Sign out").await;
    sign_in("admin", &password_of("admin")).await;
    browser.until_shown("td", &format!("{MARKUP} = {MARKUP}")).await;
    assert_eq!(
        browser.value("[document.title, document.querySelectorAll('main img').length]").await,
        serde_json::json!(["WeirMQ", 0])
    );
    browser.screenshot("messages").await;
    browser.choose("Export CSV").await;
    let csv = browser.download("messages.csv").await;
    assert!(csv.contains(",\"'=1+1\"\r\n") && csv.contains(",\"a;'@SUM(A1)\n' -2\"\r\n"), "{csv}");

    browser.choose("Pause").await;
    site.queue_when("-1", |queue| queue.paused).await;
    browser.choose("Purge").await;
    browser.choose("Cancel").await;
    browser.choose("Resume").await;
    assert_eq!(site.queue_when("-1", |queue| !queue.paused).await.books.depth, 3);
    browser.choose("Purge").await;
    browser.until_shown("dialog", "which holds 3 messages").await;
    browser.choose("Purge").await;
    browser.until_shown("p", "Purged 3 messages.").await;
    browser.until_shown("p", "No message waits here.").await;
}
