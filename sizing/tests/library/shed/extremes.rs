//! Any float gives an error or a sound result, never a panic.

use fastrand::Rng;
use mq_sizing::shed::{
    Aggregate, Join, Network, Objective, Output, Reading, Tolerance, UtilityEntry, UtilityTable,
    ValueHistogram,
};

fn float(random: &mut Rng) -> f64 {
    const USABLE: [f64; 9] = [0.0, -0.0, 5e-324, 1e-300, 1e-17, 1.0, 1e17, 1e300, f64::MAX];
    const UNUSABLE: [f64; 5] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1.0, f64::MIN];
    match random.u32(..40) {
        0 => UNUSABLE[random.usize(..UNUSABLE.len())],
        1..14 => USABLE[random.usize(..USABLE.len())],
        _ => random.f64(),
    }
}

#[test]
fn a_network_of_any_figures_is_refused_or_planned_soundly() {
    let mut planned = 0;
    for seed in 0..30_000 {
        let mut random = Rng::with_seed(seed);
        let mut any = || float(&mut random);
        let objective = [Objective::Utility, Objective::Accuracy, Objective::Throughput][seed as usize % 3];
        let mut network = Network::new();
        network.set_drop_cost(if seed % 2 == 0 { any() } else { 0.0 });
        network.set_melt_rate(any());
        let input = network.input_with_queue(any(), any());
        let shared = network.operator(input, any(), any());
        let mut ends = [input, shared, shared].map(|from| network.operator(from, any(), any()));
        if objective == Objective::Throughput {
            ends[0] = network.join(ends[0], shared, Join::new(any(), any(), [any(), any()]));
        }
        let outputs = ends.map(|from| {
            let output = Output::sheddable()
                .with_tolerance(Tolerance::new(&[(any(), any())]).unwrap_or(Tolerance::linear()));
            network.output(
                from,
                output.with_importance(any()).with_aggregate(Aggregate::sum(any(), any(), any())),
            )
        });
        let budget = network.load() * any();
        let Ok(plan) = network.plan(objective, budget) else { continue };
        planned += 1;
        assert!(outputs.iter().all(|&output| (0.0..=1.0).contains(&plan.delivered(output))), "seed {seed}");
        assert!(plan.load().is_finite() && !plan.loss().is_nan(), "seed {seed}");
        // A share below the smallest normal float has few digits.
        let slack = budget * 1e-6 + network.load().max(1.0) * f64::MIN_POSITIVE;
        assert!(!plan.is_feasible() || plan.load() <= budget + slack, "seed {seed}");
        assert!(network.road_map(objective).unwrap().entries().count() > 0);
    }
    assert!(planned > 5000, "{planned}");
}

#[test]
fn a_table_of_any_figures_is_refused_or_cut_soundly() {
    for seed in 0..3000 {
        let mut random = Rng::with_seed(seed);
        let mut any = || float(&mut random);
        let mut bounds = [-any(), any(), any()];
        bounds.sort_by(f64::total_cmp);
        let entries = [0, 1].map(|at| UtilityEntry::range(Some(bounds[at]), Some(bounds[at + 1]), any()));
        let Ok(table) = UtilityTable::new(entries.into(), any()) else { continue };
        let mut histogram = ValueHistogram::from_frequencies(&table, &[any(), any()], any());
        let cell = table.cell(Reading::Number(any()));
        histogram.record(cell);
        histogram.decay(any());
        let predicate = histogram.predicate(&table, any());
        assert!((0.0..=1.0).contains(&predicate.drop_chance(cell)), "seed {seed}");
        assert!(predicate.describe(&table, "v").len() < 400, "seed {seed}");
        assert!((0.0..=1.0).contains(&histogram.tolerance(&table).utility(0.5)), "seed {seed}");
    }
}
