//! Stores and hooks that fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use mq_sdo::{Container, Error, State};
use tokio::time::{Instant, sleep};

use crate::support::{Fault, open, settle, until, value};

#[tokio::test(start_paused = true)]
async fn a_failed_save_keeps_the_object_usable_and_is_retried_with_back_off() {
    let releases = Arc::new(AtomicUsize::new(0));
    let counted = releases.clone();
    let builder = Container::builder().on_release(move |_, _| _ = counted.fetch_add(1, Ordering::Relaxed));
    let (container, store) = open(builder.idle_after(Duration::from_secs(1))).await;
    container.create("a", 1).await.unwrap();
    store.lock().fault = Fault::Away;
    for result in [container.deactivate("a").await, container.flush().await, container.close().await] {
        assert!(matches!(result, Err(Error::Store(_))), "{result:?}");
    }
    container.update("a", |value| *value += 1).await.unwrap();
    sleep(Duration::from_secs(60)).await;
    let stats = container.stats();
    assert_eq!((stats.ready, stats.is_healthy, releases.load(Ordering::Relaxed)), (1, false, 0));
    assert!((25..45).contains(&store.lock().writes));

    store.lock().fault = Fault::None;
    let stats = until(&container, |stats| stats.ready == 0).await;
    assert!(stats.is_healthy && stats.last_store_error.is_some());
    assert_eq!(value(&container, "a").await, Some(2));
    assert_eq!(releases.load(Ordering::Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_flush_and_a_failed_removal_are_finished_unasked() {
    for fault in [Fault::Away, Fault::ReadOnly, Fault::LostReplies, Fault::Panics] {
        let (container, store) = open(Container::builder()).await;
        container.create("old", 1).await.unwrap();
        container.deactivate("old").await.unwrap();
        container.create("new", 2).await.unwrap();
        store.lock().fault = fault;
        container.flush().await.unwrap_err();
        container.remove("old").await.unwrap_err();
        sleep(Duration::from_secs(5)).await;
        assert_eq!(value(&container, "old").await, None);
        assert!(!container.stats().is_healthy);
        store.lock().fault = Fault::None;
        until(&container, |stats| stats.unsaved == 0 && stats.is_healthy).await;
        assert_eq!(store.lock().values.keys().collect::<Vec<_>>(), ["new"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_load_is_never_a_fresh_object() {
    let (container, store) = open(Container::builder()).await;
    container.create("a", 1).await.unwrap();
    container.deactivate("a").await.unwrap();
    for fault in [Fault::Away, Fault::Panics] {
        store.lock().fault = fault;
        assert!(matches!(container.get_or_create("a", || 0).await, Err(Error::Store(_))));
        assert!(matches!(container.create("a", 0).await, Err(Error::Store(_))));
        assert!(matches!(container.state("a").await, Err(Error::Store(_))));
        assert!(!container.stats().is_healthy);
        store.lock().fault = Fault::None;
        until(&container, |stats| stats.is_healthy).await;
    }
    assert_eq!(value(&container, "a").await, Some(1));
}

#[tokio::test(start_paused = true)]
async fn ram_is_bounded_while_only_writes_fail() {
    let builder = Container::<u64>::builder;
    let by_time = builder().idle_after(Duration::from_millis(1)).max_unsaved(10);
    for builder in [builder().max_objects(10), builder().max_bytes(100).weigh(|_| 10), by_time] {
        let (container, store) = open(builder).await;
        store.lock().fault = Fault::ReadOnly;
        let mut last = Ok(());
        for key in 0..100 {
            last = container.create(&key.to_string(), key).await;
            sleep(Duration::from_millis(10)).await;
        }
        assert!(matches!(&last, Err(Error::Full(cause)) if matches!(**cause, Error::Store(_))), "{last:?}");
        assert!((10..=11).contains(&container.stats().ready), "{container:?}");
        assert_eq!(value(&container, "0").await, Some(0));
        store.lock().fault = Fault::None;
        until(&container, |stats| stats.is_healthy).await;
        container.create("99", 99).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn saved_objects_make_room_while_unsaved_ones_are_stuck() {
    let (container, store) = open(Container::builder().max_objects(3)).await;
    for key in 0..20 {
        container.create(&key.to_string(), key).await.unwrap();
    }
    container.flush().await.unwrap();
    store.lock().fault = Fault::ReadOnly;
    container.create("stuck", 1).await.unwrap();
    for key in 0..20 {
        assert_eq!(value(&container, &key.to_string()).await, Some(key));
        settle().await;
        assert!(container.stats().ready <= 3);
    }
    assert_eq!(container.state("stuck").await, Ok(State::Ready));
}

#[tokio::test(start_paused = true)]
async fn callers_behind_a_slow_failure_share_it() {
    let (container, store) = open(Container::<u64>::builder()).await;
    (store.lock().fault, store.lock().delay) = (Fault::Away, Duration::from_secs(5));
    let (start, keys) = (Instant::now(), (0..20).map(|key| key.to_string()).collect::<Vec<_>>());
    assert!(join_all(keys.iter().map(|key| container.remove(key))).await.iter().all(Result::is_err));
    assert_eq!(start.elapsed().as_secs(), 10);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_cannot_be_saved_holds_up_no_other() {
    let (container, store) =
        open(Container::builder().idle_after(Duration::from_secs(1)).max_unsaved(2)).await;
    store.lock().max_value_bytes = Some(100);
    container.create("large", "x".repeat(100)).await.unwrap();
    container.create("small", "x".to_owned()).await.unwrap();
    let stats = until(&container, |stats| stats.ready == 1).await;
    assert_eq!((stats.unsavable, stats.is_healthy), (1, true));
    for result in [container.deactivate("large").await, container.flush().await, container.close().await] {
        assert!(matches!(&result, Err(Error::Unsavable { key, .. }) if key == "large"), "{result:?}");
    }
    container.create("larger", "x".repeat(200)).await.unwrap();
    until(&container, |stats| stats.unsavable == 2).await;
    assert!(matches!(container.create("more", String::new()).await, Err(Error::Full(_))));

    container.remove("larger").await.unwrap();
    container.update("large", String::clear).await.unwrap();
    until(&container, |stats| stats.ready == 0 && stats.unsavable == 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_failing_or_panicking_hook_loses_nothing() {
    let works = Arc::new(AtomicBool::new(false));
    let seen = works.clone();
    let builder = Container::<u64>::builder()
        .on_restore(move |key, _| match seen.load(Ordering::Relaxed) {
            true => Ok(()),
            false if key == "fails" => Err("no such device".into()),
            false => panic!("on demand"),
        })
        .on_release(|_, _| panic!("on demand"))
        .weigh(|_| panic!("on demand"));
    let (container, _) = open(builder).await;
    for key in ["fails", "panics"] {
        container.create(key, 1).await.unwrap();
        container.deactivate(key).await.unwrap();
        assert!(matches!(container.get_or_create(key, || 0).await, Err(Error::Restore { .. })));
    }
    works.store(true, Ordering::Relaxed);
    assert_eq!((value(&container, "fails").await, value(&container, "panics").await), (Some(1), Some(1)));
    container.close().await.unwrap();
}
