use std::hint::black_box;
use std::time::Instant;

use mq_sizing::shed::{Aggregate, Network, Node, Objective, Output, ShedError, Tolerance};

use super::{assert_near, queue};

const OBJECTIVES: [Objective; 3] = [Objective::Utility, Objective::Accuracy, Objective::Throughput];

fn knee_at_half(utility: f64) -> Output {
    Output::sheddable().with_tolerance(Tolerance::new(&[(0.5, utility)]).unwrap())
}

fn counted() -> Output {
    Output::sheddable().with_aggregate(Aggregate::count(1000.0))
}

/// An input and an operator that halves it, then two branches. Gives the input, the branches and their outputs.
fn split(rate: f64, costs: [f64; 3], outputs: [Output; 2]) -> (Network, [Node; 5]) {
    let mut network = Network::new();
    let input = network.input(rate);
    let shared = network.operator(input, costs[0], 0.5);
    let [b, c] = [costs[1], costs[2]].map(|cost| network.operator(shared, cost, 1.0));
    let [first, second] = outputs;
    let (first, second) = (network.output(b, first), network.output(c, second));
    (network, [input, b, c, first, second])
}

#[test]
fn the_utility_example_relaxes_a_drop_and_loses_0_55() {
    let (network, nodes) = split(100.0, [10.0, 20.0, 60.0], [knee_at_half(0.7), knee_at_half(0.6)]);
    let [input, b, c, first, second] = nodes;
    let plan = network.plan(Objective::Utility, 3000.0).unwrap();
    assert_near([network.load(), plan.load(), plan.loss()], [5000.0, 3000.0, 0.55]);
    assert_near([input, b, c].map(|node| plan.kept(node)), [0.75, 1.0, 2.0 / 3.0]);

    let road_map = network.road_map(Objective::Utility).unwrap();
    let row = |plan: mq_sizing::shed::Plan| {
        [plan.delivered(first), plan.delivered(second), plan.load(), plan.loss()]
    };
    let rows: Vec<_> = road_map.entries().map(row).collect();
    assert_near(rows[0], [1.0, 1.0, 5000.0, 0.0]);
    assert_near(rows[1], [1.0, 0.5, 3500.0, 0.4]);
    assert_near(rows[2], [0.5, 0.5, 2500.0, 0.7]);
    assert_near([road_map.load_coefficient(input)], [50.0]);
}

#[test]
fn the_accuracy_example_gives_both_sums_an_error_of_0_03223() {
    let sums = [10_000.0, 40_000.0].map(|n| Aggregate::sum(n, 3.0, 3.0));
    assert_eq!(sums.map(|sum| format!("{:.6}", sum.relative_error(1.0))), ["0.023018", "0.011509"]);
    let outputs = sums.map(|sum| Output::sheddable().with_aggregate(sum));
    let (network, [input, b, c, first, second]) = split(1000.0, [0.0004, 0.001, 0.002], outputs);
    let plan = network.plan(Objective::Accuracy, 1.0).unwrap();
    assert_eq!(format!("{:.5}", plan.relative_error().unwrap()), "0.03223");
    assert_near(
        [network.load(), plan.delivered(first), plan.delivered(second)],
        [1.9, 5.0 / 7.0, 5.0 / 14.0],
    );
    assert_near([input, b, c].map(|node| plan.kept(node)), [5.0 / 7.0, 1.0, 0.5]);
}

#[test]
fn a_chain_of_filters_keeps_the_share_that_fits_at_its_input() {
    let mut network = Network::new();
    let input = network.input(1000.0);
    let first = network.operator(input, 0.001, 0.5);
    let second = network.operator(first, 0.003, 0.2);
    network.output(second, Output::sheddable());
    let plan = network.plan(Objective::Throughput, 1.0).unwrap();
    assert_near([plan.kept(input), plan.output_rate()], [0.4, 40.0]);
    assert_eq!(plan.drops().len(), 1);
}

#[test]
fn nothing_above_a_lossless_output_is_dropped() {
    let (network, [input, _, c, first, second]) =
        split(100.0, [10.0, 20.0, 60.0], [Output::lossless(), counted()]);
    for objective in OBJECTIVES {
        let plan = network.plan(objective, 3500.0).unwrap();
        assert_near([plan.kept(input), plan.kept(c)], [1.0, 0.5]);
        for (budget, is_feasible) in [(2000.0, true), (1999.0, false), (0.0, false), (-1.0, false)] {
            let plan = network.plan(objective, budget).unwrap();
            assert_eq!((plan.is_feasible(), plan.load()), (is_feasible, 2000.0));
            assert_eq!([plan.delivered(first), plan.delivered(second)], [1.0, 0.0]);
        }
    }
}

