//! Plans, held against the traffic and found from it.

use mq_protocol::Message;

use super::rig::{Rig, Source};
use super::{assert_near, plain};

const SIZING: &str = "sizing = { rate = 200, service_time = '2ms', message_size = '100B', outage = '30s' }";

fn at(rate: f64) -> [Source; 1] {
    [("q", rate, |_| Message::new(vec![0; 100]))]
}

fn alarms(rig: &Rig) -> String {
    rig.manager().alarms.into_iter().map(|alarm| format!("{}: {}", alarm.kind, alarm.text)).collect()
}

fn served(config: &str) -> Rig {
    let mut rig = Rig::new(config);
    rig.serve(&[("q", 2.0)]);
    rig
}

#[test]
fn within_its_plan_a_queue_has_the_predicted_depth_and_survives_the_stated_outage() {
    let mut rig = served(&format!("queues.q = {{ storage = 'memory', when_full = 'refuse', {SIZING} }}"));
    for _ in 0..50 {
        rig.run(1.0, &at(200.0));
        assert_eq!(alarms(&rig), "");
    }
    let queue = rig.queue("q");
    let (plan, survival) = (queue.plan.unwrap(), queue.outage_survival_seconds.unwrap());
    assert_near(plan.observed_percentile_messages.unwrap() as f64, plan.percentile_messages as f64, 1.0);

    rig.disconnect_servers();
    assert_eq!(rig.run(0.95 * survival, &at(200.0)).refusals, 0);
    assert_eq!(alarms(&rig), "");
    assert!(rig.run(0.15 * survival, &at(200.0)).refusals > 0);
    let queue = rig.queue("q");
    assert!(
        queue.plan.unwrap().observed_percentile_messages < Some(10)
            && queue.outage_survival_seconds == Some(0.0)
    );
}

#[test]
fn an_alarm_names_what_has_outgrown_the_plan_until_it_fits_again() {
    let mut rig = served(&format!("queues.q = {{ storage = 'memory', {SIZING} }}"));
    let large: [Source; 1] = [("q", 200.0, |_| Message::new(vec![0; 300]))];
    for (sources, cause) in [(at(300.0), "/s arrive, against 200/s"), (large, "against 100 B")] {
        rig.run(10.0, &sources);
        assert!(
            alarms(&rig).starts_with("plan: q@m has outgrown") && alarms(&rig).contains(cause),
            "{}",
            alarms(&rig)
        );
        rig.run(25.0, &at(190.0));
        assert_eq!(alarms(&rig), "");
    }
    rig.disconnect_servers();
    rig.serve(&[("q", 4.0)]);
    rig.run(15.0, &at(190.0));
    assert!(alarms(&rig).contains("against 2ms"), "{}", alarms(&rig));
}

#[test]
fn batches_at_the_planned_rate_raise_the_alarm_if_they_overfill_the_buffer() {
    let mut rig = served(&format!("queues.q = {{ storage = 'memory', in_flight = 10, {SIZING} }}"));
    rig.run(20.0, &at(10.0));
    rig.burst("q", vec![Message::new(""); 1500]);
    rig.run(2.0, &[]);
    assert!(alarms(&rig).contains("find the sized buffer full"), "{}", alarms(&rig));
}

