//! The three states, and the hooks between them.

use std::sync::Arc;
use std::time::Duration;

use mq_sdo::store::MAX_KEY_BYTES;
use mq_sdo::{Container, Error, State};
use parking_lot::Mutex;

use crate::support::{open, settle, until, value};

#[tokio::test(start_paused = true)]
async fn an_object_passes_through_every_state() {
    let (container, store) = open(Container::builder()).await;
    assert_eq!(container.state("a").await, Ok(State::Absent));
    assert_eq!(container.update("a", |_| ()).await, Ok(None));
    container.deactivate("a").await.unwrap();

    container.create("a", 1).await.unwrap();
    assert!(matches!(container.create("a", 9).await, Err(Error::Exists { key, .. }) if key == "a"));
    assert_eq!(container.state("a").await, Ok(State::Ready));
    container.deactivate("a").await.unwrap();
    assert_eq!(container.state("a").await, Ok(State::Inactive));
    assert!(matches!(container.create("a", 9).await, Err(Error::Exists { key, .. }) if key == "a"));
    settle().await;
    assert_eq!(container.state("a").await, Ok(State::Inactive));
    assert_eq!(*container.get_or_create("a", || 9).await.unwrap(), 1);
    assert_eq!(container.state("a").await, Ok(State::Ready));

    for deactivate in [false, true] {
        if deactivate {
            container.create("a", 2).await.unwrap();
            container.deactivate("a").await.unwrap();
        }
        container.remove("a").await.unwrap();
        assert_eq!(container.state("a").await, Ok(State::Absent));
        assert_eq!(value(&container, "a").await, None);
        assert!(store.lock().values.is_empty());
    }
    container.remove("a").await.unwrap();
    let bytes = MAX_KEY_BYTES + 1;
    let refusal = container.create(&"k".repeat(bytes), 1).await;
    assert!(matches!(refusal, Err(Error::KeyTooLong { bytes: found, .. }) if found == bytes));
}

#[tokio::test(start_paused = true)]
async fn reading_does_not_make_an_object_unsaved() {
    let (container, store) = open(Container::builder()).await;
    container.create("a", 1).await.unwrap();
    container.flush().await.unwrap();
    assert_eq!(value(&container, "a").await, Some(1));
    assert_eq!(*container.get("a").await.unwrap().unwrap(), 1);
    container.deactivate("a").await.unwrap();
    assert_eq!(store.lock().writes, 1);
    *container.get("a").await.unwrap().unwrap() += 1;
    assert_eq!(container.stats().unsaved, 1);
}

#[tokio::test(start_paused = true)]
async fn hooks_see_each_arrival_and_departure_once() {
    let events = Arc::new(Mutex::new(Vec::new()));
    let (restores, releases) = (events.clone(), events.clone());
    let builder = Container::<u64>::builder()
        .on_restore(move |key, value| {
            restores.lock().push(format!("restore {key} {value}"));
            Ok(())
        })
        .on_release(move |key, value| releases.lock().push(format!("release {key} {value}")));
    let (container, _) = open(builder).await;
    container.create("a", 1).await.unwrap();
    container.deactivate("a").await.unwrap();
    container.update("a", |value| *value = 2).await.unwrap();
    container.flush().await.unwrap();
    container.remove("a").await.unwrap();
    container.create("b", 3).await.unwrap();
    container.close().await.unwrap();
    assert_eq!(*events.lock(), ["release a 1", "restore a 1", "release a 2", "release b 3"]);
}

#[tokio::test(start_paused = true)]
async fn closing_waits_for_guards_and_saves_their_changes() {
    let (container, store) = open(Container::<u64>::builder()).await;
    let mut guard = container.get_or_create("a", || 1).await.unwrap();
    let change = async {
        settle().await;
        assert_eq!(container.create("b", 1).await, Err(Error::Closed));
        *guard = 2;
        drop(guard);
    };
    assert_eq!(tokio::join!(container.close(), change).0, Ok(()));
    assert!(store.lock().is_closed);
    assert_eq!((container.flush().await, container.close().await), (Err(Error::Closed), Ok(())));
    assert_eq!(value(&Container::builder().open(store).await.unwrap(), "a").await, Some(2));
}

#[tokio::test(start_paused = true)]
async fn a_crash_loses_only_the_changes_since_the_periodic_save() {
    let (container, store) = open(Container::builder().save_every(Duration::from_secs(5))).await;
    // One object that is held for ever must not stop the others from being saved.
    let held = container.get_or_create("held", || 0).await.unwrap();
    let start = tokio::time::Instant::now();
    for round in 1..=3 {
        *container.get_or_create("a", || 0).await.unwrap() = round;
        until(&container, |stats| stats.unsaved == 1).await;
    }
    assert_eq!(start.elapsed().as_secs(), 15);
    container.update("a", |value| *value = 4).await.unwrap();
    drop((held, container));
    settle().await;
    assert_eq!(Arc::strong_count(&store), 1, "its tasks have ended");
    assert_eq!(value(&Container::builder().open(store).await.unwrap(), "a").await, Some(3));
}

#[tokio::test(start_paused = true)]
async fn statistics_tell_hits_from_misses() {
    let (container, store) = open(Container::builder().weigh(|value| *value)).await;
    store.lock().delay = Duration::from_millis(5);
    container.create("a", 100).await.unwrap();
    container.deactivate("a").await.unwrap();
    for _ in 0..4 {
        container.update("a", |value| *value += 1).await.unwrap();
    }
    let stats = container.stats();
    assert_eq!((stats.ready, stats.bytes, stats.hits, stats.misses, stats.evictions), (1, 104, 3, 2, 1));
    assert_eq!(
        (stats.memory_delay, stats.load_delay),
        (Some(Duration::ZERO), Some(Duration::from_millis(10)))
    );
    assert_eq!((stats.window, stats.outlook, stats.last_store_error), (None, None, None));
}
