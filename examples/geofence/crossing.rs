//! What the checker publishes.

use mq_client::Message;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::scenario::Millis;

/// Published when the checker awaits the first position, and after the last crossing.
pub(crate) const READY: &str = "checker/ready";
pub(crate) const DONE: &str = "checker/done";

/// A position on the other side of the fence from the one before it. Crossings sort as the fleet sends them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Crossing {
    pub(crate) at: Millis,
    pub(crate) vehicle: u32,
    pub(crate) is_exit: bool,
}

impl Crossing {
    pub(crate) fn to_message(self) -> Message {
        // A selector sees attributes, never the payload.
        Message::new(json!(self).to_string())
            .with_topic(format!("vehicle/{}/crossing", self.vehicle))
            .with_attribute("direction", if self.is_exit { "out" } else { "in" })
    }
}

/// What the subscribers were sent.
#[derive(Debug)]
pub(crate) struct Collected {
    /// The control room follows every crossing as it happens.
    pub(crate) all: Vec<Crossing>,
    /// The patrol selects the exits, and is offline until the end.
    pub(crate) exits: Vec<Crossing>,
}
