//! What the fleet publishes.

use bytes::{Buf, BufMut};
use mq_client::Message;

use crate::fence::Point;
use crate::scenario::Millis;

/// Published after the last enrolment, and after the last position.
pub(crate) const ENROLLED: &str = "fleet/enrolled";
pub(crate) const FINISHED: &str = "fleet/finished";

/// News of one vehicle, on the topic `vehicle/NUMBER/KIND`.
#[derive(Debug, PartialEq)]
pub(crate) enum Event {
    /// It joins the fleet with this fence, and no past.
    Enrolment(Vec<Point>),
    Fence(Vec<Point>),
    Position(Millis, Point),
}

impl Event {
    pub(crate) fn to_message(&self, vehicle: u32) -> Message {
        let mut payload = Vec::new();
        let (kind, points) = match self {
            Self::Enrolment(fence) => ("enrolment", &fence[..]),
            Self::Fence(fence) => ("fence", &fence[..]),
            Self::Position(at, point) => {
                payload.put_i64(*at);
                ("position", std::slice::from_ref(point))
            }
        };
        points.as_flattened().iter().for_each(|&coordinate| payload.put_i32(coordinate));
        // The next position is seconds away, so one is not worth a write to disk. A fence is.
        let is_transient = matches!(self, Self::Position(..));
        Message::new(payload).with_topic(format!("vehicle/{vehicle}/{kind}")).with_transient(is_transient)
    }

    pub(crate) fn from_message(topic: &str, mut payload: &[u8]) -> Option<(u32, Self)> {
        let (vehicle, kind) = topic.strip_prefix("vehicle/")?.split_once('/')?;
        let event = match kind {
            "enrolment" => Self::Enrolment(fence(payload)?),
            "fence" => Self::Fence(fence(payload)?),
            "position" if payload.len() == 16 => Self::Position(payload.get_i64(), point(payload)),
            _ => return None,
        };
        Some((vehicle.parse().ok()?, event))
    }
}

fn fence(bytes: &[u8]) -> Option<Vec<Point>> {
    let is_whole = bytes.len().is_multiple_of(8) && (3..=usize::from(u16::MAX)).contains(&(bytes.len() / 8));
    is_whole.then(|| bytes.chunks_exact(8).map(point).collect())
}

fn point(mut bytes: &[u8]) -> Point {
    [bytes.get_i32(), bytes.get_i32()]
}
