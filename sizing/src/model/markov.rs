//! Exponential service, with any number of servers, fixed batches and a capacity: M/M/1 to Mˣ/M/c/K.
//!
//! The depth crosses from n − 1 or less to n or more as often as it crosses back:
//!
//! ```text
//! min(n, c)·μ·p(n) = (λ / b)·Σ p(k) over n − b ≤ k < n
//! ```
//!
//! A batch that does not fit is admitted in part, so a capacity only cuts the list short.

use super::sums::{SlidingSum, Weights};
use super::{MAX_LISTED, NEGLIGIBLE_WEIGHT, Occupancy, SETTLED_ERROR, SETTLED_STEPS, System};

/// The exact occupancy, or `None` if a bounded queue has too many states to list.
pub(super) fn occupancy(system: &System<'_>) -> Option<Occupancy> {
    let &System { utilization, servers, batch, capacity, service } = system;
    let batch_rate = utilization * servers as f64 / batch as f64;
    let decay = capacity.is_none().then(|| match batch {
        1 => -utilization.max(f64::MIN_POSITIVE).ln(),
        _ => service.queue_decay(utilization, batch),
    });
    let limit_ratio = decay.map(|decay| (-decay).exp());
    let last = capacity.unwrap_or((servers + 200 * batch) as u64);

    let (mut weights, mut window) = (Weights::new(), SlidingSum::new(batch));
    let (mut peak, mut settled) = (1.0f64, 0);
    for n in 1..=last {
        let previous = weights.last();
        let recent = window.push(previous);
        if recent < peak * NEGLIGIBLE_WEIGHT {
            return Some(Occupancy::from_weights(&weights.values, None));
        } else if settled == SETTLED_STEPS * batch {
            break;
        } else if n == MAX_LISTED as u64 {
            return None;
        }
        let weight = batch_rate * recent / n.min(servers as u64) as f64;
        let is_at_limit = limit_ratio.is_some_and(|ratio| (weight / previous - ratio).abs() < SETTLED_ERROR);
        settled = if is_at_limit { settled + 1 } else { 0 };
        peak = peak.max(weight);
        if let Some(factor) = weights.push(weight) {
            window.scale(factor);
            peak *= factor;
        }
    }
    Some(Occupancy::from_weights(&weights.values, decay))
}
