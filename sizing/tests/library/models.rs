//! The models against one another, against simulation and at their extremes.

use std::time::Duration;

use mq_sizing::simulation::simulate;
use mq_sizing::{BufferSize, Method, ServiceTimes, Workload};
use proptest::prelude::*;

use crate::{assert_close, at_utilization};

/// Takes the general model's path to the exponential model's answer.
const NEARLY_ONE: f64 = 1.0 + 1e-12;
const NINE_NINES: f64 = 0.999_999_999;

fn shared(utilization: f64, servers: u32) -> Workload {
    at_utilization(utilization * f64::from(servers)).servers(servers)
}

fn measured(micros: impl IntoIterator<Item = u64>) -> ServiceTimes {
    ServiceTimes::new(micros.into_iter().map(Duration::from_micros).collect()).unwrap()
}

#[track_caller]
fn assert_same_depths(left: &Workload, right: &Workload, tolerance: f64) -> [BufferSize; 2] {
    let [a, b] = [left, right].map(|workload| workload.size().unwrap());
    assert_eq!(a.percentile_messages, b.percentile_messages, "{left:?}");
    assert_close(a.tail_probability, b.tail_probability, tolerance, left);
    assert_close(a.mean_messages, b.mean_messages, tolerance, left);
    assert_close(a.mean_wait_seconds, b.mean_wait_seconds, tolerance, left);
    [a, b]
}

/// Each of the families that have an exact model without a capacity.
fn unbounded() -> impl Strategy<Value = Workload> {
    let general = (0.01..0.97, 0.0..3.0).prop_map(|(load, cv)| at_utilization(load).cv(cv));
    let parallel = (0.01..0.97, 1..200u32).prop_map(|(load, servers)| shared(load, servers));
    (prop_oneof![general, parallel], prop_oneof![Just(1), 2..20u32], 0.5..0.9999)
        .prop_map(|(workload, batch, percentile)| workload.batch(batch).percentile(percentile))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn more_load_or_larger_batches_never_shorten_the_queue(workload in unbounded()) {
        let workload = workload.outage(Duration::from_secs(1));
        let size = workload.size().unwrap();
        let mut faster = workload.clone();
        faster.rate *= 1.02;
        for harder in [faster, workload.clone().batch(workload.batch * 2)] {
            let harder = harder.size().unwrap();
            prop_assert!(harder.percentile_messages >= size.percentile_messages);
            prop_assert!(harder.mean_messages >= size.mean_messages * (1.0 - 1e-12));
            prop_assert!(harder.percentile_wait_seconds >= size.percentile_wait_seconds * 0.999);
            prop_assert!(harder.drain_seconds >= size.drain_seconds * 0.999);
        }
    }

    #[test]
    fn another_consumer_never_lengthens_it(load in 0.05..0.99, servers in 1..300u32, batch in 1..10u32) {
        let workload = shared(load, servers).batch(batch).outage(Duration::from_secs(1));
        let [few, more] = [servers, servers + 1].map(|count| workload.clone().servers(count).size().unwrap());
        prop_assert!(more.percentile_messages <= few.percentile_messages);
        prop_assert!(more.percentile_wait_seconds <= few.percentile_wait_seconds);
        prop_assert!(more.drain_seconds <= few.drain_seconds);
    }

    #[test]
    fn more_room_never_refuses_more(load in 0.1..3.0, cv in prop_oneof![Just(1.0), 0.0..3.0], room in 1..200u64) {
        let workload = at_utilization(load).cv(cv).percentile(NINE_NINES);
        let [small, large] = [room, room + 1].map(|room| workload.clone().capacity(room).size().unwrap());
        prop_assert!(large.blocking.unwrap() <= small.blocking.unwrap() * (1.0 + 1e-12));
        prop_assert!(large.mean_messages >= small.mean_messages * (1.0 - 1e-12));
        // What is admitted is served, so it is the consumer's share of busy time.
        assert_close(small.admitted_rate() / 1000.0, small.tail(0), 1e-9, &workload);
    }

    #[test]
    fn general_service_at_cv_one_is_exponential(load in 0.01..0.9999, batch in 1..40u32, nines in 2..=9) {
        for batch in [1, batch] {
            let workload = at_utilization(load).batch(batch).percentile(1.0 - 0.1f64.powi(nines));
            let [general, exponential] = assert_same_depths(&workload.clone().cv(NEARLY_ONE), &workload, 1e-6);
            assert_close(general.percentile_wait_seconds, exponential.percentile_wait_seconds, 1e-5, workload);
        }
    }

    #[test]
    fn so_it_is_with_a_capacity(load in prop_oneof![0.2..3.0, Just(1.0)], capacity in 2..500u64) {
        let workload = at_utilization(load).capacity(capacity).percentile(0.999_993);
        let [general, exponential] = assert_same_depths(&workload.clone().cv(NEARLY_ONE), &workload, 1e-6);
        let [general, exponential] = [general, exponential].map(|size| size.blocking.unwrap().max(1e-20));
        assert_close(general, exponential, 1e-6, workload);
    }

    #[test]
    fn a_vast_capacity_changes_nothing(workload in unbounded()) {
        let workload = if workload.cv == 1.0 { workload } else { workload.batch(1) };
        let [bounded, free] = assert_same_depths(&workload.clone().capacity(u64::MAX), &workload, 1e-6);
        assert_close(bounded.percentile_wait_seconds, free.percentile_wait_seconds, 1e-5, workload);
    }

    #[test]
    fn with_no_waiting_room_the_loss_is_erlangs(load in 0.1..3.0, servers in 1..3000u32, cv in 0.0..3.0) {
        let offered = load * f64::from(servers);
        let erlang = (1..=servers).fold(1.0, |loss, n| offered * loss / (f64::from(n) + offered * loss));
        let size = shared(load, servers).capacity(servers.into()).size().unwrap();
        assert_close(size.blocking.unwrap().max(1e-100), f64::max(erlang, 1e-100), 1e-9, servers);
        prop_assert_eq!((size.mean_wait_seconds, size.percentile_wait_seconds), (0.0, 0.0));
        // It does not depend on the shape of the service time.
        let single = at_utilization(load).cv(cv).capacity(1).size().unwrap();
        assert_close(single.blocking.unwrap(), load / (1.0 + load), 1e-9, cv);
    }
}

