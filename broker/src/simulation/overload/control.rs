//! One queue: when it sheds, how much, and which messages.

use std::collections::BTreeMap;

use mq_protocol::frame::Verdict;
use mq_protocol::{Message, Priority};

use super::rig::Rig;
use super::{BY_SPEED, assert_near, number, plain, reading};

/// A memory queue, `q`, with a consumer that does a thousand a second.
fn served(keys: &str, shed: &str) -> Rig {
    let mut rig = Rig::new(&format!("queues.q = {{ storage = 'memory', {keys}, shed = {{ {shed} }} }}"));
    rig.serve(&[("q", 1.0)]);
    rig
}

#[test]
fn overload_is_shed_steadily_within_the_delay_and_ends_with_the_overload() {
    for (factor, shed) in
        [(1.3, BY_SPEED), (2.0, "policy = 'random'"), (5.0, BY_SPEED), (20.0, "policy = 'random'")]
    {
        let (mut rig, source) = (served("max_delay = '500ms'", shed), [("q", 1000.0 * factor, reading as _)]);
        let period = rig.run(4.0, &source);
        assert!(period.p99_delay("q") <= 0.5, "{factor}: {}", period.p99_delay("q"));
        assert!(period.busy_seconds > 3.95, "{factor}: {}", period.busy_seconds);
        for _ in 0..20 {
            assert!(rig.run(0.1, &source).p99_delay("q") < 0.25, "{factor}: a backlog stands");
            assert_near(rig.kept("q") * factor, 1.0, 0.25);
        }
        assert!(rig.queue("q").in_flight < 70, "the backlog hides in the prefetch");

        rig.run(2.0, &[("q", 700.0, reading)]);
        let shed = rig.queue("q").books.shed;
        rig.run(3.0, &[("q", 700.0, reading)]);
        let queue = rig.queue("q");
        assert_eq!((queue.books.shed, &*queue.shedding.unwrap().plan), (shed, "keeping everything"));
    }
}

#[test]
fn nothing_is_shed_at_a_load_that_consumers_can_bear() {
    let sized = "sizing = { rate = 700, service_time = '1ms', message_size = '64B' }";
    for (keys, rate) in [("max_delay = '100ms'", 700.0), ("max_delay = '1s'", 950.0), (sized, 700.0)] {
        let mut rig = served(keys, "policy = 'random'");
        rig.run(30.0, &[("q", rate, plain)]);
        assert_eq!(rig.queue("q").books.shed, 0, "{keys}");
    }
}

#[test]
fn a_burst_that_the_sized_buffer_holds_sheds_nothing_and_a_lasting_one_is_shed_before_the_limit() {
    let sizing =
        "sizing = { rate = 500, service_time = '1ms', message_size = '64B', burst = 300, outage = '1m' }";
    let mut rig = served(sizing, "policy = 'random'");
    rig.run(1.0, &[("q", 500.0, plain)]);
    rig.burst("q", vec![Message::new(""); rig.queue("q").plan.unwrap().burst_messages as usize]);
    rig.run(6.0, &[("q", 500.0, plain)]);
    assert_eq!(rig.queue("q").books.shed, 0);

    rig.run(6.0, &[("q", 3000.0, plain)]);
    let queue = rig.queue("q");
    assert_eq!(queue.shed_by_reason.keys().collect::<Vec<_>>(), ["overload"]);
    assert!(queue.peak_depth < queue.limit_messages.unwrap() / 4, "{queue:?}");
}

#[test]
fn an_outage_sheds_nothing_and_its_backlog_is_no_overload() {
    let mut rig = served("max_messages = 10000", "policy = 'random'");
    rig.run(5.0, &[("q", 3000.0, plain)]);
    rig.disconnect_servers();
    let shed = rig.queue("q").books.shed;
    assert!(shed > 0 && rig.run(1.0, &[("q", 3000.0, plain)]).shed_receipts == 0);
    rig.run(4.0, &[("q", 500.0, plain)]);
    assert!(rig.queue("q").books.depth > 7500);

    rig.serve(&[("q", 1.0)]);
    rig.run(22.0, &[("q", 500.0, plain)]);
    let books = rig.queue("q").books;
    assert!(books.shed == shed && books.depth < 20, "{books:?}");
}

#[test]
fn after_an_outage_the_delay_is_held_by_value_and_counts_from_the_consumer_s_return() {
    let mut rig = served("max_delay = '1s'", BY_SPEED);
    rig.disconnect_servers();
    rig.burst(
        "q",
        (0..5000).map(|n| Message::new("").with_attribute("speed", if n % 10 == 0 { 90 } else { 10 })),
    );
    rig.run(5.0, &[]);
    assert_eq!(rig.queue("q").books.depth, 5000);

    rig.serve(&[("q", 1.0)]);
    let period = rig.run(1.0, &[]);
    assert_eq!(period.of("q").filter(|served| number(&served.message, "speed") == 90.0).count(), 500);
    assert_eq!(rig.queue("q").books.depth, 0);
}

