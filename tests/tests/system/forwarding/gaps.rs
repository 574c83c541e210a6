//! Stores that are wiped or put back in time. New messages always arrive, and the gap is told.

use std::ops::Range;
use std::process::Command;

use mq_tests::{Site, Uplink, drain, fill};

use super::{STATION, alarm};
use crate::programs::mq;
use crate::{assert_numbers, small};

async fn forward(link: &Uplink, numbers: Range<u64>) {
    link.mend();
    fill(&link.station.client().await, "tolls", numbers, small).await;
    link.station.forwarded("up").await;
}

async fn back_up(site: &mut Site) {
    site.stop().await;
    let copy =
        Command::new("cp").arg("-a").arg(site.data_dir()).arg(site.data_dir().with_extension("old")).status();
    assert!(copy.unwrap().success());
    site.restart().await;
}

/// Puts back the copy, if there is one.
async fn lose(site: &mut Site) {
    site.kill().await;
    std::fs::remove_dir_all(site.data_dir()).unwrap();
    drop(std::fs::rename(site.data_dir().with_extension("old"), site.data_dir()));
    site.restart().await;
}

/// The causes and ranges of the centre's gaps, which must outlast a crash.
async fn gaps(centre: &mut Site) -> Vec<(String, u64, u64)> {
    assert!(alarm(&centre.status_when(|_| true).await, "gap").is_some());
    centre.bounce(true).await;
    let text = String::from_utf8(mq(centre, "reconcile", "").await.stdout).unwrap();
    assert!(text.contains("GAP tolls@station to tolls") && text.contains("1 gap(s)"), "{text}");
    let gaps = centre.origins_when(|_| true).await.into_iter().flat_map(|origin| origin.gaps);
    gaps.map(|gap| (gap.cause, gap.first, gap.count)).collect()
}

#[tokio::test]
async fn a_centre_that_was_wiped_or_restored_names_what_it_lacks() {
    for (is_restored, cause, kept) in [(false, "other-store", 0), (true, "receiver-restored", 100)] {
        let mut link = Uplink::start(STATION, "").await;
        forward(&link, 0..100).await;
        if is_restored {
            back_up(&mut link.centre).await;
        }
        forward(&link, 100..300).await;
        lose(&mut link.centre).await;
        forward(&link, 300..350).await;
        assert_numbers(
            &drain(&link.centre.client().await, "tolls", kept + 50).await,
            (0..kept).chain(300..350),
        );
        assert_eq!(gaps(&mut link.centre).await, [(cause.to_owned(), kept, 300 - kept)]);
        assert!(alarm(&link.station.status_when(|_| true).await, "gap").is_some());
    }
}

#[tokio::test]
async fn the_new_messages_of_a_restored_station_are_no_duplicates() {
    let mut link = Uplink::start(STATION, "").await;
    forward(&link, 0..100).await;
    back_up(&mut link.station).await;
    forward(&link, 100..300).await;
    lose(&mut link.station).await;
    forward(&link, 300..350).await;
    assert_numbers(&drain(&link.centre.client().await, "tolls", 350).await, 0..350);
    assert_eq!(gaps(&mut link.centre).await, [("sender-restored".to_owned(), 100, 200)]);
}

#[tokio::test]
async fn a_wiped_station_is_reported_with_what_it_last_held() {
    let mut link = Uplink::start(STATION, "managers.m.queues.tolls.max_messages = 100").await;
    fill(&link.station.client().await, "tolls", 0..130, small).await;
    link.centre.origins_when(|origins| origins.iter().any(|origin| origin.accounts.held == 30)).await;
    lose(&mut link.station).await;
    link.centre
        .origins_when(|origins| {
            origins.iter().filter(|origin| origin.connected).count() == 1 && origins.len() == 2
        })
        .await;
    fill(&link.station.client().await, "tolls", 200..250, small).await;
    assert_numbers(&drain(&link.centre.client().await, "tolls", 150).await, (0..100).chain(200..250));
    assert_eq!(gaps(&mut link.centre).await, [("sender-replaced".to_owned(), 100, 30)]);
}
