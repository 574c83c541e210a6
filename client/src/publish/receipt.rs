//! The answer to a message that is on its way.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::state::Entry;
use crate::{Receipt, Result};

/// A future of one message's receipt. Dropping it does not recall the message.
#[derive(Debug)]
pub struct PendingReceipt(pub(super) Entry);

impl PendingReceipt {
    /// The answer, if it has come.
    pub fn peek(&self) -> Option<Result<Receipt>> {
        self.0.peek()
    }
}

impl Future for PendingReceipt {
    type Output = Result<Receipt>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(context)
    }
}
