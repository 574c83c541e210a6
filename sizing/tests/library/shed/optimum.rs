//! The planner against a linear program, with a variable for the share of its traffic that each node gets.

use std::ops::{Range, RangeInclusive};

use microlp::{ComparisonOp, OptimizationDirection, Problem};
use mq_sizing::shed::{Objective, Plan};

use super::trees::Trees;

/// Whether a drop stands before a part. One that does is paid for whether it drops or not.
#[derive(Clone, Copy, PartialEq)]
enum Stands {
    Yes,
    No,
    /// Left to the solver, as an integer variable.
    IfBest,
}

/// The greatest utility or output rate within the budget, or `None` if nothing fits it.
fn best(
    trees: &Trees,
    objective: Objective,
    budget: f64,
    drop_cost: f64,
    stands: impl Fn(usize) -> Stands,
) -> Option<f64> {
    let mut program = Problem::new(OptimizationDirection::Maximize);
    let whole = program.add_var(0.0, (1.0, 1.0));
    let mut flows = vec![whole];
    let (mut load, mut fees) = (vec![0.0; trees.parts.len() + 1], Vec::new());
    for (index, part) in trees.parts.iter().enumerate() {
        let counts = part.end.is_some() && objective == Objective::Throughput;
        let least = if part.end.as_ref().is_some_and(|end| end.is_lossless) { 1.0 } else { 0.0 };
        let flow = program.add_var(if counts { part.rate } else { 0.0 }, (least, 1.0));
        let above = part.parent.map_or(0, |parent| parent + 1);
        let relation = if stands(index) == Stands::No { ComparisonOp::Eq } else { ComparisonOp::Le };
        program.add_constraint([(flow, 1.0), (flows[above], -1.0)], relation, 0.0);
        load[above] += if stands(index) == Stands::Yes { part.rate * drop_cost } else { 0.0 };
        if stands(index) == Stands::IfBest {
            let (placed, met) = (program.add_binary_var(0.0), program.add_var(0.0, (0.0, 1.0)));
            // Only a placed drop lowers the flow, and all the flow above then meets it.
            program.add_constraint(
                [(flows[above], 1.0), (flow, -1.0), (placed, -1.0)],
                ComparisonOp::Le,
                0.0,
            );
            program.add_constraint([(flows[above], 1.0), (placed, 1.0), (met, -1.0)], ComparisonOp::Le, 1.0);
            program.add_constraint([(flows[above], 1.0), (flow, -1.0), (met, -1.0)], ComparisonOp::Le, 0.0);
            fees.push((met, part.rate * drop_cost));
        }
        load[index + 1] += part.rate * part.cost;
        flows.push(flow);

        if let Some(end) = part.end.as_ref().filter(|_| objective == Objective::Utility) {
            let utility = program.add_var(end.importance, (0.0, 1.0));
            for &[low, high] in end.tolerance.knees().array_windows() {
                let slope = (high.1 - low.1) / (high.0 - low.0);
                program.add_constraint(
                    [(utility, 1.0), (flow, -slope)],
                    ComparisonOp::Le,
                    low.1 - slope * low.0,
                );
            }
        }
    }
    program.add_constraint(flows.into_iter().zip(load).chain(fees), ComparisonOp::Le, budget);
    match program.solve() {
        Ok(outcome) => Some(outcome.solution().unwrap().objective()),
        Err(microlp::Error::Infeasible) => None,
        Err(error) => panic!("{error}"),
    }
}

/// How far the plan falls short, as a share of the optimum's loss or output rate.
fn gap(trees: &Trees, objective: Objective, plan: &Plan, optimum: f64) -> f64 {
    if objective == Objective::Throughput {
        return (optimum - plan.output_rate()) / optimum.max(1e-3);
    }
    let least_loss =
        trees.parts.iter().filter_map(|part| Some(part.end.as_ref()?.importance)).sum::<f64>() - optimum;
    (plan.loss() - least_loss) / least_loss.max(1e-3)
}

fn budgets(trees: &Trees) -> impl Iterator<Item = f64> {
    let load = trees.network.load();
    [0.13, 0.37, 0.61, 0.93].into_iter().map(move |share| share * load).filter(|&budget| budget > 0.0)
}

#[test]
fn random_trees_are_planned_within_1_percent_of_the_linear_program() {
    for objective in [Objective::Utility, Objective::Throughput] {
        let (mut worst, mut compared) = (0.0_f64, 0);
        for seed in 0..500 {
            let trees = Trees::new(seed, 3);
            for budget in budgets(&trees) {
                let plan = trees.network.plan(objective, budget).unwrap();
                let load = trees.replay(&plan, 0.0);
                let optimum = best(&trees, objective, budget, 0.0, |_| Stands::Yes);
                assert_eq!(plan.is_feasible(), optimum.is_some(), "seed {seed}");
                let Some(optimum) = optimum else { continue };
                let gap = gap(&trees, objective, &plan, optimum).abs();
                assert!(
                    gap < 1e-6 && (load / budget - 1.0).abs() < 1e-9,
                    "seed {seed}: gap {gap}, load {load}"
                );
                (worst, compared) = (worst.max(gap), compared + 1);
            }
        }
        println!("{objective}: the worst gap in {compared} plans is {worst:.1e}");
        assert!(compared > 1000);
    }
}

