use mq_sizing::shed::{Join, Network, Node, Objective, Output, ShedError};

use super::assert_near;

/// An entry gives 0.1 results and an exit 0.4, and either costs 2 ms. Gives the inputs and the join.
fn journeys() -> (Network, [Node; 3]) {
    let mut network = Network::new();
    let (entries, exits) = (network.input(400.0), network.input(300.0));
    let join = network.join(entries, exits, Join::new(0.002, 0.001, [400.0, 100.0]));
    (network, [entries, exits, join])
}

#[test]
fn streams_are_admitted_whole_by_results_for_work_and_the_last_in_part() {
    let (mut network, [entries, exits, join]) = journeys();
    let output = network.output(join, Output::sheddable());
    for (budget, kept, rate) in [(2.0, [1.0, 1.0], 160.0), (1.0, [0.5, 1.0], 140.0), (0.3, [0.0, 0.5], 60.0)]
    {
        let plan = network.plan(Objective::Throughput, budget).unwrap();
        assert_near([plan.kept(entries), plan.kept(exits)], kept);
        assert_near(
            [plan.output_rate(), plan.delivered(output), plan.load()],
            [rate, rate / 160.0, budget.min(1.4)],
        );
    }
}

#[test]
fn work_and_results_below_a_join_count_for_the_stream_that_causes_them() {
    let (mut network, [entries, exits, join]) = journeys();
    let plates = network.input(100.0);
    let second = network.join(join, plates, Join::new(0.005, 0.01, [10.0, 200.0]));
    network.output(second, Output::sheddable());
    // Results and work for each message: entries 0.2 for 2.5 ms, exits 0.8 for 4 ms, plates 0.1 for 5 ms.
    assert_near([network.load()], [1.0 + 1.2 + 0.5]);
    let plan = network.plan(Objective::Throughput, 1.7).unwrap();
    assert_near([exits, entries, plates].map(|input| plan.kept(input)), [1.0, 0.5, 0.0]);
    assert_near([plan.output_rate()], [240.0 + 40.0]);
}

#[test]
fn a_stream_that_is_also_lossless_is_dropped_only_on_its_way_to_the_join() {
    let (mut network, [entries, _, join]) = journeys();
    let archive = network.output(entries, Output::lossless());
    network.output(join, Output::sheddable());
    let plan = network.plan(Objective::Throughput, 1.0).unwrap();
    let &[(location, kept)] = plan.drops() else { panic!("{plan:?}") };
    assert_eq!((location.after, location.before), (Some(entries), join));
    assert_near([kept, plan.delivered(archive)], [0.5, 1.0]);
}

#[test]
fn a_lossless_output_below_a_join_protects_both_streams() {
    let (mut network, [.., join]) = journeys();
    let output = network.output(join, Output::lossless());
    let plan = network.plan(Objective::Throughput, 1.0).unwrap();
    assert_eq!((plan.is_feasible(), plan.delivered(output), plan.drops().len()), (false, 1.0, 0));
}

#[test]
fn only_throughput_plans_a_join() {
    let (mut network, [.., join]) = journeys();
    network.output(join, Output::sheddable());
    for objective in [Objective::Utility, Objective::Accuracy] {
        assert_eq!(network.plan(objective, 1.0), Err(ShedError::JoinNeedsThroughput(join)));
    }
}
