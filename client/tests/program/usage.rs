//! What every command has in common.

use crate::mock::{Broker, Vacancy};
use crate::run::mq;

#[tokio::test]
async fn a_bad_flag_is_named_and_exits_2() {
    let vacancy = Vacancy::new();
    let cases = [
        ("put", "<QUEUE>"),
        ("put a*b", "cannot hold '*'"),
        ("put q --priority 10", "0 (lowest) to 9"),
        ("put q --attr lane", "NAME=VALUE"),
        ("put q --window 0", "--window"),
        ("put q --drain", "--spool"),
        ("put q --when-full random", "--spool"),
        ("put q --spool d --atomic", "cannot be used with"),
        ("put q --spool d --rate 2", "--outage"),
        ("put q --spool d --rate NaN --outage 1h --message-size 1B", "rate above zero"),
        ("put q --spool d --when-full panic", "drop-oldest, random or lowest-priority"),
        ("put q --spool d --segment-size 5GiB", "4 KiB to 1 GiB"),
        ("spool d --drain-timeout 1s", "--drain"),
        ("get q --idle 2", "--idle"),
        ("get q --idle 0s", "above zero"),
        ("get q --count many", "--count"),
        ("pub", "<TOPIC>"),
        ("pub t --manager a*b", "cannot hold '*'"),
        ("sub", "<FILTER>"),
        ("sub t --fresh", "--session"),
        ("sub --session s --selector a=1", "<FILTER>"),
        ("sub t --max-messages 0", "above zero"),
        ("sub t --max-bytes 0B", "above zero"),
        ("sub t --when-full wait", "drop-oldest or drop-newest"),
        ("sessions a --end b", "cannot be used with"),
        ("sessions a@one --manager other", "different managers"),
        ("bench --count 0", "--count"),
        ("bench --rate NaN", "--rate"),
        ("bench --message-size 1GiB", "16MiB"),
        ("queue create q a.a.a.a.a.a.a.a.a=1", "more than 8 parts"),
        ("estimate --percentile 100% --rate 1 --service-time 1ms --message-size 1B", "percentile"),
        ("reconcile --manager a*b", "cannot hold '*'"),
        ("status --server=", "HOST:PORT"),
    ];
    for (arguments, text) in cases {
        mq(&vacancy.address(), arguments, "").await.with(2, &[text]);
    }
}

#[tokio::test]
async fn the_server_flag_overrides_the_environment() {
    let (vacancy, broker) = (Vacancy::new(), Broker::start());
    mq(&vacancy.address(), "status", "").await.with(1, &[&vacancy.address()]);
    mq(&vacancy.address(), &format!("status --server {}", broker.address()), "").await.with(0, &[]);
}

#[tokio::test]
async fn flags_that_no_message_can_carry_are_refused_before_a_broker_is_sought() {
    let (vacancy, arguments) = (Vacancy::new(), format!("put q --attr note={}", "x".repeat(70_000)));
    mq(&vacancy.address(), &arguments, "a\n").await.with(2, &["the flags are too long"]);
}