#[test]
fn automatic_sizing_follows_a_tripling_smoothly_and_remembers_it() {
    let mut rig = served("queues.q.sizing = { auto = true, outage = '15m' }");
    assert_eq!(rig.queue("q").plan, None);
    rig.run(20.0, &at(100.0));
    let first = rig.queue("q").plan.unwrap();
    assert_near(first.rate, 105.0, 15.0);
    let mut rate = first.rate;
    for _ in 0..25 {
        assert_eq!(rig.run(1.0, &at(300.0)).refusals, 0);
        let before = std::mem::replace(&mut rate, rig.queue("q").plan.unwrap().rate);
        assert!((0.96..=1.55).contains(&(rate / before)), "from {before} to {rate}");
    }
    rig.run(6.0, &[]);
    let plan = rig.queue("q").plan.unwrap();
    assert_near(plan.rate, 305.0, 20.0);
    assert_near(plan.outage_messages as f64 / plan.rate, 905.0, 5.0);
    assert!(
        plan.percentile_messages > 2 * first.percentile_messages
            && plan.reserved_disk_bytes > 2 * first.reserved_disk_bytes
    );
    assert_eq!((rig.queue("q").limit_messages, alarms(&rig)), (None, String::new()));

    rig.cut_power();
    rig.run(0.1, &[]);
    let after = rig.queue("q").plan.unwrap();
    assert_near(after.rate / plan.rate, 1.0, 0.04);
    assert_near(after.reserved_disk_bytes as f64 / plan.reserved_disk_bytes as f64, 1.0, 0.04);
}

#[test]
fn an_automatic_plan_forgets_a_burst_soon_and_a_lasting_rate_over_days_and_discards_nothing() {
    let mut rig = Rig::new(
        "queues.q.sizing = { auto = true, rate = 100, service_time = '1ms', message_size = '100B', outage = '1m' }",
    );
    rig.run(10.0, &at(2000.0));
    let (before, rate) = (rig.queue("q"), |rig: &Rig| rig.queue("q").plan.unwrap().rate);
    assert!(rate(&rig) > 1500.0);
    rig.skip(6.0 * 3600.0);
    assert_near(rate(&rig), 115.0, 20.0);
    let lasting = rate(&rig);
    (0..16).for_each(|_| rig.skip(6.0 * 3600.0));
    assert_near(rate(&rig) / lasting, 0.24, 0.03);

    let after = rig.queue("q");
    let reserved = after.plan.unwrap().reserved_disk_bytes;
    assert_eq!(after.books, before.books);
    assert!(after.disk_bytes <= reserved && reserved < before.plan.unwrap().reserved_disk_bytes / 4);
}

#[test]
fn too_few_consumers_after_an_outage_raise_the_alarm() {
    let mut rig = Rig::new(
        "queues.q.sizing = { rate = 800, service_time = '2ms', message_size = '100B', servers = 4 }",
    );
    rig.run(1.0, &at(800.0));
    rig.serve(&[("q", 2.0)]);
    rig.run(4.0, &at(800.0));
    assert!(alarms(&rig).contains("its consumers have a load of 1"), "{}", alarms(&rig));
}

#[test]
fn an_automatic_plan_stays_within_the_budget_and_says_so() {
    let mut rig = served(
        "memory = '8MiB'
         queues.q = { storage = 'memory', sizing = { auto = true, outage = '1h' } }
         queues.other = { storage = 'memory', when_full = 'refuse' }",
    );
    rig.run(5.0, &at(300.0));
    let plan = rig.queue("q").plan.unwrap();
    assert!((1 << 20..2 << 20).contains(&plan.reserved_memory_bytes), "{plan:?}");
    assert!(alarms(&rig).contains("of memory, and it can reserve"), "{}", alarms(&rig));

    // Another queue takes all that is left, and none of that.
    rig.disconnect_servers();
    rig.burst("other", vec![Message::new(vec![0; 1000]); 3000]);
    assert!(rig.run(0.1, &[]).refusals > 0 && rig.queue("other").books.depth > 1000);
    assert_eq!(rig.run(10.0, &at(300.0)).refusals, 0);
}

#[test]
fn an_automatic_buffer_grows_to_the_bursts_that_it_sees() {
    let mut rig = served("queues.q = { storage = 'memory', sizing.auto = true }");
    for _ in 0..20 {
        rig.burst("q", vec![Message::new(""); 200]);
        rig.run(1.0, &[("q", 10.0, plain)]);
    }
    let plan = rig.queue("q").plan.unwrap();
    assert!(plan.percentile_messages < 10 && (190..260).contains(&plan.burst_messages), "{plan:?}");
}
