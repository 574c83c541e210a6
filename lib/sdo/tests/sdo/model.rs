//! Random calls from several tasks, with faults and cancellations, against what each task knows must be there.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::try_join_all;
use mq_sdo::{Container, Error, State};
use tokio::time::{sleep, timeout};

use crate::support::{Fault, Memory, open, soon, until, value};

const KEYS: usize = 6;
const TASKS: usize = 4;

/// The task's own objects, and how often it added to the one that all share.
async fn act(container: Container<u64>, task: usize, mut random: Rng) -> ([Option<u64>; KEYS], u64) {
    let (mut model, mut added) = ([None; KEYS], 0);
    for step in 0..150 {
        let index = random.usize(..KEYS);
        let (key, known) = (format!("{task}/{index}"), &mut model[index]);
        let patience = Duration::from_millis(if random.u8(..5) == 0 { random.u64(..6) } else { 60_000 });
        let (action, pause) = (random.u8(..10), Duration::from_millis(random.u64(..4)));
        let call = async {
            match action {
                0 => {
                    let result = container.create(&key, step).await;
                    if matches!(result, Err(Error::Exists { .. })) {
                        assert!(known.is_some());
                    } else {
                        result?;
                        assert_eq!(known.replace(step), None);
                    }
                }
                1 => assert_eq!(container.read(&key, |value| *value).await?, *known),
                2 | 3 => {
                    let mut object = container.get_or_create(&key, || step).await?;
                    assert_eq!(*object, *known.get_or_insert(step));
                    sleep(pause).await;
                    *object += 1;
                    *known = Some(*object);
                }
                4 => container.deactivate(&key).await?,
                5 => container.remove(&key).await.map(|()| *known = None)?,
                6 => assert_eq!(container.state(&key).await? == State::Absent, known.is_none()),
                7 => container.flush().await?,
                8 => {
                    *container.get_or_create("shared", || 0).await? += 1;
                    added += 1;
                }
                // Looking at another task's objects makes loads and saves race with its changes.
                _ => drop(container.get(&format!("{}/{index}", (task + 1) % TASKS)).await?),
            }
            Ok(())
        };
        match timeout(patience, call).await {
            Ok(Ok(())) => {}
            Ok(Err(Error::Store(_))) if action == 5 => *known = None,
            Ok(Err(Error::Store(_) | Error::Full(_))) => {}
            Ok(Err(error)) => panic!("{error}"),
            // A cancelled removal either happened or did not, and stays that way.
            Err(_) if action == 5 => loop {
                match container.state(&key).await {
                    Ok(state) => break *known = known.filter(|_| state != State::Absent),
                    Err(_) => sleep(Duration::from_millis(5)).await,
                }
            },
            Err(_) => assert!(patience < Duration::from_secs(1), "action {action} hung"),
        }
        if random.bool() {
            sleep(pause).await;
        }
    }
    (model, added)
}

async fn misbehave(store: Arc<Memory>, mut random: Rng) {
    loop {
        let faults = [Fault::Away, Fault::ReadOnly, Fault::LostReplies];
        store.lock().fault = faults.get(random.usize(..12)).copied().unwrap_or_default();
        store.lock().delay = Duration::from_millis(random.u64(..3));
        sleep(Duration::from_millis(random.u64(1..30))).await;
    }
}

async fn run(seed: u64) {
    println!("seed {seed}");
    let mut random = Rng::with_seed(seed);
    let (restored, overlaps) =
        (Arc::new(parking_lot::Mutex::new(HashSet::new())), Arc::new(AtomicU64::new(0)));
    let (released, counted) = (restored.clone(), overlaps.clone());
    let mut builder = Container::builder()
        .on_restore(move |key, _| {
            counted.fetch_add(u64::from(!restored.lock().insert(key.to_owned())), Ordering::Relaxed);
            Ok(())
        })
        .on_release(move |key, _| _ = released.lock().remove(key));
    builder = match random.u8(..4) {
        0 => builder.max_objects(random.u64(..20)),
        1 => builder.max_bytes(random.u64(..1000)).weigh(|value| *value),
        2 => builder.idle_after(Duration::from_millis(random.u64(..20))),
        _ => builder
            .max_objects(12)
            .target_delay(Duration::from_millis(1))
            .save_every(Duration::from_millis(20)),
    };
    let (container, store) = open(builder).await;
    let faults = tokio::spawn(misbehave(store.clone(), random.fork()));
    let tasks = (0..TASKS).map(|task| tokio::spawn(act(container.clone(), task, random.fork())));
    let outcomes = try_join_all(tasks).await.unwrap();
    faults.abort();
    faults.await.unwrap_err();
    (store.lock().fault, store.lock().delay) = (Fault::None, Duration::ZERO);
    until(&container, |stats| stats.is_healthy).await;
    // A write that was under way may still report the last fault.
    soon(async { while container.close().await.is_err() {} }).await;
    let stats = container.stats();
    assert_eq!((stats.ready, stats.bytes, stats.unsaved, overlaps.load(Ordering::Relaxed)), (0, 0, 0, 0));

    let container = Container::builder().open(store).await.unwrap();
    let added: u64 = outcomes.iter().map(|(_, added)| added).sum();
    assert_eq!(value(&container, "shared").await.unwrap_or(0), added);
    for (task, (model, _)) in outcomes.iter().enumerate() {
        for (index, known) in model.iter().enumerate() {
            assert_eq!(value(&container, &format!("{task}/{index}")).await, *known, "{task}/{index}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_lost_or_brought_back_in_simulated_time() {
    for seed in 0..200 {
        run(seed).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn nothing_is_lost_or_brought_back_on_real_threads() {
    try_join_all((200..240).map(|seed| tokio::spawn(run(seed)))).await.unwrap();
}
