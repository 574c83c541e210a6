//! `mq status`.

use mq_protocol::frame::Answer;
use serde_json::json;

use crate::mock::{Broker, Listener, receive};
use crate::run::{finish, mq, start};

#[tokio::test]
async fn the_json_has_every_queue_with_its_books() {
    let broker = Broker::start();
    broker.fill("q", ["a", "b"]);
    let status = mq(&broker.address(), "status --json", "").await.with(0, &[]).json();
    let queue = &status["queues"][0];
    assert_eq!(
        (&queue["manager"], &queue["name"], &queue["depth"]),
        (&json!("main"), &json!("q"), &json!(2))
    );
    let fields =
        "accepted acked expired shed dead_lettered moved purged lost refused ram_messages limit_messages";
    fields.split(' ').for_each(|field| assert!(queue.get(field).is_some(), "{field}"));
}

#[tokio::test]
async fn the_table_shows_alarms_and_only_the_counts_in_use() {
    let status = json!({
        "version": "0.1.0", "uptime_seconds": 90, "connections": 3,
        "managers": [{
            "name": "centre", "memory_bytes": 1 << 20, "memory_budget_bytes": 256 << 20, "disk_bytes": 32 << 20,
            "alarms": [{"kind": "disk-full", "text": "make\u{1b}room"}],
        }],
        "queues": [
            {"manager": "centre", "name": "tolls", "storage": "hybrid", "accepted": 5000, "acked": 3790,
             "depth": 1200, "expired": 10, "limit_messages": 306_107},
            {"manager": "centre", "name": "odd", "storage": "memory", "accepted": 1},
        ],
    });
    let listener = Listener::new();
    let child = start(&listener.address(), "status");
    let mut peer = listener.accept().await;
    let handle = receive!(peer, Query).handle;
    peer.send(Answer::new(handle, false, status.to_string().into())).await;
    let expected = "\
WeirMQ 0.1.0, up 1m30s, connections: 3

manager centre: memory 1 MiB of 256 MiB, disk 32 MiB of unlimited
ALARM disk-full: make room
ALARM the books of odd do not balance
queue  storage  depth    limit  in flight  consumers  accepted  acked  expired
tolls  hybrid   1,200  306,107          0          0     5,000  3,790       10
odd    memory       0        -          0          0         1      0        0
";
    assert_eq!(finish(child).await.with(0, &[]).out, expected);
}