#[test]
fn what_costs_nothing_is_never_shed() {
    let mut network = Network::new();
    let worthless = Output::sheddable().with_importance(0.0);
    let idle = queue(&mut network, 0.0, 1.0, worthless.clone().with_aggregate(Aggregate::count(0.0)));
    let free = queue(&mut network, 10.0, 0.0, worthless);
    let busy = queue(&mut network, 10.0, 1.0, counted());
    for objective in OBJECTIVES {
        for budget in [5.0, 0.0] {
            let plan = network.plan(objective, budget).unwrap();
            assert_near([idle, free, busy].map(|output| plan.delivered(output)), [1.0, 1.0, budget / 10.0]);
        }
    }
}

#[test]
fn outputs_that_tie_give_way_in_equal_proportion() {
    let mut network = Network::new();
    // All three lose 0.01 for each unit saved, as far as the last one's knee.
    let outputs = [
        queue(&mut network, 100.0, 1.0, Output::sheddable()),
        queue(&mut network, 1000.0, 0.3, Output::sheddable().with_importance(3.0)),
        queue(&mut network, 60.0, 1.0, knee_at_half(0.7)),
    ];
    for (budget, expected) in [(368.0, [0.8, 0.8, 0.8]), (130.0, [0.25, 0.25, 0.5])] {
        let plan = network.plan(Objective::Utility, budget).unwrap();
        assert_near(outputs.map(|output| plan.delivered(output)), expected);
    }
}

#[test]
fn a_drop_pays_its_own_cost_and_is_placed_only_where_it_gains() {
    let mut network = Network::new();
    network.set_drop_cost(2.0);
    let cheap = queue(&mut network, 100.0, 2.0, Output::sheddable().with_importance(0.0));
    let costly = queue(&mut network, 100.0, 10.0, Output::sheddable());
    // Saving 300 takes 100 × (x × 10 − 2) = 300, so x = 0.5.
    let plan = network.plan(Objective::Utility, 900.0).unwrap();
    assert_near([plan.delivered(cheap), plan.delivered(costly), plan.load()], [1.0, 0.5, 900.0]);
    let plan = network.plan(Objective::Utility, 300.0).unwrap();
    assert_eq!((plan.is_feasible(), plan.load()), (false, 400.0));
}

#[test]
fn one_costly_drop_is_placed_where_two_would_lose_more() {
    let mut network = Network::new();
    network.set_drop_cost(2.0);
    let outputs = [0.6, 0.61].map(|knee| queue(&mut network, 100.0, 10.0, knee_at_half(knee)));
    // Saving 350 takes 55% of one queue, past its knee. Staying above both knees takes 75%, and loses 0.59.
    let plan = network.plan(Objective::Utility, 1650.0).unwrap();
    assert_near(outputs.map(|output| plan.delivered(output)), [1.0, 0.45]);
    assert_near([plan.loss()], [0.451]);
}

#[test]
fn a_free_output_gives_way_if_one_drop_then_does_for_several() {
    let mut network = Network::new();
    network.set_drop_cost(2.0);
    let input = network.input(100.0);
    let free = network.output(input, Output::sheddable().with_importance(0.0));
    for _ in 0..2 {
        let consumer = network.operator(input, 10.0, 1.0);
        network.output(consumer, Output::sheddable());
    }
    let plan = network.plan(Objective::Utility, 300.0).unwrap();
    assert_near([plan.kept(input), plan.delivered(free), plan.load()], [0.05, 0.05, 300.0]);
}

/// 256 nodes and 2,032 graph points under one split, with costly drops: too many sets for the search to end.
fn wide_split() -> Network {
    let (mut network, mut random) = (Network::new(), fastrand::Rng::with_seed(1));
    network.set_drop_cost(0.1);
    let input = network.input(1000.0);
    let shared = network.operator(input, 10.0, 1.0);
    for _ in 0..127 {
        let knees: Vec<_> = (0..14).map(|_| random.f64()).map(|share| (share, share.sqrt())).collect();
        let consumer = network.operator(shared, 0.1 + random.f64(), 1.0);
        network.output(consumer, Output::sheddable().with_tolerance(Tolerance::new(&knees).unwrap()));
    }
    network
}

