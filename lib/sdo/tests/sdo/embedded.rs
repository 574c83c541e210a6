use mq_sdo::store::{EmbeddedStore, Store, StoreError};
use tempfile::TempDir;

use crate::suite::{pair, store_suite};

fn fixture() -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/objects.redb").to_str().unwrap().to_owned();
    (folder, path)
}

store_suite!(fixture);

#[tokio::test]
async fn a_file_has_one_user_at_a_time() {
    let (_folder, path) = fixture();
    let (first, second) = (EmbeddedStore::new(&path), EmbeddedStore::new(&path));
    first.connect().await.unwrap();
    assert!(matches!(second.connect().await, Err(StoreError::Unavailable { .. })));
    first.close().await.unwrap();
    second.connect().await.unwrap();
}

#[tokio::test]
async fn a_foreign_file_is_refused_and_left_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "notes".repeat(1000)).unwrap();
    let error = EmbeddedStore::new(file.path()).connect().await;
    assert!(matches!(error, Err(StoreError::Damaged { .. })), "{error:?}");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "notes".repeat(1000));
}

#[tokio::test]
async fn a_damaged_key_is_not_taken_for_an_absent_one() {
    let (_folder, path) = fixture();
    let store = EmbeddedStore::new(&path);
    store.connect().await.unwrap();
    store.store(vec![pair("vehicle", b"1")]).await.unwrap();
    store.close().await.unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    let at = bytes.windows(7).position(|window| window == b"vehicle").unwrap();
    bytes[at] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    let error = store.connect().await;
    assert!(matches!(error, Err(StoreError::Damaged { .. })), "{error:?}");
}
