//! Shedding and sizing in simulated time, so that delays and loads can be checked exactly on any machine.

mod control;
mod limits;
mod plans;
mod pools;
mod rig;

use fastrand::Rng;
use mq_protocol::{Message, Value};

const BY_SPEED: &str = "policy = 'semantic', attribute = 'speed', \
     utility = [{ from = 0, to = 50, value = 0.2 }, { from = 50, to = 250, value = 1.0 }]";

fn plain(_: &mut Rng) -> Message {
    Message::new("")
}

/// Two in five are under 50, and the rest under 100.
fn reading(random: &mut Rng) -> Message {
    let speed = 50.0 * random.f64() + if random.u8(..5) < 2 { 0.0 } else { 50.0 };
    Message::new("").with_attribute("speed", speed).with_attribute("car", random.u32(..200))
}

fn number(message: &Message, name: &str) -> f64 {
    match message.attributes.get(name) {
        Some(&Value::Float(float)) => float,
        Some(&Value::Int(int)) => int as f64,
        other => panic!("{name} is {other:?}"),
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not {expected} ± {tolerance}");
}
