//! `mq trace`, and what `mq status` and `mq-size` make of a queue's traffic.

use std::process::Stdio;

use mq_client::ErrorCode;
use mq_client::status::ArrivalsQuery;
use mq_tests::{Site, drain, fill, program, soon};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::programs::{json_of, mq};
use crate::{passage, small};

#[tokio::test]
async fn a_trace_takes_no_message_and_is_read_by_the_planner() {
    let site = Site::start("managers.m.queues.tolls = {}").await;
    let mut trace = Command::new(program("mq"));
    trace.args(["trace", "tolls", "--count", "200", "--server", &site.address().to_string()]);
    let mut trace = trace.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    soon(BufReader::new(trace.stderr.as_mut().unwrap()).read_line(&mut String::new())).await.unwrap();
    let client = site.client().await;
    let publisher = client.publisher("tolls").unwrap();
    for number in 0..210 {
        publisher.publish(passage(number)).await.unwrap();
    }
    let output = soon(trace.wait_with_output()).await.unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && text.lines().skip(1).all(|line| line.ends_with(",512")), "{text}");
    assert_eq!(drain(&client, "tolls", 210).await.len(), 210);

    let file = site.data_dir().join("tolls.csv");
    std::fs::write(&file, text).unwrap();
    let mut size = Command::new(program("mq-size"));
    size.args(["buffer", "--json", "--service-time", "1us", "--trace"]).arg(file);
    assert_eq!(json_of(&soon(size.output()).await.unwrap())["trace"]["rows"], 200);
}

#[tokio::test]
async fn a_recording_says_when_it_has_missed_arrivals() {
    let mut site = Site::start("managers.m.queues.q.storage = 'memory'").await;
    let client = site.client().await;
    let start = client.arrivals(&ArrivalsQuery::new("q", None)).await.unwrap().next;
    fill(&client, "q", 0..10, small).await;
    let few = client.arrivals(&ArrivalsQuery::new("q", Some(start))).await.unwrap();
    assert!(few.arrivals.len() == 10 && few.arrivals.is_sorted() && !few.has_gap);
    fill(&client, "q", 0..70_000, small).await;
    let many = client.arrivals(&ArrivalsQuery::new("q", Some(few.next))).await.unwrap();
    assert!(many.has_gap && many.arrivals.len() <= 65_536);

    site.bounce(false).await;
    let client = site.client().await;
    assert!(client.arrivals(&ArrivalsQuery::new("q", Some(many.next))).await.unwrap().has_gap);
    for queue in ["absent", "$topics", "~mine"] {
        let error = client.arrivals(&ArrivalsQuery::new(queue, None)).await.unwrap_err();
        assert_eq!(error.code(), Some(ErrorCode::NoSuchQueue), "{error}");
    }
}

#[tokio::test]
async fn a_queue_that_is_created_on_first_use_finds_a_plan_and_keeps_it() {
    let mut site = Site::start("").await;
    let publisher = site.client().await.publisher("tolls").unwrap();
    let traffic = async {
        loop {
            publisher.publish(passage(0)).await.unwrap();
        }
    };
    tokio::select! {
        () = traffic => {}
        _ = site.queue_when("tolls", |queue| queue.plan.is_some()) => {}
    }
    let text = String::from_utf8(mq(&site, "status", "").await.stdout).unwrap();
    assert!(text.contains("tolls plan: automatic, for ") && text.contains("(planned 15m)"), "{text}");
    site.bounce(false).await;
    assert_eq!(site.queue("tolls").await.plan.unwrap().message_bytes, 512);
}
