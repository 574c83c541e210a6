//! What every store must do.

use std::sync::Arc;

use mq_sdo::store::{MAX_KEY_BYTES, Store, StoreError};
use mq_sdo::{Container, State};

/// A test for each promise below. `$fixture` gives something to keep alive, and a store's location.
macro_rules! store_suite {
    ($(#[$attribute:meta])* $fixture:path) => {
        crate::suite::store_suite!(@each [$(#[$attribute])*] $fixture:
            values_are_stored_replaced_and_removed
            keys_and_values_are_exact
            large_batches_arrive_whole
            an_oversized_key_spoils_its_whole_batch
            values_outlast_the_connection
            loads_run_beside_writes
            a_container_keeps_its_objects_there
        );
    };
    (@each $attributes:tt $fixture:path: $($name:ident)*) => {
        $(crate::suite::store_suite!(@one $attributes $fixture: $name);)*
    };
    (@one [$(#[$attribute:meta])*] $fixture:path: $name:ident) => {
        #[tokio::test(flavor = "multi_thread")]
        $(#[$attribute])*
        async fn $name() {
            let (_alive, location) = $fixture();
            let store = mq_sdo::store::at(&location).unwrap();
            store.connect().await.unwrap();
            crate::suite::$name(store).await;
        }
    };
}
pub(crate) use store_suite;

pub(crate) fn pair(key: &str, value: &[u8]) -> (String, Vec<u8>) {
    (key.to_owned(), value.to_vec())
}

pub(crate) async fn values_are_stored_replaced_and_removed(store: Arc<dyn Store>) {
    assert_eq!(store.load("a").await, Ok(None));
    store.store(vec![pair("a", b"1"), pair("b", b"2")]).await.unwrap();
    store.store(vec![pair("a", b"3"), pair("a", b"4")]).await.unwrap();
    assert_eq!(store.load("a").await, Ok(Some(b"4".to_vec())));
    store.remove(vec!["a".into(), "never stored".into()]).await.unwrap();
    store.store(Vec::new()).await.unwrap();
    store.remove(Vec::new()).await.unwrap();
    assert_eq!(store.load("a").await, Ok(None));
    assert_eq!(store.load("b").await, Ok(Some(b"2".to_vec())));
}

pub(crate) async fn keys_and_values_are_exact(store: Arc<dyn Store>) {
    let (longest, shorter) = ("k".repeat(MAX_KEY_BYTES), "k".repeat(MAX_KEY_BYTES - 1));
    let keys = [
        "", " ", "a", "A", "a ", "a\0", "á", "a\u{301}", "🚚", "🚗", "0", "00", "'`\"\\%?", &longest,
        &shorter,
    ];
    let value = |index: usize| (0..=255).rev().cycle().take(index * 40).collect::<Vec<u8>>();
    store
        .store(keys.iter().enumerate().map(|(index, key)| pair(key, &value(index))).collect())
        .await
        .unwrap();
    for (index, key) in keys.iter().enumerate() {
        assert_eq!(store.load(key).await, Ok(Some(value(index))), "{key:?}");
        store.remove(vec![key.to_string()]).await.unwrap();
        assert_eq!(store.load(key).await, Ok(None), "{key:?}");
    }
}

pub(crate) async fn large_batches_arrive_whole(store: Arc<dyn Store>) {
    let value = |index: usize| vec![index as u8; if index.is_multiple_of(100) { 300_000 } else { index }];
    store.store((0..3001).map(|index| (index.to_string(), value(index))).collect()).await.unwrap();
    store.remove((0..1000).map(|index| index.to_string()).collect()).await.unwrap();
    for index in 0..3001 {
        assert!(
            store.load(&index.to_string()).await.unwrap() == (index >= 1000).then(|| value(index)),
            "{index}"
        );
    }
}

pub(crate) async fn an_oversized_key_spoils_its_whole_batch(store: Arc<dyn Store>) {
    let error = store.store(vec![pair("a", b""), pair(&"k".repeat(MAX_KEY_BYTES + 1), b"")]).await;
    assert!(matches!(error, Err(StoreError::TooLarge { what: "key", .. })), "{error:?}");
    assert_eq!(store.load("a").await, Ok(None));
}

pub(crate) async fn values_outlast_the_connection(store: Arc<dyn Store>) {
    store.store(vec![pair("a", b"1")]).await.unwrap();
    store.connect().await.unwrap();
    store.close().await.unwrap();
    store.close().await.unwrap();
    assert_eq!(store.load("a").await, Err(StoreError::NotConnected));
    assert_eq!(store.store(vec![pair("a", b"2")]).await, Err(StoreError::NotConnected));
    store.connect().await.unwrap();
    assert_eq!(store.load("a").await, Ok(Some(b"1".to_vec())));
}

pub(crate) async fn loads_run_beside_writes(store: Arc<dyn Store>) {
    for round in 0..30 {
        store.store(vec![pair("a", &[round; 5000])]).await.unwrap();
        let loads = futures_util::future::join_all((0..20).map(|_| store.load("a")));
        let (values, written) = tokio::join!(loads, store.store(vec![pair("a", &[round + 1; 5000])]));
        written.unwrap();
        for value in values.into_iter().map(|value| value.unwrap().unwrap()) {
            assert!(value == [round; 5000] || value == [round + 1; 5000]);
        }
    }
}

pub(crate) async fn a_container_keeps_its_objects_there(store: Arc<dyn Store>) {
    let container = Container::<u64>::builder().max_objects(20).open(store.clone()).await.unwrap();
    for step in 0..900 {
        *container.get_or_create(&(step % 300).to_string(), || 0).await.unwrap() += step;
    }
    container.remove("0").await.unwrap();
    container.close().await.unwrap();

    let container = Container::<u64>::builder().open(store).await.unwrap();
    assert_eq!(container.state("0").await, Ok(State::Absent));
    for index in 1..300 {
        assert_eq!(crate::support::value(&container, &index.to_string()).await, Some(3 * index + 900));
    }
}
