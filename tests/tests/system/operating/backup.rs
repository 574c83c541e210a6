//! Backups of a running broker, and what a restore makes of them.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mq_client::admin::Order;
use mq_client::{Client, ErrorCode};
use mq_tests::{Site, drain, fill, soon};
use tokio::task::JoinSet;

use super::HTTP;
use crate::programs::{json_of, mq};
use crate::{about, assert_numbers, passage, register, small};

/// Messages pass from `relay` to the other manager, and those in `churn` keep segments dying and being recycled.
const CONFIG: &str = "
    managers.edge = { segment_size = '256KiB', auto_create = true, channels.up = { from = 'relay', to = 'far@centre' } }
    managers.centre.segment_size = '256KiB'";

/// Publishes until it is aborted, and counts what is stored.
async fn keep_filling(client: Client, queue: &str, stored: Arc<AtomicU64>) {
    for first in (0..).step_by(100) {
        fill(&client, queue, first..first + 100, passage).await;
        if queue == "churn" {
            drain(&client, queue, 100).await;
        }
        stored.store(first + 100, Ordering::Relaxed);
    }
}

async fn restored(config: &str, backup: &std::path::Path) -> Site {
    let mut site = Site::new(config);
    let (code, report) = site.offline(&["restore", &backup.display().to_string()]).await;
    assert_eq!(code, 0, "{report}");
    site.restart().await;
    site
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_under_load_has_every_message_that_was_stored_before_it_began() {
    let site = Site::start(&format!("{HTTP}{CONFIG}")).await;
    let client = site.client().await;
    let settings = serde_json::from_str(r#"{"max_messages": 5000000}"#).unwrap();
    client.order(&Order::create("kept", settings)).await.unwrap();
    register(client.session("bus").subscribe("orders")).await;
    for message in about("orders", 0..20) {
        client.topics().unwrap().publish(message).await.unwrap();
    }
    let (mut load, stored) = (JoinSet::new(), [(); 3].map(|()| Arc::new(AtomicU64::new(0))));
    for (queue, stored) in ["kept", "relay", "churn"].into_iter().zip(&stored) {
        load.spawn(keep_filling(site.client().await, queue, stored.clone()));
    }

    let mut backups = Vec::new();
    for (way, depth) in [("mq", 2000), ("http", 4000)] {
        site.queue_when("churn", |queue| queue.books.acked >= depth).await;
        let (before, file) = (stored.each_ref().map(|count| count.load(Ordering::Relaxed)), site.path(way));
        match way {
            "mq" => drop(json_of(&mq(&site, &format!("backup {} --json", file.display()), "").await)),
            _ => fs::write(&file, site.http().send("POST /api/v1/backup", "").await.body).unwrap(),
        }
        backups.push((file, before));
    }
    assert!(load.try_join_next().is_none(), "the load has failed");
    load.shutdown().await;

    for (file, [kept, relayed, _]) in backups {
        let copy = restored(CONFIG, &file).await;
        let (client, status) = (
            copy.client().await,
            copy.status_when(|status| status.queue("relay").unwrap().books.depth == 0).await,
        );
        for (queue, before) in [("kept", kept), ("far@centre", relayed)] {
            let depth = copy.queue(queue).await.books.depth;
            assert!(before > 0 && depth >= before, "{queue} has {depth} of {before}");
            assert_numbers(&drain(&client, queue, depth).await, 0..depth);
        }
        assert_numbers(&copy.drain_session("bus").await, 0..20);
        assert_eq!(status.queue("kept").unwrap().limit_messages, Some(5_000_000));
        assert!(
            status.managers.iter().flat_map(|manager| &manager.alarms).all(|alarm| alarm.kind != "damage")
        );
    }
}

#[tokio::test]
async fn a_slow_backup_keeps_messages_that_are_consumed_meanwhile_and_keeps_a_second_out() {
    let site = Site::start(CONFIG).await;
    let client = site.client().await;
    fill(&client, "q", 0..20_000, passage).await;
    let (mut backup, mut bytes) = (client.backup().await.unwrap(), Vec::new());
    drain(&client, "q", 20_000).await;
    fill(&client, "other", 0..20_000, passage).await;
    assert_eq!(site.client().await.backup().await.unwrap_err().code(), Some(ErrorCode::Busy));
    while let Some(piece) = soon(backup.next_piece()).await.unwrap() {
        bytes.extend(piece);
    }
    fs::write(site.path("backup"), bytes).unwrap();
    assert_numbers(
        &drain(&restored(CONFIG, &site.path("backup")).await.client().await, "q", 20_000).await,
        0..20_000,
    );
}

#[tokio::test]
async fn a_restore_refuses_a_damaged_backup_and_a_directory_that_holds_data() {
    let mut site = Site::start(CONFIG).await;
    fill(&site.client().await, "q", 0..10, small).await;
    let file = site.path("backup").display().to_string();
    json_of(&mq(&site, &format!("backup {file} --json"), "").await);
    assert_eq!(
        mq(&site, &format!("backup {file}"), "").await.status.code(),
        Some(2),
        "it replaced a file unasked"
    );
    site.stop().await;
    assert!(
        matches!(site.offline(&["restore", &file]).await, (2, error) if error.contains("holds the data of manager"))
    );

    let (whole, empty) = (fs::read(&file).unwrap(), Site::new(CONFIG));
    let mut flipped = whole.clone();
    flipped[2000] ^= 1;
    for (bytes, cause) in [
        (&flipped[..], "is damaged"),
        (&whole[..whole.len() / 2], "backup"),
        (b"", "no manifest"),
        (&[b'x'; 4096], "not a whole backup"),
    ] {
        fs::write(&file, bytes).unwrap();
        let (code, error) = empty.offline(&["restore", &file]).await;
        assert!(code == 2 && error.contains(cause), "{cause}: {error}");
        assert_eq!(fs::read_dir(empty.data_dir()).unwrap().count(), 0);
    }
}
