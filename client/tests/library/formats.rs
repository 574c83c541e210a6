//! Every build reads the spools that released ones wrote, and leaves those of later ones alone.
//!
//! The files in `fixtures/v1` never change. For a new format, `MQ_FIXTURES=DIR` has a test here leave
//! this build's own in that folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use mq_client::spool::{SpoolError, SpoolStatus, WhenFull};
use mq_client::{ErrorCode, Message, Priority, Spool};
use mq_protocol::frame::Continuity;
use mq_protocol::{Outcome, json};
use tempfile::TempDir;

use crate::eager;
use crate::mock::{Listener, STORED, Vacancy, soon};
use crate::spool::{cause, next_publish, status_when};

const V1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1/spool");
/// The messages that it holds. The first two are in flight, and the next are in packed segments.
const HELD: [u32; 10] = [3, 4, 10, 20, 30, 40, 46, 47, 48, 49];

type Files = BTreeMap<String, Vec<u8>>;

fn message(number: u32) -> Message {
    let priority = if number.is_multiple_of(10) { Priority::HIGHEST } else { Priority::default() };
    let mut message = Message::new(format!("passage {number:0>292}")).with_priority(priority);
    message.id = Some(number.into());
    message.created = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000));
    message.expiry = (number % 2 == 1).then_some(Duration::from_hours(100 * 365 * 24));
    message.with_attribute("lane", 3).with_attribute("plate", "AB-123")
}

fn files(directory: impl AsRef<Path>) -> Files {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

fn folder_of(files: &Files) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

fn counts(SpoolStatus { accounts, .. }: &SpoolStatus) -> [u64; 5] {
    [accounts.accepted, accounts.forwarded, accounts.held, accounts.dropped, accounts.diverted]
}

#[tokio::test]
async fn a_spool_of_format_1_is_read_whole_and_goes_on_with_its_stream() {
    let (folder, listener) = (folder_of(&files(V1)), Listener::new());
    let status = Spool::inspect(folder.path()).unwrap();
    assert_eq!((counts(&status), status.drops.priority, status.in_flight), ([50, 2, 10, 37, 1], 37, 2));
    assert_eq!((&*status.origin, status.max_messages), ("lane-3/tolls", 10));
    assert_eq!((status.when_full, status.held_bytes), (WhenFull::LowestPriority, 3000));

    let spool = Spool::builder(folder.path()).connection(eager()).open("tolls", listener.address());
    let (spool, mut peer) = (spool.await.unwrap(), listener.accept().await);
    assert!(spool.status().alarms.is_empty());
    let mut sent = Vec::new();
    // Those in flight go under their first numbers, and the rest on a new stream.
    for count in [2, HELD.len()] {
        let open = peer.open_stream(Continuity::Known).await;
        assert!(open.ticket.is_some());
        while sent.len() < count {
            let publish = next_publish(&mut peer).await;
            assert_eq!(publish.first, 3 + sent.len() as u64);
            peer.answer(open.handle, publish.first, &vec![STORED; publish.messages.len()]).await;
            sent.extend(publish.messages.into_iter().map(|one| Message::decode(one.message).unwrap()));
        }
        if count < HELD.len() {
            peer.confirm_close().await;
        }
    }
    for (mut found, number) in sent.into_iter().zip(HELD) {
        found.expiry = found.expiry.and(message(number).expiry).or(found.expiry);
        assert_eq!(found, message(number));
    }
    soon(spool.drained()).await.unwrap();
    assert_eq!(counts(&spool.status()), [50, 12, 0, 37, 1]);

    let (_, line) = files(folder.path()).into_iter().find(|(name, _)| name.starts_with("diverted-")).unwrap();
    let mut diverted = json::read(&line, &Message::default()).unwrap();
    assert!(diverted.attributes.get("diverted.reason").is_some());
    diverted.attributes.remove("diverted.reason");
    assert_eq!(diverted, message(2));
}

/// Raises the version of a state file or a segment, with the checksum that goes with it.
fn make_later(name: &str, bytes: &mut [u8]) {
    let (version_at, covered, sum_at) = match name.ends_with(".state") {
        true => (12, 12..36 + u32::from_le_bytes(*bytes[16..].first_chunk().unwrap()) as usize, 8),
        false => (8, 0..28, 28),
    };
    bytes[version_at] = 200;
    let sum = crc32fast::hash(&bytes[covered]);
    bytes[sum_at..][..4].copy_from_slice(&sum.to_le_bytes());
}

#[tokio::test]
async fn a_spool_with_any_file_of_a_later_format_is_refused_and_left_byte_for_byte() {
    let vacancy = Vacancy::new();
    for name in files(V1).into_keys().filter(|name| !name.starts_with("diverted-")) {
        let mut later = files(V1);
        make_later(&name, later.get_mut(&name).unwrap());
        let folder = folder_of(&later);
        let opening = Spool::builder(folder.path()).open("tolls", vacancy.address()).await;
        for error in [opening.unwrap_err(), Spool::inspect(folder.path()).unwrap_err()] {
            let is_named = |path: &Path| path.ends_with(&name);
            assert!(
                matches!(cause(&error), SpoolError::LaterFormat { path, format: 200, .. } if is_named(path))
            );
        }
        assert!(files(&folder) == later, "{name}");
    }
}

#[tokio::test]
#[ignore = "writes a fixture, if MQ_FIXTURES names a folder"]
async fn this_build_writes_a_spool() {
    let Some(folder) = std::env::var_os("MQ_FIXTURES") else { return };
    let (directory, listener) = (Path::new(&folder).join("spool"), Listener::new());
    let settings = Spool::builder(&directory).origin("lane-3/tolls").segment_size(4 << 10).max_messages(10);
    let spool = settings.when_full(WhenFull::LowestPriority).open("tolls", listener.address()).await.unwrap();
    for number in 0..5 {
        spool.publish(message(number)).await.unwrap();
    }
    let mut peer = listener.accept().await;
    let handle = peer.open_stream(Continuity::New).await.handle;
    assert_eq!(next_publish(&mut peer).await.messages.len(), 5);
    peer.answer(handle, 0, &[STORED, STORED, Outcome::Refused(ErrorCode::TooLarge)]).await;
    drop((peer, listener));
    status_when(&spool, |status| status.accounts.held == 2).await;
    for number in 5..50 {
        spool.publish(message(number)).await.unwrap();
    }
    spool.close().await.unwrap();

    // A state file is mostly room that was claimed in advance, and opening claims it again.
    for (name, bytes) in files(&directory).into_iter().filter(|(name, _)| name.ends_with(".state")) {
        let end = bytes.iter().rposition(|byte| *byte != 0).unwrap();
        fs::write(directory.join(name), &bytes[..=end]).unwrap();
    }
}
