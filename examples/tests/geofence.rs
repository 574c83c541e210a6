//! The `geofence` program, with a small fleet.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Half a day in four seconds, so that vehicles park, leave RAM and drive again.
const SMALL: [&str; 6] = ["--vehicles", "60", "--duration", "12h", "--speed", "10000"];

/// The program, with a temporary folder of its own.
fn geofence(temporary: &TempDir, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_geofence"));
    command.args(flags).env("TMPDIR", temporary.path());
    command
}

fn is_empty(folder: &TempDir) -> bool {
    folder.path().read_dir().unwrap().next().is_none()
}

/// Gives the exit code, standard output and standard error.
fn run(flags: &[&str]) -> (Option<i32>, String, String) {
    let temporary = tempfile::tempdir().unwrap();
    let Output { status, stdout, stderr } = geofence(&temporary, flags).output().unwrap();
    assert!(is_empty(&temporary), "the run left files behind");
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

/// Runs the small fleet both ways, and gives the report.
fn compare(flags: &[&str]) -> Value {
    let (code, stdout, stderr) = run(&[&SMALL, flags, &["--json"]].concat());
    assert_eq!((code, stderr.as_str()), (Some(0), ""));
    let report: Value = serde_json::from_str(&stdout).unwrap();
    let count = |pointer: &str| report.pointer(pointer).and_then(Value::as_u64).expect(pointer);

    assert_eq!(report["faults"], json!([]));
    assert!(count("/direct_crossings") > 100 && count("/fence_updates") > 10, "{stdout}");
    for mode in ["off", "on"] {
        let figure = |name: &str| count(&format!("/{mode}/{name}"));
        assert_eq!(report[mode]["same_crossings"], true);
        assert_eq!(figure("crossings"), count("/direct_crossings"));
        assert!((1..figure("crossings")).contains(&figure("exits")), "{stdout}");
        assert_eq!(
            figure("uses/hits") + figure("uses/misses"),
            count("/positions") + count("/fence_updates")
        );
    }
    assert_eq!(
        [count("/off/evictions"), count("/off/uses/misses"), count("/off/steady_vehicles")],
        [0, 0, 60]
    );
    assert!(count("/on/evictions") > 0, "{stdout}");
    assert!(count("/on/uses/misses") > 60, "no vehicle came back: {stdout}");
    report
}

/// Any window meets it, so eviction does not depend on the delays of a busy machine.
const EASY_TARGET: [&str; 2] = ["--target-delay", "1m"];

#[test]
fn eviction_changes_no_crossing() {
    assert_eq!(compare(&EASY_TARGET)["store"], "embedded");
}

mod mariadb {
    use super::*;

    #[test]
    #[ignore = "needs MariaDB and the feature mysql, which tests/run provides"]
    fn eviction_changes_no_crossing() {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/mariadb"));
        let mut server = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next();
        let url = url.expect("MariaDB did not start").unwrap();

        let report = compare(&[EASY_TARGET, ["--store", &url]].concat());
        assert_eq!(report["store"], "mysql");
        assert!(!report.to_string().contains(&url), "the report shows the password");
        // Waiting closes its stdin, which ends it.
        server.wait().unwrap();
    }
}

#[test]
fn a_trial_sets_the_target_and_a_named_store_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("fleet.redb");
    let flags =
        ["--vehicles", "100", "--speed", "600", "--eviction", "on", "--store", store.to_str().unwrap()];
    let (code, stdout, stderr) = run(&flags);
    assert_eq!(code, Some(0), "{stderr}");
    assert_eq!(stderr.lines().count(), 2, "{stderr}");
    assert!(!stderr.contains(['\r', '\x1b']));
    assert!(stdout.contains("In a trial") && stdout.contains("The crossings are the same"), "{stdout}");
    assert!(store.exists());
}

#[test]
fn a_file_that_is_no_store_is_named_and_left_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (path, notes) = (file.path().to_str().unwrap(), "my notes\n".repeat(1000));
    std::fs::write(path, &notes).unwrap();
    let (code, _, stderr) = run(&["--vehicles", "10", "--store", path]);
    assert_eq!(code, Some(1));
    assert!(stderr.contains(path), "{stderr}");
    assert_eq!(std::fs::read_to_string(path).unwrap(), notes);
}

#[test]
fn a_bad_flag_exits_with_2() {
    let bad = [["--vehicles", "0"], ["--speed", "0"], ["--duration", "1s"], ["--store", "ftp://me:secret@"]];
    for flag in bad {
        let (code, _, stderr) = run(&flag);
        assert_eq!(code, Some(2));
        assert!(stderr.contains(flag[0]) && !stderr.contains("secret"), "{stderr}");
    }
}

#[test]
fn ctrl_c_leaves_nothing_behind() {
    let temporary = tempfile::tempdir().unwrap();
    let flags = ["--vehicles", "100", "--speed", "1"];
    let mut child = geofence(&temporary, &flags).stderr(Stdio::piped()).spawn().unwrap();
    let has_store = |run: std::fs::DirEntry| run.path().join("vehicles.redb").exists();
    while !temporary.path().read_dir().unwrap().flatten().any(has_store) {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }

    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let mut text = String::new();
    child.stderr.take().unwrap().read_to_string(&mut text).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(text.contains("interrupted"), "{text}");
    assert!(is_empty(&temporary));
}
