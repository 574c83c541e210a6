use std::collections::BTreeMap;
use std::time::Duration;

use mq_sdo::{Policy, Roster, Window};

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn policy(max_objects: u64, max_bytes: u64, window: u64) -> Policy {
    let mut policy = Policy::default();
    (policy.max_objects, policy.max_bytes) = (Some(max_objects), Some(max_bytes));
    policy.window = Window::Fixed(at(window));
    policy
}

#[test]
fn only_the_first_to_ask_loads_and_every_waiter_is_given_back() {
    let mut roster = Roster::<u8, (), char>::new(Policy::default());
    assert_eq!([roster.request(1, 'a'), roster.request(1, 'b'), roster.request(2, 'c')], [true, false, true]);
    assert_eq!((roster.insert(1, (), None, at(0)), roster.give_up(&2)), (vec!['a', 'b'], vec!['c']));
    assert_eq!((roster.loads(), roster.is_ready(&1)), (0, false));
}

#[test]
fn an_unsaved_object_stays_until_a_save_has_taken_its_last_change() {
    let mut roster = Roster::<u8, ()>::new(policy(9, 9, 10));
    roster.insert(1, (), None, at(0));
    roster.touch(&1, at(0), at(0));
    roster.changed(&1);
    assert_eq!((roster.save_at(), roster.evict_at()), (Some(at(10)), None));
    for (changes, succeeds, goes) in [(false, false, false), (true, true, false), (false, true, true)] {
        assert_eq!(roster.begin_save(), [1]);
        if changes {
            roster.changed(&1);
        }
        roster.end_save(succeeds);
        assert_eq!(roster.evict(at(10), (0, 0), |_, _| true).len(), usize::from(goes));
    }
}

#[test]
fn an_object_that_is_held_back_is_offered_once_and_gets_a_new_window() {
    let mut roster = Roster::<u8, ()>::new(policy(0, 9, 10));
    roster.insert(1, (), None, at(0));
    roster.touch(&1, at(0), at(0));
    assert!(roster.evict(at(4), (0, 0), |_, _| false).is_empty());
    assert_eq!(roster.evict_at(), Some(at(14)));
    assert!(roster.dismiss_due(at(5), |_, _| false).is_empty());
    assert_eq!(roster.evict_at(), Some(at(15)));
}

#[derive(Clone, Copy, Default)]
struct Known {
    is_ready: bool,
    is_leaving: bool,
    is_unsaved: bool,
    bytes: u64,
    seen: (u64, u64),
}

/// Who goes, found by sorting. With `any` the unsaved may too, and the leaving count as gone.
fn due(
    model: &BTreeMap<u8, Known>,
    now: u64,
    window: u64,
    fits: impl Fn(u64, u64) -> bool,
    any: bool,
) -> Vec<u8> {
    let mut staying: Vec<_> = model.iter().filter(|(_, known)| !any || !known.is_leaving).collect();
    staying.sort_by_key(|(_, known)| (known.is_ready, known.seen.1));
    let (mut objects, mut bytes) = (staying.len() as u64, staying.iter().map(|(_, known)| known.bytes).sum());
    staying.retain(|(_, known)| {
        let is_due = known.seen.0 + if known.is_ready { window } else { window.min(1) } <= now;
        let goes = (any || !known.is_unsaved) && (is_due || !fits(objects, bytes));
        if goes {
            (objects, bytes) = (objects - 1, bytes - known.bytes);
        }
        goes
    });
    staying.into_iter().map(|(key, _)| *key).collect()
}

#[test]
fn random_calls_agree_with_a_sorted_list() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (max_objects, max_bytes, window) = (random.u64(..12), random.u64(..600), random.u64(..12));
        let fits = |objects, bytes| objects <= max_objects && bytes <= max_bytes;
        let mut roster = Roster::<u8, ()>::new(policy(max_objects, max_bytes, window));
        let (mut model, mut now) = (BTreeMap::<u8, Known>::new(), 0);
        for step in 0..500 {
            now += u64::from(random.u8(..10) == 0);
            let (key, seen) = (random.u8(..14), (now, step));
            match (random.u8(..16), model.get_mut(&key)) {
                (0, _) => assert_eq!(roster.remove(&key).is_some(), model.remove(&key).is_some()),
                (1, _) => {
                    let dismissed = roster.dismiss_due(at(now), |_, _| true);
                    assert_eq!(dismissed, due(&model, now, window, fits, true), "seed {seed}");
                    dismissed.iter().for_each(|key| model.get_mut(key).unwrap().is_leaving = true);
                }
                (2, _) => {
                    roster.evict(at(now), (0, 0), |_, _| true);
                    model.retain(|_, known| !known.is_leaving || known.is_unsaved);
                    due(&model, now, window, fits, false).iter().for_each(|key| _ = model.remove(key));
                }
                (3, _) => {
                    let keys = roster.begin_save_of((0..=key).collect());
                    roster.end_save(true);
                    let saved = |key: &u8| std::mem::take(&mut model.get_mut(key).unwrap().is_unsaved);
                    assert!(keys.iter().all(saved), "seed {seed}");
                }
                (4, _) | (_, None) => {
                    roster.insert(key, (), None, at(now));
                    model.insert(key, Known { seen, ..Known::default() });
                }
                (5..8, Some(known)) => {
                    (known.bytes, known.is_unsaved) = (random.u64(..100), true);
                    roster.weigh(&key, known.bytes);
                    roster.changed(&key);
                }
                (8, Some(known)) => {
                    known.is_leaving = random.bool();
                    if known.is_leaving { roster.dismiss(&key) } else { roster.recall(&key) }
                }
                (9, Some(known)) => {
                    roster.visit(&key, at(now));
                    known.seen = if known.is_ready { known.seen } else { seen };
                }
                (_, Some(known)) => {
                    roster.touch(&key, at(now), at(now));
                    (known.is_ready, known.is_leaving, known.seen) = (true, false, seen);
                }
            }
            let mut keys: Vec<_> = roster.keys().collect();
            keys.sort();
            assert!(keys.into_iter().eq(model.keys()), "seed {seed}");
            let sum = |part: fn(&Known) -> u64| model.values().map(part).sum::<u64>();
            assert_eq!(roster.ready(), sum(|known| known.is_ready.into()));
            assert_eq!(roster.unsaved(), sum(|known| known.is_unsaved.into()));
            assert_eq!(roster.bytes(), sum(|known| known.bytes));
            assert_eq!(roster.unsaved_bytes(), sum(|known| known.bytes * u64::from(known.is_unsaved)));
        }
    }
}
