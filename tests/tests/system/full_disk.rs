//! A real file system that fills up. These need the right to mount one, so `tests/run` runs them where it has that.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use mq_client::{Client, ErrorCode};
use mq_protocol::status::Status;
use mq_tests::{Site, announce, drain, enrol, fill, orders, soon, take, vehicle};

use crate::{assert_numbers, passage, register};

const MIB: u64 = 1 << 20;

/// A small tmpfs in place of a site's data directory.
pub(crate) struct SmallDisk(PathBuf);

impl SmallDisk {
    pub(crate) fn mount(site: &Site, bytes: u64) -> Self {
        fs::create_dir(site.data_dir()).unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={bytes}"), "tmpfs"]).arg(site.data_dir());
        assert!(mount.status().unwrap().success());
        Self(site.data_dir())
    }

    /// Lets a foreign file take every byte that is free.
    pub(crate) fn fill_up(&self) {
        let mut foreign = fs::File::options().create(true).append(true).open(self.0.join("foreign")).unwrap();
        while foreign.write_all(&[1; 4096]).is_ok() {}
    }

    pub(crate) fn free(&self, bytes: u64) {
        let foreign = fs::File::options().write(true).open(self.0.join("foreign")).unwrap();
        foreign.set_len(foreign.metadata().unwrap().len().saturating_sub(bytes)).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        drop(Command::new("umount").arg("--lazy").arg(&self.0).status());
    }
}

fn is_full(status: &Status) -> bool {
    status.managers[0].alarms.iter().any(|alarm| alarm.kind == "disk-full")
}

/// Publishes until the disk is full, and gives the numbers that were stored.
async fn publish_until_refused(client: &Client, queue: &str, first: u64) -> Vec<u64> {
    let (publisher, mut stored) = (client.publisher(queue).unwrap(), Vec::new());
    for start in (first..first + 1_000_000).step_by(100) {
        match publisher.publish_atomic((start..start + 100).map(passage)).await {
            Ok(_) => stored.extend(start..start + 100),
            Err(error) => {
                assert_eq!(error.code(), Some(ErrorCode::DiskFull), "{error}");
                return stored;
            }
        }
    }
    panic!("the disk never filled");
}

#[tokio::test]
#[ignore = "needs the right to mount a tmpfs"]
async fn on_a_full_disk_a_broker_refuses_starts_delivers_and_goes_on_by_itself() {
    let mut site =
        Site::new("[managers.m]\nmemory = '8MiB'\nsegment_size = '1MiB'\nqueues.q.wait_timeout = '100ms'");
    let disk = SmallDisk::mount(&site, 64 * MIB);
    site.restart().await;
    let client = site.client().await;
    fill(&client, "q", 0..40_000, passage).await;
    disk.fill_up();
    let mut stored: Vec<u64> = (0..40_000).collect();
    stored.extend(publish_until_refused(&client, "q", 40_000).await);
    site.status_when(is_full).await;

    // Whatever the broker frees, the foreign file takes again.
    let mut delivered = Vec::new();
    for crash in [true, false, true] {
        disk.fill_up();
        delivered.extend(drain(&site.client().await, "q", 5000).await);
        if crash {
            site.kill().await
        } else {
            site.stop().await
        }
        disk.fill_up();
        site.restart().await;
    }
    disk.free(u64::MAX);
    site.status_when(|status| status.managers[0].alarms.is_empty()).await;
    let client = site.client().await;
    fill(&client, "q", 100_000..110_000, passage).await;
    stored.extend(100_000..110_000);
    delivered.extend(drain(&client, "q", (stored.len() - delivered.len()) as u64).await);
    assert_numbers(&delivered, stored);
    site.stop().await;
}

