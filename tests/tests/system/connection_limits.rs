//! Crowds at the listeners, and input that is too large or never ends.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::BytesMut;
use mq_client::admin::BrowseQuery;
use mq_mqtt::{Connect, Qos, Reason, Version};
use mq_protocol::ErrorCode;
use mq_protocol::frame::{ClientFrame, Frame, Hello, Query};
use mq_tests::{Authority, Device, MQTT, Site, Wire, anonymous_bytes, drain, fill, hello, packet, soon};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::{assert_numbers, passage};

const HTTP: &str = "listen.http = '127.0.0.1:0'\n";
const UPGRADE: &[u8] = b"GET / HTTP/1.1\r\nhost: localhost\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
    sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\nsec-websocket-protocol: mqtt\r\n\r\n";
const CONNECT: &[u8] = b"\x10\x0d\0\x04MQTT\x05\x02\0\0\0\0\0";
/// The beginnings of a CONNECT of 120 KiB and of one of 256 MiB, and the header of a WebSocket's frame of 1 MiB.
const LONG_CONNECT: &[u8] = b"\x10\x80\xc0\x07\0\x04MQTT\x05";
const HUGE_CONNECT: &[u8] = b"\x10\xff\xff\xff\x7f\0\x04MQTT\x05";
const LONG_MESSAGE: &[u8] = b"\x82\xff\0\0\0\0\0\x10\0\0\0\0\0\0";

/// A listener, how many connect to it, what each sends, and part of the refusal.
type Case = (&'static str, usize, Vec<Vec<u8>>, &'static [u8]);

/// Sends each step once the one before has an answer. Gives all that comes after the last, until the broker hangs up.
async fn converse(address: SocketAddr, steps: Vec<Vec<u8>>) -> Vec<u8> {
    let (mut socket, mut heard) = (TcpStream::connect(address).await.unwrap(), Vec::with_capacity(1024));
    for (place, step) in steps.iter().enumerate() {
        if place > 0 {
            socket.read_buf(&mut heard).await.unwrap();
            heard.clear();
        }
        drop(socket.write_all(step).await);
    }
    drop(socket.read_to_end(&mut heard).await);
    heard
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    part.is_empty() || bytes.windows(part.len()).any(|own| own == part)
}

fn padded(start: &[u8], more: usize) -> Vec<u8> {
    [start, &vec![b'x'; more]].concat()
}

/// A WebSocket's frame, under a mask of zeros.
fn wrapped(first: u8, payload: &[u8]) -> Vec<u8> {
    [&[first, 0x80 | payload.len() as u8, 0, 0, 0, 0], payload].concat()
}

fn native_hello() -> Vec<u8> {
    let mut bytes = BytesMut::new();
    ClientFrame::from(Hello::new(600_000, "crowd".to_owned())).encode(&mut bytes);
    bytes.into()
}

/// A broker with every plain listener and one for TLS. This process may then open as many files as a crowd needs.
async fn secured(config: &str) -> (Site, Authority) {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let mut site = Site::new(&format!(
        "{MQTT}{HTTP}listen.native_tls = '127.0.0.1:0'\ntls = {{ certificate = 'broker.pem', key = 'broker.key' }}
         {config}"
    ));
    let authority = Authority::new(&site, "ca");
    authority.issue("broker");
    site.restart().await;
    (site, authority)
}

