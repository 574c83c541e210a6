//! Input that would be easy to read wrongly without a word.

use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{assert_mentions, buffer, complaint, mq_size, printed};

/// `mq-size buffer`, whose last flag takes a file with this text.
fn reading(flags: &str, text: &str) -> (Command, NamedTempFile) {
    let (mut command, file) = (mq_size(), NamedTempFile::new().unwrap());
    std::fs::write(&file, text).unwrap();
    command.args(["buffer", "--json"]).args(flags.split(' ')).arg(file.path());
    (command, file)
}

const TRACE: &str = "--service-time 1ms --trace";

#[test]
fn times_are_told_from_durations_and_decimal_commas_from_separators() {
    for (flags, text) in [
        (TRACE, "arrival,response_time\n1700000000,0.004\n1700000002,0.001\n1700000004,0.002\n"),
        (TRACE, "time\n0,5\n1,25\n4,5\n"),
        ("--decimal-mark comma --service-time 1ms --trace", "0,5\n1,25\n4,5\n"),
        (TRACE, "time,note\n1,\"two\nlines, both words\"\n3,b\n5,c\n"),
    ] {
        let report: Value = serde_json::from_str(&printed(&mut reading(flags, text).0)).unwrap();
        assert_eq!((&report["trace"]["rows"], &report["trace"]["rate"]), (&3.into(), &0.75.into()), "{text}");
    }
}

#[test]
fn what_is_in_doubt_is_refused_with_its_cause() {
    let measured = "--rate 0.1 --message-size 1B --service-unit ms --service-times";
    for (flags, text, phrases) in [
        (TRACE, "at,drive_time\n1700000000,4\n1700000002,1\n1700000004,2\n", &["--time-column"][..]),
        (TRACE, "time,note\n1,a\n2,\"12 inch\n3,b\n4,c\n5,6\"\n6,d\n", &["line 3", "look like rows"]),
        (TRACE, "time,status\nN/A,time out\n1,ok\n2,ok\n3,ok\n4,ok\n", &["line 2", "N/A"]),
        ("--service-time 3s --trace", "time\n1\n2\n3\n", &["--service-time", "not below 1"]),
        (measured, "service\n1,200\n900\n", &[":2:", "thousands"]),
        (measured, "n/a\n900\n800\n", &[":1:"]),
    ] {
        assert_mentions(&complaint(&mut reading(flags, text).0, 2), phrases);
    }
}

#[test]
fn a_queue_that_could_not_do_what_was_asked_is_called_out() {
    assert_mentions(
        &printed(&mut buffer(&[("--capacity", "100")])),
        &["about 299,600 messages are then refused"],
    );
    assert_mentions(
        &complaint(buffer(&[("--in-flight", "100000")]).arg("--toml"), 2),
        &["--in-flight", "65536"],
    );
}
