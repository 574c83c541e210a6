//! `mq-size cluster`.

use std::process::Command;

use serde_json::{Value, json};

use crate::{assert_mentions, complaint, mq_size, printed};

fn cluster(flags: &str) -> Command {
    let mut command = mq_size();
    command.arg("cluster").args(flags.split(' '));
    command
}

fn plan(flags: &str) -> Value {
    let costs = "--message-size 1KiB --broker-cost 1,1,98 --server-cost 3,3,294 --json";
    serde_json::from_str(&printed(&mut cluster(&format!("{flags} {costs}")))).unwrap()
}

#[test]
fn senders_that_never_share_a_bundle_pay_for_one_with_each_message() {
    let plan = plan("--rate 39000 --senders 1000000000 --outage 100s");
    let figures = ["brokers", "partitions", "servers", "outage_messages"].map(|key| &plan[key]);
    assert_eq!(json!(figures), json!([9, 8, 7, 3_900_000]));
    // Four of the 24 copies, each with room for a quarter of the backlog.
    assert_eq!(plan["server_disk_bytes"], 4 * (3_900_000u64 * (1024 + 448) / 4 + (64 << 20)));
    assert_eq!(
        plan["replication_bandwidth_bytes"].as_f64().unwrap().round(),
        2.0 * 39_000.0 * (1024.0 + 448.0)
    );
}

#[test]
fn the_same_rate_from_one_sender_fits_the_smallest_cluster() {
    let plan = plan("--rate 39000 --senders 1");
    assert_eq!(
        json!(["bundle_messages", "brokers", "partitions", "servers"].map(|key| &plan[key])),
        json!([78.0, 2, 1, 3])
    );
}

#[test]
fn the_text_shows_the_arithmetic() {
    let text = printed(&mut cluster("--rate 333.3 --senders 100 --message-size 512B --outage 15m"));
    assert_mentions(
        &text,
        &["2 brokers of one core, 1 partition(s), 3 server(s)", "333.3/s × 15m = 299,970 messages of 960 B"],
    );
}

#[test]
fn what_cannot_be_planned_names_its_flag() {
    for (flags, said) in [
        ("--rate 1e9", "--rate: this takes"),
        ("--rate NaN", "--rate: this is out of range"),
        ("--rate 1000 --outage 10000d", "--outage: this is out of range"),
        ("--rate 1 --replicas 7", "--replicas"),
        ("--rate 1 --headroom 0", "--headroom"),
        ("--rate 1 --server-cost 1,2", "three numbers"),
        ("--rate 1 --broker-cost 1,inf,3", "--broker-cost"),
    ] {
        assert_mentions(
            &complaint(&mut cluster(&format!("{flags} --senders 9 --message-size 1KiB")), 2),
            &[said],
        );
    }
}
