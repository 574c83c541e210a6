//! The right answer, straight from the generator: no broker, no container, and another test for "inside".

use crate::crossing::Crossing;
use crate::event::Event;
use crate::fence::Point;
use crate::fleet::Journey;
use crate::scenario::Scenario;

#[derive(Debug, Default)]
pub(crate) struct Expected {
    pub(crate) crossings: Vec<Crossing>,
    pub(crate) positions: u64,
    pub(crate) fence_updates: u64,
}

pub(crate) fn compute(scenario: &Scenario) -> Expected {
    let mut expected = Expected::default();
    for vehicle in 0..scenario.vehicles {
        let mut journey = Journey::new(scenario, vehicle);
        let (mut fence, mut was_inside) = (journey.draw_fence(), None);
        while journey.next_at() < scenario.end() {
            match journey.next_event() {
                Event::Enrolment(new) | Event::Fence(new) => {
                    expected.fence_updates += 1;
                    fence = new;
                }
                Event::Position(at, point) => {
                    expected.positions += 1;
                    let is_inside = winding_number(&fence, point) != 0;
                    if was_inside.replace(is_inside) == Some(!is_inside) {
                        expected.crossings.push(Crossing { at, vehicle, is_exit: !is_inside });
                    }
                }
            }
        }
    }
    expected.crossings.sort_unstable();
    expected
}

/// How often the fence goes round the point.
fn winding_number(fence: &[Point], point: Point) -> i32 {
    let from_point = |corner: &Point| [0, 1].map(|axis| i64::from(corner[axis]) - i64::from(point[axis]));
    let (mut from, mut turns) = (from_point(&fence[fence.len() - 1]), 0);
    for to in fence.iter().map(from_point) {
        let turn = from[0] * to[1] - from[1] * to[0];
        match (from[1] > 0, to[1] > 0) {
            (false, true) if turn > 0 => turns += 1,
            (true, false) if turn < 0 => turns -= 1,
            _ => {}
        }
        from = to;
    }
    turns
}
