//! The queues that `mq-size buffer` can be told of, and the other forms of its report.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::{assert_mentions, buffer, complaint, mq_size, printed};

#[path = "../cases/mod.rs"]
mod cases;

fn command(flags: &str) -> Command {
    let mut command = mq_size();
    command.args(["buffer", "--message-size", "512B"]).args(flags.split(' '));
    command
}

fn json(command: &mut Command) -> Value {
    serde_json::from_str(&printed(command.arg("--json"))).unwrap()
}

#[test]
fn every_reference_case_matches() {
    for case in cases::all() {
        let mut command =
            command(&format!("--service-time {}s --outage {}s", case["service_s"], case["outage_s"]));
        for flag in ["rate", "cv", "servers", "batch", "percentile", "capacity"] {
            command.args(case.get(flag).map(|value| format!("--{flag}={value}")));
        }
        cases::assert_matches(&json(&mut command), &case);
    }
}

#[test]
fn the_text_names_the_model_and_admits_to_simulating() {
    let text = printed(&mut buffer(&[("--servers", "2"), ("--batch", "4"), ("--capacity", "9")]));
    assert_mentions(&text, &["M[4]/M/2/9", "refused", "p99 wait", "writes a day"]);
    assert!(!text.contains("simulated") && !text.contains("classic"), "{text}");
    assert_mentions(&printed(&mut buffer(&[("--servers", "2"), ("--cv", "0")])), &["M/D/2", "simulated"]);
}

#[test]
fn a_days_writes_are_its_messages_at_their_cost_on_disk() {
    assert_eq!(json(&mut buffer(&[]))["plan"]["disk_writes_per_day_bytes"], 333 * 86_400 * 832_u64);
}

#[test]
fn stations_and_lanes_state_the_rate() {
    let report = json(&mut command("--stations 100 --lanes 10 --every 4s --service-time 1ms"));
    assert_eq!(report["workload"]["rate"], 250.0);
}

#[test]
fn a_sweep_has_a_row_for_each_value_even_if_it_cannot_be_sized() {
    let flags = "--lanes 10 --every 3s --service-time 1ms --sweep stations=100..400:150";
    let rows = json(&mut command(flags))["rows"].take();
    assert_eq!((&rows[0]["percentile_messages"], &rows[1]["value"]), (&4.into(), &250.0.into()));
    assert_mentions(rows[2]["error"].as_str().unwrap(), &["not below 1"]);
    assert_mentions(&printed(&mut buffer(&[("--sweep", "outage=1m,15m")])), &["drain", "300,975"]);
}

#[test]
fn the_table_is_toml_and_loses_no_digits() {
    let flags =
        "--rate 320.125 --service-time 10.0001ms --servers 4 --outage 15m --in-flight 64 --toml tolls@centre";
    let file: Value = toml::from_str(&printed(&mut command(flags))).unwrap();
    let expected = serde_json::json!({ "storage": "hybrid", "in_flight": 64, "sizing": {
        "rate": 320.125, "service_time": "0.010000100s", "message_size": "512B", "cv": 1,
        "percentile": "99%", "burst": 3, "outage": "15m", "servers": 4,
    }});
    assert_eq!(file["managers"]["centre"]["queues"]["tolls"], expected);
}

#[test]
fn the_table_takes_the_names_that_a_broker_does() {
    let table = |name: &str| command(&format!("--rate 1 --service-time 1ms --toml {name}"));
    let file: Value = toml::from_str(&printed(&mut table("toll/北京:1@a.b"))).unwrap();
    assert!(file["managers"]["a.b"]["queues"]["toll/北京:1"].is_object());
    assert_mentions(&complaint(&mut table(&"q".repeat(129)), 2), &["--toml", "128 bytes"]);
}

#[test]
fn verification_is_repeatable_and_agrees() {
    let run = |seed| json(buffer(&[("--seed", seed)]).arg("--verify"))["verify"].take();
    let first = run("1");
    assert_eq!(first["agrees"], true, "{first}");
    assert_eq!(first, run("1"));
    assert_ne!(first["mean_messages"], run("2")["mean_messages"]);
}

#[test]
fn plots_go_to_the_terminal_or_a_file() {
    let titles =
        ["find more than a given depth", "p99 depth against utilization", "Backlog through the outage"];
    assert_mentions(&printed(buffer(&[]).arg("--plot")), &titles);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("plan.svg");
    assert!(!printed(buffer(&[]).arg("--plot").arg(&path)).contains(titles[0]));
    assert_mentions(&fs::read_to_string(path).unwrap(), &titles);
}

#[test]
fn service_times_are_read_as_people_save_them() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("times.csv");
    let with = |contents: &[u8], flags: &str| {
        fs::write(&path, contents).unwrap();
        let mut command = command(flags);
        command.arg("--service-times").arg(&path);
        command
    };
    let clean = json(&mut with(b"500us\n1.5ms\n4ms\n", "--rate 400"));
    assert_eq!(clean["workload"]["service_seconds"], 0.002);
    let utf16: Vec<_> =
        "\u{feff}Time (ms)\r\n4\r\n\r\n0,5\r\n1,5".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(json(&mut with(&utf16, "--rate 400")), clean);
    assert_eq!(json(&mut with(b"5e-4\n0.0015\n\"0.004\"\n", "--rate 400 --service-unit s")), clean);

    for (contents, phrases) in [
        (&b"1\n2\n"[..], ["times.csv:1", "--service-unit"]),
        (b"ms\n1\nslow\n", ["times.csv:3", "slow"]),
        (b"ms\n-1\n", ["times.csv:2", "zero or more"]),
        (b"id,ms\n1,2\n", ["times.csv:1", "several columns"]),
        (b"ms\r1\r2\r", ["times.csv:1", "carriage return"]),
        (b"", ["times.csv", "no service time"]),
    ] {
        assert_mentions(&complaint(&mut with(contents, "--rate 1"), 2), &phrases);
    }
}

#[test]
fn a_mistake_names_its_flag() {
    for (flags, flag, cause) in [
        ("--rate 1 --servers 2000000", "--servers", "give 1 to"),
        ("--rate 1 --batch 20000", "--batch", "from 1 to"),
        ("--rate 1 --servers 4 --capacity 3", "--capacity", "4 or more"),
        ("--rate 5000 --servers 4", "--rate", "below 4000/s"),
        ("--rate 2000 --capacity 9 --outage 1m", "--outage", "never catches up"),
        ("--rate 2000 --capacity 99999999", "--capacity", "smaller capacity"),
        ("--every 0s", "--every", "is zero"),
        ("--stations 3", "--every", "not provided"),
        ("--sweep cv=0,1", "--rate", "is missing"),
        ("--sweep rate=9..1", "--sweep", "does not rise"),
        ("--sweep rate=1..9:0.0001", "--sweep", "longer step"),
        ("--sweep colour=1", "--sweep", "service-time"),
        ("--rate 1 --toml a]b", "--toml", "tolls@centre"),
    ] {
        assert_mentions(&complaint(&mut command(&format!("--service-time 1ms {flags}")), 2), &[flag, cause]);
    }
}
