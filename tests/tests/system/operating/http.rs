//! The API, as curl would use it.

use mq_tests::{Site, fill};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::HTTP;
use crate::{next, small};

fn payloads(answer: &Value) -> Vec<&str> {
    answer["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["payload"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn messages_go_in_and_come_out_under_leases() {
    let site = Site::start(HTTP).await;
    let http = site.http();
    let settle = async |fetched: &Value, verdict: &str| {
        http.send(&format!("POST /api/v1/leases/{}/{verdict}", fetched["lease_id"].as_str().unwrap()), "")
            .await
            .status
    };
    assert_eq!(http.api("POST /queues/a%2Fb/messages", "one").await, json!({ "receipts": ["stored"] }));
    let lines = "{\"payload\": \"two\"}\r\n\n{\"payload\": \"alarm\", \"priority\": 9, \"attributes\": {\"lane\": 3}}";
    assert_eq!(
        http.api("POST /queues/a%2Fb/messages?jsonl=true", lines).await["receipts"],
        json!(["stored", "stored"])
    );

    let first = http.api("POST /queues/a%2Fb/fetch?count=2&wait=1m", "").await;
    assert_eq!(
        (payloads(&first), &first["messages"][0]["attributes"]),
        (vec!["alarm", "one"], &json!({ "lane": 3 }))
    );
    assert_eq!((settle(&first, "ack").await, settle(&first, "ack").await), (204, 409));

    // It has credit left, which must not take later messages.
    let lapsing = http.api("POST /queues/a%2Fb/fetch?count=9&wait=1m&lease=10ms", "").await;
    site.queue_when("a/b", |queue| queue.consumers == 0).await;
    assert_eq!(settle(&lapsing, "ack").await, 409);
    let again = http.api("POST /queues/a%2Fb/fetch?count=9&wait=1m", "").await;
    assert_eq!((payloads(&again), &again["messages"][0]["attempt"]), (vec!["two"], &json!(2)));
    http.api("POST /queues/a%2Fb/messages?transient=true", "three").await;
    let last = http.api("POST /queues/a%2Fb/fetch?ack=true&wait=1m", "").await;
    assert_eq!(
        (payloads(&last), &last["lease_id"], &last["messages"][0]["attempt"]),
        (vec!["three"], &Value::Null, &json!(1))
    );
    assert_eq!(settle(&again, "reject").await, 204);

    assert_eq!(
        http.api("POST /queues/a%2Fb/fetch?wait=1ms", "").await,
        json!({ "messages": [], "lease_id": null })
    );
    let books = site.queue_when("a/b", |queue| queue.books.depth == 0).await.books;
    assert_eq!((books.acked, books.dead_lettered), (3, 1));
}

#[tokio::test]
async fn a_topic_s_message_reaches_a_subscriber() {
    let site = Site::start(HTTP).await;
    let mut subscriber = site.client().await.subscribe("toll/+").await.unwrap();
    site.http().api("POST /topics?topic=toll/7", vec![0xFF; 300_000]).await;
    assert_eq!(next(subscriber.as_mut()).await.payload()[..], [0xFF; 300_000]);
    assert_eq!(site.http().api("POST /topics?topic=other", "").await["receipts"], json!(["shed"]));
}

#[tokio::test]
async fn a_queue_s_whole_life() {
    let mut site = Site::start(&format!("{HTTP}managers.m.queues.spare = {{}}")).await;
    assert_eq!(
        site.http().send("PUT /api/v1/queues/q", r#"{"max_messages": 10, "expiry": "1h"}"#).await.status,
        201
    );
    site.http().api("PATCH /queues/q@m", r#"{"max_messages": 20, "expiry": null}"#).await;
    fill(&site.client().await, "q", 0..15, small).await;
    site.bounce(false).await;
    let http = site.http();
    http.api("POST /queues/q/pause", "").await;
    let queue = http.api("GET /queues/q", "").await;
    assert_eq!(
        json!([queue["settings"], queue["paused"], queue["depth"]]),
        json!([{ "max_messages": 20 }, true, 15])
    );
    assert_eq!(http.api("GET /queues/q/messages?limit=3", "").await["messages"].as_array().unwrap().len(), 3);
    assert_eq!(http.api("POST /queues/q/move?to=spare&count=4", "").await["messages"], 4);
    assert_eq!(http.api("POST /queues/spare/purge", "").await["messages"], 4);
    assert_eq!(http.api("DELETE /queues/q", "").await["messages"], 11);
    assert_eq!(http.send("GET /api/v1/queues/q", "").await.status, 404);
}

#[tokio::test]
async fn every_failure_has_a_status_a_code_and_a_cause() {
    let site =
        Site::start(&format!("{HTTP}managers.m.queues.q = {{ max_messages = 1, when_full = 'refuse' }}"))
            .await;
    site.http().api("POST /queues/q/messages", "").await;
    let (large, huge) = ("x".repeat(1_500_000), "x".repeat(2_500_000));
    let repeated =
        format!(r#"{{"payload": "", "attributes": {{"{}": {:?}}}}}"#, &large[..1_000_000], [0; 200_000]);
    let (long_topic, lines) =
        (format!("POST /topics?jsonl=true&topic={}", &large[..50_000]), "{\"payload\": \"\"}\n".repeat(1000));
    for (request, body, status, code, cause) in [
        ("POST /queues/q/messages", "x", 429, "queue-full", "q@m"),
        ("POST /queues/q/messages", &large, 413, "too-large", "q@m"),
        ("POST /queues/q/messages", &huge, 413, "too-large", "the body is over"),
        ("POST /queues/q/messages?jsonl=true", "{\"payload\": \"\"}\n{", 400, "bad-request", "line 2"),
        ("POST /queues/q/messages?jsonl=true", &repeated, 400, "bad-request", "attributes are over 64 KiB"),
        (&long_topic, &lines, 413, "too-large", "bytes together"),
        ("POST /queues/q/messages?priority=10", "", 400, "bad-request", "priority"),
        ("POST /queues/q/messages?prio=1", "", 400, "bad-request", "unknown field `prio`"),
        ("POST /queues/q/purge?count=5", "", 400, "bad-request", "unknown field `count`"),
        ("POST /queues/none/messages", "", 404, "no-such-queue", "none"),
        ("POST /queues/q@none/purge", "", 404, "no-such-manager", "use one of: m"),
        ("POST /queues/a%20b/purge", "", 400, "bad-name", "cannot hold"),
        ("POST /queues/%FF/purge", "", 400, "bad-request", "UTF-8"),
        ("POST /queues/q/fetch?count=0", "", 400, "bad-request", "count"),
        ("POST /queues/q/fetch?wait=2h", "", 400, "bad-request", "wait: give at most"),
        ("POST /topics", "", 400, "bad-topic", "topic"),
        ("POST /leases/0/forget", "", 400, "bad-request", "no verdict"),
        ("PUT /queues/q", "", 409, "conflict", "configuration file"),
        ("PUT /queues/new", "[1]", 400, "bad-request", "no JSON object"),
        ("PUT /queues/new", r#"{"topics": [null]}"#, 400, "bad-request", "no table"),
        ("GET /estimate?rate=2000&service_time=1ms&message_size=1B", "", 400, "bad-request", "sizing."),
        ("GET /estimate?rate=NaN&service_time=1ms&message_size=1B", "", 400, "bad-request", "rate"),
        ("DELETE /sessions/none", "", 404, "no-such-session", "none"),
        ("GET /queues/q/purge", "", 405, "bad-request", "takes no GET"),
        ("GET /nothing", "", 404, "bad-request", "openapi.json"),
    ] {
        let reply = site.http().send(&request.replacen(" /", " /api/v1/", 1), body).await;
        let is_explained =
            reply.json()["code"] == code && reply.json()["error"].as_str().unwrap().contains(cause);
        assert!(reply.status == status && is_explained, "{request}: {} {}", reply.status, reply.text());
    }
}

#[tokio::test]
async fn the_openapi_document_defines_all_that_it_refers_to_and_all_that_the_status_has() {
    let site = Site::start(HTTP).await;
    let reply = site.http().send("GET /openapi.json", "").await;
    let (document, text) = (reply.json(), reply.text());
    for reference in text.split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
    let status = site.http().api("GET /status", "").await;
    for field in [&status, &status["managers"][0], &status["queues"][0]]
        .into_iter()
        .flat_map(|part| part.as_object().unwrap().keys())
    {
        assert!(text.contains(&format!("\"{field}\":{{")), "{field}");
    }
}

#[tokio::test]
async fn a_verdict_that_comes_after_the_queue_s_own_lease_is_refused() {
    let site = Site::start(&format!("{HTTP}managers.m.queues.q.lease = '50ms'")).await;
    site.http().api("POST /queues/q/messages", "").await;
    let fetched = site.http().api("POST /queues/q/fetch?wait=1m&lease=1h", "").await;
    site.queue_when("q", |queue| queue.in_flight == 0).await;
    let settle = format!("POST /api/v1/leases/{}/ack", fetched["lease_id"].as_str().unwrap());
    assert_eq!(site.http().send(&settle, "").await.status, 409);
}

#[tokio::test]
async fn neither_waiting_requests_nor_idle_connections_keep_a_health_check_out() {
    let (site, mut waiting, mut idle) = (Site::start(HTTP).await, JoinSet::new(), Vec::new());
    for http in std::iter::repeat_n(site.http(), 192) {
        waiting.spawn(async move { http.api("POST /queues/q/fetch?wait=1m&ack=true", "").await });
    }
    site.queue_when("q", |queue| queue.consumers == 192).await;
    assert_eq!(site.http().send("POST /api/v1/queues/q/fetch", "").await.status, 429);
    for _ in 0..100 {
        idle.push(TcpStream::connect(site.listener("http")).await.unwrap());
    }
    assert_eq!(site.http().send("GET /healthz", "").await.status, 200);
    fill(&site.client().await, "q", 0..192, small).await;
    assert!(waiting.join_all().await.iter().all(|answer| answer["messages"].as_array().unwrap().len() == 1));
}
