//! The spool, against a scripted broker or none.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use mq_client::spool::{LinkState, SpoolBuilder, SpoolError, SpoolStatus, WhenFull};
use mq_client::{Error, ErrorCode, Fault, Message, Priority, Receipt, Spool, blocking};
use mq_protocol::frame::{ClientFrame, Closed, Continuity, Publish, Receipts};
use mq_protocol::{Outcome, json};

use crate::mock::{Listener, Peer, STORED, Vacancy, receive, soon};
use crate::{eager, ms};

fn settings(directory: &Path) -> SpoolBuilder {
    Spool::builder(directory).segment_size(64 << 10).connection(eager())
}

pub(crate) async fn status_when(spool: &Spool, check: impl Fn(&SpoolStatus) -> bool) -> SpoolStatus {
    let passing = async {
        while !check(&spool.status()) {
            tokio::time::sleep(ms(5)).await;
        }
    };
    soon(passing).await;
    spool.status()
}

pub(crate) async fn next_publish(peer: &mut Peer) -> Publish {
    loop {
        match peer.next().await {
            Some(ClientFrame::Publish(publish)) => return publish,
            Some(ClientFrame::Statement(_)) => {}
            other => panic!("expected Publish, got {other:?}"),
        }
    }
}

fn payloads(publish: &Publish) -> Vec<mq_client::Bytes> {
    publish.messages.iter().map(|sent| Message::decode(sent.message.clone()).unwrap().payload).collect()
}

/// Spools these messages with no broker in reach, and closes the spool.
async fn leave(settings: SpoolBuilder, messages: impl IntoIterator<Item: Into<Message>>) {
    let vacancy = Vacancy::new();
    let spool = settings.open("q", vacancy.address()).await.unwrap();
    for message in messages {
        assert_eq!(spool.publish(message).await.unwrap().receipt(), Receipt::Spooled);
    }
    spool.close().await.unwrap();
}

#[track_caller]
pub(crate) fn cause(error: &Error) -> &SpoolError {
    let Error::Spool(cause) = error else { panic!("{error}") };
    cause
}

#[tokio::test]
async fn a_directory_serves_one_program_and_one_queue() {
    let (folder, vacancy) = (tempfile::tempdir().unwrap(), Vacancy::new());
    let open = async |settings: SpoolBuilder, queue| settings.open(queue, vacancy.address()).await;
    let directory = folder.path().join("spool");
    let spool = open(settings(&directory), "q").await.unwrap();
    let waiting = spool.publish("a").await.unwrap();
    assert!(matches!(cause(&open(settings(&directory), "q").await.unwrap_err()), SpoolError::InUse { .. }));
    assert_eq!(Spool::inspect(&directory).unwrap().accounts.held, 1);
    spool.close().await.unwrap();
    assert_eq!(waiting.answer().await.unwrap(), Receipt::Spooled);
    assert!(matches!(spool.publish("b").await, Err(Error::Closed)));

    let error = open(settings(&directory), "other").await.unwrap_err();
    assert!(matches!(cause(&error), SpoolError::OtherQueue { queue, .. } if queue == "q"));
    let error = open(settings(&directory).when_full(WhenFull::Random), "q").await.unwrap_err();
    assert!(matches!(cause(&error), SpoolError::OtherPolicy { .. }));
    assert!(matches!(
        cause(&open(settings(folder.path()), "q").await.unwrap_err()),
        SpoolError::Occupied { .. }
    ));
}

#[tokio::test]
async fn limits_come_from_the_traffic_and_stay_with_the_spool() {
    let folder = tempfile::tempdir().unwrap();
    leave(settings(folder.path()).sized_for(2.0, 512, ms(3_600_000)).origin("lane-3"), ["a"]).await;
    leave(settings(folder.path()), ["b"]).await;
    let status = Spool::inspect(folder.path()).unwrap();
    assert!((7200..7700).contains(&status.max_messages), "{status:#?}");
    assert_eq!((status.max_bytes, &*status.origin), (status.max_messages * 512, "lane-3"));
    assert_eq!((status.accounts.held, status.held_bytes, status.link), (2, 2, LinkState::Closed));
}

