//! Tells that a message has the same descriptor as the one before it.
//!
//! Messages that come together are mostly from one source and for one topic. What follows from the descriptor alone
//! is then worked out once for the whole run.

use mq_protocol::Summary;

#[derive(Debug, Default)]
pub(crate) struct LastDescriptor {
    /// A message's bytes up to its payload. They state their own length, so no other descriptor begins with them.
    bytes: Vec<u8>,
    summary: Option<Summary>,
}

impl LastDescriptor {
    pub(crate) fn set(&mut self, message: &[u8], summary: Summary) {
        self.bytes.clear();
        self.bytes.extend_from_slice(&message[..message.len() - summary.payload_bytes]);
        self.summary = Some(summary);
    }

    pub(crate) fn forget(&mut self) {
        self.summary = None;
    }

    /// The message's summary, if it has this descriptor.
    #[inline]
    pub(crate) fn recognise(&self, message: &[u8]) -> Option<Summary> {
        let mut summary = self.summary?;
        summary.payload_bytes = message.strip_prefix(&*self.bytes)?.len();
        Some(summary)
    }

    /// Where the payload begins.
    pub(crate) fn end(&self) -> usize {
        self.bytes.len()
    }
}
