//! Runs the real `mq-size` program.

mod bad_input;
mod buffer;
mod cluster;
mod completions;
mod misreadings;
mod models;
mod network;
mod output;
mod questions;
mod recorded;
mod shed;
mod shed_files;
mod trace_formats;
mod trace_limits;
mod traces;
mod window;

use std::process::Command;

/// The toll network that the classic recipe was published with.
const CLASSIC: [(&str, &str); 6] = [
    ("--rate", "333"),
    ("--service-time", "1ms"),
    ("--message-size", "512B"),
    ("--percentile", "99"),
    ("--burst", "3"),
    ("--outage", "15m"),
];

fn mq_size() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mq-size"));
    command.env("NO_COLOR", "1");
    command
}

/// `mq-size buffer` on the classic case, with these flags replaced or added.
fn buffer(changes: &[(&str, &str)]) -> Command {
    let kept = CLASSIC.iter().filter(|(flag, _)| changes.iter().all(|(changed, _)| changed != flag));
    let mut command = mq_size();
    command.arg("buffer").args(kept.chain(changes).flat_map(|(flag, value)| [flag, value]));
    command
}

/// The standard output of a command that must succeed without a word on standard error.
#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The standard error of a command that must exit with `status` and print no result.
#[track_caller]
fn complaint(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    assert!(output.status.code() == Some(status) && output.stdout.is_empty(), "{command:?}: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is missing from:\n{text}");
    }
}