/// No plan with a smaller worst error fits the budget, since each node must run for its neediest output.
#[test]
fn random_trees_get_the_least_error_that_fits() {
    for seed in 0..500 {
        let trees = Trees::new(seed, 3);
        for budget in budgets(&trees) {
            let plan = trees.network.plan(Objective::Accuracy, budget).unwrap();
            let load = trees.replay(&plan, 0.0);
            let error = plan.relative_error().unwrap() * 0.9999;
            let (mut needs, mut needed) = (vec![0.0_f64; trees.parts.len()], 0.0);
            for (index, part) in trees.parts.iter().enumerate().rev() {
                if let Some(end) = &part.end {
                    needs[index] = if end.is_lossless {
                        1.0
                    } else {
                        (end.aggregate.relative_error(1.0) / error).min(1.0)
                    };
                }
                needed += needs[index] * part.rate * part.cost;
                part.parent.into_iter().for_each(|parent| needs[parent] = needs[parent].max(needs[index]));
            }
            assert!(needed > budget && plan.is_feasible() == (load <= budget * (1.0 + 1e-9)), "seed {seed}");
        }
    }
}

/// With a cost for each drop the problem is not convex, so the optimum takes a program for each set of
/// drops, or an integer program where the sets are too many.
fn best_with_costly_drops(trees: &Trees, objective: Objective, budget: f64, drop_cost: f64) -> Option<f64> {
    let locations = locations(trees);
    let solve = |stands: &dyn Fn(usize) -> Stands| {
        best(trees, objective, budget, drop_cost, |part| {
            locations.binary_search(&part).map_or(Stands::No, stands)
        })
    };
    if locations.len() > 7 {
        return solve(&|_| Stands::IfBest);
    }
    let optima = (0..1_u32 << locations.len())
        .filter_map(|set| solve(&|bit| if set >> bit & 1 == 1 { Stands::Yes } else { Stands::No }));
    optima.reduce(f64::max)
}

fn locations(trees: &Trees) -> Vec<usize> {
    (0..trees.parts.len()).filter(|&part| trees.parts[part].is_location).collect()
}

/// The worst gap among the trees with so many `places` for a drop. Each plan must keep its budget.
fn worst_costly_gap(
    objective: Objective,
    drop_cost: f64,
    seeds: Range<u64>,
    depth: u32,
    places: RangeInclusive<usize>,
) -> f64 {
    let mut gaps = Vec::new();
    for seed in seeds {
        let mut trees = Trees::new(seed, depth);
        if !places.contains(&locations(&trees).len()) {
            continue;
        }
        trees.network.set_drop_cost(drop_cost);
        let road_map = trees.network.road_map(objective).unwrap();
        for budget in budgets(&trees) {
            let plan = road_map.plan(budget).unwrap();
            let load = trees.replay(&plan, drop_cost);
            let optimum = best_with_costly_drops(&trees, objective, budget, drop_cost);
            assert_eq!(plan.is_feasible(), optimum.is_some(), "seed {seed}");
            assert!(optimum.is_none() || load <= budget * (1.0 + 1e-9), "seed {seed}");
            gaps.extend(optimum.map(|optimum| gap(&trees, objective, &plan, optimum).abs()));
        }
    }
    let plans = gaps.len();
    let worst = gaps.into_iter().reduce(f64::max).unwrap();
    println!(
        "{objective}, drop cost {drop_cost}, {places:?} places: the worst gap in {plans} plans is {worst:.1e}"
    );
    worst
}

#[test]
fn costly_drops_in_few_places_are_planned_exactly() {
    for objective in [Objective::Utility, Objective::Throughput] {
        assert!(worst_costly_gap(objective, 0.0001, 0..300, 2, 1..=7) < 1e-6);
    }
}

#[test]
fn costly_drops_in_many_places_match_the_integer_program() {
    for objective in [Objective::Utility, Objective::Throughput] {
        assert!(worst_costly_gap(objective, 0.0001, 0..100, 3, 8..=24) < 1e-6);
    }
}

#[test]
#[ignore = "a measurement"]
fn gaps_with_other_seeds_and_costlier_drops() {
    for drop_cost in [0.0001, 0.001, 0.003] {
        worst_costly_gap(Objective::Utility, drop_cost, 1000..1500, 2, 1..=10);
        worst_costly_gap(Objective::Utility, drop_cost, 1000..1200, 3, 11..=40);
    }
}

#[test]
fn each_entry_of_a_road_map_saves_more_and_is_the_plan_for_its_load() {
    for (seed, drop_cost) in (0..100).map(|seed| (seed, 0.0)).chain((0..40).map(|seed| (seed, 0.0005))) {
        let mut trees = Trees::new(seed, 3);
        trees.network.set_drop_cost(drop_cost);
        let road_map = trees.network.road_map(Objective::Utility).unwrap();
        let entries: Vec<_> = road_map.entries().collect();
        assert!(entries[0].drops().is_empty());
        let half = trees.network.load() / 2.0;
        assert_eq!(trees.network.plan(Objective::Utility, half), road_map.plan(half), "seed {seed}");
        for [before, entry] in entries.array_windows() {
            assert!(entry.load() < before.load() && entry.loss() >= before.loss() - 1e-9, "seed {seed}");
            let plan = road_map.plan(trees.replay(entry, drop_cost)).unwrap();
            assert!((plan.loss() - entry.loss()).abs() < 1e-6, "seed {seed}");
        }
    }
}