#[tokio::test]
#[ignore = "needs the right to mount a tmpfs"]
async fn draining_alone_frees_a_disk_that_the_broker_filled() {
    let mut site = Site::new("[managers.m]\nsegment_size = '1MiB'\nqueues.q.when_full = 'refuse'");
    let disk = SmallDisk::mount(&site, 32 * MIB);
    site.restart().await;
    let client = site.client().await;
    for _ in 0..2 {
        let stored = publish_until_refused(&client, "q", 0).await;
        disk.fill_up();
        assert!(stored.len() > 30_000);
        assert_numbers(&drain(&client, "q", stored.len() as u64).await, stored);
        site.status_when(|status| !is_full(status) && status.managers[0].disk_bytes < 6 * MIB).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the right to mount a tmpfs"]
async fn many_queues_burst_through_a_disk_that_keeps_filling_and_no_signal_comes() {
    let queues: Vec<String> = (0..20).map(|number| format!("q{number}")).collect();
    let declared: String = queues
        .iter()
        .map(|queue| format!("\nqueues.{queue} = {{ when_full = 'refuse', ram_messages = 0 }}"))
        .collect();
    let mut site = Site::new(&format!("[managers.m]\nsegment_size = '1MiB'{declared}"));
    let disk = SmallDisk::mount(&site, 48 * MIB);
    site.restart().await;
    let client = site.client().await;
    for _ in 0..4 {
        disk.fill_up();
        disk.free(8 * MIB);
        let bursts = queues.iter().map(|queue| publish_until_refused(&client, queue, 0));
        let stored = futures_util::future::join_all(bursts).await;
        site.status_when(is_full).await;
        for (queue, stored) in queues.iter().zip(stored) {
            assert_numbers(&drain(&client, queue, stored.len() as u64).await, stored);
        }
        disk.free(u64::MAX);
        site.status_when(|status| !is_full(status)).await;
    }
    site.stop().await;
}

#[tokio::test]
#[ignore = "needs the right to mount a tmpfs"]
async fn the_alarm_needs_more_room_to_clear_than_publishing_does_to_resume() {
    let mut site = Site::new("[managers.m]\nsegment_size = '4MiB'\nqueues.q.wait_timeout = '2s'");
    let disk = SmallDisk::mount(&site, 64 * MIB);
    site.restart().await;
    let client = site.client().await;
    disk.fill_up();
    disk.free(2 * MIB);
    publish_until_refused(&client, "q", 0).await;
    disk.free(4 * MIB);
    fill(&client, "q", 0..200, passage).await;
    assert!(is_full(&site.status_when(|_| true).await));
    disk.free(8 * MIB);
    site.status_when(|status| !is_full(status)).await;
}

#[tokio::test]
#[ignore = "needs the right to mount a tmpfs"]
async fn on_a_full_disk_sessions_are_resumed_and_drained_and_new_ones_are_refused() {
    const FLEET: u64 = 200;
    let sessions = "sessions = { idle_after = '20ms', memory = '256KiB' }";
    let mut site = Site::new(&format!("[managers.m]\nmemory = '8MiB'\nsegment_size = '1MiB'\n{sessions}"));
    let disk = SmallDisk::mount(&site, 64 * MIB);
    site.restart().await;
    enrol(&site, 0..FLEET, |session, number| session.subscribe(orders(number))).await;
    let (client, order) = (site.client().await, |number| passage(number).with_topic(orders(number % FLEET)));
    let mut stored = 10 * FLEET;
    announce(&client, (0..stored).map(order)).await;
    site.all_evicted().await;

    disk.fill_up();
    let topics = client.topics().unwrap();
    let refusal = loop {
        match topics.publish_atomic((stored..stored + FLEET).map(order)).await {
            Ok(_) => stored += FLEET,
            Err(error) => break error,
        }
    };
    assert_eq!(refusal.code(), Some(ErrorCode::DiskFull), "{refusal}");
    // The segment that was too full for a batch may still take a few subscriptions.
    let mut fleet = FLEET;
    let refusal = loop {
        match soon(client.session(&vehicle(fleet)).subscribe("x".repeat(1000))).await {
            Ok(session) => soon(session.close()).await.unwrap(),
            Err(error) => break error,
        }
        fleet += 1;
        assert!(fleet < 10 * FLEET, "sessions are made without end");
    };
    assert_eq!(refusal.code(), Some(ErrorCode::DiskFull), "{refusal}");

    // Some of what was stored may have to wait for room before it is handed over.
    for (number, crash) in [(0, true), (1, false), (2, true)] {
        disk.fill_up();
        let client = site.client().await;
        let mut session = soon(client.session(&vehicle(number)).limit(10)).await.unwrap();
        assert_numbers(&take(session.as_mut(), 10).await, (number..10 * FLEET).step_by(FLEET as usize));
        soon(session.close()).await.unwrap();
        site.bounce(crash).await;
    }
    disk.free(u64::MAX);
    site.status_when(|status| status.managers[0].alarms.is_empty()).await;
    register(site.client().await.session("new")).await;
    let sessions = site.all_evicted().await;
    assert_eq!(sessions.count, fleet + 1);
    let books = sessions.books;
    assert_eq!((books.accepted, books.acked, books.depth), (stored, 30, stored - 30));
    assert_numbers(&site.drain_session(&vehicle(7)).await, (7..stored).step_by(FLEET as usize));
    site.stop().await;
}