/// Publishes one message by each plain listener.
async fn assert_served(site: &Site) {
    fill(&site.client().await, "q", 0..1, passage).await;
    for listener in ["mqtt", "websocket"] {
        let device = Device::dial(site, listener, None, &[], Version::V5).await.unwrap();
        let mut device = device.greet(hello(listener)).await.unwrap();
        assert_eq!(device.publish(packet("$queue/q", Qos::AtLeastOnce, "x")).await, Reason::SUCCESS);
    }
    site.http().api("POST /queues/q/messages", "x").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_oversized_and_unfinished_input_is_refused_in_bounded_ram_while_others_are_served() {
    let (site, authority) = secured("handshake_timeout = '4s'\nmanagers.m.memory = '8MiB'").await;
    assert_served(&site).await;
    let before = anonymous_bytes(site.pid()).unwrap();

    let frame = |length: u32, sent| padded(&length.to_le_bytes(), sent);
    let post = b"POST /api/v1/queues/q/messages HTTP/1.1\r\nhost: localhost\r\n";
    let huge_publish = [LONG_MESSAGE, b"\x30\xff\xff\xff\x7f"].concat();
    let cases: [Case; 16] = [
        ("native", 5, vec![frame(u32::MAX, 100_000)], b"over the limit of 8192"),
        ("native", 5, vec![frame(8000, 7000)], b"no Hello came"),
        ("native", 5, vec![native_hello(), frame(30 << 20, 100_000)], b"over the limit"),
        ("native_tls", 5, vec![padded(b"\x16\x03\x01\x40\x00", 16_000)], b""),
        ("mqtt", 5, vec![padded(HUGE_CONNECT, 100_000)], b"\x20\x03\0\x95"),
        ("mqtt", 80, vec![padded(LONG_CONNECT, 120_000)], b"\x20\x03\0"),
        ("mqtt", 5, vec![CONNECT.into(), padded(b"\x30\xff\xff\xff\x7f", 100_000)], b"over the limit"),
        ("websocket", 5, vec![CONNECT.into()], b"400 Bad Request"),
        ("websocket", 5, vec![padded(b"GET /", 100_000)], b"head is over 16 KiB"),
        ("websocket", 5, vec![UPGRADE[..50].into()], b"408 Request Timeout"),
        (
            "websocket",
            80,
            vec![UPGRADE.into(), padded(&[LONG_MESSAGE, HUGE_CONNECT].concat(), 1_000_000)],
            b"\0\x95",
        ),
        (
            "websocket",
            5,
            vec![UPGRADE.into(), wrapped(0x82, CONNECT), padded(&huge_publish, 9)],
            b"over the limit",
        ),
        ("http", 5, vec![padded(&[post, &b"long: "[..]].concat(), 100_000)], b"431 Request Header"),
        ("http", 5, vec![[post, &b"content-length: 9999999999\r\n\r\n"[..]].concat()], b"the body is over"),
        ("http", 5, vec![post.into()], b""),
        ("http", 5, vec![CONNECT.into()], b"400 Bad Request"),
    ];
    let mut refused = JoinSet::new();
    for (case, (listener, count, steps, refusal)) in cases.into_iter().enumerate() {
        for answer in (0..count).map(|_| converse(site.listener(listener), steps.clone())) {
            refused.spawn(async move {
                let answer = answer.await;
                assert!(holds(&answer, refusal), "case {case}: {}", answer.escape_ascii());
            });
        }
    }
    // These are in. They are sent away only as far as others need their RAM.
    let stalled = [(140, 120 << 10), (3, 2 << 20)].map(|(count, length)| {
        let steps = vec![native_hello(), frame(length, length as usize - 1)];
        (0..count).map(|_| converse(site.address(), steps.clone())).collect::<JoinSet<_>>()
    });

    let flood = async {
        assert_served(&site).await;
        let secure = site.builder().tls(authority.trusted()).connect(site.listener("native_tls")).await;
        fill(&secure.unwrap(), "q", 0..1, passage).await;
        refused.join_all().await;
        for mut kind in stalled {
            assert!(holds(&kind.join_next().await.unwrap().unwrap(), b"too slowly while others wait"));
        }
    };
    let watch = async {
        loop {
            let growth = anonymous_bytes(site.pid()).unwrap().saturating_sub(before);
            assert!(growth < 64 << 20, "it has grown by {} MiB", growth >> 20);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! { () = soon(flood) => {}, () = watch => {} }
    let (client, large) = (site.client().await, |number| mq_tests::numbered(number, 1 << 20));
    fill(&client, "large", 0..3, large).await;
    assert_numbers(&drain(&client, "large", 3).await, 0..3);
}

#[tokio::test]
async fn a_crowd_that_stalls_in_tls_handshakes_makes_way_for_others() {
    let (site, authority) = secured("handshake_timeout = '10m'").await;
    let (address, begun) = (site.listener("native_tls"), padded(b"\x16\x03\x01\x40\x00", 100));
    let mut crowd: JoinSet<_> = (0..1030).map(|_| converse(address, vec![begun.clone()])).collect();
    soon(crowd.join_next()).await.unwrap().unwrap();
    let client = soon(site.builder().tls(authority.trusted()).connect(address)).await.unwrap();
    fill(&client, "q", 0..1, passage).await;
}

#[tokio::test]
async fn a_crowd_that_reads_no_answers_takes_bounded_ram_and_is_sent_away() {
    let site = Site::start("managers.m.memory = '16MiB'").await;
    let client = site.client().await;
    fill(&client, "maps", 0..1, |number| mq_tests::numbered(number, 1 << 20)).await;
    let (before, mut crowd) = (anonymous_bytes(site.pid()).unwrap(), Vec::new());
    for _ in 0..60 {
        let mut wire = Wire::greeted(site.address()).await;
        for handle in 0..12 {
            wire.send(Query::new(handle, "browse".to_owned(), r#"{"queue": "maps"}"#.into())).await;
        }
        crowd.push(wire);
    }
    let browse = async || client.browse(&BrowseQuery::new("maps")).await.map_err(|error| error.code());
    let story = async {
        while browse().await.err() != Some(Some(ErrorCode::Busy)) {}
        fill(&client, "q", 0..100, passage).await;
        assert_numbers(&drain(&client, "q", 100).await, 0..100);
        // The crowd stays connected, so only the broker can have made room.
        while browse().await.is_err() {}
    };
    let watch = async {
        loop {
            let growth = anonymous_bytes(site.pid()).unwrap().saturating_sub(before);
            assert!(growth < 100 << 20, "it has grown by {} MiB", growth >> 20);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! { () = soon(story) => {}, () = watch => {} }
}

#[tokio::test]
async fn a_crowd_at_every_listener_leaves_the_log_its_files_and_others_are_served_once_it_has_gone() {
    let config = "handshake_timeout = '10m'\nmanagers.m.segment_size = '64KiB'";
    let site = Site::start(&format!("{MQTT}{HTTP}{config}")).await;
    let (client, few) = (site.client().await, Rlimit { current: Some(128), maximum: Some(128) });
    prlimit(Pid::from_raw(site.pid() as i32), Resource::Nofile, few).unwrap();
    let mut crowd = Vec::new();
    for listener in ["native", "mqtt", "websocket", "http"] {
        for _ in 0..if listener == "http" { 130 } else { 40 } {
            crowd.push(TcpStream::connect(site.listener(listener)).await.unwrap());
        }
    }
    assert_eq!(site.http().send("GET /readyz", "").await.status, 200);
    fill(&client, "tolls", 0..2000, passage).await;
    assert_numbers(&drain(&client, "tolls", 2000).await, 0..2000);
    assert!(site.log().contains("raise its limit on open files") && !site.log().contains("os error 24"));

    drop(crowd);
    let open_files = || std::fs::read_dir(format!("/proc/{}/fd", site.pid())).unwrap().count();
    until(|| open_files() < 35).await;
    assert_served(&site).await;
}

#[tokio::test]
async fn an_mqtt_client_past_the_limit_is_told_so_by_either_transport() {
    let site = Site::start(&format!("{MQTT}max_connections = 1")).await;
    let _first = site.client().await;
    for listener in ["mqtt", "websocket"] {
        let device = Device::dial(&site, listener, None, &[], Version::V5).await.unwrap();
        assert_eq!(device.greet(hello("late")).await.unwrap().welcome.reason, Reason::SERVER_BUSY);
    }
}

#[tokio::test]
async fn only_an_mqtt_client_with_no_keep_alive_is_probed() {
    let site = Site::start(MQTT).await;
    // The system lists a socket's addresses, its state, its queues and then its timer, of which 2 is the probe's.
    let probed = || {
        let (sockets, port) =
            (std::fs::read_to_string("/proc/net/tcp").unwrap(), site.listener("mqtt").port());
        let rows = sockets.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let rows = rows.filter(|row| row[1].ends_with(&format!(":{port:04X}")) && row[5].starts_with("02"));
        rows.map(|row| row[2].to_owned()).collect::<std::collections::BTreeSet<_>>().len()
    };
    let _sleeper = Device::connect(&site, Connect { keep_alive: 3600, ..hello("sleeper") }).await;
    let _silent = Device::connect(&site, Connect { keep_alive: 0, ..hello("silent") }).await;
    until(|| probed() == 1).await;
}

#[tokio::test]
async fn a_websocket_answers_pings_and_a_close_and_takes_a_packet_in_any_parts() {
    let site = Site::start(MQTT).await;
    let parts = [wrapped(0x02, &CONNECT[..5]), wrapped(0x80, &CONNECT[5..])].concat();
    let last = [wrapped(0x89, b"hi"), wrapped(0x88, b"")].concat();
    let answer = soon(converse(site.listener("websocket"), vec![UPGRADE.into(), parts, last])).await;
    assert!(answer.ends_with(b"\x88\x02\x03\xe8"), "{}", answer.escape_ascii());

    let mut socket = TcpStream::connect(site.listener("websocket")).await.unwrap();
    let mut heard = Vec::new();
    for (said, answer) in [(UPGRADE.to_vec(), &b"\r\n\r\n"[..]), (wrapped(0x89, b"hi"), b"\x8a\x02hi")] {
        socket.write_all(&said).await.unwrap();
        while !heard.ends_with(answer) {
            assert!(soon(socket.read_buf(&mut heard)).await.unwrap() > 0);
        }
    }

    let device = Device::dial(&site, "websocket", None, &[], Version::V5).await.unwrap();
    let (mut device, payload) =
        (device.greet(hello("map")).await.unwrap(), mq_tests::numbered(7, 1 << 20).payload);
    device.subscribe("maps", Qos::AtLeastOnce).await;
    device.send(mq_mqtt::ClientPacket::Publish(packet("maps", Qos::AtMostOnce, payload.clone()))).await;
    assert!(device.take().await.payload == payload);
}

async fn until(has_happened: impl Fn() -> bool) {
    let waiting = async {
        while !has_happened() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    soon(waiting).await;
}
