//! Every build reads the stores that released ones wrote, and leaves those of later ones alone.
//!
//! The files in `fixtures/v1` never change. For a new format, `MQ_FIXTURES=DIR` has a test here leave
//! this build's own in that folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mq_sdo::store::{EmbeddedStore, Store, StoreError};
use mq_sdo::{Builder, Container, Error};
use redb::{CompactionMode, Database, TableDefinition};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

const V1: &[u8] = include_bytes!("../fixtures/v1/objects.redb");
const KEYS: [&str; 3] = ["A-123", "", "京 B/7"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Vehicle {
    plate: String,
    trailer: Option<u8>,
    fence: Vec<(f64, f32)>,
    counts: BTreeMap<String, i64>,
    moves: Vec<Move>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Move {
    Parked,
    Entered(u64),
    Left { is_late: bool },
}

fn vehicle(key: &str) -> Vehicle {
    Vehicle {
        plate: key.to_owned(),
        trailer: key.is_empty().then_some(2),
        fence: vec![(0.1, -2.5); key.len()],
        counts: [("least".to_owned(), i64::MIN)].into(),
        moves: vec![Move::Parked, Move::Entered(u64::MAX), Move::Left { is_late: true }],
    }
}

fn builder() -> Builder<Vehicle> {
    Container::builder().version(3).target_delay(Duration::from_millis(30))
}

fn copy() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("objects.redb");
    fs::write(&path, V1).unwrap();
    (folder, path)
}

fn set(path: &Path, table: &str, format: u32) {
    let database = Database::create(path).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction
        .open_table(TableDefinition::<&str, u32>::new(table))
        .unwrap()
        .insert("format", format)
        .unwrap();
    transaction.commit().unwrap();
}

async fn untouched_refusal(path: &Path) -> StoreError {
    let (before, store) = (fs::read(path).unwrap(), EmbeddedStore::new(path));
    let refusal = store.connect().await.unwrap_err();
    assert_eq!(store.remove(vec![KEYS[0].into()]).await, Err(StoreError::NotConnected));
    drop(store);
    assert!(fs::read(path).unwrap() == before);
    refusal
}

#[tokio::test]
async fn a_store_of_format_1_is_read_whole_and_takes_more() {
    let (_folder, path) = copy();
    let container = builder().open(EmbeddedStore::new(path)).await.unwrap();
    for key in KEYS {
        assert_eq!(container.read(key, Vehicle::clone).await, Ok(Some(vehicle(key))));
    }
    assert!(container.get("removed").await.unwrap().is_none());
    container.create("new", vehicle("new")).await.unwrap();
    container.close().await.unwrap();
}

#[tokio::test]
async fn a_store_of_a_later_format_is_refused_and_left_byte_for_byte() {
    let (_folder, path) = copy();
    set(&path, "mq-sdo", 200);
    let refusal = untouched_refusal(&path).await;
    assert!(matches!(refusal, StoreError::LaterFormat { format: 200, .. }), "{refusal}");
}

#[tokio::test]
async fn the_database_of_another_program_is_refused_and_left_byte_for_byte() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("other.redb");
    set(&path, "other", 1);
    assert!(untouched_refusal(&path).await.to_string().contains("was not made for objects"));
}

#[tokio::test]
async fn an_object_of_a_later_format_is_refused_and_left_byte_for_byte() {
    let (_folder, path) = copy();
    let store = std::sync::Arc::new(EmbeddedStore::new(path));
    let container = builder().open(store.clone()).await.unwrap();
    let later = [&[200][..], &crc32fast::hash(&[b'a', 200]).to_le_bytes()].concat();
    store.store(vec![("a".into(), later.clone())]).await.unwrap();

    let refusal = container.get_or_create("a", || vehicle("a")).await.unwrap_err();
    assert!(matches!(refusal, Error::LaterFormat { format: 200, .. }), "{refusal}");
    assert_eq!(container.create("a", vehicle("a")).await, Err(refusal));
    container.flush().await.unwrap();
    assert_eq!(store.load("a").await, Ok(Some(later)));
}

#[tokio::test]
#[ignore = "writes a fixture, if MQ_FIXTURES names a folder"]
async fn this_build_writes_a_store() {
    let Some(folder) = std::env::var_os("MQ_FIXTURES") else { return };
    fs::create_dir_all(&folder).unwrap();
    let path = Path::new(&folder).join("objects.redb");
    let container = builder().open(EmbeddedStore::new(&path)).await.unwrap();
    for key in KEYS.into_iter().chain(["removed"]) {
        container.create(key, vehicle(key)).await.unwrap();
    }
    container.flush().await.unwrap();
    container.remove("removed").await.unwrap();
    container.close().await.unwrap();
    Database::open(path).unwrap().compact(CompactionMode::Balanced).unwrap();
}