#[test]
fn measurements_that_barely_vary_are_constant_service() {
    let times = ServiceTimes::new([999_999, 1_000_001].map(Duration::from_nanos).into()).unwrap();
    for workload in [at_utilization(0.8), at_utilization(0.3), at_utilization(0.5).batch(7)] {
        let [measured, constant] =
            assert_same_depths(&workload.clone().service_times(times.clone()), &workload.cv(0.0), 1e-6);
        assert_close(measured.percentile_wait_seconds, constant.percentile_wait_seconds, 1e-3, &measured);
    }
}

#[test]
fn many_measurements_of_an_exponential_give_its_size() {
    let quantiles = (0..100_000).map(|n| -1e6 * ((f64::from(n) + 0.5) / 1e5).ln());
    let times =
        ServiceTimes::new(quantiles.map(|nanos| Duration::from_nanos(nanos as u64)).collect()).unwrap();
    assert_same_depths(&at_utilization(0.8).service_times(times), &at_utilization(0.8), 1e-2);
}

#[test]
fn the_wait_behind_a_huge_batch_follows_the_depth() {
    for load in [0.001, 0.5] {
        let size = at_utilization(load).batch(2000).cv(0.5).percentile(NINE_NINES).size().unwrap();
        assert_close(size.percentile_wait_seconds * 1000.0, size.percentile_messages as f64, 5e-3, load);
    }
}

#[test]
fn thousands_of_nearly_saturated_consumers_follow_erlangs_formula() {
    let (load, servers) = (0.9999, 5000);
    let offered = load * f64::from(servers);
    let loss = (1..=servers).fold(1.0, |loss, n| offered * loss / (f64::from(n) + offered * loss));
    let waits: f64 = loss / (1.0 - load * (1.0 - loss));
    let size = shared(load, servers).percentile(NINE_NINES).size().unwrap();
    assert_close(size.mean_messages, offered + waits * load / (1.0 - load), 1e-8, "mean");
    let beyond = ((1e-9 / waits).ln() / load.ln()).ceil() as u64;
    assert_eq!(size.percentile_messages, u64::from(servers) - 1 + beyond);
}

#[test]
fn a_large_overloaded_queue_is_full_and_refuses_the_excess() {
    for (load, cv) in [(1.25, 1.0), (1.25, 0.0), (100.0, 0.0), (4.0, 10.0)] {
        let size = at_utilization(load).cv(cv).capacity(300_000).size().unwrap();
        assert_close(size.blocking.unwrap(), 1.0 - 1.0 / load, 1e-9, cv);
        assert_close(size.mean_messages, 300_000.0, 1e-3, cv);
    }
}

#[test]
fn a_short_outage_of_many_consumers_leaves_nothing_to_catch_up() {
    let size = shared(0.2, 100).outage(Duration::from_micros(100)).size().unwrap();
    assert!((0.0..1e-20).contains(&size.drain_seconds), "{size:?}");
}

#[test]
fn simulation_agrees_with_each_model() {
    let pauses = measured([500; 99].into_iter().chain([20_000]));
    for workload in [
        at_utilization(0.7).cv(0.0),
        at_utilization(0.6).cv(2.0).batch(3),
        at_utilization(0.8).service_times(pauses),
        at_utilization(1.2).cv(0.5).capacity(15),
        shared(0.9, 4).batch(5).capacity(40),
    ] {
        let workload = workload.percentile(0.9);
        let (size, run) = (workload.size().unwrap(), simulate(&workload, 1, |_| ()).unwrap());
        assert!(run.is_long_enough && run.mean_messages.contains(size.mean_messages), "{size:?} {run:?}");
        assert!(run.percentile_messages.contains(size.percentile_messages as f64), "{size:?} {run:?}");
        assert!(run.mean_wait_seconds.contains(size.mean_wait_seconds), "{size:?} {run:?}");
        assert_close(run.percentile_wait_seconds.value, size.percentile_wait_seconds, 0.03, &workload);
        assert_eq!(run.blocking.map(|run| run.contains(size.blocking.unwrap())), size.blocking.map(|_| true));
    }
}

#[test]
fn what_has_no_model_is_simulated_or_refused() {
    let [simulated, exact] = [NEARLY_ONE, 1.0].map(|cv| shared(0.7, 4).cv(cv).size().unwrap());
    assert_eq!((simulated.method, exact.method), (Method::Simulated, Method::Exact));
    assert_close(simulated.mean_messages, exact.mean_messages, 0.03, "mean");
    assert_close(simulated.percentile_wait_seconds, exact.percentile_wait_seconds, 0.1, "wait");

    for workload in [shared(0.7, 4).percentile(NINE_NINES), shared(0.9999, 4)] {
        assert!(workload.cv(0.5).size().unwrap_err().to_string().contains("no exact model"));
    }
}
