//! Each race is staged by stalling the store at the moment that matters.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::future::join_all;
use mq_sdo::{Container, State};
use parking_lot::Mutex;
use tokio::join;
use tokio::time::timeout;

use crate::support::{Memory, open, settle, soon, until, value};

const A_WHILE: Duration = Duration::from_secs(5);

async fn with_inactive_object() -> (Container<u64>, Arc<Memory>) {
    let (container, store) = open(Container::builder()).await;
    container.create("a", 1).await.unwrap();
    container.deactivate("a").await.unwrap();
    store.lock().loads = 0;
    (container, store)
}

async fn later<T>(stall: T) {
    settle().await;
    drop(stall);
}

#[tokio::test(start_paused = true)]
async fn racing_callers_share_one_load_and_all_count_as_misses() {
    let (container, store) = with_inactive_object().await;
    let stall = store.stall_loads().await;
    join!(join_all((0..50).map(|_| container.update("a", |value| *value += 1))), later(stall));
    assert_eq!((store.lock().loads, container.stats().hits), (1, 0));
    assert_eq!(value(&container, "a").await, Some(51));
}

#[tokio::test(start_paused = true)]
async fn one_of_many_creators_wins() {
    let (container, _) = open(Container::builder()).await;
    let results = join_all((0..20).map(|value| container.create("a", value))).await;
    let winners: Vec<_> = (0..20).filter(|&value| results[value as usize].is_ok()).collect();
    assert_eq!(winners, [value(&container, "a").await.unwrap()]);
}

#[tokio::test(start_paused = true)]
async fn a_load_outlives_the_caller_who_began_it() {
    let (container, store) = with_inactive_object().await;
    let stall = store.stall_loads().await;
    timeout(A_WHILE, container.get("a")).await.unwrap_err();
    assert_eq!(join!(value(&container, "a"), later(stall)).0, Some(1));
    assert_eq!(store.lock().loads, 1);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_nobody_waits_for_any_more_leaves_again() {
    let (container, store) = with_inactive_object().await;
    let stall = store.stall_loads().await;
    timeout(A_WHILE, container.get("a")).await.unwrap_err();
    drop(stall);
    settle().await;
    assert_eq!(container.state("a").await, Ok(State::Inactive));
    soon(container.close()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_removal_during_a_load_stays_removed() {
    let (container, store) = with_inactive_object().await;
    let stall = store.stall_loads().await;
    timeout(A_WHILE, container.get("a")).await.unwrap_err();
    join!(container.remove("a"), later(stall)).0.unwrap();
    assert_eq!(value(&container, "a").await, None);
    assert!(store.lock().values.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_removal_during_a_save_stays_removed() {
    let (container, store) = open(Container::builder()).await;
    container.create("a", 1).await.unwrap();
    let stall = store.stall_writes().await;
    timeout(A_WHILE, container.flush()).await.unwrap_err();
    timeout(A_WHILE, container.remove("a")).await.unwrap_err();
    assert_eq!(value(&container, "a").await, None);
    drop(stall);
    until(&container, |stats| stats.unsaved == 0).await;
    assert!(store.lock().values.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_creation_during_a_removal_is_kept() {
    let (container, store) = with_inactive_object().await;
    let stall = store.stall_writes().await;
    timeout(A_WHILE, container.remove("a")).await.unwrap_err();
    container.create("a", 2).await.unwrap();
    drop(stall);
    container.deactivate("a").await.unwrap();
    assert_eq!(value(&container, "a").await, Some(2));
}

#[tokio::test(start_paused = true)]
async fn a_change_during_a_save_is_kept_and_does_not_wait_for_it() {
    let (container, store) = open(Container::builder()).await;
    container.create("a", 1).await.unwrap();
    let stall = store.stall_writes().await;
    timeout(A_WHILE, container.deactivate("a")).await.unwrap_err();
    container.update("a", |value| *value = 2).await.unwrap();
    drop(stall);
    settle().await;
    assert_eq!((container.stats().ready, container.stats().unsaved), (1, 1));
    container.deactivate("a").await.unwrap();
    assert_eq!(value(&container, "a").await, Some(2));
}

#[tokio::test(start_paused = true)]
async fn a_flush_waits_for_a_guard_and_others_do_not() {
    let (container, store) = open(Container::builder()).await;
    let guard = container.get_or_create("held", || 1).await.unwrap();
    timeout(A_WHILE, container.flush()).await.unwrap_err();
    container.create("other", 2).await.unwrap();
    container.deactivate("other").await.unwrap();
    join!(container.flush(), later(guard)).0.unwrap();
    assert_eq!(store.lock().values.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn removals_at_the_same_time_share_batches() {
    let (container, store) = open(Container::<u64>::builder()).await;
    let keys: Vec<_> = (0..100).map(|key| key.to_string()).collect();
    assert!(join_all(keys.iter().map(|key| container.remove(key))).await.iter().all(Result::is_ok));
    assert!(store.lock().writes <= 2);
}

#[tokio::test]
async fn an_object_is_not_restored_until_its_release_has_ended() {
    let (began, mut has_begun) = tokio::sync::mpsc::unbounded_channel();
    let (end, may_end) = mpsc::channel::<()>();
    let may_end = Mutex::new(may_end);
    let builder = Container::builder().max_objects(0).on_release(move |_, _| {
        _ = began.send(());
        _ = may_end.lock().recv();
    });
    let (container, store) = open(builder).await;
    container.create("a", 1).await.unwrap();
    has_begun.recv().await;
    let check = async {
        for _ in 0..10 {
            tokio::task::yield_now().await;
        }
        assert_eq!(store.lock().loads, 1);
        drop(end);
    };
    assert_eq!(join!(value(&container, "a"), check).0, Some(1));
}
