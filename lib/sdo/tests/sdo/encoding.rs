//! What is saved, and what becomes of it when it is old or damaged.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mq_sdo::{Container, Error, State};
use serde::{Deserialize, Serialize};

use crate::support::{open, value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Reading {
    Number(f64),
    Address { address: IpAddr },
    Shape(Shape),
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Point,
    Circle(u8),
    Line { from: (i8, i8), to: (i8, i8) },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Event {
    Parked,
    Moved { speed: f32 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Awkward {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    events: Vec<Event>,
    by_cell: BTreeMap<(u8, u8), i128>,
    anything: serde_json::Value,
    #[serde(flatten)]
    rest: BTreeMap<String, Reading>,
}

#[tokio::test]
async fn types_that_need_a_self_describing_format_come_back_equal() {
    let readings = [
        Reading::Number(f64::INFINITY),
        Reading::Address { address: [127, 0, 0, 1].into() },
        Reading::Shape(Shape::Point),
        Reading::Shape(Shape::Circle(3)),
        Reading::Shape(Shape::Line { from: (0, -1), to: (2, 3) }),
        Reading::Nothing,
    ];
    let object = Awkward {
        note: None,
        events: vec![Event::Parked, Event::Moved { speed: 0.1 }],
        by_cell: [((1, 2), i128::MIN)].into(),
        anything: serde_json::json!({"a": [1, -2, 0.5, null, "b"]}),
        rest: readings.into_iter().enumerate().map(|(index, reading)| (index.to_string(), reading)).collect(),
    };
    let (container, _) = open(Container::builder()).await;
    container.create("a", object.clone()).await.unwrap();
    container.deactivate("a").await.unwrap();
    assert_eq!(container.read("a", Awkward::clone).await, Ok(Some(object)));
}

#[tokio::test]
async fn older_objects_are_upgraded_and_newer_ones_refused() {
    let (container, store) = open(Container::builder()).await;
    container.create("a", 7).await.unwrap();
    container.close().await.unwrap();

    let second = || Container::<String>::builder().version(2);
    let container = second().open(store.clone()).await.unwrap();
    let error = container.get_or_create("a", String::new).await.unwrap_err();
    assert!(matches!(error, Error::Version { key, found: 1, expected: 2, .. } if key == "a"));

    let upgrading =
        second().upgrade(|old| Ok(format!("{} of version {}", old.decode::<u64>()?, old.version())));
    let container = upgrading.open(store.clone()).await.unwrap();
    assert_eq!(*container.get("a").await.unwrap().unwrap(), "7 of version 1");
    container.close().await.unwrap();

    let container = Container::<u64>::builder().upgrade(|_| Ok(0)).open(store).await.unwrap();
    let error = container.get_or_create("a", || 0).await.unwrap_err();
    assert!(matches!(error, Error::Version { key, found: 2, expected: 1, .. } if key == "a"));
}

#[tokio::test]
async fn any_damage_is_an_error_and_the_object_can_still_be_removed() {
    let (container, store) = open(Container::builder()).await;
    for key in ["a", "b"] {
        container.create(key, 1).await.unwrap();
        container.deactivate(key).await.unwrap();
    }
    let intact = store.lock().values["a"].clone();
    let mut damaged = vec![store.lock().values["b"].clone()];
    damaged.extend((0..intact.len()).map(|length| intact[..length].to_vec()));
    for bit in 0..8 * intact.len() {
        damaged.push(intact.clone());
        damaged.last_mut().unwrap()[bit / 8] ^= 1 << (bit % 8);
    }
    for bytes in damaged {
        store.lock().values.insert("a".into(), bytes);
        assert!(matches!(container.get_or_create("a", || 0).await, Err(Error::Undecodable { .. })));
    }
    container.remove("a").await.unwrap();
    assert_eq!(container.state("a").await, Ok(State::Absent));

    let other_type = Container::<String>::builder().open(store).await.unwrap();
    assert!(matches!(other_type.get("b").await, Err(Error::Undecodable { .. })));
}

#[tokio::test]
async fn the_documented_layout_is_read() {
    let (container, store) = open(Container::builder()).await;
    let mut bytes = [&[1, 1, 0, 0, 0][..], &[0; 8], &[0xCD, 1, 2]].concat();
    bytes.extend(crc32fast::hash(&[b"a", &bytes[..]].concat()).to_le_bytes());
    store.lock().values.insert("a".into(), bytes);
    assert_eq!(value(&container, "a").await, Some(258));
}

async fn reloaded<T: mq_sdo::Object + Clone>(object: T) -> Result<T, Error> {
    let (container, _) = open(Container::builder()).await;
    container.create("a", object).await?;
    container.deactivate("a").await?;
    Ok(container.read("a", T::clone).await?.unwrap())
}

#[tokio::test]
async fn the_limits_of_the_encoding_are_as_documented() {
    use serde_json::{Value, json};

    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct Unit;
    #[derive(Clone, Debug, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Unit(Unit),
    }

    assert_eq!(reloaded(Some(None::<u8>)).await, Ok(None));
    assert!(matches!(reloaded(Untagged::Unit(Unit)).await, Err(Error::Undecodable { .. })));
    // Values of every width come first, so that a misread one would hide the nesting.
    let widths = (0..64)
        .step_by(4)
        .map(|bits| json!([1u64 << bits, -(1i64 << bits), 0.1, "x".repeat(1 << (bits / 3).min(16))]));
    let widths = json!([
        widths.collect::<Vec<_>>(),
        vec![true; 70_000],
        (0..20).map(|key| (key.to_string(), json!(null))).collect::<Value>()
    ]);
    let nested = |levels| json!([widths, (1..levels).fold(Value::Null, |inner, _| json!({ "in": inner }))]);
    assert!(reloaded(nested(128)).await == Ok(nested(128)));
    assert!(
        matches!(reloaded(nested(129)).await, Err(Error::Unsavable { cause, .. }) if cause.contains("128"))
    );
}
