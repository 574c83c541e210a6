//! Checks the shedding planner and the semantic predicates.

mod extremes;
mod joins;
mod optimum;
mod planner;
mod semantic;
mod trees;

use mq_sizing::shed::{Network, Node, Output};

/// Adds an input, an operator and an output in a row, and gives the output.
fn queue(network: &mut Network, rate: f64, cost: f64, output: Output) -> Node {
    let input = network.input(rate);
    let consumer = network.operator(input, cost, 1.0);
    network.output(consumer, output)
}

#[track_caller]
fn assert_near<const N: usize>(actual: [f64; N], expected: [f64; N]) {
    let is_near = |(a, b): (&f64, f64)| (a - b).abs() <= 1e-9 * b.abs().max(1.0);
    assert!(actual.iter().zip(expected).all(is_near), "{actual:?} is not {expected:?}");
}
