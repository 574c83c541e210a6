//! The retained messages that the store does not have yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use mq_protocol::Descriptor;

use crate::format::Retained;
use crate::time::Time;

/// What one takes beyond its topic and its message.
const ENTRY_BYTES: usize = 160;

#[derive(Debug, Default)]
pub(crate) struct Retention {
    /// `None` clears a topic.
    pub(crate) unsaved: BTreeMap<Arc<str>, Option<Retained>>,
    bytes: u64,
    /// Whether there may be any, here or in the store.
    pub(crate) is_used: bool,
}

impl Retention {
    pub(super) fn set(&mut self, message: &[u8], accepted: Time) {
        let Ok(descriptor) = Descriptor::of(message) else { return };
        let (Some(topic), summary) = (descriptor.topic(), descriptor.summary()) else { return };
        let retained = (summary.payload_bytes > 0).then(|| Retained {
            accepted,
            expires: summary.expiry.map_or(Time::NEVER, |lifetime| accepted + lifetime),
            message: Bytes::copy_from_slice(message),
            extensions: Vec::new(),
        });
        let cost = |own: &Option<Retained>| {
            (ENTRY_BYTES + topic.len() + own.as_ref().map_or(0, |own| own.message.len())) as u64
        };
        (self.bytes, self.is_used) = (self.bytes + cost(&retained), true);
        self.bytes -= self.unsaved.insert(topic.into(), retained).as_ref().map_or(0, cost);
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn save(&mut self) -> BTreeMap<Arc<str>, Option<Retained>> {
        self.bytes = 0;
        std::mem::take(&mut self.unsaved)
    }
}
