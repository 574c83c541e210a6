//! `mq sessions`, and the sessions' part of `mq status`.

use mq_protocol::frame::{Answer, ClientFrame};
use serde_json::{Value, json};

use crate::mock::{Broker, Listener};
use crate::run::{finish, mq, start};

const TOTALS: &str = "\
sessions: 2 (1 ready, 1 inactive, 1 connected), memory 2 KiB; 7 evictions, 6 restores
their messages: 1,500 accepted, 290 acked, 1,200 depth, 10 shed
idle window: 42s, 95.20% hits, 13.11ms from RAM, 349.91ms from disk; target 30ms needs 94.99% hits: met
";

/// What a command prints for a broker with these sessions.
async fn shown(arguments: &str, sessions: &[Value]) -> String {
    let status = json!({"version": "0.1.0", "managers": [{
        "name": "centre",
        "topics": {"published": 1503, "unrouted": 3},
        "sessions": {
            "count": 2, "ready": 1, "inactive": 1, "connected": 1, "memory_bytes": 2048, "evictions": 7,
            "restores": 6, "books": {"accepted": 1500, "acked": 290, "depth": 1200, "shed": 10},
            "window": {
                "seconds": 42, "hit_rate": 0.952, "memory_delay_seconds": 0.01311, "load_delay_seconds": 0.34991,
                "target_delay_seconds": 0.03, "required_hit_rate": 0.9499, "outlook": "met",
            },
        },
    }]});
    let listener = Listener::new();
    let child = start(&listener.address(), arguments);
    let mut peer = listener.accept().await;
    while let Some(ClientFrame::Query(query)) = peer.next().await {
        let answer = if query.name == "status" { status.clone() } else { json!({"sessions": sessions}) };
        peer.send(Answer::new(query.handle, false, answer.to_string().into())).await;
    }
    finish(child).await.with(0, &[]).out
}

fn patrol() -> Value {
    json!({
        "manager": "centre", "name": "patrol", "state": "inactive", "accepted": 1210, "depth": 1200, "shed": 10,
        "idle_seconds": 90.2, "expires_in_seconds": 3510, "payload_bytes": 4096, "max_messages": 1200,
        "when_full": "drop-oldest", "subscriptions": [{"filter": "toll/#", "selector": "speed >\n120"}],
    })
}

#[tokio::test]
async fn the_table_has_the_totals_and_keeps_text_on_its_line() {
    let filters = ["a", "b", "c\u{1b}", "d"].map(|filter| json!({"filter": filter}));
    let numeric = json!({
        "name": "007", "state": "ready", "connected": true, "accepted": 290, "acked": 290, "subscriptions": filters,
    });
    let table = "\
session  state     connected   idle  expires in  depth  accepted  acked  shed  subscriptions
007      ready     yes           0s           -      0       290    290     0  a; b; c ; and 1 more
patrol   inactive  no         1m30s      58m30s  1,200     1,210      0    10  toll/# where speed > 120
";
    assert_eq!(shown("sessions", &[numeric, patrol()]).await, format!("manager centre\n{TOTALS}\n{table}"));
}

#[tokio::test]
async fn one_session_is_shown_in_full() {
    let expected = "\
session patrol@centre: inactive, not connected, idle for 1m30s, expires in 58m30s
messages: 1,210 accepted, 0 acked, 1,200 depth, 10 shed
depth: 1,200 of 1,200, 4 KiB of unlimited, 0 in flight; when full, drop-oldest
subscribed to toll/# where speed > 120
";
    assert_eq!(shown("sessions patrol@centre", &[patrol()]).await, expected);
}

#[tokio::test]
async fn the_status_shows_topics_and_sessions() {
    let out = shown("status", &[]).await;
    assert!(out.ends_with(&format!("\ntopics: 1,503 published, 3 unrouted\n{TOTALS}")), "{out}");
}

#[tokio::test]
async fn a_long_list_comes_whole_or_says_where_it_goes_on() {
    let broker = Broker::start();
    let server = broker.address();
    assert_eq!(mq(&server, "sessions --json", "").await.with(0, &[]).json()["sessions"], json!([]));
    let names: Vec<_> = (0..2100).map(|n| format!("van-{n:04}")).collect();
    broker.add_sessions(names.clone());
    let cases = [
        ("", &names[..], None),
        ("--after van-0009 --limit 500", &names[10..510], Some("van-0509")),
        ("--limit 0", &[], None),
        ("van-0007", &names[7..8], None),
    ];
    for (flags, expected, next) in cases {
        let list = mq(&server, &format!("sessions --json {flags}"), "").await.with(0, &[]).json();
        let found: Vec<_> = list["sessions"].as_array().unwrap().iter().map(|row| &row["name"]).collect();
        assert_eq!((json!(found), &list["next"]), (json!(expected), &json!(next)));
    }
    let text = mq(&server, "sessions --limit 2050", "").await.with(0, &[]).out;
    assert_eq!(text.lines().filter(|line| line.starts_with("van-")).count(), 2050);
    assert!(text.ends_with("for more, add --after van-2049\n"));
}

#[tokio::test]
async fn an_ended_session_is_gone() {
    let broker = Broker::start();
    broker.add_sessions(["van".into()]);
    assert_eq!(
        mq(&broker.address(), "sessions --end van --yes", "").await.with(0, &[]).out,
        "session van ended\n"
    );
    for arguments in ["sessions --end van --yes", "sessions van --json"] {
        assert_eq!(mq(&broker.address(), arguments, "").await.with(1, &["no-such-session"]).out, "");
    }
    mq(&broker.address(), "sessions --manager other", "").await.with(1, &["no-such-manager"]);
}
