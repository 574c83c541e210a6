//! Replays against hand calculation, brute force and the Poisson model.

use std::num::NonZeroU32;
use std::time::Duration;

use mq_sizing::Workload;
use mq_sizing::replay::Arrivals;

const SECOND: i64 = 1_000_000_000;

fn poisson(rate: f64, count: usize) -> Vec<i64> {
    let (mut random, mut now) = (fastrand::Rng::with_seed(5), 0.0);
    let next = |_| {
        now -= (1.0 - random.f64()).ln() / rate;
        (now * 1e9) as i64
    };
    (0..count).map(next).collect()
}

/// The depth that each arrival finds, when no work is done for `length` from `start`.
fn found(times: &[i64], servers: usize, service: i64, (start, length): (i64, i64)) -> Vec<u64> {
    let mut ends: Vec<i64> = Vec::new();
    let arrive = |&time: &i64| {
        let depth = ends.iter().filter(|&&end| end > time).count() as u64;
        let begin = ends.len().checked_sub(servers).map_or(time, |earlier| ends[earlier].max(time));
        let lost = if begin + service > start { (start + length - begin).clamp(0, length) } else { 0 };
        ends.push(begin + service + lost);
        depth
    };
    times.iter().map(arrive).collect()
}

#[test]
fn depths_and_the_worst_outage_match_brute_force() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut times: Vec<_> = (0..30).map(|_| random.i64(0..200)).chain([0, 200]).collect();
        let arrivals = Arrivals::new(times.clone()).unwrap();
        times.sort_unstable();
        let (servers, service, outage) = (random.u32(1..4), random.i64(1..12), random.i64(1..100));
        let nanos = |count| Duration::from_nanos(count as u64);
        let replay = arrivals.replay(NonZeroU32::new(servers).unwrap(), nanos(outage), || nanos(service));

        let mut depths = found(&times, servers as usize, service, (0, 0));
        depths.sort_unstable();
        assert_eq!(
            (replay.percentile_messages(0.5), replay.percentile_messages(0.9)),
            (depths[15], depths[28])
        );
        assert_eq!(replay.peak_messages, depths[31] + 1);
        if servers == 1 {
            let peaks = (-outage..=200).flat_map(|start| found(&times, 1, service, (start, outage)));
            assert_eq!(Some(replay.outage_messages - 1), peaks.max(), "{times:?} {service} {outage}");
        }
    }
}

#[test]
fn poisson_arrivals_give_the_models_figures() {
    let arrivals = Arrivals::new(poisson(700.0, 400_000)).unwrap();
    assert!((arrivals.rate() / 700.0 - 1.0).abs() < 0.01 && (arrivals.gap_cv() - 1.0).abs() < 0.01);
    assert!((arrivals.period(Duration::from_secs(1)).unwrap().dispersion - 1.0).abs() < 0.2);
    assert_eq!(arrivals.silences(), []);
    for (cv, servers) in [(0.0, 1), (1.0, 1), (2.0, 1), (1.0, 4)] {
        let mut workload = Workload::new(700.0, Duration::from_millis(servers.into()), 512).cv(cv);
        workload.servers = servers;
        let (replay, model) = (arrivals.serve(&workload).unwrap(), workload.size().unwrap());
        let depth = model.percentile_messages;
        assert!(replay.percentile_messages(0.99).abs_diff(depth) <= 1 + depth / 10, "{cv} {servers}");
        assert!((replay.mean_messages() / model.mean_messages - 1.0).abs() < 0.06, "{cv} {servers}");
    }
}

#[test]
fn the_peak_and_the_silences_are_found() {
    let steady = (0..1_000).filter(|second| !(700..800).contains(second)).map(|second| second * SECOND);
    let burst = (0..50).map(|message| 300 * SECOND + message * SECOND / 50);
    let arrivals = Arrivals::new(steady.chain(burst).collect()).unwrap();
    let peak = arrivals.period(Duration::from_secs(1)).unwrap();
    assert_eq!((peak.peak_start.as_secs(), peak.peak_rate), (300, 51.0));
    let silences: Vec<_> =
        arrivals.silences().iter().map(|gap| (gap.start.as_secs(), gap.length.as_secs())).collect();
    assert_eq!(silences, [(699, 101)]);
    assert_eq!((arrivals.resolution().as_millis(), arrivals.ties()), (20, 1));
}

#[test]
fn a_long_outage_repeats_the_recording() {
    let arrivals = Arrivals::new((0..=100).map(|second| second * SECOND).collect()).unwrap();
    let replay = arrivals.replay(NonZeroU32::MIN, Duration::from_secs(1_050), || Duration::from_millis(1));
    assert_eq!(replay.outage_messages, 10 * 101 + 51);
}

#[test]
fn extremes_do_not_overflow() {
    assert!(Arrivals::new(vec![]).is_none() && Arrivals::new(vec![4, 4]).is_none());
    for times in [vec![i64::MAX, i64::MIN, i64::MAX], vec![0, 1]] {
        let arrivals = Arrivals::new(times).unwrap().spread();
        assert!(arrivals.replay(NonZeroU32::MAX, Duration::MAX, || Duration::MAX).outage_messages >= 2);
        for length in [Duration::ZERO, Duration::from_nanos(1), Duration::MAX] {
            assert!(arrivals.period(length).is_none_or(|period| period.dispersion.is_finite()));
        }
    }
}
