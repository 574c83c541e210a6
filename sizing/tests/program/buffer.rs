//! What `mq-size buffer` reports.

use mq_sizing::{DISK_OVERHEAD_BYTES, RAM_OVERHEAD_BYTES};
use serde_json::Value;

use crate::{assert_mentions, buffer, mq_size, printed};

fn json(changes: &[(&str, &str)]) -> Value {
    serde_json::from_str(&printed(buffer(changes).arg("--json"))).unwrap()
}

#[test]
fn the_classic_figures_stand_beside_the_right_ones() {
    let text = printed(&mut buffer(&[]));
    let row = |classic| text.lines().find(|line| line.contains(classic)).expect(classic);
    assert_mentions(row("= 1633 bytes"), &["4 × 512 B"]);
    assert_mentions(row("1633 × 3 = 4899 bytes"), &["12 × 512 B"]);
    assert_mentions(row("4899 × 900s = 4,409,100 bytes"), &["300,975 × 512 B"]);
}

#[test]
fn the_classic_case_warns_that_it_lasts_half_a_minute() {
    let warnings = ["4,409,100 bytes last about half a minute (26s) of the 15m outage", "covers 98.77%"];
    assert_mentions(&printed(&mut buffer(&[])), &warnings);
    assert_mentions(&json(&[])["warnings"].to_string(), &warnings);
}

#[test]
fn there_is_no_warning_where_the_classic_recipe_suffices() {
    let text = printed(&mut buffer(&[("--rate", "800"), ("--cv", "0"), ("--outage", "0s")]));
    assert!(text.starts_with("M/D/1") && !text.contains("warning"), "{text}");
    // No message is likely to arrive during this outage, so even no buffer is enough.
    assert_eq!(json(&[("--rate", "0.000001")])["warnings"], Value::Array(Vec::new()));
}

#[test]
fn the_arithmetic_is_shown() {
    let steps =
        ["333/s × 1ms = 0.333", "3 × max(1, 4) = 12", "12 + 4,096 in flight", "5,132 + 300,975 = 306,107"];
    assert_mentions(&printed(&mut buffer(&[])), &steps);
}

#[test]
fn json_has_the_promised_fields() {
    let report = json(&[]);
    for (field, count) in [
        ("/percentile_messages", 4),
        ("/outage_messages", 300_975),
        ("/memory_bytes", 5132 * (512 + RAM_OVERHEAD_BYTES)),
        ("/disk_bytes", 306_107 * (512 + DISK_OVERHEAD_BYTES) + (16 << 20)),
        ("/classic/percentile_bytes", 1633),
        ("/classic/burst_bytes", 4899),
        ("/classic/outage_bytes", 4_409_100),
    ] {
        assert_eq!(report.pointer(field).and_then(Value::as_u64), Some(count), "{field}");
    }
    for (field, number) in [
        ("/utilization", 0.333),
        ("/mean_messages", 0.49925),
        ("/drain_seconds", 449.32609),
        ("/classic/lasts_seconds", 25.86043),
    ] {
        let actual = report.pointer(field).and_then(Value::as_f64).expect(field);
        assert!((actual - number).abs() < 1e-5, "{field} is {actual}");
    }
}

#[test]
fn variable_service_needs_a_deeper_queue() {
    let changes = [("--rate", "333.3333"), ("--cv", "3"), ("--percentile", "p99.9")];
    assert_eq!(json(&changes)["percentile_messages"], 20);
    assert_mentions(&printed(&mut buffer(&changes)), &["M/G/1", "cv 3", "p99.9 depth"]);
}

#[test]
fn storage_in_flight_and_burst_shape_the_plan() {
    let report = json(&[("--storage", "memory"), ("--in-flight", "10"), ("--burst", "5")]);
    assert_eq!(report["plan"]["ram_messages"], 5 * 4 + 10 + 1024);
    assert_eq!(report["memory_bytes"], (1054 + 300_975) * (512 + RAM_OVERHEAD_BYTES));
    assert_eq!(report["disk_bytes"], 0);
}

#[test]
fn the_examples_in_the_help_run() {
    let help = printed(mq_size().args(["buffer", "--json", "-h"])).replace("\\\n", "");
    let examples: Vec<_> = help.lines().filter_map(|line| line.trim().strip_prefix("mq-size ")).collect();
    assert!(!examples.is_empty(), "{help}");
    for example in examples {
        printed(mq_size().args(example.split_whitespace()));
    }
}