#[test]
fn a_consumer_that_hangs_leaves_nothing_older_than_the_delay() {
    let mut rig = served("max_delay = '1s'", "policy = 'random'");
    rig.pause_servers(1e6);
    rig.run(3.0, &[("q", 100.0, plain)]);
    rig.run(1.0, &[]);
    let queue = rig.queue("q");
    assert_eq!((queue.books.depth, queue.in_flight, queue.shed_by_reason["delay"]), (2, 2, queue.books.shed));
}

#[test]
fn the_predicate_follows_the_values() {
    let threshold = |rig: &Rig| {
        let plan = rig.queue("q").shedding.unwrap().plan;
        let bound = plan.strip_prefix("keeping speed ≥ ").and_then(|rest| rest.split_once(", dropping "));
        bound.unwrap_or_else(|| panic!("{plan}")).0.parse().unwrap()
    };
    let mut rig = served("max_delay = '2s'", BY_SPEED);
    rig.run(12.0, &[("q", 1250.0, reading)]);
    assert_near(threshold(&rig), 25.0, 10.0);
    rig.run(5.0, &[("q", 3333.0, reading)]);
    assert_near(threshold(&rig), 75.0, 3.0);
    let faster =
        |random: &mut fastrand::Rng| Message::new("").with_attribute("speed", 100.0 + 100.0 * random.f64());
    rig.run(5.0, &[("q", 3333.0, faster)]);
    assert_near(threshold(&rig), 170.0, 5.0);
}

