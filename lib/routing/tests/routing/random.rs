//! Routes and messages from so few parts that they often match, with the awkward values among them.

use fastrand::Rng;
use mq_protocol::{Message, Priority, Value};
use mq_routing::Route;

const NAMES: [&str; 3] = ["x", "y", "z"];

const CONSTANTS: &str = "0 -0.0 1 1.0 -1 2.5 -2.5 7 9007199254740991 9007199254740992 9007199254740993 \
    9007199254740992.0 -9007199254740992 -9007199254740993 9223372036854775807 9223372036854775808.0 \
    'a' 'b' '' '1' '1.0' '01' '2.5' 'true' TRUE FALSE";

fn pick<T: Clone>(rng: &mut Rng, from: &[T]) -> T {
    from[rng.usize(..from.len())].clone()
}

pub(crate) fn route(rng: &mut Rng, max_levels: usize) -> Route {
    loop {
        let mut levels: Vec<_> =
            (0..rng.usize(..=max_levels)).map(|_| pick(rng, &["a", "a", "", "+", "+"])).collect();
        levels.extend(rng.bool().then_some("#"));
        let selector = if rng.u8(..5) == 0 { String::new() } else { condition(rng, 2) };
        if let Ok(route) = Route::parse(&levels.join("/"), &selector) {
            return route;
        }
    }
}

fn condition(rng: &mut Rng, depth: u8) -> String {
    let constants: Vec<_> = CONSTANTS.split(' ').collect();
    let (first, second) = (pick(rng, &constants), pick(rng, &constants));
    let name =
        if rng.u8(..5) == 0 { pick(rng, &["priority", "type", "transient"]) } else { pick(rng, &NAMES) };
    let sign = pick(rng, &["=", "=", "=", "<>", "<", "<=", ">", ">="]);
    match rng.u8(..if depth == 0 { 8 } else { 13 }) {
        0..3 => format!("{name} {sign} {first}"),
        3 => format!("{first} {sign} {name}"),
        4 => format!("{name} IN ({first}, {second})"),
        5 => format!("{name} BETWEEN {first} AND {second}"),
        6 => format!("{name} + 1 {sign} {first}"),
        7 => format!("{name} {}", pick(rng, &["", "IS NULL", "LIKE '1%'", "NOT IN (1)"])),
        8 => format!("NOT ({})", condition(rng, depth - 1)),
        _ => {
            let joint = pick(rng, &["AND", "OR"]);
            format!("({}) {joint} ({})", condition(rng, depth - 1), condition(rng, depth - 1))
        }
    }
}

pub(crate) fn message(rng: &mut Rng, max_levels: usize) -> Message {
    let levels: Vec<_> =
        (0..rng.usize(1..=max_levels + 1)).map(|_| pick(rng, &["a", "a", "a", "", "$b"])).collect();
    let mut message = Message::new("").with_topic(levels.join("/")).with_transient(rng.bool());
    message = message.with_priority(Priority::new(rng.u8(..10)).unwrap()).with_kind(pick(rng, &["a", "1"]));
    for _ in 0..4 {
        message.attributes.append(pick(rng, &NAMES), value(rng));
    }
    message
}

fn value(rng: &mut Rng) -> Value {
    const EDGE: i64 = 1 << 53;
    match rng.u8(..8) {
        0 | 1 => {
            pick(rng, &[0, 1, -1, 7, EDGE - 1, EDGE, EDGE + 1, -EDGE, -EDGE - 1, i64::MAX, i64::MIN]).into()
        }
        2 | 3 => pick(rng, &[0.0, -0.0, 1.0, 2.5, -2.5, 5e-324, EDGE as f64, i64::MAX as f64]).into(),
        4 => pick(rng, &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]).into(),
        5 => pick(rng, &["a", "b", "", "1", "1.0", "1e0", "01", "-0", "2.5", "true", "false"]).into(),
        6 => pick(rng, &[vec![b'a'], vec![b'1'], vec![0xff]]).into(),
        _ => rng.bool().into(),
    }
}
