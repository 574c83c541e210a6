//! Queues that share a server or a topic.

use mq_protocol::{Message, TOPICS};

use super::rig::{Rig, Source};
use super::{BY_SPEED, assert_near, plain, reading};

/// Two memory queues that shed at random, `a` and `b`, in one pool.
fn pair(pool: &str, [a, b]: [&str; 2]) -> Rig {
    let queue =
        |keys| format!("{{ storage = 'memory', max_delay = '2s', shed = {{ policy = 'random', {keys} }} }}");
    Rig::new(&format!(
        "queues.a = {}\nqueues.b = {}\npools.p = {{ queues = ['a', 'b'], {pool} }}",
        queue(a),
        queue(b)
    ))
}

fn toll_centre(tolls: &str, pool: &str) -> Rig {
    let mut rig = Rig::new(&format!(
        "queues.tolls = {{ storage = 'memory', {tolls} }}
         queues.speeds = {{ storage = 'memory', max_delay = '1s', shed = {{ {BY_SPEED} }} }}
         pools.centre = {{ queues = ['tolls', 'speeds'], {pool} }}"
    ));
    rig.serve(&[("tolls", 2.0), ("speeds", 1.0)]);
    rig
}

#[test]
fn telemetry_gives_way_to_toll_records() {
    let mut rig = toll_centre("", "");
    let period = rig.run(10.0, &[("tolls", 300.0, plain), ("speeds", 4000.0, reading)]);
    assert!(period.busy_seconds > 9.9 && period.p99_delay("speeds") < 1.0 && period.p99_delay("tolls") < 0.5);
    let pool = &rig.manager().pools[0];
    assert!(pool.shedding && rig.manager().alarms.is_empty() && rig.queue("tolls").books.shed == 0);
    assert_near(pool.lossless_load, 0.6, 0.12);
    assert_near(pool.load, 4.6, 0.5);
}

#[test]
fn lossless_overload_raises_an_alarm_and_publishers_wait() {
    let mut rig = toll_centre("max_messages = 500, wait_timeout = 'unlimited'", "");
    let period = rig.run(5.0, &[("tolls", 700.0, plain), ("speeds", 500.0, reading)]);
    let (tolls, alarms) = (rig.queue("tolls"), rig.manager().alarms);
    assert_eq!((tolls.peak_depth, tolls.books.shed, period.refusals), (500, 0, 0));
    assert!(alarms[0].kind == "overload" && alarms[0].text.starts_with("pool centre"), "{alarms:?}");
    assert!(rig.kept("speeds") < 0.01);

    rig.run(8.0, &[("speeds", 500.0, reading)]);
    assert_eq!((rig.manager().alarms, rig.kept("speeds"), rig.queue("tolls").books.depth), (vec![], 1.0, 0));
}

#[test]
fn a_stated_headroom_is_left_unused() {
    let (mut rig, sources) =
        (toll_centre("", "headroom = 0.6"), [("tolls", 100.0, plain as _), ("speeds", 700.0, reading as _)]);
    rig.run(3.0, &sources);
    // A consumer that is often idle has its round trip counted as work.
    assert_near(rig.run(10.0, &sources).busy_seconds, 5.6, 0.4);
}

#[test]
fn a_pool_s_servers_work_side_by_side() {
    let mut rig = pair("servers = 4", ["", ""]);
    (0..4).for_each(|_| rig.serve(&[("a", 4.0), ("b", 4.0)]));
    let sources = [("a", 1000.0, plain as _), ("b", 1000.0, plain as _)];
    rig.run(5.0, &sources);
    let period = rig.run(5.0, &sources);
    assert!(period.busy_seconds > 19.5 && period.p99_delay("a") < 1.0);
    assert_near(rig.manager().pools[0].load, 2.0, 0.25);
    assert_near(period.of("a").count() as f64, 2500.0, 500.0);
}

