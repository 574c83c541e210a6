//! The `toll` program, shrunk.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The program with a temporary folder of its own, after this `ulimit`.
fn toll(temporary: &TempDir, ulimit: &str, flags: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit {ulimit} && exec \"$@\""), "sh", env!("CARGO_BIN_EXE_toll")]);
    command.args(flags).env("TMPDIR", temporary.path());
    command
}

fn is_empty(folder: &TempDir) -> bool {
    folder.path().read_dir().unwrap().next().is_none()
}

/// Gives the exit code, standard output and standard error.
fn run(ulimit: &str, flags: &[&str]) -> (Option<i32>, String, String) {
    let temporary = tempfile::tempdir().unwrap();
    let Output { status, stdout, stderr } = toll(&temporary, ulimit, flags).output().unwrap();
    assert!(is_empty(&temporary), "the run left files behind");
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn the_broker_bears_out_the_plan_within_1024_descriptors() {
    let (code, stdout, stderr) = run("-n 1024", &["--shrink", "15", "--json"]);
    assert_eq!((code, stderr.as_str()), (Some(0), ""));
    let report: Value = serde_json::from_str(&stdout).unwrap();
    let number = |pointer: &str| report.pointer(pointer).and_then(Value::as_f64).expect(pointer);

    let names: Vec<_> = report["phases"].as_array().unwrap().iter().map(|phase| &phase["name"]).collect();
    assert_eq!(names, ["normal", "outage", "catch-up", "overload", "second-consumer"]);
    assert_eq!(number("/phases/0/planned/percentile_depth"), 4.0);
    // A slow machine takes few readings here, so only a gross error shows.
    assert!(number("/phases/0/observed/mean_depth") < 4.0, "{stdout}");
    let figures = [
        (1, "final_depth", 0.05),
        (2, "drain_seconds", 0.1),
        (3, "growth_per_second", 0.2),
        (4, "drain_seconds", 0.3),
    ];
    for (phase, figure, tolerance) in figures {
        let [planned, observed] =
            ["planned", "observed"].map(|side| number(&format!("/phases/{phase}/{side}/{figure}")));
        assert!(
            (observed / planned - 1.0).abs() < tolerance,
            "phase {phase}, {figure}: {observed} for {planned}"
        );
    }
    assert!(number("/queue/peak_depth") > number("/queue/ram_messages"), "the outage never left RAM");
    assert!(report["overload_sizing"].as_str().unwrap().contains("no buffer is large enough"));

    let share = |counts| number(&format!("/rush/{counts}/arrived")) / number(&format!("/rush/{counts}/sent"));
    assert!(number("/rush/queue/shed") > 0.0 && share("speeding") > share("readings"), "{stdout}");

    let drivers = |field| number(&format!("/drivers/{field}"));
    assert_eq!(["count", "idle/inactive", "sessions/books/accepted"].map(drivers), [666.0; 3]);
    assert_eq!(["billed", "sessions/books/acked"].map(drivers), [67.0; 2]);
    assert!(drivers("idle/evictions") >= 666.0 && drivers("sessions/restores") >= 67.0, "{stdout}");

    assert_eq!(report["faults"], json!([]));
    assert_eq!([number("/queue/refused"), number("/queue/depth")], [0.0; 2]);
    assert_eq!([number("/queue/acked"), number("/passages/charged")], [number("/passages/sent"); 2]);
}

#[test]
fn it_raises_a_low_soft_limit_prints_plain_lines_and_stays_up_for_the_console() {
    let temporary = tempfile::tempdir().unwrap();
    let mut command = toll(&temporary, "-S -n 256", &["--shrink", "100", "--console"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stderr, mut text) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !text.contains("until Ctrl-C") && stderr.read_line(&mut text).unwrap() > 0 {}
    let page = text.split('/').nth(2).and_then(|address| {
        let (mut socket, mut page) = (TcpStream::connect(address).ok()?, String::new());
        write!(socket, "GET / HTTP/1.0\r\nHost: {address}\r\n\r\n").ok()?;
        socket.read_to_string(&mut page).ok().map(|_| page)
    });
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();

    let Output { status, stdout, .. } = child.wait_with_output().unwrap();
    assert_eq!((status.code(), text.lines().count()), (Some(0), 10), "{text}");
    assert!(!text.contains(['\r', '\x1b']) && is_empty(&temporary));
    assert!(page.is_some_and(|page| page.contains("200 OK") && page.contains("WeirMQ")));
    let stdout = String::from_utf8(stdout).unwrap();
    for part in ["planned   observed", "100 sessions were evicted", "were shed", "The books balance"] {
        assert!(stdout.contains(part), "{stdout}");
    }
}

#[test]
fn a_low_hard_limit_is_named_before_anything_starts() {
    let (code, _, stderr) = run("-n 256", &[]);
    assert_eq!(code, Some(1));
    assert!(stderr.contains("file descriptors"), "{stderr}");
}

#[test]
fn a_bad_flag_exits_with_2() {
    let (code, _, stderr) = run("-n 1024", &["--shrink", "0"]);
    assert_eq!(code, Some(2));
    assert!(stderr.contains("--shrink"), "{stderr}");
}

#[test]
fn ctrl_c_leaves_nothing_behind() {
    let temporary = tempfile::tempdir().unwrap();
    let mut child = toll(&temporary, "-n 1024", &["--shrink", "3"]).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stderr, mut text) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    stderr.read_line(&mut text).unwrap();
    assert!(!is_empty(&temporary), "{text}");

    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    stderr.read_to_string(&mut text).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(text.contains("interrupted"), "{text}");
    assert!(is_empty(&temporary));
}
