//! The window found on live traffic.

use std::time::Duration;

use mq_sizing::window::{Estimate, Outlook, WindowTuner};
use proptest::prelude::*;

const MEMORY: Duration = Duration::from_micros(13_110);
const LOAD: Duration = Duration::from_micros(349_910);
const TARGET: Duration = Duration::from_millis(30);
const START: Duration = Duration::ZERO;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The tuner after measuring the published delays, and so many gaps of so many seconds.
fn measured(mut tuner: WindowTuner, gaps: &[(usize, u64)]) -> WindowTuner {
    for _ in 0..5 {
        tuner.record_memory_delay(START, MEMORY);
        tuner.record_load_delay(START, LOAD);
    }
    for &(count, gap) in gaps {
        (0..count).for_each(|_| tuner.record_gap(START, secs(gap)));
    }
    tuner
}

#[track_caller]
fn assert_chose(estimate: Estimate, outlook: Outlook, gap: u64) {
    let just_covers = (secs(gap)..=secs(gap).mul_f64(1.0625)).contains(&estimate.window);
    assert!(estimate.outlook == outlook && just_covers, "{estimate:?}");
}

/// Ten uses a second with exponential gaps, whose delays follow from the window in force.
/// Gives the window at the end of each hour and the mean delay through it.
fn day(mean_gaps: &[f64; 24]) -> Vec<(Duration, Duration)> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut tuner = WindowTuner::new(TARGET);
    let mut window = tuner.estimate(START).window;
    let hour = |(hour, mean_gap): (u64, &f64)| {
        let mut total = Duration::ZERO;
        for tick in 0..36_000 {
            let now = secs(hour * 3600) + Duration::from_millis(tick * 100);
            let gap = Duration::from_secs_f64(-mean_gap * (1.0 - random.f64()).ln());
            tuner.record_gap(now, gap);
            if gap <= window {
                tuner.record_memory_delay(now, MEMORY);
                total += MEMORY;
            } else {
                tuner.record_load_delay(now, LOAD);
                total += LOAD;
            }
            if tick % 100 == 99 {
                window = tuner.estimate(now).window;
            }
        }
        (window, total / 36_000)
    };
    (0..).zip(mean_gaps).map(hour).collect()
}

#[test]
fn the_window_follows_the_hours_of_a_day() {
    let mean_gaps =
        [60, 60, 60, 60, 45, 30, 20, 12, 8, 8, 10, 14, 14, 14, 12, 10, 8, 8, 12, 16, 22, 30, 40, 50];
    let mean_gaps = mean_gaps.map(f64::from);
    let hours = day(&mean_gaps);
    for (hour, (&(window, _), mean_gap)) in hours.iter().zip(mean_gaps).enumerate() {
        let ideal = -mean_gap * (1.0 - 0.94985f64).ln();
        assert!(
            (0.95..1.15).contains(&(window.as_secs_f64() / ideal)),
            "hour {hour}: {window:?}, not {ideal}"
        );
    }
    let mean_delay = hours.iter().map(|&(_, delay)| delay).sum::<Duration>() / 24;
    assert!((TARGET.mul_f64(0.9)..=TARGET).contains(&mean_delay), "{mean_delay:?}");
    assert_eq!(hours, day(&mean_gaps));
}

#[test]
fn the_starting_window_holds_until_loads_are_measured() {
    let mut tuner = WindowTuner::new(TARGET);
    (0..1000).for_each(|_| tuner.record_gap(START, secs(5)));
    let estimate = tuner.estimate(START);
    assert_eq!((estimate.outlook, estimate.window), (Outlook::Measuring, secs(30)));
    assert_eq!((estimate.expected_hit_rate, estimate.expected_delay), (Some(1.0), None));
    assert_chose(measured(tuner, &[]).estimate(START), Outlook::Met, 5);

    let mut tuner = WindowTuner::new(TARGET).with_starting_window(Duration::MAX);
    assert_eq!(tuner.estimate(START).window, WindowTuner::DEFAULT_MAX);
}

