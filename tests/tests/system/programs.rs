//! The three programs, used as the README uses them.

use std::process::{Output, Stdio};

use mq_tests::{Site, fill, program, soon};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::small;

pub(crate) async fn mq(site: &Site, arguments: &str, input: &str) -> Output {
    let mut command = Command::new(program("mq"));
    command.args(arguments.split(' ')).env("MQ_SERVER", site.address().to_string()).kill_on_drop(true);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    soon(child.wait_with_output()).await.unwrap()
}

#[track_caller]
pub(crate) fn json_of(output: &Output) -> Value {
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[tokio::test]
async fn lines_go_in_with_put_and_come_out_with_get() {
    let site = Site::start("").await;
    assert!(mq(&site, "put tolls", "one\ntwo\n").await.status.success());
    let urgent = r#"{"payload": "alarm", "attributes": {"lane": 3}, "priority": 9}"#;
    assert!(mq(&site, "put tolls --jsonl", urgent).await.status.success());
    assert_eq!(mq(&site, "get tolls --count 2", "").await.stdout, b"alarm\none\n");
    let status = json_of(&mq(&site, "status --json", "").await);
    let tolls = status["queues"].as_array().unwrap().iter().find(|queue| queue["name"] == "tolls").unwrap();
    assert_eq!(
        json!([tolls["manager"], tolls["accepted"], tolls["acked"], tolls["depth"]]),
        json!(["main", 3, 2, 1])
    );
}

#[tokio::test]
async fn put_fails_at_a_full_queue_and_names_the_line() {
    let site = Site::start("managers.m.queues.q = { max_messages = 2, when_full = 'refuse' }").await;
    let output = mq(&site, "put q", "a\nb\nc\n").await;
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("line 3: queue-full"), "{output:?}");
}

#[tokio::test]
async fn bench_moves_every_message() {
    let site = Site::start("").await;
    assert_eq!(json_of(&mq(&site, "bench --count 5000 --json", "").await)["receipt"], "stored");
    assert_eq!(site.queue("bench").await.books.acked, 5000);
}

#[tokio::test]
async fn mq_size_and_check_print_the_plan_that_the_broker_enforces() {
    let sizing = "{ rate = 333.3, service_time = '1ms', cv = 2, message_size = '512B', percentile = 'p99.9', burst = 2, outage = '15m' }";
    let site = Site::start(&format!("managers.centre.queues.tolls.sizing = {sizing}")).await;
    let flags = "buffer --json --rate 333.3 --service-time 1ms --cv 2 --message-size 512B --percentile 99.9 --burst 2 --outage 15m";
    let sized = json_of(&Command::new(program("mq-size")).args(flags.split(' ')).output().await.unwrap());
    let checked = &json_of(&site.command().arg("check").output().await.unwrap())["queues"][0];
    let running = json!(site.queue("tolls").await);
    for term in ["percentile_messages", "outage_messages", "memory_bytes", "disk_bytes"] {
        assert!(sized[term].is_u64());
        assert_eq!((&checked["plan"][term], &running["plan"][term]), (&sized[term], &sized[term]), "{term}");
    }
    assert_eq!(checked["limit_messages"], running["limit_messages"]);
}

#[tokio::test]
async fn a_second_broker_is_kept_out_of_the_data_directory() {
    let mut site = Site::start("").await;
    fill(&site.client().await, "q", 0..5, |number| small(number).with_transient(true)).await;
    let second = soon(site.command().output()).await.unwrap();
    assert_eq!(second.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&second.stderr).contains("another broker is using"));
    assert_eq!(site.signal(Signal::INT).await, Some(0));
    site.restart().await;
    assert_eq!(site.queue("q").await.books.depth, 5);
}

#[tokio::test]
async fn a_bad_configuration_exits_2_and_names_its_place() {
    let site = Site::start("").await;
    site.configure("[managers.centre.queues.tolls]\nstorage = 'hybrid'\nmax_mesages = 5");
    let output = site.command().output().await.unwrap();
    assert_eq!(output.status.code(), Some(2));
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        error.contains("broker.toml: line 3: managers.centre.queues.tolls.max_mesages: unknown key"),
        "{error}"
    );
}