#[tokio::test]
async fn a_stream_that_is_refused_or_blocked_keeps_its_messages_and_shows_why() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), Listener::new());
    let spool = settings(folder.path()).open("q", listener.address()).await.unwrap();
    let (spooled, mut peer) = (spool.publish("a").await.unwrap(), listener.accept().await);
    let handle = receive!(peer, OpenStream).handle;
    peer.send(Closed::new(handle, Some(Fault::new(ErrorCode::NoSuchQueue, "make it".into())))).await;
    let status = status_when(&spool, |status| status.link == LinkState::Refused).await;
    assert_eq!(status.reason.unwrap(), "no-such-queue: make it");

    peer.open_stream(Continuity::New).await;
    assert_eq!(receive!(peer, Statement).held, 1);
    assert_eq!(payloads(&next_publish(&mut peer).await), ["a"]);
    peer.send(Receipts::new(handle, 0, Vec::new(), "q is full".into(), None)).await;
    let status = status_when(&spool, |status| status.link == LinkState::Blocked).await;
    assert_eq!((status.reason.unwrap().as_str(), status.in_flight), ("q is full", 1));

    peer.answer(handle, 0, &[STORED]).await;
    assert_eq!(soon(spooled.answer()).await.unwrap(), Receipt::Stored);
    let parting = async {
        assert_eq!(receive!(peer, Statement).forwarded, 1);
        assert_eq!(receive!(peer, Close).confirmed, 1);
        peer.send(Closed::new(handle, None)).await;
    };
    tokio::join!(spool.close(), parting).0.unwrap();
}

#[tokio::test]
async fn a_broker_that_confirms_nothing_or_whose_disk_has_failed_is_left_for_the_next() {
    let (folder, listeners) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| Listener::new()));
    let servers = listeners.each_ref().map(Listener::address).join(",");
    let spool = settings(folder.path()).stall_after(ms(500)).open("q", servers).await.unwrap();
    let (spooled, mut peers) = (spool.publish("a").await.unwrap(), Vec::new());
    let failed = Outcome::Refused(ErrorCode::StorageFailed);
    for (listener, outcome) in listeners.iter().zip([None, Some(failed), Some(STORED)]) {
        let mut peer = listener.accept().await;
        let handle = peer.open_stream(Continuity::New).await.handle;
        assert_eq!(payloads(&next_publish(&mut peer).await), ["a"]);
        if outcome == Some(failed) {
            assert_eq!(spool.status().link, LinkState::Stalled);
        }
        if let Some(outcome) = outcome {
            peer.answer(handle, 0, &[outcome]).await;
        }
        peers.push(peer);
    }
    assert_eq!(soon(spooled.answer()).await.unwrap(), Receipt::Stored);
    assert_eq!(spool.status().link, LinkState::Up);
}

#[tokio::test]
async fn a_refused_message_is_set_aside_and_an_expired_one_counted() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), Listener::new());
    let spool = settings(folder.path()).open("q", listener.address()).await.unwrap();
    let brief = spool.publish(Message::new("brief").with_expiry(ms(1))).await.unwrap();
    let poison = spool.publish(Message::new("poison").with_expiry(ms(600_000))).await.unwrap();
    let good = spool.publish("good").await.unwrap();
    assert_eq!(soon(brief.answer()).await.unwrap(), Receipt::Shed);

    let mut peer = listener.accept().await;
    let handle = peer.open_stream(Continuity::New).await.handle;
    let publish = next_publish(&mut peer).await;
    assert_eq!(payloads(&publish), ["poison", "good"]);
    assert!(Message::decode(publish.messages[0].message.clone()).unwrap().expiry.unwrap() < ms(600_001));
    peer.answer(handle, 0, &[Outcome::Refused(ErrorCode::TooLarge), STORED]).await;
    assert_eq!(soon(poison.answer()).await.unwrap_err().code(), Some(ErrorCode::TooLarge));
    assert_eq!(soon(good.answer()).await.unwrap(), Receipt::Stored);
    let SpoolStatus { accounts, drops, alarms, .. } = spool.status();
    assert_eq!((accounts.accepted, accounts.diverted, drops.expired, alarms.len()), (3, 1, 1, 1));

    let line = fs::read(&files_ending(folder.path(), "jsonl")[0]).unwrap();
    let message = json::read(&line, &Message::default()).unwrap();
    assert_eq!(message.payload, "poison");
    assert_eq!(message.attributes.get("diverted.reason"), Some(&"too-large: no room".into()));
}

fn files_ending(directory: &Path, extension: &str) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[tokio::test]
async fn damage_is_set_aside_and_counted_and_the_rest_is_forwarded() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), Listener::new());
    leave(settings(folder.path()), ["first", "second", "third"]).await;
    let segment = files_ending(folder.path(), "log").into_iter().min().unwrap();
    let mut bytes = fs::read(&segment).unwrap();
    let place = bytes.windows(6).position(|window| window == b"second").unwrap();
    bytes[place] ^= 1;
    fs::write(segment, bytes).unwrap();

    let spool = settings(folder.path()).open("q", listener.address()).await.unwrap();
    let status = spool.status();
    assert_eq!((status.accounts.accepted, status.drops.damaged, status.alarms.len()), (3, 1, 1));
    assert_eq!(files_ending(folder.path(), "damaged").len(), 1);
    let mut peer = listener.accept().await;
    peer.open_stream(Continuity::New).await;
    assert_eq!(payloads(&next_publish(&mut peer).await), ["first", "third"]);
}

