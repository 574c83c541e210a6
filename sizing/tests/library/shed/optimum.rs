//! The planner against a linear program, with a variable for the share of its traffic that each node gets.

use microlp::{ComparisonOp, OptimizationDirection, Problem};
use mq_sizing::shed::{Objective, Plan};

use super::trees::Trees;

/// The greatest utility or output rate within the budget, or `None` if nothing fits it. A drop may
/// stand only before the parts that `may_drop`, and costs `drop_cost` there whether it drops or not.
fn best(
    trees: &Trees,
    objective: Objective,
    budget: f64,
    drop_cost: f64,
    may_drop: impl Fn(usize) -> bool,
) -> Option<f64> {
    let mut program = Problem::new(OptimizationDirection::Maximize);
    let whole = program.add_var(0.0, (1.0, 1.0));
    let mut flows = vec![whole];
    let mut load = vec![0.0; trees.parts.len() + 1];
    for (index, part) in trees.parts.iter().enumerate() {
        let counts = part.end.is_some() && objective == Objective::Throughput;
        let least = if part.end.as_ref().is_some_and(|end| end.is_lossless) { 1.0 } else { 0.0 };
        let flow = program.add_var(if counts { part.rate } else { 0.0 }, (least, 1.0));
        let above = part.parent.map_or(0, |parent| parent + 1);
        let relation = if may_drop(index) { ComparisonOp::Le } else { ComparisonOp::Eq };
        program.add_constraint([(flow, 1.0), (flows[above], -1.0)], relation, 0.0);
        load[above] += if may_drop(index) { part.rate * drop_cost } else { 0.0 };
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
    program.add_constraint(flows.into_iter().zip(load), ComparisonOp::Le, budget);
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
                let optimum = best(&trees, objective, budget, 0.0, |_| true);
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

/// With a cost for each drop the problem is not convex, so the optimum takes a program for each set of drops.
#[test]
fn costly_drops_keep_the_budget_and_come_near_the_best_set_of_drops() {
    const DROP_COST: f64 = 0.0001;
    let mut gaps = Vec::new();
    for seed in 0..300 {
        let mut trees = Trees::new(seed, 2);
        trees.network.set_drop_cost(DROP_COST);
        let locations: Vec<_> =
            (0..trees.parts.len()).filter(|&part| trees.parts[part].is_location).collect();
        for budget in budgets(&trees).filter(|_| locations.len() <= 7) {
            let plan = trees.network.plan(Objective::Utility, budget).unwrap();
            let load = trees.replay(&plan, DROP_COST);
            let optima = (0..1_u32 << locations.len()).filter_map(|set| {
                let is_in_set = |part| locations.binary_search(&part).is_ok_and(|bit| set >> bit & 1 == 1);
                best(&trees, Objective::Utility, budget, DROP_COST, is_in_set)
            });
            let optimum = optima.reduce(f64::max);
            assert_eq!(plan.is_feasible(), optimum.is_some(), "seed {seed}");
            assert!(optimum.is_none() || load <= budget * (1.0 + 1e-9), "seed {seed}");
            gaps.extend(optimum.map(|optimum| gap(&trees, Objective::Utility, &plan, optimum)));
        }
    }
    gaps.sort_by(f64::total_cmp);
    let [median, high, worst] = [50, 95, 100].map(|percentile| gaps[(gaps.len() - 1) * percentile / 100]);
    println!(
        "costly drops, {} plans: median gap {median:.4}, 95th percentile {high:.4}, worst {worst:.4}",
        gaps.len()
    );
    assert!(gaps[0] > -1e-6 && high < 0.01);
}

#[test]
fn each_entry_of_a_road_map_saves_more_and_is_the_plan_for_its_load() {
    for seed in 0..100 {
        let trees = Trees::new(seed, 3);
        let road_map = trees.network.road_map(Objective::Utility).unwrap();
        let entries: Vec<_> = road_map.entries().collect();
        assert!(entries[0].drops().is_empty());
        for [before, entry] in entries.array_windows() {
            assert!(entry.load() < before.load() && entry.loss() >= before.loss() - 1e-9, "seed {seed}");
            let plan = road_map.plan(trees.replay(entry, 0.0)).unwrap();
            assert!((plan.loss() - entry.loss()).abs() < 1e-6, "seed {seed}");
        }
    }
}
