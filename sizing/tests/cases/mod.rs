//! Figures computed independently, in 80-digit arithmetic, which the library and the program must both give.

use std::collections::HashMap;

use serde_json::Value;

/// A row of the table, by heading, without its empty cells.
pub(crate) type Case = HashMap<&'static str, f64>;

pub(crate) fn all() -> Vec<Case> {
    let mut lines = include_str!("sizes.txt").lines().map(str::split_whitespace);
    let headings = lines.next().unwrap();
    let cases = lines.map(|cells| {
        let filled = headings.clone().zip(cells).filter(|&(_, cell)| cell != "-");
        filled.map(|(heading, cell)| (heading, cell.parse().unwrap())).collect()
    });
    cases.collect()
}

/// `size` is a serialized `BufferSize`. The tolerance is too small for a count to be off by one.
pub(crate) fn assert_matches(size: &Value, case: &Case) {
    let (depth, tail) = match case["batch"] {
        1.0 => ("/percentile_messages", "/tail_probability"),
        _ => ("/batches/time_percentile_messages", "/batches/time_tail_probability"),
    };
    assert_eq!(size["method"], "exact", "{case:?}");
    for (heading, field) in [
        ("rho", "/utilization"),
        ("n", depth),
        ("tail", tail),
        ("mean", "/mean_messages"),
        ("blocking", "/blocking"),
        ("n_seen", "/percentile_messages"),
        ("mean_seen", "/batches/mean_seen_messages"),
        ("backlog", "/outage_messages"),
        ("drain_s", "/drain_seconds"),
    ] {
        if let Some(expected) = case.get(heading) {
            let actual = size.pointer(field).and_then(Value::as_f64).expect(field);
            assert!((actual - expected).abs() <= 1e-9 * expected, "{field} is {actual}: {case:?}");
        }
    }
}
