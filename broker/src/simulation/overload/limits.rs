//! What a queue that sheds does at its limit, and at the manager's.

use mq_protocol::Message;

use super::rig::{Rig, Served};
use super::{assert_near, number};

const BY_TYPE: &str = "shed = { policy = 'semantic', attribute = 'type', \
     utility = [{ is = 'position', value = 0.1 }, { is = 'alarm', value = 1 }] }";

/// Positions from 20 vehicles, with ten alarms among them.
fn traffic(count: u32) -> impl Iterator<Item = Message> {
    (0..count + 10).map(move |n| {
        let kind = if n % (count / 10 + 1) == 0 { "alarm" } else { "position" };
        Message::new("").with_kind(kind).with_attribute("n", n).with_attribute("car", n % 20)
    })
}

/// What is left of so many positions in a persistent queue with no consumer, after a power cut.
fn survivors(limit: u32, count: u32, keys: &str) -> Vec<Served> {
    let mut rig = Rig::new(&format!("queues.q = {{ max_messages = {limit}, {keys} }}"));
    let messages: Vec<_> = traffic(count).collect();
    // Checkpoints come between, and put pages on disk.
    for part in messages.chunks(messages.len() / 4) {
        rig.run(6.0, &[]);
        rig.burst("q", part.to_vec());
    }
    rig.run(1.0, &[]);
    let before = rig.queue("q");
    assert_eq!(
        (before.books.depth, before.shed_by_reason["full"]),
        (limit.into(), (count + 10 - limit).into())
    );

    rig.cut_power();
    let after = rig.queue("q");
    assert_eq!((after.books, after.shed_by_reason), (before.books, before.shed_by_reason));
    assert_eq!(after.shedding.map(|own| own.bands), before.shedding.map(|own| own.bands));
    rig.serve(&[("q", 0.1)]);
    let served = rig.run(2.0, &[]).served;
    assert!(served.len() == limit as usize && served.is_sorted_by_key(|served| number(&served.message, "n")));
    served
}

#[test]
fn drop_oldest_keeps_the_last() {
    assert_eq!(number(&survivors(200, 2000, "when_full = 'drop-oldest'")[0].message, "n"), 1810.0);
}

#[test]
fn semantic_drop_keeps_every_alarm_wherever_the_positions_are() {
    for (limit, count) in [(200, 2000), (2000, 4000), (10, 2000)] {
        let served = survivors(limit, count, &format!("ram_messages = 10, {BY_TYPE}"));
        assert_eq!(
            served.iter().filter(|served| served.message.kind.as_deref() == Some("alarm")).count(),
            10
        );
    }
}

#[test]
fn random_drop_spreads_survivors_over_time_and_their_weights_add_up() {
    for (limit, count, cached) in [(200, 2000, 1000), (1000, 10_000, 10)] {
        let keys = format!("ram_messages = {cached}, shed.policy = 'random'");
        let (served, all) = (survivors(limit, count, &keys), f64::from(count + 10));
        assert_eq!(served.iter().map(|served| served.weight).sum::<f64>(), all);
        for quarter in 0..4 {
            let part =
                served.iter().filter(|served| (4.0 * number(&served.message, "n") / all) as u8 == quarter);
            assert_near(part.clone().count() as f64 / f64::from(limit), 0.25, 0.08);
            assert_near(part.map(|served| served.weight).sum::<f64>() / all, 0.25, 0.12);
        }
    }
}

#[test]
fn random_drop_by_key_keeps_a_few_vehicles() {
    let served = survivors(400, 2000, "shed = { policy = 'random', key = 'car' }");
    let mut counts = [0; 20];
    served.iter().for_each(|served| counts[number(&served.message, "car") as usize] += 1);
    assert!(
        counts.iter().filter(|&&count| count > 0).count() <= 7 && counts.iter().any(|&count| count >= 100),
        "{counts:?}"
    );
    assert_eq!(served.iter().map(|served| served.weight).sum::<f64>(), 2010.0);
}

#[test]
fn a_stated_when_full_applies_once_nothing_less_valuable_waits() {
    let mut rig = Rig::new(&format!("queues.q = {{ max_messages = 5, when_full = 'refuse', {BY_TYPE} }}"));
    rig.burst("q", traffic(100).skip(1));
    let (period, queue) = (rig.run(1.0, &[]), rig.queue("q"));
    assert_eq!((period.shed_receipts, queue.books.shed, period.refusals), (0, 5, 99));
}

#[test]
fn a_queue_that_sheds_gives_the_manager_s_budgets_to_one_that_cannot() {
    for (storage, budget, count) in [("memory", "memory", 1300), ("persistent", "disk", 5000)] {
        let mut rig = Rig::new(&format!(
            "memory = '4MiB'\ndisk = '8MiB'
             queues.speeds = {{ storage = '{storage}', shed = {{ policy = 'random' }} }}
             queues.tolls = {{ storage = '{storage}' }}"
        ));
        let mut offer = |queue, count| {
            for _ in 0..count / 10 {
                rig.publish(queue, vec![Message::new(vec![0; 1000]); 10], false);
                assert_eq!(rig.run(0.02, &[]).refusals, 0);
            }
            rig.run(6.0, &[]);
            [rig.queue("speeds"), rig.queue("tolls")]
        };
        let [full, _] = offer("speeds", 2 * count);
        let [squeezed, tolls] = offer("tolls", count);
        assert_eq!((tolls.books.depth, tolls.refused), (count, 0));
        assert!(squeezed.books.depth < full.books.depth / 2, "{squeezed:?}");
        assert_eq!(squeezed.shed_by_reason.keys().collect::<Vec<_>>(), [budget]);
    }
}

#[test]
fn on_a_full_disk_it_sheds_and_holds_up_no_sibling() {
    let mut rig = Rig::new(
        "queues.speeds = { topics = ['t'], shed = { policy = 'random' } }
         queues.live = { topics = ['t'], storage = 'memory' }",
    );
    rig.run(1.0, &[]);
    rig.disk.set_capacity(Some(rig.disk.used()));
    let period = rig.run(4.0, &[("$topics", 500.0, |_| Message::new(vec![0; 1000]).with_topic("t"))]);
    rig.run(1.0, &[]);
    assert!(rig.queue("speeds").shed_by_reason["disk"] > 0);
    assert_eq!(rig.queue("live").books.depth, period.offered.len() as u64);
}
