//! Bad input exits with status 2 and names the flag, the cause and the fix.

use crate::{assert_mentions, buffer, complaint, mq_size};

/// The flag and its value, then words from the cause and from the fix.
const MISTAKES: &[(&str, &str, &str, &str)] = &[
    ("--rate", "1000", "= 1 is not below 1", "lower the rate below 1000/s"),
    ("--rate", "1333", "= 1.333 is not below 1", "shorten the service time"),
    ("--rate", "0", "not a usable rate", "above 0"),
    ("--rate", "-5", "not a usable rate", "above 0"),
    ("--rate", "NaN", "not a usable rate", "above 0"),
    ("--rate", "-inf", "not a usable rate", "above 0"),
    ("--rate", "333,3", "not a number", "no comma"),
    ("--service-time", "1", "has no unit", "\"1ms\""),
    ("--service-time", "0s", "is zero", "\"1ms\""),
    ("--service-time", "-1ms", "is negative", "without the minus sign"),
    ("--service-time", "0.1ns", "out of range", "from 1ns"),
    ("--message-size", "0B", "is zero", "\"512B\""),
    ("--message-size", "5 pages", "not a known unit", "KiB"),
    ("--message-size", "15EiB", "exceeds 16 EiB", "a smaller value"),
    ("--percentile", "100", "not a usable percentile", "below 100%"),
    ("--percentile", "1", "could mean 1% or 100%", "such as 99%"),
    ("--burst", "0.5", "not a usable burst factor", "or more"),
    ("--burst", "1e300", "exceeds 16 EiB", "a smaller value"),
    ("--outage", "1,5h", "has a comma", "write a point"),
    ("--outage", "999999d", "out of range", "to 213503d"),
    ("--cv", "21", "not a usable cv", "to 20"),
    ("--storage", "disk", "not a kind of storage", "memory, persistent, hybrid or replicated"),
    ("--in-flight", "0", "not a usable count", "1 or more"),
    ("--in-flight", "18446744073709551615", "exceeds 16 EiB", "a smaller value"),
];

#[test]
fn a_mistake_is_explained() {
    for &(flag, value, cause, fix) in MISTAKES {
        let error = complaint(&mut buffer(&[(flag, value)]), 2);
        assert_mentions(error.lines().next().unwrap(), &[flag, cause, fix]);
    }
}

#[test]
fn a_forgotten_value_is_blamed_on_its_own_flag() {
    let flags = ["buffer", "--rate", "--service-time", "1ms", "--message-size", "512B"];
    assert_mentions(&complaint(mq_size().args(flags), 2), &["a value is required for '--rate"]);
}

#[test]
fn missing_and_misspelt_flags_are_named() {
    assert_mentions(&complaint(&mut mq_size(), 2), &["buffer"]);
    let error = complaint(mq_size().args(["buffer", "--rate", "1"]), 2);
    assert_mentions(&error, &["not provided", "--service-time", "--message-size"]);
    assert_mentions(&complaint(&mut buffer(&[("--brust", "3")]), 2), &["'--brust'", "'--burst'"]);
}

#[test]
fn any_value_is_sized_or_refused() {
    let flags =
        "--rate --service-time --message-size --percentile --burst --outage --cv --storage --in-flight";
    let values = "NaN inf -inf -0 -1 - 5e-324 1e-9 20 999.999999 1e308 1e999 1ns 213503d 1B 1EiB p0 ∞";
    for flag in flags.split(' ') {
        for value in values.split(' ').chain(["", " "]) {
            let output = buffer(&[(flag, value)]).output().unwrap();
            let [text, error] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            match output.status.code() {
                Some(0) => assert!(!text.contains("NaN") && !text.contains("inf"), "{flag} {value}: {text}"),
                // A slow consumer is reported as a rate that it cannot keep up with.
                Some(2) => assert!(error.contains(flag) || error.contains("ρ"), "{flag} {value}: {error}"),
                _ => panic!("{flag} {value}: {output:?}"),
            }
        }
    }
}

#[cfg(unix)]
#[test]
fn a_value_that_is_not_text_is_refused() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    assert_mentions(&complaint(buffer(&[]).arg("--cv").arg(OsStr::from_bytes(b"\xff")), 2), &["UTF-8"]);
}
