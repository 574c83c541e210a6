//! The broker's wall clock jumps. This needs libfaketime, which `tests/run` installs.

use std::fs;
use std::time::Duration;

use mq_tests::{Site, drain, fill};

use crate::{assert_numbers, next, small};

const HOUR: Duration = Duration::from_secs(3600);

/// Puts a broker under a wall clock that is off by whatever the file says.
pub(crate) fn with_fake_clock(site: &mut Site, offset: &str) -> impl Fn(&str) + use<> {
    let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(fs::exists(&library).unwrap(), "{library} is missing");
    let file = site.data_dir().with_file_name("clock");
    site.set_env("LD_PRELOAD", &library);
    site.set_env("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap());
    site.set_env("FAKETIME_NO_CACHE", "1");
    site.set_env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let set = move |offset: &str| {
        fs::write(file.with_extension("new"), offset).unwrap();
        fs::rename(file.with_extension("new"), &file).unwrap();
    };
    set(offset);
    set
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_year_either_way_disconnects_expires_and_hastens_nothing() {
    let mut site = Site::new("");
    let set_clock = with_fake_clock(&mut site, "+0");
    site.restart().await;
    let client = site.client().await;
    fill(&client, "delayed", 0..1, small).await;
    let mut consumer = client.consumer("delayed").await.unwrap();
    next(&mut consumer).await.retry_after(HOUR);
    let connected = std::time::Instant::now();
    for (round, offset) in [(0, "+365d"), (1, "-365d"), (2, "+0")] {
        fill(&client, "q", 100 * round..100 * (round + 1), |number| small(number).with_expiry(HOUR)).await;
        set_clock(offset);
        site.status_when(|_| site.log().matches("the wall clock jumped").count() as u64 > round).await;
    }
    assert_eq!(site.queue("delayed").await.delayed, 1);
    assert_numbers(&drain(&client, "q", 300).await, 0..300);
    assert!(connected.elapsed() <= client.connected_for().unwrap());
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn downtime_counts_towards_expiry_only_by_a_believable_clock() {
    for (before, after, expired) in
        [("@1970-01-02 00:00:00", "+0", 0), ("+0", "+365d", 0), ("+0", "-1d", 0), ("+0", "+2h", 10)]
    {
        let mut site = Site::new("");
        let set_clock = with_fake_clock(&mut site, before);
        site.restart().await;
        fill(&site.client().await, "q", 0..10, |number| small(number).with_expiry(HOUR)).await;
        site.stop().await;
        set_clock(after);
        site.restart().await;
        assert_numbers(&drain(&site.client().await, "q", 10 - expired).await, expired..10);
        site.queue_when("q", |queue| queue.books.expired == expired).await;
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_downtime_that_did_not_count_is_not_charged_to_later_messages() {
    let mut site = Site::new("");
    let set_clock = with_fake_clock(&mut site, "+0");
    site.restart().await;
    site.stop().await;
    // Two hours later it starts with its clock unset, and crashes before a checkpoint.
    set_clock("@1970-01-02 00:00:00");
    site.restart().await;
    fill(&site.client().await, "q", 0..10, |number| small(number).with_expiry(HOUR)).await;
    site.kill().await;
    set_clock("+2h");
    site.restart().await;
    assert_eq!(site.queue("q").await.books.expired, 0);
    assert_numbers(&drain(&site.client().await, "q", 10).await, 0..10);
}
