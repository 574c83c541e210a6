//! A network's hops against hand arithmetic, and its surges against a simulation in small time steps.

use std::time::Duration;

use mq_sizing::Workload;
use mq_sizing::network::{self, Cause, Fault, Manager};

use crate::assert_close;

const HOUR: Duration = Duration::from_secs(3600);

fn manager(name: &str, count: u32, rate: f64, service_ms: u64, to: Option<&str>) -> Manager {
    let mut manager = Manager::new(name);
    (manager.count, manager.rate, manager.message_size) = (count, rate, Some(512));
    manager.service_time = Some(Duration::from_millis(service_ms));
    manager.to = to.map(Into::into);
    manager
}

/// A hundred stations of 3/s that can send 50/s, and a centre that serves 1000/s.
fn toll() -> [Manager; 2] {
    [manager("station", 100, 3.0, 20, Some("centre")), manager("centre", 1, 0.0, 1, None)]
}

#[test]
fn a_lone_manager_is_sized_as_a_lone_queue() {
    let mut lone = manager("centre", 1, 333.3, 1, None);
    lone.outage = Duration::from_secs(900);
    let expected = Workload::new(333.3, Duration::from_millis(1), 512).outage(lone.outage).size().unwrap();
    let hop = network::size(&[lone]).unwrap().hops.remove(0);
    assert_eq!(hop.size, expected);
    assert_close(hop.drain_seconds(), expected.drain_seconds, 1e-5, "drain");
}

#[test]
fn an_outage_upstream_floods_a_hop_that_never_failed() {
    let mut managers = toll();
    managers[0].outage = HOUR;
    let hops = network::size(&managers).unwrap().hops;
    let flood_seconds = 3.0 * 3600.0 / (50.0 - 3.0);
    assert_close(hops[0].drain_seconds(), flood_seconds, 1e-9, "station");
    let surge = hops[1].worst().unwrap();
    assert_eq!((surge.cause, surge.peak_rate), (Cause::Outage(0), 5000.0));
    assert_close(surge.messages, (5000.0 - 1000.0) * flood_seconds, 1e-9, "backlog");
    assert_close(surge.drain_seconds, 300.0 * 3600.0 / (1000.0 - 300.0), 1e-9, "centre");
    assert!(hops[1].size.outage_messages as f64 > surge.messages);
}

#[test]
fn senders_no_faster_than_their_receiver_leave_it_no_backlog() {
    let mut managers = toll();
    (managers[0].outage, managers[0].service_time) = (HOUR, Some(Duration::from_millis(100)));
    let centre = network::size(&managers).unwrap().hops.remove(1);
    assert_eq!((centre.worst(), centre.size.outage_messages), (None, 0));
}

#[test]
fn downtime_is_an_outage_for_the_senders_but_a_consumers_outage_is_not() {
    let mut managers = toll();
    managers[1].outage = HOUR;
    assert_eq!(network::size(&managers).unwrap().hops[0].worst(), None);
    managers[1].downtime = HOUR / 2;
    let station = network::size(&managers).unwrap().hops.remove(0);
    assert_eq!(station.worst().unwrap().cause, Cause::Downtime(1));
    assert_eq!(station.size.workload.outage, HOUR / 2);
}

#[test]
fn the_slower_of_link_and_service_sets_the_pace_at_the_mean_size() {
    let mut managers = toll();
    (managers[1].rate, managers[1].message_size) = (100.0, Some(2560));
    for (bandwidth, is_link, max_rate) in [(512_000.0, true, 500.0), (2_048_000.0, false, 1000.0)] {
        managers[1].bandwidth = Some(bandwidth);
        let network = network::size(&managers).unwrap();
        let centre = &network.hops[1];
        assert_eq!((network.bottleneck, centre.size.workload.message_size), (1, 1024));
        assert_eq!((centre.is_link, centre.max_rate), (is_link, max_rate));
    }
}

