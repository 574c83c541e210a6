//! A bad network is refused with its place and cause.

use crate::{assert_mentions, complaint, mq_size};

const CHAIN: &str =
    "inputs.a.rate = 100\noperators.b = { from = 'a', cost = '20ms' }\n[outputs.c]\nfrom = 'b'\n";

#[track_caller]
fn refusal(contents: impl AsRef<[u8]>) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("net.toml"), contents).unwrap();
    complaint(mq_size().current_dir(&folder).args(["shed", "net.toml"]), 2)
}

/// `^` in the text marks the place that the error must name.
#[track_caller]
fn assert_refused(marked: &str, cause: &str) {
    let before = &marked[..marked.find('^').unwrap()];
    let (line, column) =
        (before.split('\n').count(), before.rsplit('\n').next().unwrap().chars().count() + 1);
    assert_mentions(
        &refusal(marked.replace('^', "")),
        &[&format!("error: net.toml:{line}:{column}: "), cause],
    );
}

#[test]
fn mistakes_in_the_network() {
    let join = "joins.^j = { left = { from = 'a', window = 1 }, right = { from = 'b', window = 1 }, \
                cost = '1ms', selectivity = 1 }";
    let cases = [
        ("outputs.d.from = ^'x'", "no input, operator or join is named \"x\"; choose from a, b"),
        ("outputs.d.from = ^'c'", "\"c\" is an output"),
        ("operators.x = { from = ^'x', cost = '1ms' }", "a cycle, x → x;"),
        (
            "operators.x = { from = 'z', cost = '1ms' }\noperators.y = { from = ^'x', cost = '1ms' }\n\
             operators.z = { from = 'y', cost = '1ms' }",
            "a cycle, x → y → z → x;",
        ),
        ("inputs.^x.rate = 1", "\"x\" leads to no output"),
        ("inputs.^\"\\u001b\".rate = 1", "not a usable name"),
        ("inputs.x = { rate = 1, queued = ^5 }\noutputs.d.from = 'x'", "add melt_time"),
        (&format!("{join}\noutputs.d.from = 'j'"), "set the objective to \"throughput\""),
    ];
    cases.into_iter().for_each(|(text, cause)| assert_refused(&format!("{text}\n{CHAIN}"), cause));
    assert_refused(&format!("{CHAIN}[outputs.^a]\nfrom = 'b'"), "\"a\" already names another node");
    assert_refused(
        &format!("objective = 'accuracy'\n{}", CHAIN.replace("outputs.", "outputs.^")),
        "give it an aggregate",
    );
}

#[test]
fn mistakes_in_keys_and_values() {
    let cases = [
        ("new_key = 1\nversion = ^2", "reads version 1 of the format"),
        ("version = 1\n^servrs = 2", "unknown field `servrs`"),
        ("servers = ^0", "0 is out of range; give a number of servers above 0"),
        ("servers = ^nan", "out of range"),
        ("headroom = ^90", "at most 1, such as 0.9"),
        ("headroom = ^'90%'", "such as 0.9"),
        ("objective = ^'speed'", "\"speed\" is not an objective"),
        ("drop_cost = ^5", "5 has no unit"),
        ("melt_time = ^'0s'", "no queue melts in no time"),
        ("inputs.'é' = { rate = ^-1 }", "-1 is out of range; give messages a second"),
        ("operators.x = ^{ from = 'a' }", "missing field `cost`"),
        ("servers = 1\n^servers = 2", "duplicate key"),
    ];
    cases.into_iter().for_each(|(text, cause)| assert_refused(&format!("{text}\n{CHAIN}"), cause));
}

#[test]
fn mistakes_in_an_output() {
    let low = "{ from = 0, to = 50, value = 1, frequency = 0.5 }";
    let cases = [
        (
            format!("utility = [\n  {low},\n  ^{{ from = 40, value = 2, frequency = 0.5 }},\n]"),
            "overlaps that of entry 1 from 40 to 50",
        ),
        (format!("utility = [{low}, ^{{ from = 60, to = 55, value = 2, frequency = 0.5 }}]"), "is empty"),
        (
            format!("utility = [{low}, ^{{ is = 7, value = 2, frequency = 0.5 }}]"),
            "for numbers give `from` and `to`",
        ),
        (format!("utility = [{low}, ^{{ value = 2, frequency = 0.5 }}]"), "names no values"),
        (format!("utility = ^[{low}]"), "add up to 0.5; make them add up to 1, or give `default`"),
        (format!("utility = [{low}]\naggregate = ^{{ window = 5 }}"), "needs a random sample"),
        ("tolerance = [^{ delivered = 0.5, utility = 0.2 }]".into(), "make the graph concave"),
        ("lossless = true\nimportance = ^2".into(), "a lossless output loses nothing"),
        ("attribute = ^'speed'".into(), "no effect without a `utility` table"),
        ("aggregate = ^{ window = 5, mean = 2 }".into(), "both `mean` and `deviation`"),
        ("aggregate = { window = 5, mean = ^0, deviation = 1 }".into(), "a mean other than 0"),
    ];
    cases.into_iter().for_each(|(text, cause)| assert_refused(&format!("{CHAIN}{text}\n"), cause));
}

#[test]
fn files_that_are_missing_empty_too_large_or_not_text() {
    let folder = tempfile::tempdir().unwrap();
    assert_mentions(
        &complaint(mq_size().arg("shed").arg(folder.path().join("none")), 2),
        &["cannot open it"],
    );
    assert_mentions(&complaint(mq_size().arg("shed").arg(folder.path()), 2), &["cannot read it"]);
    assert_mentions(&refusal(""), &["net.toml: it has no outputs"]);
    assert_mentions(&refusal(b"servers = 1\n# caf\xe9\n"), &["net.toml:2:6: this is not UTF-8"]);
    assert_mentions(&refusal(format!("{CHAIN}#{}", "x".repeat(256 * 1024))), &["larger than 256 KiB"]);
    let inputs: String = (0..300).map(|number| format!("inputs.i{number}.rate = 1\n")).collect();
    assert_mentions(&refusal(inputs), &["net.toml:257:8: a network has at most 256 nodes"]);
    assert_mentions(&refusal(CHAIN.replace("100", "1e308").replace("20ms", "1h")), &["too large to count"]);
}
