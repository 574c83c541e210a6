//! The entry points of the fuzz targets. Each takes any bytes, does no I/O, and panics if what must hold does not.

use std::io::{self, Cursor};
use std::sync::LazyLock;

use axum::http::header::{HOST, HeaderMap, HeaderValue, ORIGIN};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mq_protocol::frame::{BrokerFrame, Compressed};
use mq_protocol::{Outcome, Receipt};
use mq_sizing::shed::Reading;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Config;
use crate::archive::{self, Member};
use crate::cluster::format::{Bundle, Mark, Register, decode};
use crate::compression::{Packed, unpack};
use crate::config::{Definitions, HttpTable, text};
use crate::format::{self, Record, SavedQueue, SavedSession, StreamPosition};
use crate::listener::http::caller::basic;
use crate::listener::mqtt;
use crate::security::password_file::{edited, parse};
use crate::shedding::json;
use crate::storage;

/// A request's `Authorization`. A name and a password that are read from it are exactly what was sent.
pub fn authorization(data: &[u8]) {
    let Some(read) = HeaderValue::from_bytes(data).ok().and_then(|value| basic(&value)) else { return };
    let encoded = STANDARD.encode([read.user.as_bytes(), b":", &read.password].concat());
    assert!(!read.user.contains(':') && data.trim_ascii_end().ends_with(encoded.as_bytes()));
}

/// A backup's file. One that is accepted stays inside its folder, and is written and read again the same.
pub fn backup(data: &[u8]) {
    let files_of = |backup: &[u8]| {
        let mut files = Vec::new();
        let read = archive::read(backup, |manager, name, content| {
            assert!(
                [manager, name].iter().all(|part| !part.contains('/') && !matches!(*part, "" | "." | ".."))
            );
            let mut bytes = Vec::new();
            io::copy(content, &mut bytes).map_err(|error| error.to_string())?;
            files.push((format!("{manager}/{name}"), bytes));
            Ok(())
        });
        read.map(|()| files)
    };
    if let Ok(files) = files_of(data) {
        assert_eq!(files_of(&backup_of(files.clone())), Ok(files));
    }
}

fn backup_of(files: Vec<(String, Vec<u8>)>) -> Vec<u8> {
    let member = |(path, content): (_, Vec<u8>)| Member {
        path,
        bytes: content.len() as u64,
        content: Box::new(Cursor::new(content)),
    };
    let mut backup = Vec::new();
    archive::write(files.into_iter().map(member).collect(), &mut backup).expect("it is written to RAM");
    backup
}

/// Two bytes for the length that a `Compressed` frame states, the low one first, and then its DEFLATE stream.
pub fn compressed(data: &[u8]) {
    let Some((&length, deflated)) = data.split_first_chunk() else { return };
    let stated = u16::from_le_bytes(length);
    let Ok(publish) = unpack(&Compressed::new(1, stated.into(), deflated.to_vec().into())) else { return };
    assert!(publish.messages.iter().map(|one| one.message.len()).sum::<usize>() <= stated.into());
    if let BrokerFrame::Compressed(again) = Packed::of(publish.clone(), true).frame {
        assert_eq!(unpack(&again), Ok(publish));
    }
}

