//! Metrics, health checks and the shipped alert rules.

use std::process::Stdio;

use mq_tests::{Site, drain, fill, soon};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::HTTP;
use crate::{passage, register, small};

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging");
const RULES: &str = include_str!("../../../../packaging/alerts.yml");

/// The metrics of a broker that has one of everything.
pub(crate) async fn metrics() -> String {
    let site = Site::start(&format!(
        "{HTTP}[managers.m]
         disk = '1GiB'
         auto_create = true
         pools.server.queues = ['tolls']
         channels.onward = {{ from = 'out', to = 'in' }}
         queues.tolls.sizing = {{ rate = 333, service_time = '1ms', message_size = '512B', outage = '15m' }}
         queues.ring = {{ max_messages = 2, when_full = 'drop-oldest' }}"
    ))
    .await;
    let client = site.client().await;
    register(client.session("bus-17").subscribe("orders")).await;
    let _replies = client.consumer("~bus-17").await.unwrap();
    fill(&client, "tolls", 0..50, passage).await;
    drain(&client, "tolls", 20).await;
    fill(&client, "ring", 0..5, small).await;
    site.queue_when("tolls", |queue| queue.outage_survival_seconds.is_some()).await;
    site.http().send("GET /metrics", "").await.text()
}

#[tokio::test]
async fn the_metrics_have_the_books_under_one_prefix_and_name_no_device() {
    let text = metrics().await;
    for line in [
        r#"weirmq_queue_accepted_total{manager="m",queue="tolls"} 50"#,
        r#"weirmq_queue_depth_messages{manager="m",queue="tolls"} 30"#,
        r#"weirmq_queue_shed_by_reason_total{manager="m",queue="ring",reason="full"} 3"#,
        r#"weirmq_disk_budget_bytes{manager="m"} 1073741824"#,
        r#"weirmq_alarms{manager="m",kind="damage"} 0"#,
    ] {
        assert!(text.lines().any(|own| own.trim_end_matches(".0") == line), "{line}\n{text}");
    }
    assert!(
        text.lines().all(|line| line.starts_with('#') || line.starts_with("weirmq_"))
            && !text.contains("bus-17"),
        "{text}"
    );
    let names = RULES
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("weirmq_"));
    for name in names {
        assert!(text.contains(&format!("# TYPE {name} ")), "a rule uses {name}, which there is not");
    }
}

#[tokio::test]
#[ignore = "it needs promtool"]
async fn promtool_accepts_the_metrics_and_the_rules_fire_when_they_should() {
    let text = metrics().await;
    for (arguments, input) in
        [("check metrics", &*text), ("check rules alerts.yml", ""), ("test rules alerts.test.yml", "")]
    {
        let mut command = Command::new("promtool");
        command
            .args(arguments.split(' '))
            .current_dir(PACKAGING)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = soon(child.wait_with_output()).await.unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
    }
}