#[test]
fn values_come_from_the_priority_or_a_payload_and_ties_are_broken_at_random() {
    let message = |random: &mut fastrand::Rng| {
        let (payload, level) = match random.u8(..4) {
            0 => (r#"{"event": {"kind": "alarm"}}"#, 9),
            1 => (r#"{"event": {"kind": 7}}"#, 0),
            _ => (r#"{"event": {"kind": "position"}}"#, 4),
        };
        Message::new(payload).with_priority(Priority::new(level).unwrap())
    };
    let by_field = "attribute = '$.event.kind', default = 0.1, utility = [{ is = 'alarm', value = 1 }, { is = 'position', value = 0.5 }]";
    for source in ["attribute = 'priority'", by_field] {
        let mut rig = served("max_delay = '1s'", &format!("policy = 'semantic', {source}"));
        rig.run(4.0, &[("q", 2000.0, message)]);
        let period = rig.run(4.0, &[("q", 2000.0, message)]);
        let count =
            |level| period.of("q").filter(|served| served.message.priority.level() == level).count() as f64;
        let alarms = period.offered.iter().filter(|message| message.priority.level() == 9).count() as f64;
        assert_near(count(9), alarms, 60.0);
        assert_near(count(4), 2000.0, 200.0);
        assert_eq!(count(0), 0.0);
    }
}

#[test]
fn weights_keep_counts_and_sums_unbiased_and_a_seed_repeats_the_sample() {
    let sample = |seed| {
        let mut rig = served("max_delay = '500ms'", &format!("policy = 'random', seed = {seed}"));
        let (mut period, rest) = (rig.run(6.0, &[("q", 5000.0, reading)]), rig.run(1.0, &[]));
        period.served.extend(rest.served);
        let error = rig.queue("q").shedding.unwrap().count_error.unwrap();
        let (count, sum) = period.of("q").fold((0.0, 0.0), |(count, sum), served| {
            (count + served.weight, sum + served.weight * number(&served.message, "speed"))
        });
        assert!((0.01..0.05).contains(&error), "{error}");
        assert_near(count / period.offered.len() as f64, 1.0, error);
        assert_near(
            sum / period.offered.iter().map(|message| number(message, "speed")).sum::<f64>(),
            1.0,
            1.2 * error,
        );
        sum
    };
    assert!(sample(1) == sample(1) && sample(1) != sample(2));
}

#[test]
fn with_a_key_a_vehicle_is_kept_or_dropped_whole() {
    let mut rig = served("max_delay = '2s'", "policy = 'random', key = 'car'");
    rig.run(6.0, &[("q", 3000.0, reading)]);
    let period = rig.run(5.0, &[("q", 3000.0, reading)]);
    let mut cars: BTreeMap<u32, f64> = BTreeMap::new();
    period.of("q").for_each(|served| *cars.entry(number(&served.message, "car") as u32).or_default() += 1.0);
    // Each sends 75. Only those at the threshold come and go.
    let whole = cars.values().filter(|&&count| count > 50.0).count();
    assert!(whole >= 55 && cars.len() <= 80, "{whole} of {}", cars.len());
}

#[test]
fn an_atomic_batch_is_kept_or_dropped_whole() {
    let mut rig = served("max_messages = 4000", "policy = 'random'");
    let mut served = Vec::new();
    for batch in 0..2000 {
        rig.publish("q", vec![Message::new("").with_attribute("batch", batch); 6], true);
        served.extend(rig.run(0.003, &[]).served);
    }
    served.extend(rig.run(4.0, &[]).served);
    assert!(served.len() < 10_000);
    assert!(
        served.chunk_by(|a, b| a.message.attributes == b.message.attributes).all(|batch| batch.len() == 6)
    );
}

#[test]
fn a_dry_run_only_counts() {
    let mut rig = served("max_delay = '500ms'", &format!("{BY_SPEED}, dry_run = true"));
    let period = rig.run(8.0, &[("q", 2000.0, reading)]);
    let queue = rig.queue("q");
    let shedding = queue.shedding.unwrap();
    assert_eq!((queue.books.shed, period.shed_receipts), (0, 0));
    assert_near(shedding.would_shed as f64 / period.offered.len() as f64, 0.47, 0.05);
    assert!(shedding.bands[1].would_shed > 3 * shedding.bands[2].would_shed, "{shedding:?}");
}

#[test]
fn the_measured_service_time_leaves_out_the_wait_in_the_prefetch() {
    let mut rig = Rig::new("queues.q.storage = 'memory'");
    (0..3).for_each(|_| rig.serve(&[("q", 10.0)]));
    let period = rig.run(20.0, &[("q", 360.0, |_| Message::new(vec![0; 300]))]);
    assert!(period.p99_delay("q") > 2.0);
    let measured = rig.queue("q").measured.unwrap();
    assert_near(measured.service_seconds.unwrap().mean, 0.010, 0.0005);
    assert_near(measured.rates.unwrap().mean, 360.0, 10.0);
    assert_near(measured.burstiness.unwrap(), 1.0, 0.3);
    assert_near(measured.message_bytes.unwrap().p50, 300.0, 3.0);
    assert_near(measured.load.unwrap(), 1.2, 0.25);
    assert_near(measured.depth.unwrap().max, rig.queue("q").peak_depth as f64, 12.0);

    rig.run(125.0, &[]);
    assert_eq!(rig.queue("q").measured.unwrap().rates, None);
}

#[test]
fn a_slow_consumer_beside_a_fast_one_holds_the_delay_too() {
    let mut rig = served("max_delay = '500ms'", "policy = 'random'");
    rig.serve(&[("q", 20.0)]);
    let period = rig.run(10.0, &[("q", 3000.0, plain)]);
    assert!(period.p99_delay("q") <= 0.5 && period.busy_seconds > 19.7, "{}", period.p99_delay("q"));
}

#[test]
fn a_consumer_with_many_workers_gets_enough_for_them_all() {
    let mut rig = served("max_delay = '5s'", "policy = 'random'");
    rig.disconnect_servers();
    rig.serve_with(&[("q", 300.0)], 16, Verdict::Ack);
    rig.run(20.0, &[("q", 32.0, plain)]);
    assert_eq!(rig.run(30.0, &[("q", 32.0, plain)]).shed_receipts, 0);
    rig.run(10.0, &[("q", 150.0, plain)]);
    let period = rig.run(20.0, &[("q", 150.0, plain)]);
    assert!(period.busy_seconds > 0.95 * 320.0 && period.p99_delay("q") < 5.0, "{}", period.busy_seconds);
}

#[test]
fn a_pause_that_the_delay_allows_sheds_nothing() {
    let mut rig = served("max_delay = '2s'", "policy = 'random'");
    rig.run(3.0, &[("q", 700.0, plain)]);
    rig.pause_servers(1.0);
    rig.run(8.0, &[("q", 700.0, plain)]);
    assert_eq!(rig.queue("q").books.shed, 0);
}

#[test]
fn of_a_flood_the_most_valuable_arrive_wherever_they_are_in_it() {
    let mut rig = served("max_delay = '2s'", BY_SPEED);
    rig.run(1.0, &[("q", 100.0, reading)]);
    let mut valuable = 0;
    for _ in 0..100 {
        rig.burst(
            "q",
            (0..1000).map(|n| Message::new("").with_attribute("speed", if n < 10 { 90 } else { 10 })),
        );
        valuable +=
            rig.run(0.002, &[]).of("q").filter(|served| number(&served.message, "speed") == 90.0).count();
    }
    valuable += rig.run(3.0, &[]).of("q").filter(|served| number(&served.message, "speed") == 90.0).count();
    assert_eq!(valuable, 1000);
}

#[test]
fn a_message_that_awaits_a_retry_is_not_late() {
    let mut rig = served("max_delay = '500ms', max_attempts = 3", "policy = 'random'");
    rig.disconnect_servers();
    rig.serve_with(&[("q", 1.0)], 1, Verdict::Retry(Some(1000)));
    rig.burst("q", vec![Message::new(""); 10]);
    rig.run(4.0, &[]);
    assert_eq!((rig.queue("q").books.shed, rig.queue("q").books.dead_lettered), (0, 10));
}

#[test]
fn a_consumer_that_keeps_reconnecting_is_not_in_an_outage() {
    let mut rig = served("max_delay = '1s'", "policy = 'random'");
    for _ in 0..50 {
        rig.disconnect_servers();
        rig.run(0.02, &[("q", 3000.0, plain)]);
        rig.serve(&[("q", 1.0)]);
        rig.run(0.1, &[("q", 3000.0, plain)]);
    }
    assert!(rig.queue("q").books.depth < 2000, "{:?}", rig.queue("q"));
}
