//! The client's spool, from a lane to a real broker.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use mq_client::spool::{LinkState, SpoolBuilder, SpoolStatus, WhenFull};
use mq_client::{Client, ErrorCode, Message, Priority, Receipt, Spool};
use mq_tests::{Relay, Site, drain, number_of, program, soon};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};

use crate::{assert_numbers, next, passage, small};

const CONFIG: &str = "[managers.m]\nqueues.q = {}";

/// A port that refuses connections for as long as the socket is kept.
fn vacancy() -> (TcpSocket, std::net::SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

fn settings(directory: &Path) -> SpoolBuilder {
    let pause = Duration::from_millis(10);
    Spool::builder(directory)
        .segment_size(64 << 10)
        .connection(Client::builder().reconnect_backoff(pause, pause))
}

/// Offers the messages all at once, and gives the spool's answers.
async fn offer(spool: &Spool, messages: impl Iterator<Item = Message>) -> Vec<Result<Receipt, ErrorCode>> {
    let (mut pending, mut answers) = (Vec::new(), Vec::new());
    for message in messages {
        pending.push(spool.send(message).await.unwrap());
    }
    for answer in pending {
        answers.push(soon(answer).await.map(Receipt::from).map_err(|error| error.code().unwrap()));
    }
    answers
}

async fn fill(spool: &Spool, numbers: Range<u64>) {
    assert!(offer(spool, numbers.map(small)).await.iter().all(|answer| *answer == Ok(Receipt::Spooled)));
}

async fn finish(spool: Spool) -> SpoolStatus {
    soon(spool.drained()).await.unwrap();
    soon(spool.close()).await.unwrap();
    spool.status()
}

async fn status_when(directory: &Path, check: impl Fn(&SpoolStatus) -> bool) {
    let passing = async {
        while !Spool::inspect(directory).is_ok_and(|status| check(&status)) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    soon(passing).await;
}

/// Takes all that the queue holds.
async fn arrivals(site: &Site) -> Vec<u64> {
    drain(&site.client().await, "q", site.queue("q").await.books.depth).await
}

fn mq(arguments: &[&str], directory: &Path, relay: &Relay) -> Child {
    let mut command = Command::new(program("mq"));
    command.args(arguments).arg(directory).args(["--server", &relay.address().to_string()]);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap()
}

#[tokio::test]
async fn a_lane_that_is_killed_in_every_kind_of_outage_loses_and_doubles_nothing() {
    let (folder, (_vacancy, nowhere)) = (tempfile::tempdir().unwrap(), vacancy());
    let (directory, relay, site) = (folder.path(), Relay::to(nowhere).await, Site::start(CONFIG).await);
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(7), 0);
    for link in ["none", "good", "no replies", "half-open", "none", "no replies", "good"] {
        relay.cut(if link == "none" { nowhere } else { site.address() });
        let mut lane = mq(&["put", "q", "--segment-size", "64KiB", "--spool"], directory, &relay);
        let mut input = lane.stdin.take().unwrap();
        if link != "none" {
            status_when(directory, |status| status.link == LinkState::Up && status.accounts.held == 0).await;
        }
        match link {
            "no replies" => relay.swallow_replies(),
            "half-open" => relay.swallow(),
            _ => {}
        }
        let lines: String = (accepted..accepted + 50_000).map(|number| format!("{number}\n")).collect();
        let enough = accepted + random.u64(5000..20_000);
        let feeding = async {
            input.write_all(lines.as_bytes()).await.unwrap();
            std::future::pending().await
        };
        tokio::select! {
            () = feeding => {}
            () = status_when(directory, |status| status.accounts.accepted >= enough) => {}
        }
        lane.kill().await.unwrap();
        accepted = Spool::inspect(directory).unwrap().accounts.accepted;
    }
    assert!(soon(mq(&["spool", "--drain"], directory, &relay).wait()).await.unwrap().success());

    assert_eq!(site.queue("q").await.books.depth, accepted);
    let mut consumer = site.client().await.consumer("q").await.unwrap();
    for number in 0..accepted {
        let delivery = next(&mut consumer).await;
        assert_eq!(delivery.payload()[..], *number.to_string().as_bytes());
        delivery.ack();
    }
    assert_eq!(Spool::inspect(directory).unwrap().accounts.forwarded, accepted);
}

/// Offers 2,000 positions and 10 alarms to a spool for 200 with no broker. Gives its answers, its last status,
/// and the numbers and weights of what arrives afterwards.
async fn overflow(policy: WhenFull) -> (Vec<Result<Receipt, ErrorCode>>, SpoolStatus, Vec<u64>, f64) {
    let (folder, (_vacancy, nowhere)) = (tempfile::tempdir().unwrap(), vacancy());
    let limited = settings(folder.path()).max_messages(200).when_full(policy);
    let spool = limited.wait_timeout(Duration::from_millis(50)).open("q", nowhere).await.unwrap();
    let message = |number| match is_alarm(&number) {
        true => passage(number).with_priority(Priority::HIGHEST),
        false => passage(number).with_attribute("vehicle", number as i64 % 20),
    };
    let answers = offer(&spool, (0..2010).map(message)).await;
    spool.close().await.unwrap();

    let site = Site::start(CONFIG).await;
    let status = finish(settings(folder.path()).open("q", site.address()).await.unwrap()).await;
    assert_eq!((status.accounts.forwarded, status.accounts.accepted + status.refused), (200, 2010));
    let mut consumer = site.client().await.consumer("q").await.unwrap();
    let (mut survivors, mut weight) = (Vec::new(), 0.0);
    for _ in 0..200 {
        let delivery = next(&mut consumer).await;
        survivors.push(number_of(delivery.payload()));
        weight += delivery.weight().get();
        delivery.ack();
    }
    survivors.sort_unstable();
    (answers, status, survivors, weight)
}

fn is_alarm(number: &u64) -> bool {
    number % 201 == 100
}

#[tokio::test]
async fn a_full_spool_that_may_not_drop_keeps_the_first_and_refuses_the_rest() {
    for policy in [WhenFull::Wait, WhenFull::Refuse] {
        let (answers, status, survivors, _) = overflow(policy).await;
        assert!(answers[200..].iter().all(|answer| *answer == Err(ErrorCode::QueueFull)));
        assert_eq!((status.refused, status.accounts.dropped), (1810, 0));
        assert_numbers(&survivors, 0..200);
    }
}

#[tokio::test]
async fn drop_oldest_keeps_the_last() {
    let (_, status, survivors, weight) = overflow(WhenFull::DropOldest).await;
    assert_eq!((status.drops.oldest, weight), (1810, 200.0));
    assert_numbers(&survivors, 1810..2010);
}

#[tokio::test]
async fn lowest_priority_keeps_every_alarm() {
    let (_, status, survivors, _) = overflow(WhenFull::LowestPriority).await;
    assert_eq!(status.drops.priority, 1810);
    assert_numbers(&survivors, (0..2010).filter(|number| is_alarm(number) || *number >= 1819));
}

#[tokio::test]
async fn random_drop_spreads_survivors_over_time_and_weighs_them() {
    let (answers, status, survivors, weight) = overflow(WhenFull::Random).await;
    assert_eq!(status.drops.random, 1810);
    assert!(answers.contains(&Ok(Receipt::Shed)));
    assert!(survivors.iter().all(|number| answers[*number as usize] == Ok(Receipt::Spooled)));
    // The spool draws its own seed, so these bounds are six standard deviations wide.
    for quarter in 0..4 {
        let count = survivors.iter().filter(|number| *number / 503 == quarter).count();
        assert!((14..90).contains(&count), "quarter {quarter} has {count}");
    }
    assert!((1200.0..3100.0).contains(&weight), "{weight}");
}

#[tokio::test]
async fn receipts_tell_spooled_from_stored_and_refused_through_cancelled_calls_and_a_cut() {
    let site = Site::start("max_message_size = '1KiB'\n[managers.m]\nqueues.q.max_messages = 300").await;
    let (folder, relay) = (tempfile::tempdir().unwrap(), Relay::to(site.address()).await);
    let narrow = settings(folder.path()).connection(Client::builder().window(100));
    let spool = narrow.open("q", relay.address()).await.unwrap();
    let is_oversized = |number: u64| number % 100 == 99;
    let calls = (0..1000).map(async |number| {
        let call = spool.publish(mq_tests::numbered(number, if is_oversized(number) { 2048 } else { 16 }));
        let patience = if number % 7 == 0 { Duration::ZERO } else { Duration::MAX };
        Some((number, tokio::time::timeout(patience, call).await.ok()?.unwrap()))
    });
    let receipts: Vec<_> = soon(futures_util::future::join_all(calls)).await.into_iter().flatten().collect();
    assert!(receipts.len() < 1000 && receipts.iter().all(|(_, told)| told.receipt() == Receipt::Spooled));

    status_when(folder.path(), |status| status.link == LinkState::Blocked).await;
    assert!(spool.status().accounts.forwarded <= site.queue("q").await.books.accepted);
    relay.cut(site.address());
    let mut consumer = site.client().await.consumer("q").await.unwrap();
    let mut arrived = Vec::new();
    while spool.status().accounts.held > 0 || site.queue("q").await.books.accepted > arrived.len() as u64 {
        if let Ok(delivery) = tokio::time::timeout(Duration::from_millis(50), next(&mut consumer)).await {
            assert!(!arrived.contains(&number_of(delivery.payload())));
            arrived.push(number_of(delivery.payload()));
            delivery.ack();
        }
    }
    for (number, spooled) in receipts {
        let expected =
            if is_oversized(number) { Err(Some(ErrorCode::TooLarge)) } else { Ok(Receipt::Stored) };
        assert_eq!(soon(spooled.answer()).await.map_err(|error| error.code()), expected);
        assert_eq!(arrived.contains(&number), expected.is_ok());
    }
    let accounts = finish(spool).await.accounts;
    assert_eq!((accounts.forwarded, accounts.dropped), (arrived.len() as u64, 0));
}

#[tokio::test]
async fn a_spool_fails_over_and_says_that_the_store_is_another() {
    let (folder, (_vacancy, nowhere)) = (tempfile::tempdir().unwrap(), vacancy());
    let (main, standby) = (Site::start(CONFIG).await, Site::start(CONFIG).await);
    let relay = Relay::to(main.address()).await;
    let servers = format!("{nowhere},{},{}", relay.address(), standby.address());
    let spool = settings(folder.path()).open("q", servers).await.unwrap();
    fill(&spool, 0..100).await;
    soon(spool.drained()).await.unwrap();
    relay.cut(nowhere);
    fill(&spool, 100..200).await;
    assert!(finish(spool).await.alarms[0].contains("another store"));
    assert_numbers(&arrivals(&main).await, 0..100);
    assert_numbers(&arrivals(&standby).await, 100..200);
}

fn copy_folder(from: &Path, to: &Path) {
    drop(fs::remove_dir_all(to));
    fs::create_dir(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

#[tokio::test]
async fn new_messages_of_a_restored_or_wiped_spool_are_never_taken_for_duplicates() {
    let (folder, site) = (tempfile::tempdir().unwrap(), Site::start(CONFIG).await);
    let (directory, copy) = (folder.path().join("spool"), folder.path().join("copy"));
    let forward = async |numbers| {
        let spool = settings(&directory).open("q", site.address()).await.unwrap();
        fill(&spool, numbers).await;
        finish(spool).await;
    };
    forward(0..100).await;
    copy_folder(&directory, &copy);
    forward(100..200).await;
    copy_folder(&copy, &directory);
    forward(200..250).await;
    fs::remove_dir_all(&directory).unwrap();
    forward(250..300).await;
    assert_numbers(&arrivals(&site).await, 0..300);
}

#[tokio::test]
async fn a_copy_that_was_taken_with_messages_in_flight_loses_no_new_ones() {
    let (folder, site) = (tempfile::tempdir().unwrap(), Site::start(CONFIG).await);
    let (directory, copy) = (folder.path().join("spool"), folder.path().join("copy"));
    let relay = Relay::to(site.address()).await;
    let spool = settings(&directory).open("q", relay.address()).await.unwrap();
    status_when(&directory, |status| status.link == LinkState::Up).await;
    relay.swallow_replies();
    fill(&spool, 0..100).await;
    site.queue_when("q", |queue| queue.books.accepted == 100).await;
    copy_folder(&directory, &copy);
    relay.cut(site.address());
    fill(&spool, 100..200).await;
    finish(spool).await;

    let restored = settings(&copy).open("q", site.address()).await.unwrap();
    fill(&restored, 200..300).await;
    assert_eq!(finish(restored).await.accounts.dropped, 0);
    assert_numbers(&arrivals(&site).await, 0..300);
}

mod full_disk {
    use super::*;
    use crate::full_disk::SmallDisk;

    #[tokio::test]
    #[ignore = "needs the right to mount a tmpfs"]
    async fn on_a_full_disk_a_spool_refuses_starts_drains_and_goes_on_by_itself() {
        let (lane, site, (_vacancy, nowhere)) = (Site::new(""), Site::start(CONFIG).await, vacancy());
        let (disk, relay) = (SmallDisk::mount(&lane, 4 << 20), Relay::to(nowhere).await);
        let refusing = settings(&lane.data_dir().join("spool")).when_full(WhenFull::Refuse);
        let (mut offered, mut accepted) = (0, Vec::new());
        let mut offer_some = async |spool: &Spool| {
            let answers = offer(spool, (offered..offered + 500).map(passage)).await;
            assert!(
                answers
                    .iter()
                    .all(|answer| matches!(answer, Ok(Receipt::Spooled) | Err(ErrorCode::DiskFull)))
            );
            accepted.extend(
                (offered..).zip(&answers).filter(|(_, answer)| answer.is_ok()).map(|(number, _)| number),
            );
            offered += 500;
            answers.iter().all(Result::is_ok)
        };
        for _ in 0..3 {
            relay.cut(nowhere);
            let spool = refusing.clone().open("q", relay.address()).await.unwrap();
            disk.fill_up();
            while offer_some(&spool).await {}
            disk.free(1 << 20);
            soon(async { while !offer_some(&spool).await {} }).await;
            disk.fill_up();
            while offer_some(&spool).await {}
            spool.close().await.unwrap();

            disk.fill_up();
            relay.cut(site.address());
            let status = finish(refusing.clone().open("q", relay.address()).await.unwrap()).await;
            assert_eq!(status.accounts.dropped, 0);
        }
        assert_numbers(&arrivals(&site).await, accepted);
    }
}