#[test]
fn the_window_grows_even_if_nothing_has_been_a_hit() {
    let mut tuner = WindowTuner::new(TARGET);
    for _ in 0..100 {
        tuner.record_gap(START, secs(120));
        tuner.record_load_delay(START, LOAD);
    }
    assert_chose(tuner.estimate(START), Outlook::Met, 120);
}

#[test]
fn an_unreachable_target_does_not_chase_the_last_hits() {
    let gaps = [(900, 10), (95, 60), (5, 3000)];
    let mut tuner = measured(WindowTuner::new(TARGET), &gaps);
    assert_chose(tuner.estimate(START), Outlook::Met, 60);
    (0..100).for_each(|_| tuner.record_first_use(START));
    assert_chose(tuner.estimate(START), Outlook::Unreachable, 60);

    let estimate = measured(WindowTuner::new(MEMORY / 2), &gaps).estimate(START);
    assert_chose(estimate, Outlook::Unreachable, 60);
    assert_eq!(estimate.required_hit_rate, None);
}

#[test]
fn the_limits_hold_exactly() {
    let estimate = |target, gap| {
        let tuner = WindowTuner::new(target).with_limits(secs(10), secs(120));
        let estimate = measured(tuner, &[(100, gap)]).estimate(START);
        (estimate.outlook, estimate.window.as_secs_f64(), estimate.expected_hit_rate)
    };
    assert_eq!(estimate(TARGET, 10), (Outlook::Met, 10.0, Some(1.0)));
    assert_eq!(estimate(TARGET, 120), (Outlook::Met, 120.0, Some(1.0)));
    assert_eq!(estimate(TARGET, 121), (Outlook::Unreachable, 10.0, Some(0.0)));
    assert_eq!(estimate(LOAD, 60), (Outlook::Met, 10.0, Some(0.0)));
}

#[test]
fn a_slower_store_lengthens_the_window() {
    let mut tuner = measured(WindowTuner::new(TARGET), &[(960, 10), (40, 100)]);
    assert_chose(tuner.estimate(START), Outlook::Met, 10);
    (0..50).for_each(|_| tuner.record_load_delay(secs(3600), secs(2)));
    assert_chose(tuner.estimate(secs(3600)), Outlook::Met, 100);
}

#[test]
fn one_use_after_a_long_silence_does_not_move_the_window() {
    let mut tuner = measured(WindowTuner::new(TARGET), &[(10_000, 10)]);
    tuner.record_gap(secs(1_000_000), secs(3000));
    assert_chose(tuner.estimate(secs(1_000_000)), Outlook::Met, 10);
}

fn any_duration() -> impl Strategy<Value = Duration> {
    let spread = (any::<u64>(), 0..64u32).prop_map(|(nanos, shift)| Duration::from_nanos(nanos >> shift));
    prop_oneof![8 => spread, 1 => Just(Duration::ZERO), 1 => Just(Duration::MAX)]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_calls_leave_a_window_within_the_limits(
        [target, min, max, half_life] in [any_duration(), any_duration(), any_duration(), any_duration()],
        calls in prop::collection::vec((0..6, any_duration(), any_duration()), 0..400),
    ) {
        let mut tuner = WindowTuner::new(target).with_limits(min, max).with_half_life(half_life);
        for (kind, now, value) in calls {
            match kind {
                0 => tuner.record_first_use(now),
                1 => tuner.record_memory_delay(now, value),
                2 => tuner.record_load_delay(now, value),
                _ => tuner.record_gap(now, value),
            }
        }
        let estimate = tuner.estimate(START);
        prop_assert!((min.min(max)..=max).contains(&estimate.window));
        prop_assert!(estimate.expected_hit_rate.is_none_or(|rate| (0.0..=1.0).contains(&rate)));
        prop_assert!(estimate.outlook != Outlook::Met || estimate.expected_hit_rate >= estimate.required_hit_rate);
    }
}
