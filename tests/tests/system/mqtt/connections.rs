//! Connecting, taking over, wills, and packets that are wrong.

use mq_mqtt::Qos::AtLeastOnce;
use mq_mqtt::{ClientPacket, Connect, Disconnect, Reason, ServerPacket, Version, Will};
use mq_tests::{Device, hello, packet};

use super::{assert_quiet, post, start, subscriber};

fn mortal(client_id: &str, delay: u32) -> Connect {
    let will = Will {
        topic: "gone".into(),
        payload: client_id.to_owned().into(),
        qos: AtLeastOnce,
        delay,
        ..Will::default()
    };
    Connect { will: Some(will), ..hello(client_id) }
}

#[tokio::test]
async fn a_second_connection_takes_over_with_what_the_first_held() {
    let site = start("").await;
    let mut first = subscriber(&site, "bus", "orders", AtLeastOnce).await;
    post(&site, packet("orders", AtLeastOnce, "stop")).await;
    first.receive().await;
    let mut second = Device::connect(&site, hello("bus")).await;
    assert_eq!(first.dismissal().await, Some(Reason::SESSION_TAKEN_OVER));
    assert_eq!(second.take().await.payload, "stop");

    let passing =
        Device::connect(&site, Connect { clean_start: true, session_expiry: None, ..hello("bus") }).await;
    assert_eq!(second.dismissal().await, Some(Reason::SESSION_TAKEN_OVER));
    passing.leave().await;
    assert!(!Device::connect(&site, hello("bus")).await.welcome.session_present);
}

#[tokio::test]
async fn a_will_is_published_unless_its_client_says_goodbye_or_is_back_in_time() {
    let site = start("").await;
    let mut watcher = subscriber(&site, "watcher", "gone", AtLeastOnce).await;
    Device::connect(&site, mortal("polite", 0)).await.leave().await;
    drop(Device::connect(&site, mortal("back", 2)).await);
    let _back = Device::connect(&site, hello("back")).await;
    drop(Device::connect(&site, mortal("late", 3)).await);
    drop(Device::connect(&site, mortal("sudden", 0)).await);
    let silent = Device::connect(&site, Connect { keep_alive: 1, ..mortal("silent", 0) }).await;
    for expected in ["sudden", "silent", "late"] {
        assert_eq!(watcher.take().await.payload, expected);
    }
    assert_eq!(silent.dismissal().await, Some(Reason::KEEP_ALIVE_TIMEOUT));
    assert_quiet(&site, &mut watcher, "gone").await;
}

#[tokio::test]
async fn a_session_expires_as_its_client_last_said() {
    let site = start("").await;
    subscriber(&site, "stays", "news", AtLeastOnce).await.leave().await;
    Device::connect(&site, Connect { session_expiry: Some(1), ..hello("brief") }).await.leave().await;
    let mut undecided = Device::connect(&site, hello("undecided")).await;
    undecided
        .send(ClientPacket::Disconnect(Disconnect { session_expiry: Some(0), ..Disconnect::default() }))
        .await;
    site.sessions_when(|sessions| sessions.count == 1).await;
    assert!(Device::connect(&site, hello("stays")).await.welcome.session_present);
}

#[tokio::test]
async fn the_operator_caps_keep_alive_and_denies_filters() {
    let site = start("mqtt = { max_keepalive = '60s', deny_subscribe = ['secret/#'], in_flight = 1 }").await;
    let mut device = Device::connect(&site, Connect { keep_alive: 600, ..hello("bus") }).await;
    assert_eq!(device.welcome.server_keep_alive, Some(60));
    for filter in ["secret/plans", "$share/group/secret/plans"] {
        assert_eq!(device.subscribe(filter, AtLeastOnce).await, Reason::UNSPECIFIED_ERROR);
    }
    assert_eq!(device.subscribe("a/#/b", AtLeastOnce).await, Reason::TOPIC_FILTER_INVALID);
    device.subscribe("news", AtLeastOnce).await;
    Device::passing(&site, Version::V5).await.flood(|_| "news".to_owned(), 0..2, 16).await;
    device.receive().await;
    device.send(ClientPacket::PingReq).await;
    assert_eq!(device.next().await, Some(ServerPacket::PingResp));
}

#[tokio::test]
async fn a_wrong_packet_ends_its_own_connection_with_the_reason() {
    let site = start("").await;
    let mut bystander = subscriber(&site, "bystander", "news", AtLeastOnce).await;
    let cases: [(&str, &[u8], Reason); 9] = [
        ("QoS 3", b"\x36\x06\0\x01a\0\x01\0", Reason::MALFORMED_PACKET),
        ("a topic that is not UTF-8", b"\x30\x04\0\x01\xff\0", Reason::MALFORMED_PACKET),
        ("a length of five bytes", b"\x30\xff\xff\xff\xff\x01", Reason::MALFORMED_PACKET),
        ("a wildcard in a topic", b"\x30\x04\0\x01#\0", Reason::TOPIC_NAME_INVALID),
        ("256 MiB", b"\x30\xff\xff\xff\x7f", Reason::PACKET_TOO_LARGE),
        ("alias 17", b"\x30\x07\0\x01a\x03\x23\0\x11", Reason::TOPIC_ALIAS_INVALID),
        ("an alias that is not set", b"\x30\x06\0\0\x03\x23\0\x01", Reason::PROTOCOL_ERROR),
        ("a second CONNECT", b"\x10\x0d\0\x04MQTT\x05\x02\0\0\0\0\0", Reason::PROTOCOL_ERROR),
        ("a server's packet", b"\xd0\0", Reason::PROTOCOL_ERROR),
    ];
    for (what, bytes, reason) in cases {
        let mut device = Device::passing(&site, Version::V5).await;
        device.send_bytes(bytes).await;
        assert_eq!(device.dismissal().await, Some(reason), "{what}");
    }
    let mut ancient = Device::silent(&site, Version::V311).await;
    ancient.send_bytes(b"\x10\x0f\0\x06MQIsdp\x03\x02\0\0\0\x01a").await;
    assert!(
        matches!(ancient.next().await, Some(ServerPacket::ConnAck(ack)) if ack.reason == Reason::UNSUPPORTED_PROTOCOL_VERSION)
    );
    assert_quiet(&site, &mut bystander, "news").await;
}

#[tokio::test]
async fn mangled_conversations_do_the_broker_no_harm() {
    let mut site = start("").await;
    let sound = b"\x82\x09\0\x01\0\0\x03a/#\x02\x82\x10\0\x02\0\0\x0a$share/g/a\x01\x35\x0c\0\x03a/b\0\x01\x03\x23\0\x01x\
                  \x62\x02\0\x01\x32\x0e\0\x08$queue/q\0\x02\0y\x82\x0e\0\x03\0\0\x08$queue/q\x01\x50\x02\0\x01\
                  \x40\x02\0\x02\xa2\x08\0\x04\0\0\x03a/#";
    let mut random = fastrand::Rng::with_seed(8);
    for round in 0..500 {
        let mut bytes = sound.to_vec();
        (0..round % 4).for_each(|_| bytes[random.usize(..sound.len())] = random.u8(..));
        let mut device =
            Device::connect(&site, Connect { clean_start: random.bool(), ..mortal("fuzz", 0) }).await;
        assert_eq!(device.welcome.reason, Reason::SUCCESS);
        device.send_bytes(&bytes).await;
    }
    let mut after = subscriber(&site, "after", "news", AtLeastOnce).await;
    assert_quiet(&site, &mut after, "news").await;
    site.stop().await;
    assert_eq!(after.dismissal().await, Some(Reason::SERVER_SHUTTING_DOWN));
}
