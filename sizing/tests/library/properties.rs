//! What must hold for every workload.

use std::time::Duration;

use mq_sizing::{Plan, QueueShape, Workload};
use proptest::prelude::*;

use crate::{assert_close, at_utilization};

fn workloads() -> impl Strategy<Value = Workload> {
    (0.001..0.98, 0.0..4.0, 0.5..0.9999, 1..60_000u64).prop_map(|(utilization, cv, percentile, millis)| {
        at_utilization(utilization).cv(cv).percentile(percentile).outage(Duration::from_millis(millis))
    })
}

/// Mostly ordinary values, so that one odd parameter gets past the checks on the others.
fn sometimes_any(ordinary: std::ops::Range<f64>) -> impl Strategy<Value = f64> {
    prop_oneof![3 => ordinary, 1 => proptest::num::f64::ANY]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_harder_workload_never_needs_less(workload in workloads(), factor in 1.0..1.02) {
        let size = workload.size().unwrap();
        let mut faster = workload.clone();
        faster.rate *= factor;
        let surer = workload.clone().percentile(workload.percentile.midpoint(1.0));
        let longer = workload.clone().outage(workload.outage.mul_f64(factor));
        for harder in [faster, surer, longer] {
            let harder = harder.size().unwrap();
            prop_assert!(harder.percentile_messages >= size.percentile_messages);
            prop_assert!(harder.outage_messages >= size.outage_messages);
        }
    }

    #[test]
    fn the_size_meets_its_percentile(workload in workloads()) {
        let size = workload.size().unwrap();
        prop_assert!(size.tail_probability <= (1.0 - workload.percentile) * (1.0 + 1e-9));
        prop_assert!(size.outage_messages >= size.percentile_messages);
    }

    #[test]
    fn gamma_service_near_cv_one_is_exponential(utilization in 0.001..0.9999, nines in 1..=9) {
        let workload = at_utilization(utilization).percentile(1.0 - 0.1f64.powi(nines));
        let general = workload.cv(1.0 + 1e-12).size().unwrap();
        let geometric = utilization.powf(general.percentile_messages as f64 + 1.0);
        assert_close(general.tail_probability, geometric, 1e-6, utilization);
    }

    #[test]
    fn any_parameters_give_finite_figures_or_an_error(
        rate in sometimes_any(0.0..1100.0),
        cv in sometimes_any(0.0..5.0),
        percentile in sometimes_any(0.0..100.0),
        burst in sometimes_any(1.0..10.0),
        service_nanos in prop_oneof![3 => Just(1_000_000), 1 => any::<u64>()],
        message_size in prop_oneof![Just(512), any::<u64>()],
        outage_seconds in prop_oneof![3 => 0..1000u64, 1 => any::<u64>()],
    ) {
        let workload = Workload::new(rate, Duration::from_nanos(service_nanos), message_size)
            .cv(cv)
            .percentile(percentile)
            .burst(burst)
            .outage(Duration::from_secs(outage_seconds));
        match workload.size() {
            Ok(size) => {
                let figures = [size.mean_messages, size.tail_probability, size.drain_seconds];
                prop_assert!(figures.iter().all(|figure| figure.is_finite() && *figure >= 0.0), "{size:?}");
                let plan = Plan::new(&size, &QueueShape::default());
                prop_assert!(plan.limit_messages >= plan.ram_messages);
                prop_assert!(!plan.arithmetic().concat().contains("NaN"));
            }
            Err(error) => prop_assert!(error.to_string().contains("; "), "no fix in: {error}"),
        }
    }
}
