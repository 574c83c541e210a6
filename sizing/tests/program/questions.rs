//! Each inverse question agrees with `mq-size buffer`: the answer passes, and its next step does not.

use std::process::Command;

use serde_json::Value;

use crate::{assert_mentions, complaint, mq_size, printed};

const MEBIBYTE: u64 = 1 << 20;

fn run(line: &str) -> Command {
    let mut command = mq_size();
    command.args(line.split_whitespace());
    command
}

fn json(line: &str) -> Value {
    serde_json::from_str(&printed(run(line).arg("--json"))).unwrap()
}

/// Asks `question` about `queue`, and has `buffer` size the answer and its next step, as `flag` spells them.
#[track_caller]
fn assert_boundary(
    question: &str,
    queue: &str,
    flag: (&str, &str),
    passes: impl Fn(&Value) -> bool,
) -> Value {
    let report = json(&format!("{question} {queue}"));
    let at = |value: &Value| format!("buffer {queue} {}={value}{}", flag.0, flag.1);
    assert!(passes(&json(&at(&report["answer"]))), "{report}");
    let next = at(&report["next"]["value"]);
    match report["next"]["limit"].as_str().unwrap() {
        "overload" => assert_mentions(&complaint(&mut run(&next), 2), &["not below 1"]),
        _ => assert!(!passes(&json(&next)), "{report}"),
    }
    report
}

fn fits(size: &Value) -> bool {
    size["memory_bytes"].as_u64().unwrap() <= 64 * MEBIBYTE
        && size["disk_bytes"].as_u64().unwrap() <= 512 * MEBIBYTE
}

fn step(report: &Value) -> f64 {
    report["next"]["value"].as_f64().unwrap() - report["answer"].as_f64().unwrap()
}

#[test]
fn the_highest_rate_is_on_the_boundary() {
    let cases = [
        ("--outage 15m", "disk"),
        ("--outage 15m --storage memory --cv 0", "memory"),
        ("--outage 1h --servers 4 --percentile 99.9", "disk"),
        ("--outage 1d --batch 10 --in-flight 64", "disk"),
        ("--cv 3 --burst 5", "memory"),
        ("--percentile 50 --burst 1", "overload"),
    ];
    for (flags, limit) in cases {
        let queue = format!("--service-time 1ms --message-size 512B {flags}");
        let report = assert_boundary("max-rate --memory 64MiB --disk 512MiB", &queue, ("--rate", ""), fits);
        assert_eq!(report["next"]["limit"], limit, "{flags}");
        assert!((0.0..=1.001e-3).contains(&(step(&report) / report["answer"].as_f64().unwrap())));
    }
}

#[test]
fn the_longest_outage_is_on_the_boundary() {
    for flags in
        ["--rate 333.3", "--rate 0.01 --cv 0", "--rate 900 --storage memory", "--rate 3000 --servers 4"]
    {
        let queue = format!("--service-time 1ms --message-size 512B {flags}");
        let report =
            assert_boundary("max-outage --memory 64MiB --disk 512MiB", &queue, ("--outage", "s"), fits);
        assert_eq!(step(&report), 1.0);
    }
}

#[test]
fn the_fewest_consumers_are_on_the_boundary() {
    let cases = [
        ("--wait 5ms", "percentile_wait_seconds", 0.005),
        ("--wait 0s", "percentile_wait_seconds", 0.0),
        ("--mean-wait 1ms", "mean_wait_seconds", 0.001),
        ("--drain 5m", "drain_seconds", 300.0),
        ("", "utilization", 1.0),
    ];
    for (target, field, limit) in cases {
        for rate in [333.3, 500.0, 100_000.0] {
            let queue = format!("--rate {rate} --service-time 20ms --message-size 512B --outage 15m");
            let passes = |size: &Value| size[field].as_f64().unwrap() <= limit;
            assert_eq!(
                step(&assert_boundary(&format!("consumers {target}"), &queue, ("--servers", ""), passes)),
                -1.0
            );
        }
    }
}

#[test]
fn a_simulated_answer_is_on_the_boundary_and_says_so() {
    let queue = "--lanes 100 --every 1s --service-time 20ms --cv 0.5 --message-size 512B --percentile 90";
    let passes = |size: &Value| size["mean_wait_seconds"].as_f64().unwrap() <= 0.002;
    let report = assert_boundary("consumers --mean-wait 2ms", queue, ("--servers", ""), passes);
    assert_eq!((&report["answer"], &report["method"]), (&4.into(), &"simulated".into()));
}

#[test]
fn one_consumer_has_no_next_step() {
    let report = json("consumers --rate 1 --service-time 1ms --wait 1s");
    assert_eq!((&report["answer"], &report["next"]), (&1.into(), &Value::Null));
}

#[test]
fn the_smallest_capacity_is_on_the_boundary() {
    let cases = [
        ("--rate 800", "1e-6", 1e-6),
        ("--rate 800 --cv 2", "0.1%", 1e-3),
        ("--rate 3900 --servers 4", "1e-9", 1e-9),
        ("--rate 1000", "0.015", 0.015),
        ("--rate 1250", "21%", 0.21),
    ];
    for (flags, blocking, limit) in cases {
        let queue = format!("--service-time 1ms --message-size 512B {flags}");
        let passes = |size: &Value| size["blocking"].as_f64().unwrap() <= limit;
        assert_eq!(
            step(&assert_boundary(
                &format!("capacity --blocking {blocking}"),
                &queue,
                ("--capacity", ""),
                passes
            )),
            -1.0
        );
    }
    // M/M/1/K turns away (1 − ρ)ρᴷ / (1 − ρᴷ⁺¹): 1.17e-6 at K = 54, and 0.94e-6 at 55.
    let text =
        printed(&mut run("capacity --rate 800 --service-time 1ms --blocking 1e-6 --message-size 792B"));
    assert_mentions(&text, &["55 messages", "54 messages", "55,000 bytes"]);
}

#[test]
fn a_question_without_an_answer_names_the_flag_and_the_cause() {
    let cases = [
        ("max-rate --memory 1MiB", "--memory: even with almost no traffic the queue needs"),
        ("max-rate --memory 1GiB --outage 1h", "--disk: nothing limits the backlog"),
        ("max-rate", "--memory"),
        ("max-outage --rate 10 --disk 1MiB", "--disk: even with no outage"),
        ("max-outage --rate 10 --disk 1GiB --storage memory", "--memory: nothing limits the backlog"),
        ("max-outage --rate 2000 --disk 1GiB", "--rate: utilization"),
        ("consumers --rate 10 --drain 1m", "--outage: there is no outage"),
        ("consumers --rate 1e12", "--rate: even with 1,000,000 consumers"),
        ("consumers --rate -1", "--rate: -1 is not a usable rate"),
        ("capacity --rate 10 --blocking 0", "--blocking: 0 is not a usable share"),
        ("consumers --rate 10 --mean-wait 0s", "--mean-wait: some message always waits"),
        (
            "capacity --rate 3000 --servers 4 --cv 0 --blocking 1e-9",
            "--blocking: this queue has no exact model",
        ),
        ("capacity --rate 10 --blocking 0,1%", "comma"),
        ("capacity --rate 1250 --blocking 20%", "--blocking: the consumers serve only 80%"),
    ];
    for (line, cause) in cases {
        assert_mentions(
            &complaint(&mut run(&format!("{line} --service-time 1ms --message-size 512B")), 2),
            &[cause],
        );
    }
}
