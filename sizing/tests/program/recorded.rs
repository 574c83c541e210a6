//! `mq-size buffer --trace`: the verdict on the Poisson model, and settings that hold the replay.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{assert_mentions, mq_size, printed};

/// The command, and the folder that must outlive it.
pub(crate) fn buffer_on(trace: impl AsRef<[u8]>, flags: &[&str]) -> (Command, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("arrivals");
    fs::write(&path, trace).unwrap();
    let mut command = mq_size();
    command
        .args(["buffer", "--service-time", "5ms", "--message-size", "512B", "--trace"])
        .arg(path)
        .args(flags);
    (command, folder)
}

#[track_caller]
pub(crate) fn report(trace: impl AsRef<[u8]>, flags: &[&str]) -> Value {
    serde_json::from_str(&printed(buffer_on(trace, flags).0.arg("--json"))).unwrap()
}

/// As `mq trace` writes it.
fn recorded(seconds: impl IntoIterator<Item = f64>) -> String {
    let rows = seconds.into_iter().map(|second| format!("{:.6},512\n", 1_700_000_000.0 + second));
    std::iter::once("time,bytes\n".into()).chain(rows).collect()
}

fn poisson(seconds: f64, rate_at: impl Fn(f64) -> f64) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(2);
    let next =
        |&now: &f64| Some(now - (1.0 - random.f64()).ln() / rate_at(now)).filter(|&time| time < seconds);
    std::iter::successors(Some(0.0), next).collect()
}

#[test]
fn poisson_traffic_fits_and_needs_no_warning() {
    let found = report(recorded(poisson(200.0, |_| 140.0)), &["--outage", "10s"]);
    let trace = &found["trace"];
    assert_eq!((&trace["poisson_fits"], &trace["recommended"]["burst"]), (&true.into(), &3.0.into()));
    assert!((trace["rate"].as_f64().unwrap() - 140.0).abs() < 3.0);
    assert!(!found["warnings"].to_string().contains("trace"), "{found}");
}

#[test]
fn bursts_do_not_fit_and_the_advice_holds_them() {
    // 200 messages in 200 µs, every 2 s.
    let trace =
        recorded((0..10_000).map(|message| f64::from(message / 200 * 2) + f64::from(message % 200) * 1e-6));
    let found = report(&trace, &["--outage", "3s"]);
    let (replay, advice) = (&found["trace"], &found["trace"]["recommended"]);
    assert_eq!((&replay["rows"], &replay["poisson_fits"]), (&10_000.into(), &false.into()));
    assert_eq!((&replay["percentile_messages"], &replay["outage_messages"]), (&197.into(), &400.into()));

    let mut restated = mq_size();
    restated.args(["buffer", "--service-time", "5ms", "--message-size", "512B", "--cv", "0", "--json"]);
    restated.args(["--rate", &advice["rate"].to_string(), "--burst", &advice["burst"].to_string()]);
    restated.args(["--outage", &format!("{}s", advice["outage_seconds"])]);
    let plan = serde_json::from_str::<Value>(&printed(&mut restated)).unwrap()["plan"].take();
    assert!(plan["burst_messages"].as_u64() > Some(197) && plan["outage_messages"].as_u64() >= Some(400));
    assert_mentions(&printed(&mut buffer_on(&trace, &[]).0), &["does not fit", "burst factor of"]);

    let shared = report(&trace, &["--servers", "200"]);
    assert_eq!(shared["trace"]["longest_wait_seconds"], 0.0);
}

#[test]
fn a_rush_hour_is_sized_at_its_own_rate() {
    let rate_at = |second| if (100.0..200.0).contains(&second) { 180.0 } else { 20.0 };
    let found = report(recorded(poisson(600.0, rate_at)), &[]);
    let trace = &found["trace"];
    assert!(trace["poisson_fits"] == false && trace["poisson_at_peak"].is_object(), "{trace}");
    assert!((trace["recommended"]["rate"].as_f64().unwrap() - 180.0).abs() < 8.0);
}

#[test]
fn service_varies_only_when_asked_and_then_repeatably() {
    let steady = recorded((0..5_000).map(|message| f64::from(message) * 0.007));
    assert_eq!(report(&steady, &[])["trace"]["percentile_messages"], 0);
    let varied = report(&steady, &["--cv", "2"]);
    assert!(varied["trace"]["percentile_messages"].as_u64() > Some(10));
    assert_eq!(varied, report(&steady, &["--cv", "2"]));
}

#[test]
fn flaws_in_the_recording_are_reported() {
    let times = poisson(100.0, |_| 50.0);
    let broken = recorded(times.iter().copied().filter(|time| !(40.0..70.0).contains(time)));
    let text = printed(&mut buffer_on(broken, &["--outage", "5m", "--percentile", "99.9"]).0);
    assert_mentions(&text, &["a silence of 30.", "from 2023-11-14 22:13:59", "taken to repeat", "too few"]);

    let coarse = report(recorded(times.iter().map(|time| time.floor())), &[]);
    assert_mentions(&coarse["warnings"].to_string(), &["too coarse", "step by 1s"]);
    assert_eq!(coarse["trace"]["coarse"]["spread_percentile_messages"], 0);
}
