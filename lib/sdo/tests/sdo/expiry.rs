use std::time::Duration;

use mq_sdo::{Container, Outlook, State};
use tokio::time::{Instant, sleep, sleep_until};

use crate::support::{open, settle, until, value};

async fn ready<T: mq_sdo::Object>(container: &Container<T>, keys: &str) -> String {
    settle().await;
    let mut ready = String::new();
    for key in keys.chars() {
        if container.state(&key.to_string()).await == Ok(State::Ready) {
            ready.push(key);
        }
    }
    ready
}

#[tokio::test(start_paused = true)]
async fn the_least_recently_used_leaves_first_saved_or_not() {
    let (container, store) = open(Container::builder().max_objects(3)).await;
    container.create("a", 1).await.unwrap();
    container.flush().await.unwrap();
    container.create("b", 2).await.unwrap();
    container.create("c", 3).await.unwrap();
    value(&container, "a").await;
    container.create("d", 4).await.unwrap();
    assert_eq!(ready(&container, "abcd").await, "acd");
    assert_eq!(store.lock().stored, 2, "those that stay are not written");
    assert_eq!(value(&container, "b").await, Some(2));
    assert_eq!(ready(&container, "abcd").await, "abd");
}

#[tokio::test(start_paused = true)]
async fn growth_past_the_bytes_evicts_with_no_hook() {
    let (container, _) = open(Container::builder().max_bytes(3500)).await;
    for key in ["a", "b", "c"] {
        container.create(key, "x".repeat(1000)).await.unwrap();
    }
    assert_eq!(ready(&container, "abc").await, "abc");
    container.update("a", |text| *text = text.repeat(2)).await.unwrap();
    assert_eq!(ready(&container, "abc").await, "ac");
}

#[tokio::test(start_paused = true)]
async fn each_use_starts_the_window_again() {
    let (container, _) = open(Container::builder().idle_after(Duration::from_secs(30))).await;
    container.create("a", 1).await.unwrap();
    container.create("b", 2).await.unwrap();
    sleep(Duration::from_secs(29)).await;
    assert_eq!(ready(&container, "ab").await, "ab");
    value(&container, "a").await;
    sleep(Duration::from_secs(3)).await;
    assert_eq!(ready(&container, "ab").await, "a");
    sleep(Duration::from_secs(29)).await;
    assert_eq!(ready(&container, "ab").await, "");
    value(&container, "a").await;
    until(&container, |stats| stats.ready == 0).await;
}

#[tokio::test(start_paused = true)]
async fn objects_in_use_stay_past_every_limit() {
    let (container, _) = open(Container::<u64>::builder().max_objects(1).idle_after(Duration::ZERO)).await;
    let mut guards = Vec::new();
    for key in 0..50 {
        guards.push(container.get_or_create(&key.to_string(), || key).await.unwrap());
    }
    sleep(Duration::from_secs(1)).await;
    assert_eq!((container.stats().ready, container.stats().evictions), (50, 0));
    drop(guards);
    until(&container, |stats| stats.ready == 0).await;
}

#[tokio::test(start_paused = true)]
async fn saves_form_batches_and_a_slow_store_holds_newcomers_back() {
    let (container, store) = open(Container::builder().max_objects(80)).await;
    let stall = store.stall_writes().await;
    let creations = async {
        for key in 0..2000 {
            container.create(&key.to_string(), key).await.unwrap();
        }
    };
    let resume = async {
        settle().await;
        assert!((81..=108).contains(&container.stats().ready), "{container:?}");
        drop(stall);
    };
    tokio::join!(creations, resume);

    let (container, store) = open(Container::builder().idle_after(Duration::from_secs(16))).await;
    for key in 0..2000 {
        container.create(&key.to_string(), key).await.unwrap();
        sleep(Duration::from_millis(2)).await;
    }
    until(&container, |stats| stats.ready == 0).await;
    assert!(store.lock().writes <= 6);
}

/// Twenty objects are read every 5 s and two every 100 s, so 99.5% of the gaps are short. A load takes 100 ms.
async fn tuned(target_delay: Duration) -> mq_sdo::Stats {
    let (container, store) = open(Container::builder().target_delay(target_delay)).await;
    store.lock().delay = Duration::from_millis(50);
    let start = Instant::now();
    for tick in 0..1500 {
        sleep_until(start + Duration::from_secs(5 * tick)).await;
        for key in 0..if tick % 20 == 0 { 22 } else { 20 } {
            container.get_or_create(&key.to_string(), || 0).await.unwrap();
        }
    }
    container.stats()
}

#[tokio::test(start_paused = true)]
async fn a_target_delay_finds_the_shortest_window_that_meets_it() {
    let loose = tuned(Duration::from_millis(5)).await;
    assert_eq!((loose.outlook, loose.window.unwrap().as_secs()), (Some(Outlook::Met), 5), "{loose:?}");

    // The long gaps are measured across evictions, though the objects are only read.
    let tight = tuned(Duration::from_micros(100)).await;
    assert_eq!(tight.outlook, Some(Outlook::Met), "{tight:?}");
    assert!((100..106).contains(&tight.window.unwrap().as_secs()), "{tight:?}");
    assert_eq!(tight.ready, 22);
}

#[tokio::test(start_paused = true)]
async fn a_target_that_cannot_be_met_is_reported() {
    let (container, store) = open(Container::builder().target_delay(Duration::from_millis(1))).await;
    assert_eq!(container.stats().outlook, Some(Outlook::Measuring));
    store.lock().delay = Duration::from_millis(50);
    for key in 0..300 {
        container.create(&key.to_string(), 0).await.unwrap();
        value(&container, &key.to_string()).await;
    }
    assert_eq!(container.stats().outlook, Some(Outlook::Unreachable));
}