#[test]
fn each_objective_divides_the_capacity_its_own_way() {
    let linear = "tolerance = [{ delivered = 0, utility = 0 }, { delivered = 1, utility = 1 }]";
    let important = format!("{linear}, importance = 10");
    // `a` is 0.5 of the capacity, and `b`, with four times its rate, is 1.
    for (objective, queues, expected) in [
        ("utility", [linear, linear], [1.0, 0.5]),
        ("utility", [linear, &important], [0.05, 0.95]),
        ("utility", ["", ""], [0.8, 0.6]),
        ("throughput", ["", ""], [0.05, 0.95]),
        // An equal error takes shares in the inverse ratio of the roots of the rates.
        ("accuracy", ["", ""], [1.0, 0.5]),
        // Speeds vary, so their sum needs 1.13 times the share that their count would.
        ("accuracy", ["", "sum = 'speed'"], [0.94, 0.53]),
    ] {
        let mut rig = pair(&format!("objective = '{objective}'"), queues);
        rig.serve(&[("a", 2.0), ("b", 1.0)]);
        let sources = [("a", 250.0, reading as _), ("b", 1000.0, reading as _)];
        rig.run(8.0, &sources);
        let period = rig.run(10.0, &sources);
        let shares =
            [("a", 2500.0), ("b", 10_000.0)].map(|(queue, all)| period.of(queue).count() as f64 / all);
        assert!(
            (0..2).all(|at| (shares[at] - expected[at]).abs() < 0.07),
            "{objective} {queues:?}: {shares:?}"
        );
        assert_eq!(rig.manager().pools[0].relative_error.is_some(), objective == "accuracy");
    }
}

#[test]
fn two_queues_that_are_alike_do_not_change_places() {
    let mut rig = pair("objective = 'throughput'", ["", ""]);
    rig.serve(&[("a", 1.0), ("b", 1.0)]);
    let sources = [("a", 900.0, plain as _), ("b", 900.0, plain as _)];
    rig.run(6.0, &sources);
    let leads: Vec<_> = (0..100).map(|_| (rig.run(0.1, &sources), rig.kept("a") > rig.kept("b")).1).collect();
    assert!(leads.chunk_by(PartialEq::eq).count() <= 2, "{leads:?}");
}

#[test]
fn a_sibling_on_a_topic_loses_nothing_and_what_all_drop_is_never_logged() {
    let mut rig = Rig::new(
        "queues.audit.topics = ['toll/#']
         queues.a = { topics = ['#'], max_delay = '500ms', shed = { policy = 'random' } }
         queues.b = { topics = ['#'], max_delay = '500ms', shed = { policy = 'random' } }",
    );
    rig.serve(&[("a", 2.0)]);
    rig.serve(&[("b", 4.0)]);
    let sources: [Source; 2] = [
        (TOPICS, 200.0, |_| Message::new("").with_topic("toll/1")),
        (TOPICS, 1800.0, |_| Message::new("").with_topic("speed/1")),
    ];
    let (onset, period, _) = (rig.run(3.0, &sources), rig.run(3.0, &sources), rig.run(1.0, &[]));
    let is_toll = |message: &&Message| message.topic.as_deref() == Some("toll/1");
    let tolls = onset.offered.iter().chain(&period.offered).filter(is_toll).count() as u64;
    assert_eq!((rig.queue("audit").books.depth, rig.manager().topics.unrouted), (tolls, 0));
    // `b`'s eighth lies within `a`'s quarter. Samples of their own would leave only 66% unwanted.
    assert_near(period.shed_receipts as f64 / 5400.0, 0.75, 0.04);

    let shed = rig.queue("a").books.shed;
    rig.cut_power();
    assert_eq!((rig.queue("audit").books.depth, rig.queue("a").books.shed), (tolls, shed));
}

#[test]
fn telemetry_gives_way_until_the_toll_records_have_caught_up_with_an_outage() {
    let (mut rig, sources) =
        (toll_centre("", ""), [("tolls", 300.0, plain as _), ("speeds", 2000.0, reading as _)]);
    rig.disconnect_servers();
    rig.run(5.0, &sources[..1]);
    rig.serve(&[("tolls", 2.0), ("speeds", 1.0)]);
    rig.run(20.0, &sources);
    assert!(rig.queue("tolls").books.depth < 100, "{:?}", rig.queue("tolls").books);
}

#[test]
fn a_headroom_lets_slow_work_and_a_sized_burst_through() {
    let mut rig = pair("headroom = 0.9", ["", ""]);
    rig.serve(&[("a", 300.0)]);
    assert_eq!(rig.run(120.0, &[("a", 0.4, plain)]).shed_receipts, 0);

    let mut rig =
        toll_centre("sizing = { rate = 100, service_time = '2ms', message_size = '64B' }", "headroom = 0.9");
    let sources = [("tolls", 100.0, plain as _), ("speeds", 300.0, reading as _)];
    rig.run(1.0, &sources);
    rig.burst("tolls", vec![Message::new(""); 200]);
    assert_eq!(rig.run(3.0, &sources).shed_receipts, 0);
}
