//! `mq-size network`: the example, and files good and bad.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{assert_mentions, complaint, mq_size, printed};

const EXAMPLE: &str = include_str!("../../../examples/managers/toll.toml");
const PAIR: &str = "version = 1\nmessage_size = '500B'\n\
                    [managers.station]\nrate = 10\nto = 'centre'\nbandwidth = '2Mbit/s'\n\
                    [managers.centre]\nservice_time = '1ms'\n";

fn network(contents: impl AsRef<[u8]>) -> (TempDir, Command) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("net.toml"), contents).unwrap();
    let mut command = mq_size();
    command.current_dir(&folder).args(["network", "net.toml"]);
    (folder, command)
}

fn json(contents: impl AsRef<[u8]>) -> Value {
    serde_json::from_str(&printed(network(contents).1.arg("--json"))).unwrap()
}

#[test]
fn the_example_names_its_bottleneck_and_sizes_the_centre_for_the_surge() {
    let text = printed(&mut network(EXAMPLE).1);
    assert_mentions(&text, &["The bottleneck is the service of centre, at 33.3% utilization"]);
    assert!(!text.contains("warning"));
    let report = json(EXAMPLE);
    let hops = report["hops"].as_array().unwrap();
    let rates: Vec<_> = hops.iter().map(|hop| (hop["rate"].as_f64().unwrap() * 100.0).round()).collect();
    assert_eq!(rates, [333.0, 6660.0, 33300.0]);
    assert_eq!(
        (&hops[2]["failures"][0]["manager"], &hops[2]["failures"][0]["kind"]),
        (&"station".into(), &"outage".into())
    );
}

#[test]
fn the_file_in_the_help_is_a_network() {
    let help = printed(mq_size().args(["network", "--help"]));
    let file = &help[help.find("  message_size").unwrap()..help.find("docs/").unwrap()];
    assert_eq!(json(file)["hops"][0]["count"], 100);
}

#[test]
fn each_hop_is_what_buffer_gives_for_its_workload() {
    for hop in json(EXAMPLE)["hops"].as_array().unwrap() {
        let workload = &hop["workload"];
        let flags = [
            format!("--rate={}", workload["rate"]),
            format!("--service-time={}s", workload["service_seconds"]),
            format!("--message-size={}B", workload["message_bytes"]),
            format!("--outage={}s", workload["outage_seconds"]),
            format!("--storage={}", hop["storage"].as_str().unwrap()),
        ];
        let buffer: Value =
            serde_json::from_str(&printed(mq_size().args(["buffer", "--json"]).args(flags))).unwrap();
        assert_eq!(buffer["plan"], hop["plan"]);
    }
}

#[test]
fn a_plan_beyond_a_managers_budget_is_a_warning() {
    let report = json(format!("{PAIR}outage = '1d'\ndisk = '100MiB'\n"));
    assert_eq!((&report["hops"][0]["fits"], &report["hops"][1]["fits"]), (&true.into(), &false.into()));
    assert_mentions(report["warnings"][0].as_str().unwrap(), &["centre needs", "of disk", "100 MiB"]);
}

#[test]
fn bandwidth_tells_bits_from_bytes() {
    for spelling in
        ["2Mbit/s", "2 Mbps", "2Mb/s", "2mbps", "2000kbit/s", "250kB/s", "0.25 MBps", "2000000bps"]
    {
        assert_eq!(json(PAIR.replace("2Mbit/s", spelling))["hops"][0]["max_rate"], 500.0, "{spelling}");
    }
}

#[test]
fn a_file_saved_on_windows_gives_the_same_result() {
    let text = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for saved in [text.as_bytes(), &little, &big] {
        assert_eq!(json(saved), json(EXAMPLE));
    }
    assert_mentions(&complaint(&mut network(&little[2..]).1, 2), &["save the file as UTF-8"]);
}

#[test]
fn mistakes_are_refused_with_their_place_and_cause() {
    // `^` marks the place that the error must name.
    let cases = [
        ("version = 1", "new_key = 1\nversion = ^2", "reads version 1 of the format"),
        ("rate = 10", "^rat = 10", "unknown field `rat`"),
        ("rate = 10", "rate^\u{a0}= 10", "a special space, U+00A0"),
        ("rate = 10", "rate = 3^,3", "has a comma"),
        ("'centre'", "^“centre”", "a curly quote"),
        ("'centre'", "^'center'", "no manager is named \"center\"; choose from centre"),
        ("'1ms'", "'1ms'\nto = ^'station'", "a cycle, station → centre → station;"),
        ("'centre'", "^'station'", "a cycle, station → station;"),
        ("'1ms'", "^'200ms'", "\"centre\" is overloaded: 10/s arrive and its service passes 5/s"),
        ("'2Mbit/s'", "^'40kbit/s'", "its link passes 10/s"),
        ("'2Mbit/s'", "^'2Mbit'", "is not a bandwidth"),
        ("'2Mbit/s'", "^'2,5Mbit/s'", "has a comma"),
        ("'2Mbit/s'", "^'0bit/s'", "above 0"),
        ("'1ms'", "^1", "1 has no unit"),
        ("'1ms'", "'1ms'\ncv = ^-1", "not a usable cv"),
        ("'1ms'", "'1ms'\ncount = ^2.5", "a whole number"),
        ("'500B'", "'500B'\nburst = ^0.5", "not a usable burst factor"),
        ("'500B'", "'500B'\npercentile = ^100", "not a usable percentile"),
        (
            "message_size = '500B'\n[managers.station]\nrate = ",
            "[managers.station]\nrate = ^",
            "no message size",
        ),
        ("centre]\nservice_time = '1ms'", "^centre]", "nothing says how fast"),
        ("station]\nrate = 10", "^station]", "no messages reach \"station\""),
    ];
    for (good, bad, cause) in cases {
        let marked = PAIR.replace(good, bad);
        let before = &marked[..marked.find('^').unwrap()];
        let (line, column) = (before.split('\n').count(), before.rsplit('\n').next().unwrap().len() + 1);
        let error = complaint(&mut network(marked.replace('^', "")).1, 2);
        assert_mentions(&error, &[&format!("error: net.toml:{line}:{column}: "), cause]);
    }
    assert_mentions(&complaint(&mut network("").1, 2), &["net.toml: it has no managers"]);
}