#[tokio::test]
async fn a_spool_whose_state_is_lost_keeps_its_messages() {
    let (folder, vacancy) = (tempfile::tempdir().unwrap(), Vacancy::new());
    leave(settings(folder.path()), ["a", "b"]).await;
    files_ending(folder.path(), "state").into_iter().for_each(|path| fs::write(path, "?").unwrap());
    assert!(Spool::inspect(folder.path()).unwrap_err().to_string().contains("is damaged"));
    let status = settings(folder.path()).open("q", vacancy.address()).await.unwrap().status();
    assert_eq!((status.accounts.held, status.alarms.len()), (2, 1));
    assert_eq!(files_ending(folder.path(), "damaged").len(), 2);
}

#[test]
fn a_blocking_spool_needs_no_runtime_and_no_broker() {
    let (folder, vacancy) = (tempfile::tempdir().unwrap(), Vacancy::new());
    let settings = settings(folder.path()).max_messages(1).when_full(WhenFull::Refuse);
    let spool = blocking::Spool::open(settings, "q", vacancy.address()).unwrap();
    let spooled = spool.publish("a").unwrap();
    assert_eq!(spool.publish("b").unwrap_err().code(), Some(ErrorCode::QueueFull));
    assert_eq!(spool.publish(vec![0; 64 << 10]).unwrap_err().code(), Some(ErrorCode::TooLarge));
    assert!(!spool.drained_timeout(ms(10)).unwrap());
    spool.close().unwrap();
    assert_eq!(spooled.answer().unwrap(), Receipt::Spooled);
}

#[tokio::test]
async fn a_lossless_spool_keeps_a_refused_message_until_there_is_room_to_set_it_aside() {
    for policy in [WhenFull::Wait, WhenFull::Refuse] {
        let (folder, listener) = (tempfile::tempdir().unwrap(), Listener::new());
        leave(settings(folder.path()).when_full(policy), ["poison", "good"]).await;
        let hoard = folder.path().join("diverted-old.jsonl");
        fs::File::create(&hoard).unwrap().set_len(64 << 20).unwrap();
        let spool = settings(folder.path()).open("q", listener.address()).await.unwrap();
        let mut peer = listener.accept().await;
        let handle = peer.open_stream(Continuity::New).await.handle;
        assert_eq!(payloads(&next_publish(&mut peer).await), ["poison", "good"]);
        peer.answer(handle, 0, &[Outcome::Refused(ErrorCode::TooLarge), STORED]).await;
        let status = status_when(&spool, |status| status.link == LinkState::Blocked).await;
        assert!(status.reason.unwrap().contains("move diverted-*.jsonl"));
        assert_eq!((status.accounts.held, status.accounts.dropped), (2, 0));

        fs::remove_file(hoard).unwrap();
        soon(spool.drained()).await.unwrap();
        let SpoolStatus { accounts, link, .. } = spool.status();
        assert_eq!((accounts.diverted, accounts.forwarded, link), (1, 1, LinkState::Up));
    }
}

#[tokio::test]
async fn a_large_message_gets_longer_to_cross() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), Listener::new());
    let settings = settings(folder.path()).segment_size(1 << 20).stall_after(ms(500));
    let spool = settings.open("q", listener.address()).await.unwrap();
    let (large, mut peer) = (spool.publish(vec![0; 200 << 10]).await.unwrap(), listener.accept().await);
    let handle = peer.open_stream(Continuity::New).await.handle;
    next_publish(&mut peer).await;
    spool.publish("small").await.unwrap();
    next_publish(&mut peer).await;
    tokio::time::sleep(ms(1200)).await;
    assert_eq!(spool.status().link, LinkState::Up);
    peer.answer(handle, 0, &[STORED]).await;
    assert_eq!(soon(large.answer()).await.unwrap(), Receipt::Stored);
    status_when(&spool, |status| status.link == LinkState::Stalled).await;
}

#[tokio::test]
async fn a_message_that_cannot_fit_beside_those_in_flight_is_shed_alone() {
    for policy in [WhenFull::DropOldest, WhenFull::LowestPriority, WhenFull::Random] {
        let (folder, listener) = (tempfile::tempdir().unwrap(), Listener::new());
        let limited = settings(folder.path()).max_bytes(1000).when_full(policy);
        let spool = limited.open("q", listener.address()).await.unwrap();
        spool.publish(vec![0; 500]).await.unwrap();
        let mut peer = listener.accept().await;
        peer.open_stream(Continuity::New).await;
        next_publish(&mut peer).await;
        for _ in 0..10 {
            spool.publish(vec![0; 10]).await.unwrap();
        }
        assert_eq!(spool.publish(vec![0; 501]).await.unwrap().receipt(), Receipt::Shed);
        let accounts = spool.status().accounts;
        assert_eq!((accounts.held, accounts.dropped), (11, 1), "{policy}");
    }
}