#[test]
fn a_search_cut_short_keeps_its_budgets_and_an_orderly_road_map() {
    let network = wide_split();
    let road_map = network.road_map(Objective::Utility).unwrap();
    for budget in (1..20).map(|step| network.load() * f64::from(step) / 20.0) {
        let plan = road_map.plan(budget).unwrap();
        assert!(plan.is_feasible() && plan.load() <= budget * (1.0 + 1e-9), "{budget}");
    }
    let entries: Vec<_> = road_map.entries().collect();
    assert!(entries.array_windows().all(|[a, b]| b.load() < a.load() && b.loss() >= a.loss()));
}

#[test]
fn a_standing_queue_adds_load_as_it_melts() {
    let mut network = Network::new();
    let input = network.input_with_queue(100.0, 500.0);
    let consumer = network.operator(input, 2.0, 1.0);
    let output = network.output(consumer, Output::sheddable());
    assert_near([network.load()], [200.0]);
    network.set_melt_rate(0.2);
    let plan = network.plan(Objective::Utility, 300.0).unwrap();
    assert_near([network.load(), plan.delivered(output)], [400.0, 0.75]);
}

#[test]
fn an_error_names_its_node() {
    let refusal = |network: &Network, objective| network.plan(objective, 1.0).unwrap_err();
    let mut network = Network::new();
    let output = queue(&mut network, 10.0, 1.0, Output::sheddable());
    assert_eq!(refusal(&network, Objective::Accuracy), ShedError::NoAggregate(output));
    assert!(network.plan(Objective::Utility, f64::NAN).is_err());

    let mut other = Network::new();
    let stray = other.operator(output, 1.0, 1.0);
    assert_eq!(refusal(&other, Objective::Utility), ShedError::Source(stray));

    let negative = network.input(-1.0);
    let error = refusal(&network, Objective::Utility);
    assert_eq!(error.node(), Some(negative));
    assert_eq!(error.to_string(), "-1 is not a usable rate; give a finite number, 0 or more");
}

#[test]
fn a_tolerance_must_rise_and_be_concave() {
    let graph = Tolerance::new(&[(0.8, 1.0), (0.5, 0.7)]).unwrap();
    assert_near([0.0, 0.25, 0.65, 0.9, 7.0].map(|share| graph.utility(share)), [0.0, 0.35, 0.85, 1.0, 1.0]);
    assert_eq!(Tolerance::new(&[]).unwrap(), Tolerance::linear());
    let bad: [&[_]; 5] = [
        &[(0.5, 0.4)],
        &[(0.5, 0.9), (1.0, 0.8)],
        &[(0.5, 0.6), (0.5, 0.7)],
        &[(50.0, 0.7)],
        &[(0.5, f64::NAN)],
    ];
    bad.into_iter().for_each(|points| assert!(Tolerance::new(points).is_err(), "{points:?}"));
}

#[test]
fn an_objective_reads_as_it_prints() {
    OBJECTIVES.into_iter().for_each(|objective| assert_eq!(objective.to_string().parse(), Ok(objective)));
    assert!("speed".parse::<Objective>().is_err());
}

#[test]
#[ignore = "a measurement"]
fn time_to_plan_a_flat_network() {
    let mut random = fastrand::Rng::with_seed(1);
    for segments in [1, 16] {
        let shares = (1..segments).map(|knee| f64::from(knee) / f64::from(segments));
        let tolerance =
            Tolerance::new(&shares.map(|share| (share, share.sqrt())).collect::<Vec<_>>()).unwrap();
        let mut network = Network::new();
        for _ in 0..300 {
            let output = Output::sheddable().with_aggregate(Aggregate::count(random.f64() * 1e4));
            queue(
                &mut network,
                random.f64() * 1000.0,
                random.f64(),
                output.with_tolerance(tolerance.clone()),
            );
        }
        for objective in OBJECTIVES {
            let (budget, start) = (network.load() / 2.0, Instant::now());
            (0..1000).for_each(|_| drop(black_box(network.plan(objective, budget).unwrap())));
            println!("300 outputs of {segments} segments, {objective}: {:.0?}", start.elapsed() / 1000);
        }
    }
}

#[test]
#[ignore = "a measurement"]
fn time_to_plan_costly_drops() {
    let (network, start) = (wide_split(), Instant::now());
    black_box(network.plan(Objective::Utility, network.load() / 2.0).unwrap());
    println!("256 nodes with costly drops: {:.0?}", start.elapsed());
}
