//! Topics and sessions from the command line.

use std::fs;
use std::process::Output;

use mq_tests::{Site, announce, enrol, orders, vehicle};
use serde_json::{Value, json};

use crate::programs::{json_of, mq};
use crate::{SHORT_WINDOW, assert_numbers, passage, register};

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn lines_go_in_with_pub_and_wait_in_a_session_for_sub() {
    let mut site = Site::start("").await;
    printed(mq(&site, "sub toll/+/passage --selector speed>120 --session patrol --count 0", "").await);
    printed(mq(&site, "pub toll/17/passage --attr speed=141", "AB-1\nCD-2\n").await);
    let unwanted = json_of(&mq(&site, "pub weather --json", "rain\n").await);
    assert_eq!(json!([unwanted["topic"], unwanted["receipts"]]), json!(["weather", {"shed": 1}]));
    let lines = [80, 150].map(|speed| {
        json!({"topic": "toll/18/passage", "payload": format!("at {speed}"), "attributes": {"speed": speed}}).to_string()
    });
    printed(mq(&site, "pub --jsonl", &lines.join("\n")).await);
    assert_eq!(mq(&site, "pub toll/+/passage", "EF-3\n").await.status.code(), Some(2));

    site.bounce(true).await;
    assert_eq!(printed(mq(&site, "sub --session patrol --count 1", "").await), "AB-1\n");
    let rest = printed(mq(&site, "sub --session patrol --count 2 --show-topic", "").await);
    assert_eq!(rest, "toll/17/passage\tCD-2\ntoll/18/passage\tat 150\n");
    let patrol = site.session("patrol").await.books;
    assert_eq!((patrol.accepted, patrol.acked), (3, 3));
}

#[tokio::test]
async fn sub_without_a_session_ends_with_the_command_and_fails_when_taken_over_with_one() {
    let site = Site::start("").await;
    let publish = async {
        site.sessions_when(|sessions| sessions.connected == 1).await;
        printed(mq(&site, "pub a/b", "hello\n").await);
    };
    let (heard, ()) = tokio::join!(mq(&site, "sub a/# --count 1 --json", ""), publish);
    assert_eq!(json!([json_of(&heard)["topic"], json_of(&heard)["payload"]]), json!(["a/b", "hello"]));
    site.sessions_when(|sessions| sessions.count == 0).await;

    let take_over = async {
        site.sessions_when(|sessions| sessions.connected == 1).await;
        printed(mq(&site, "sub --session s --count 0", "").await);
    };
    let (former, ()) = tokio::join!(mq(&site, "sub a/# --session s", ""), take_over);
    assert!(
        former.status.code() == Some(1) && String::from_utf8_lossy(&former.stderr).contains("taken"),
        "{former:?}"
    );
}

#[tokio::test]
async fn sessions_lists_those_in_ram_and_on_disk_in_order_and_in_pages_and_wakes_none() {
    let mut site = Site::start("managers.m.sessions.idle_after = 'unlimited'").await;
    enrol(&site, 0..2300, |session, number| session.subscribe(orders(number))).await;
    site.bounce(false).await;
    enrol(&site, 2250..2350, |session, _| session).await;
    printed(mq(&site, "sessions --end vehicle-1000 --yes", "").await);
    let mut expected: Vec<String> = (0..2350).filter(|&number| number != 1000).map(vehicle).collect();
    expected.sort();
    let names = |listing: &Value| -> Vec<String> {
        listing["sessions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["name"].as_str().unwrap().into())
            .collect()
    };

    let whole = json_of(&mq(&site, "sessions --json", "").await);
    assert!(names(&whole) == expected && whole["next"].is_null());
    let (mut paged, mut after) = (Vec::new(), Some(String::new()));
    while let Some(flag) = after {
        let page = json_of(&mq(&site, &format!("sessions --json --limit 700{flag}"), "").await);
        paged.push(names(&page));
        after = page["next"].as_str().map(|next| format!(" --after {next}"));
    }
    assert!(paged.iter().eq(expected.chunks(700)));

    let one = printed(mq(&site, "sessions vehicle-7", "").await);
    assert!(one.contains("inactive") && one.contains("vehicle/7/orders"), "{one}");
    for absent in ["sessions vehicle-1000", "sessions --end vehicle-1000 --yes"] {
        assert_eq!(mq(&site, absent, "").await.status.code(), Some(1));
    }
    let totals = &json_of(&mq(&site, "sessions --json --limit 0", "").await)["totals"];
    assert_eq!(json!([totals["count"], totals["ready"]]), json!([2349, 100]));
}

#[tokio::test]
async fn verify_and_dump_see_into_sessions_and_damage_costs_each_only_that_message() {
    let mut site = Site::start(&format!("{SHORT_WINDOW}\nqueues.q.topics = ['t']")).await;
    let client = site.client().await;
    for name in ["a", "b"] {
        register(client.session(name).subscribe("t")).await;
    }
    announce(&client, (1000..1200).map(|number| passage(number).with_topic("t"))).await;
    site.all_evicted().await;
    site.kill().await;

    assert_eq!(site.offline(&["verify"]).await.0, 0);
    let (code, dumped) = site.offline(&["dump"]).await;
    let lines: Vec<Value> = dumped.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(code == 0 && lines.len() == 600 && lines.iter().all(|line| line["topic"] == "t"));
    for queue in ["q@m", "$sessions/a@m", "$sessions/b@m"] {
        assert_eq!(lines.iter().filter(|line| line["queue"] == queue).count(), 200, "{queue}");
    }

    let segment = site.data_dir().join("m/0000000001.log");
    let (mut log, victim) = (fs::read(&segment).unwrap(), passage(1050).payload);
    let place = log.windows(victim.len()).position(|bytes| bytes == victim).unwrap();
    log[place + 100] ^= 0xff;
    fs::write(&segment, log).unwrap();
    let (code, found) = site.offline(&["verify"]).await;
    let queues = &serde_json::from_str::<Value>(&found).unwrap()["managers"][0]["queues"];
    let sessions = json!({"name": "$sessions", "intact": 398, "lost": 2});
    assert!(code == 1 && queues.as_array().unwrap().contains(&sessions), "{found}");
    assert_eq!(site.offline(&["repair"]).await.0, 0);
    assert_eq!(site.offline(&["verify"]).await.0, 0);
    site.restart().await;
    for name in ["a", "b"] {
        assert_numbers(&site.drain_session(name).await, (1000..1200).filter(|&number| number != 1050));
        assert_eq!(site.session(name).await.books.lost, 1);
    }
}