#[tokio::test]
async fn a_message_that_cannot_fit_beside_higher_priorities_is_shed_alone() {
    let (folder, vacancy) = (tempfile::tempdir().unwrap(), Vacancy::new());
    let limited = settings(folder.path()).max_bytes(1000).when_full(WhenFull::LowestPriority);
    let spool = limited.open("q", vacancy.address()).await.unwrap();
    spool.publish(Message::new(vec![0; 500]).with_priority(Priority::HIGHEST)).await.unwrap();
    spool.publish("small").await.unwrap();
    assert_eq!(spool.publish(vec![0; 501]).await.unwrap().receipt(), Receipt::Shed);
    assert_eq!(spool.status().held_bytes, 505);
    assert_eq!(spool.publish(vec![0; 500]).await.unwrap().receipt(), Receipt::Spooled);
    spool.close().await.unwrap();
    let status = Spool::inspect(folder.path()).unwrap();
    assert_eq!((status.held_bytes, status.drops.priority), (1000, 2));
}

#[tokio::test]
async fn a_broker_that_refuses_the_stream_is_left_for_the_next() {
    let (folder, listeners) = (tempfile::tempdir().unwrap(), [(); 2].map(|()| Listener::new()));
    let servers = listeners.each_ref().map(Listener::address).join(",");
    let spool = settings(folder.path()).open("q", servers).await.unwrap();
    spool.publish("a").await.unwrap();
    for (listener, link) in listeners.iter().zip([LinkState::Connecting, LinkState::Refused]) {
        let mut peer = listener.accept().await;
        let handle = receive!(peer, OpenStream).handle;
        peer.send(mq_protocol::frame::Heartbeat).await;
        peer.send(Closed::new(handle, Some(Fault::new(ErrorCode::NoSuchQueue, "make it".into())))).await;
        assert!(peer.next().await.is_none());
        assert_eq!(spool.status().link, link);
    }
    let mut peer = listeners[0].accept().await;
    peer.open_stream(Continuity::New).await;
    assert_eq!(payloads(&next_publish(&mut peer).await), ["a"]);
}

#[tokio::test]
async fn the_status_has_the_oldest_age_and_the_last_confirmation() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), Listener::new());
    let aged = |hours: u64| {
        let mut message = Message::new("a");
        message.created = Some(SystemTime::now() - ms(hours * 3_600_000 + 1000));
        message
    };
    let hours = |status: &SpoolStatus| status.oldest_age_seconds.map(|seconds| seconds as u64 / 3600);
    leave(settings(folder.path()), [aged(5), aged(2)]).await;
    let status = Spool::inspect(folder.path()).unwrap();
    assert_eq!((hours(&status), status.last_confirmation_seconds), (Some(5), None));

    let spool = settings(folder.path()).open("q", listener.address()).await.unwrap();
    let mut peer = listener.accept().await;
    let handle = peer.open_stream(Continuity::New).await.handle;
    next_publish(&mut peer).await;
    for (number, oldest) in [(0, Some(2)), (1, None)] {
        peer.answer(handle, number, &[STORED]).await;
        assert_eq!(hours(&status_when(&spool, |status| status.accounts.forwarded > number).await), oldest);
    }
    drop(peer);
    spool.close().await.unwrap();
    assert!(Spool::inspect(folder.path()).unwrap().last_confirmation_seconds.unwrap() < 60.0);
}

#[tokio::test]
async fn segments_with_no_state_files_are_salvaged_unless_among_other_files() {
    let (folder, vacancy) = (tempfile::tempdir().unwrap(), Vacancy::new());
    let open = async || settings(folder.path()).open("q", vacancy.address()).await;
    leave(settings(folder.path()), ["a", "b"]).await;
    files_ending(folder.path(), "state").into_iter().for_each(|path| fs::remove_file(path).unwrap());
    fs::write(folder.path().join("notes.txt"), "").unwrap();
    assert!(matches!(cause(&open().await.unwrap_err()), SpoolError::Occupied { .. }));
    fs::remove_file(folder.path().join("notes.txt")).unwrap();
    assert!(matches!(cause(&Spool::inspect(folder.path()).unwrap_err()), SpoolError::Damaged { .. }));
    let status = open().await.unwrap().status();
    assert_eq!((status.accounts.held, status.alarms.len()), (2, 1));
}
