//! `mq-size window`: its figures, its plots and its flags.

use std::fs;
use std::io::{Seek, Write};
use std::process::Command;

use serde_json::{Value, json};

use crate::{assert_mentions, complaint, mq_size, printed};

/// `mq-size window` with the published delays.
pub(crate) fn window(target: &str) -> Command {
    let mut command = mq_size();
    command.args([
        "window",
        "--memory-delay",
        "13.11ms",
        "--load-delay",
        "349.91ms",
        "--target-delay",
        target,
    ]);
    command
}

/// The same, with a trace on standard input.
pub(crate) fn window_on(target: &str, trace: impl AsRef<[u8]>) -> Command {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(trace.as_ref()).and_then(|()| file.rewind()).unwrap();
    let mut command = window(target);
    command.args(["--trace", "-"]).stdin(file);
    command
}

#[track_caller]
pub(crate) fn report(command: &mut Command) -> Value {
    serde_json::from_str(&printed(command.arg("--json"))).unwrap()
}

#[track_caller]
fn assert_close(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 1e-12, "{value} is not {expected}");
}

/// One bus reports every 10 s from 07:00 to 08:00, another every 120 s from 08:00 to 09:00:
/// 361 and 31 rows, in no order.
fn two_buses() -> String {
    let row = |bus, second: u32| {
        format!("{bus},2017-03-16T{:02}:{:02}:{:02}-05:00,1\n", second / 3600, second / 60 % 60, second % 60)
    };
    let early = (25_200..=28_800).step_by(10).map(|second| row(11, second));
    let mut rows: Vec<_> =
        early.chain((28_800..=32_400).step_by(120).map(|second| row(12, second))).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut rows);
    format!("vehicle_id,timestamp,route_id\n{}", rows.concat())
}

#[test]
fn the_published_case_needs_94_99_percent() {
    assert_mentions(&printed(&mut window("30ms")), &["(349.91ms − 30ms) / (349.91ms − 13.11ms) = 94.99%"]);
    let found = report(&mut window("30ms"));
    assert_close(&found["required_hit_rate"], 31_991.0 / 33_680.0);
    assert_eq!(found["reachable"], true);
}

#[test]
fn a_trace_gives_the_window_its_hits_and_its_memory() {
    let found = report(window_on("30ms", two_buses()).args(["--windows", "9s,10s"]));
    assert_eq!(found["window_seconds"], 120.0);
    assert_close(&found["hit_rate"], 390.0 / 392.0);
    assert_close(&found["resident_share"], (3720.0 + 3600.0) / 14_400.0);
    assert_close(&found["windows"][0]["hit_rate"], 0.0);
    assert_close(&found["windows"][1]["hit_rate"], 360.0 / 392.0);
    assert_close(&found["windows"][1]["resident_share"], (3610.0 + 300.0) / 14_400.0);

    let hours = found["hours"].as_array().unwrap();
    let hours: Vec<_> =
        hours.iter().map(|hour| json!([hour["hour"], hour["uses"], hour["window_seconds"]])).collect();
    assert_eq!(hours, [json!([7, 360, 10.0]), json!([8, 31, 120.0]), json!([9, 1, 120.0])]);
}

#[test]
fn the_text_has_the_tables_and_the_plots() {
    let text = printed(&mut window_on("30ms", two_buses()));
    assert_mentions(
        &text,
        &["= 2m, with 99.49% hits", "392 over 2h", "10s   91.8%      27.2%", "●●●", "07   │"],
    );
}

#[test]
fn a_target_that_cannot_be_met_is_reported() {
    assert_mentions(&printed(&mut window("10ms")), &["cannot be met", "below the memory delay", "13.11ms"]);
    let found = report(&mut window("10ms"));
    assert_eq!((&found["reachable"], &found["required_hit_rate"]), (&json!(false), &Value::Null));

    let text = printed(&mut window_on("14ms", two_buses()));
    assert_mentions(
        &text,
        &["cannot be met", "needs 99.74% hits", "more than 99.48%", "14.828ms", "Fallback"],
    );
    let found = report(&mut window_on("14ms", two_buses()));
    assert_eq!((&found["reachable"], &found["window_seconds"]), (&json!(false), &Value::Null));
    assert_eq!(found["fallback"]["window_seconds"], 120.0);
}

#[test]
fn a_target_above_the_load_delay_needs_no_window() {
    assert_mentions(&printed(&mut window("1s")), &["any window meets the target"]);
    assert_eq!(report(&mut window_on("1s", two_buses()))["window_seconds"], 0.0);
}

#[test]
fn the_plot_is_saved_as_svg() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("window.svg");
    printed(window_on("30ms", two_buses()).arg("--plot").arg(&path));
    assert_mentions(
        &fs::read_to_string(&path).unwrap(),
        &["<svg", "Whole trace, window 2m", "07:00, window 10s"],
    );
    let error = complaint(window_on("30ms", two_buses()).arg("--plot").arg(path.join("below.svg")), 1);
    assert_mentions(&error, &["--plot: cannot write"]);
}

#[test]
fn extreme_traces_are_answered_and_drawn() {
    let folder = tempfile::tempdir().unwrap();
    let traces = [
        "t,id\n0,a\n1,b\n",
        "t,id\n0,a\n0,a\n0.000000001,a\n",
        "t,id\n0,a\n0,a\n3600,b\n",
        "t,id\n1678-01-01T00:00:00Z,a\n2261-12-31T23:59:59+14:00,a\n",
    ];
    for trace in traces {
        for target in ["0s", "13.11ms", "200ms", "213503d"] {
            let mut command = window_on(target, trace);
            command.args(["--windows", "0s,213503d", "--plot"]).arg(folder.path().join("plot.svg"));
            assert!(!printed(&mut command).contains("NaN"), "{trace} {target}");
        }
    }
}

#[test]
fn a_mistake_in_the_flags_is_explained() {
    let mistakes: [(&[&str], &[&str]); 6] = [
        (&["--trace", "-", "--windows", &["1s"; 101].join(",")], &["--windows", "over 100"]),
        (&["--id-column", "bus"], &["--trace"]),
        (&["--trace", "no-such.csv"], &["no-such.csv", "cannot open"]),
        (&["--trace", "-", "--windows", "10s,30"], &["--windows", "30 has no unit"]),
        (&["--trace", "-", "--plot", "plot.png"], &["--plot", "ends in .svg"]),
        (&["--trace", "-", "--utc-offset", "CET"], &["--utc-offset", "-05:00"]),
    ];
    for (flags, phrases) in mistakes {
        assert_mentions(&complaint(window("30ms").args(flags), 2), phrases);
    }
    let swapped = ["window", "--memory-delay", "1s", "--load-delay", "1ms", "--target-delay", "30ms"];
    assert_mentions(&complaint(mq_size().args(swapped), 2), &["--load-delay", "swap them"]);
}