#[test]
fn values_that_no_file_could_hold_are_refused() {
    let changes: [fn(&mut Manager); 6] = [
        |manager| manager.count = 0,
        |manager| manager.servers = 0,
        |manager| manager.rate = f64::NAN,
        |manager| manager.bandwidth = Some(f64::INFINITY),
        |manager| manager.bandwidth = Some(1e-300),
        |manager| manager.outage = Duration::MAX,
    ];
    for change in changes {
        let mut managers = toll();
        change(&mut managers[0]);
        assert_eq!(network::size(&managers).unwrap_err().manager, Some(0));
    }
    let twins = [toll()[1].clone(), toll()[1].clone()];
    assert_eq!(network::size(&twins).unwrap_err().fault, Fault::SameName("centre".into()));
}

/// Each manager sends to a later one, and is between 20% and 80% busy.
fn random_tree(random: &mut fastrand::Rng) -> Vec<Manager> {
    let length = random.usize(2..7);
    let mut totals = vec![0.0; length];
    let managers = (0..length).map(|at| {
        let mut manager = manager(&at.to_string(), random.u32(1..5), 1.0 + random.f64() * 9.0, 1, None);
        totals[at] += manager.rate * f64::from(manager.count);
        let busy = 0.2 + 0.6 * random.f64();
        manager.service_time = Some(Duration::from_secs_f64(busy * f64::from(manager.count) / totals[at]));
        (manager.outage, manager.downtime) =
            (Duration::from_secs(random.u64(5..20)), Duration::from_secs(random.u64(5..20)));
        if at + 1 < length {
            let receiver = random.usize(at + 1..length);
            totals[receiver] += totals[at];
            manager.to = Some(receiver.to_string());
        }
        manager
    });
    managers.collect()
}

/// The peak backlog of each member of each group, and when after the failure it last had one.
fn step_through(managers: &[Manager], cause: Cause) -> Vec<(f64, f64)> {
    const STEP: f64 = 1.0 / 64.0;
    let receiver = |at: usize| managers[at].to.as_ref().map(|name| name.parse::<usize>().unwrap());
    let (failed, length, stalls_senders) = match cause {
        Cause::Outage(at) => (at, managers[at].outage.as_secs_f64(), false),
        Cause::Downtime(at) => (at, managers[at].downtime.as_secs_f64(), true),
        _ => unreachable!(),
    };
    let (mut backlogs, mut seen) = (vec![0.0; managers.len()], vec![(0.0, 0.0); managers.len()]);
    for now in (0..64 * 120).map(|step| f64::from(step) * STEP) {
        for (at, manager) in managers.iter().enumerate() {
            let count = f64::from(manager.count);
            let is_stalled = now < length && (at == failed || stalls_senders && receiver(at) == Some(failed));
            let room =
                if is_stalled { 0.0 } else { STEP * count / manager.service_time.unwrap().as_secs_f64() };
            backlogs[at] += STEP * manager.rate * count;
            let sent = room.min(backlogs[at]);
            backlogs[at] -= sent;
            if let Some(receiver) = receiver(at) {
                backlogs[receiver] += sent;
            }
            if backlogs[at] > 0.0 {
                seen[at] = ((backlogs[at] / count).max(seen[at].0), now + STEP - length);
            }
        }
    }
    seen
}

#[test]
fn surges_agree_with_a_simulation_in_small_steps() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..40 {
        let managers = random_tree(&mut random);
        let hops = network::size(&managers).unwrap().hops;
        for cause in (0..managers.len()).flat_map(|at| [Cause::Outage(at), Cause::Downtime(at)]) {
            for (hop, (peak, drain)) in hops.iter().zip(step_through(&managers, cause)) {
                let found = hop.backlogs.iter().find(|backlog| backlog.cause == cause);
                let (messages, seconds) =
                    found.map_or((0.0, 0.0), |found| (found.messages, found.drain_seconds));
                assert!(
                    (messages - peak).abs() <= hop.max_rate / 32.0,
                    "{messages}, {peak}: {cause:?} {managers:?}"
                );
                assert!((seconds - drain).abs() <= 0.05, "{seconds}, {drain}: {cause:?} {managers:?}");
            }
        }
    }
}
