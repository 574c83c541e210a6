//! The hit rate that a target needs, and the window that reaches it in a recording.

use std::time::Duration;

use mq_sizing::window::{Delays, Replay, Requirement, Unreachable, Use};
use proptest::prelude::*;

use crate::assert_close;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn at(object: u32, second: i64, offset: i32) -> Use {
    Use::new(object, second * 1_000_000_000, offset)
}

#[test]
fn the_published_case_needs_94_99_percent() {
    let delays = Delays::new(Duration::from_micros(13_110), Duration::from_micros(349_910));
    let hit_rate = delays.requirement(ms(30)).unwrap().hit_rate();
    assert_close(hit_rate, 31_991.0 / 33_680.0, 1e-15, delays);
    assert_eq!(delays.mean(hit_rate), ms(30));
}

#[test]
fn targets_at_and_beyond_the_two_delays_are_told_apart() {
    let delays = Delays::new(ms(10), ms(110));
    assert_eq!(delays.requirement(ms(110)), Ok(Requirement::AnyWindow));
    assert_eq!(delays.requirement(ms(10)), Ok(Requirement::HitRate(1.0)));
    assert!(
        matches!(delays.requirement(ms(9)), Err(Unreachable::BelowMemoryDelay { best_delay, .. }) if best_delay == ms(10))
    );
    assert_eq!(Delays::new(ms(10), ms(10)).requirement(ms(10)), Ok(Requirement::AnyWindow));

    assert_eq!(delays.requirement_within(ms(20), 0.9), Ok(Requirement::HitRate(0.9)));
    let why = delays.requirement_within(ms(20), 0.5).unwrap_err();
    assert_eq!(
        why.to_string(),
        "it needs 90.00% hits, but no window gives more than 50.00%, a mean delay of 60ms"
    );
}

#[test]
fn a_recording_needs_two_different_times() {
    assert!(Replay::new(vec![]).is_none());
    assert!(Replay::new(vec![at(0, 5, 0), at(1, 5, 0)]).is_none());
    let widest = Replay::new(vec![Use::new(0, i64::MIN, i32::MIN), Use::new(0, i64::MAX, i32::MAX)]).unwrap();
    assert_eq!(widest.residence(Duration::MAX).share(), 1.0);
}

#[test]
fn hours_follow_the_clock_when_it_is_put_forward() {
    let replay = Replay::new(vec![at(0, 3000, 3600), at(0, 4000, 7200)]).unwrap();
    assert_eq!(replay.gaps_by_hour().map(|(hour, _)| hour).collect::<Vec<_>>(), [1, 3]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_replay_agrees_with_watching_every_minute(
        uses in prop::collection::vec((0..4u32, -2000..2000i64), 2..40),
        window in 0..3000i64,
        offset in -720..720i64,
    ) {
        let recorded = uses.iter().map(|&(object, minute)| at(object, minute * 60, offset as i32 * 60));
        let Some(replay) = Replay::new(recorded.collect()) else { return Ok(()) };
        let hour_of = |minute: i64| (minute + offset).rem_euclid(1440) as usize / 60;
        let minutes = || uses.iter().map(|&(_, minute)| minute);

        let (mut resident, mut watched) = ([0.0; 24], [0.0; 24]);
        for now in minutes().min().unwrap()..minutes().max().unwrap() {
            let in_ram = |object| uses.iter().any(|&(used, at)| used == object && (0..window).contains(&(now - at)));
            resident[hour_of(now)] += (0..4).filter(|&object| in_ram(object)).count() as f64;
            watched[hour_of(now)] += replay.objects() as f64;
        }
        let (mut hits, mut all) = ([0.0; 24], [0.0; 24]);
        for (row, &(object, now)) in uses.iter().enumerate() {
            let earlier = uses.iter().enumerate().filter(|&(other, &(used, at))| used == object && (at, other) < (now, row));
            hits[hour_of(now)] += earlier.filter(|(_, (_, at))| now - at <= window).take(1).count() as f64;
            all[hour_of(now)] += 1.0;
        }

        let window = Duration::from_secs(window as u64 * 60);
        let (residence, sum) = (replay.residence(window), |values: [f64; 24]| values.iter().sum::<f64>());
        assert_close(residence.share(), sum(resident) / sum(watched), 1e-12, "overall");
        prop_assert_eq!(replay.gaps().hit_rate(window), sum(hits) / sum(all));
        for hour in (0..24).filter(|&hour| watched[hour] > 0.0) {
            assert_close(residence.share_in_hour(hour as u8).unwrap(), resident[hour] / watched[hour], 1e-12, hour);
        }
        for (hour, gaps) in replay.gaps_by_hour() {
            prop_assert_eq!(gaps.hit_rate(window), hits[hour as usize] / all[hour as usize]);
        }
    }

    #[test]
    fn the_chosen_window_is_the_smallest_that_suffices(
        uses in prop::collection::vec((0..3u32, 0..500i64), 2..100),
        target in 0..120u64,
    ) {
        let recorded = uses.iter().map(|&(object, second)| at(object, second, 0));
        let Some(replay) = Replay::new(recorded.collect()) else { return Ok(()) };
        let (gaps, delays) = (replay.gaps(), Delays::new(ms(10), ms(110)));
        let choice = gaps.choose(delays, ms(target));
        prop_assert_eq!(choice.verdict.is_ok(), delays.mean(gaps.best_hit_rate()) <= ms(target));
        let needed = choice.verdict.map_or(gaps.best_hit_rate() * 0.99, Requirement::hit_rate);
        prop_assert!(gaps.hit_rate(choice.window) >= needed);
        let shorter = choice.window.checked_sub(Duration::from_nanos(1));
        prop_assert!(shorter.is_none_or(|window| gaps.hit_rate(window) < needed));
    }
}