/// A configuration file. One whose `[listen]` could name a host is passed over, since that would be looked up.
pub fn configuration(data: &[u8]) {
    let Ok(text) = text::decode(data.to_vec()) else { return };
    let tables = text.trim_start_matches('\u{feff}').parse::<toml::Table>().unwrap_or_default();
    let mut addresses =
        tables.get("listen").and_then(toml::Value::as_table).into_iter().flat_map(|all| all.values());
    if addresses.any(|value| value.as_str().is_some_and(|text| text.parse::<std::net::SocketAddr>().is_err()))
    {
        return;
    }
    match Config::from_toml(&text) {
        Ok(config) => {
            assert_eq!(config.check_successor(&config), Ok(()));
            assert!(!config.report().to_string().is_empty());
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
}

/// A request's `Host`, and on a second line its `Origin`. By default, only a page from that very host is let in.
pub fn host_and_origin(data: &[u8]) {
    let values = data.split(|&byte| byte == b'\n').map_while(|line| HeaderValue::from_bytes(line).ok());
    let headers: HeaderMap = [HOST, ORIGIN].into_iter().zip(values).collect();
    if let (Ok(()), Some(origin)) = (HttpTable::default().admit(&headers), headers.get(ORIGIN)) {
        let [host, origin] = [&headers[HOST], origin].map(|value| value.as_bytes().to_ascii_lowercase());
        assert!(origin.ends_with(&[b"://", &host[..]].concat()));
    }
}

/// A folder's `FORMAT` file. A version that is read from it is all that its digits say.
pub fn label(data: &[u8]) {
    if let Some(version @ 1..) = storage::label::parse(data) {
        let digits: String = data.iter().copied().map(char::from).filter(char::is_ascii_digit).collect();
        assert_eq!(digits.trim_start_matches('0'), version.to_string());
    }
}

/// A client's side of an MQTT connection, from its CONNECT on.
pub fn mqtt_conversation(data: &[u8]) {
    mqtt::fuzzing::conversation(data);
}

/// A password file. Setting one user's password leaves the others' alone.
pub fn password_file(data: &[u8]) {
    let Ok(text) = text::decode(data.to_vec()) else { return };
    let Ok(mut hashes) = parse(&text) else { return };
    let Some(hash) = hashes.values().min().cloned() else { return };
    hashes.insert("new".to_owned(), hash.clone());
    assert_eq!(edited(&text, "new", Some(&hash)).and_then(|text| parse(&text)), Ok(hashes));
}

/// A payload in which a queue looks for `gps.speed`. Where a full parser finds that number, so does the search.
pub fn payload_field(data: &[u8]) {
    /// Unlike a tree, these refuse a key that repeats, for which the two differ by design.
    #[derive(serde::Deserialize)]
    struct Outer {
        gps: Inner,
    }
    #[derive(serde::Deserialize)]
    struct Inner {
        speed: f64,
    }
    let number = |found: Reading<'_>| if let Reading::Number(number) = found { Some(number) } else { None };
    let found = json::read(data, &["gps".into(), "speed".into()], number).flatten();
    let has_objects =
        serde_json::from_slice::<serde_json::Value>(data).is_ok_and(|tree| tree["gps"].is_object());
    if let (true, Ok(Outer { gps: Inner { speed } })) = (has_objects, serde_json::from_slice(data)) {
        // serde_json may be off in the last digits.
        assert!(
            found.is_some_and(|found| (found - speed).abs() <= speed.abs() * 1e-14 + 1e-300),
            "{found:?}"
        );
    }
}

/// The same bytes as each thing that a manager or a cluster stores. What is read can be written and read again.
pub fn stored(data: &[u8]) {
    fn encoded(value: &impl Serialize) -> Vec<u8> {
        let mut bytes = Vec::new();
        format::encode_into(value, &mut bytes);
        bytes
    }
    fn read<T: Serialize + DeserializeOwned>(data: &[u8]) -> Option<T> {
        let value = postcard::from_bytes(data).ok()?;
        assert_eq!(encoded(&postcard::from_bytes::<T>(&encoded(&value)).unwrap()), encoded(&value));
        Some(value)
    }
    if let Some((record, _)) = Record::decode(data) {
        assert_eq!(encoded(&Record::decode(&encoded(&record)).unwrap().0), encoded(&record));
    }
    read::<SavedQueue>(data);
    read::<SavedSession>(data);
    read::<format::Meta>(data);
    read::<format::SessionTotals>(data);
    read::<format::Retained>(data);
    read::<format::Share>(data);
    read::<format::SegmentUse>(data);
    read::<Mark>(data);
    if let Some(mut position) = read::<StreamPosition>(data).filter(|own| own.ledger.is_none()) {
        let (next, stored) = (position.next(), Outcome::Accepted(Receipt::Stored));
        position.outcome_of(next / 2);
        position.confirm(next);
        position.decide(1, stored, 8);
        assert!(next == u64::MAX || position.tokens.is_some() || position.outcome_of(next) == (1, stored));
    }
    if let Ok(register) = decode::<Register>(data) {
        assert_eq!(format!("{:?}", read::<Register>(&data[1..])), format!("{:?}", Some(register)));
    }
    if let Ok(Bundle { mark, accepted, messages, .. }) = Bundle::unpack(data.to_vec().into()) {
        let again = Bundle::unpack(Bundle::pack(mark.clone(), accepted, messages.clone()).record).unwrap();
        assert_eq!((again.mark, format!("{:?}", again.messages)), (mark, format!("{messages:?}")));
    }
}

/// A manager's `queues.toml`. One that is accepted means the same when it has been written again.
pub fn queues_file(data: &[u8]) {
    static CONFIG: LazyLock<Config> = LazyLock::new(|| Config::new("data"));
    let read = |text: &str| {
        let mut definitions = Definitions::default();
        definitions.read("main", text).ok()?;
        let queues = CONFIG.managers_with(&definitions).ok()?.swap_remove(0).queues;
        let stated: Vec<_> = queues.into_iter().map(|(name, queue)| (name, queue.stated)).collect();
        Some((stated, definitions.text("main")?))
    };
    if let Some((stated, written)) = text::decode(data.to_vec()).ok().and_then(|text| read(&text)) {
        assert_eq!(read(&written).map(|(again, _)| again), Some(stated));
    }
}

/// A client's WebSocket frames. They mean the same however they are cut.
pub fn websocket_frames(data: &[u8]) {
    mqtt::fuzzing::websocket_frames(data);
}

#[cfg(test)]
mod tests {
    use mq_protocol::Message;
    use mq_protocol::frame::{Envelope, Publish};

    use super::*;

    const QUEUES: &str = r#"
        plain = {}
        "a.b/c" = { storage = "memory", max_messages = 10, max_delay = "2s", shed.policy = "random" }
        [tolls]
        topics = ["toll/+", { filter = "a/#", selector = "lane = 1" }]
        sizing = { rate = 333.3, service_time = "1ms", message_size = "512B", outage = "15m" }
        [speeds.shed]
        policy = "semantic"
        attribute = "speed"
        utility = [{ to = 50, value = 0.2 }, { is = "alarm", value = 1 }]"#;

    /// Runs an entry point on a sample, and on many that differ from it a little.
    fn mutate(entry: fn(&[u8]), sample: &[u8]) {
        let mut random = fastrand::Rng::with_seed(1);
        entry(sample);
        for _ in 0..2000 {
            let mut bytes = sample.to_vec();
            for _ in 0..random.usize(1..4) {
                let (place, other) = (random.usize(..bytes.len()), sample[random.usize(..sample.len())]);
                match random.u8(..4) {
                    0 => bytes[place] = random.u8(..),
                    1 => bytes[place] = other,
                    2 => bytes.insert(place, other),
                    _ => drop(bytes.remove(place)),
                }
            }
            entry(&bytes);
        }
    }

    #[test]
    fn authorizations_hold_under_mutation() {
        mutate(authorization, b"Basic bGFuZS0xOnNlY3JldA==");
    }

    #[test]
    fn backups_hold_under_mutation() {
        let long = format!("{}/0000000001.log", "m".repeat(128));
        let sample = backup_of(vec![("m/FORMAT".into(), b"weirmq 1\n".into()), (long, vec![7; 600])]);
        archive::read(&sample[..], |_, _, file| {
            io::copy(file, &mut io::sink()).map(drop).map_err(|_| String::new())
        })
        .unwrap();
        mutate(backup, &sample);
    }

    #[test]
    fn compressed_frames_hold_under_mutation() {
        let envelope = Envelope::new(Message::new("lane 3, class 2").encode().unwrap());
        let publish = Publish::new(1, 0, 0, false, vec![envelope; 20]);
        let BrokerFrame::Compressed(frame) = Packed::of(publish.clone(), true).frame else { panic!() };
        assert_eq!(unpack(&frame), Ok(publish));
        assert!(unpack(&Compressed::new(1, frame.bytes / 2, frame.deflated.clone())).is_err());
        mutate(compressed, &[&(frame.bytes as u16).to_le_bytes()[..], &frame.deflated].concat());
    }

    #[test]
    fn configurations_hold_under_mutation() {
        let manual = include_str!("../../docs/configuration.md");
        mutate(configuration, manual.split("```").nth(1).unwrap().trim_start_matches("toml").as_bytes());
    }

    #[test]
    fn hosts_and_origins_hold_under_mutation() {
        mutate(host_and_origin, b"[::1]:7412\nhttp://[::1]:7412");
    }

    #[test]
    fn labels_hold_under_mutation() {
        mutate(label, b"weirmq 10\n");
    }

    #[test]
    fn mqtt_conversations_hold_under_mutation() {
        let sample = b"\x10\x0e\0\x04MQTT\x05\x02\0\0\0\0\x01c\x82\x09\0\x01\0\0\x03a/#\x02\
                       \x82\x10\0\x02\0\0\x0a$share/g/a\x01\x82\x0e\0\x03\0\0\x08$queue/q\x01\xa2\x08\0\x04\0\0\x03a/#\
                       \x35\x0c\0\x03a/b\0\x01\x03\x23\0\x01x\x62\x02\0\x01\x50\x02\0\x01\xc0\0\xe0\0";
        mutate(mqtt_conversation, sample);
    }

    #[test]
    fn password_files_hold_under_mutation() {
        let hash = format!("$argon2id$v=19$m=19456,t=2,p=1$c2FsdHNhbHRzYWx0c2FsdA${}", "A".repeat(43));
        let sample = format!("\u{feff}# users\r\nadmin:{hash}\n\n bus-17:{hash}");
        assert_eq!(parse(&sample).unwrap().len(), 2);
        mutate(password_file, sample.as_bytes());
        let full = "#".repeat(text::MAX_FILE_BYTES as usize - 10);
        assert!(edited(&full, "new", Some(&hash)).unwrap_err().to_string().contains("over 16 MiB"));
    }

    #[test]
    fn payload_fields_hold_under_mutation() {
        mutate(
            payload_field,
            br#"{"a": ["x\"}", {"gps": 1}], "gps": {"n": null, "speed": 12.5e1}, "z": ""}"#,
        );
    }

    /// Small bytes make short lists and early variants, so many of these are sound values.
    #[test]
    fn stored_values_hold_for_random_bytes() {
        let (mut random, mut kinds) = (fastrand::Rng::with_seed(1), std::collections::BTreeSet::new());
        for _ in 0..20_000 {
            let mut byte = |place| match random.u8(..12) {
                _ if place == 0 => random.u8(..13),
                0 => random.u8(..),
                1..4 => random.u8(..3),
                _ => 0,
            };
            let bytes: Vec<u8> = (0..96).map(&mut byte).collect();
            stored(&bytes);
            kinds.extend(Record::decode(&bytes).map(|_| bytes[0]));
        }
        assert_eq!(kinds.len(), 13);
    }

    #[test]
    fn queues_files_hold_under_mutation() {
        let mut definitions = Definitions::default();
        definitions.read("main", QUEUES).unwrap();
        assert_eq!(Config::new("data").managers_with(&definitions).unwrap()[0].queues.len(), 5);
        mutate(queues_file, QUEUES.as_bytes());
    }

    #[test]
    fn websocket_frames_hold_under_mutation() {
        mutate(
            websocket_frames,
            b"\x02\x83maskone\x89\x81maskp\x80\xfe\0\x03masktwo\x82\x80mask\x88\x80mask",
        );
    }
}
