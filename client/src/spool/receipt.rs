//! The two answers to a spooled message: the spool's, and then the broker's.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use crate::{Error, Receipt, Result};

/// A future of the spool's answer to one message. Dropping it does not recall the message.
#[derive(Debug)]
pub struct PendingSpoolReceipt(pub(super) oneshot::Receiver<Result<SpoolReceipt>>);

impl Future for PendingSpoolReceipt {
    type Output = Result<SpoolReceipt>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or(Err(Error::Closed)))
    }
}

/// The spool has accepted a message, durably. Keep this only to wait for the broker's answer.
#[derive(Debug)]
pub struct SpoolReceipt(pub(super) Option<oneshot::Receiver<Result<Receipt>>>);

impl SpoolReceipt {
    /// [`Spooled`](Receipt::Spooled), or [`Shed`](Receipt::Shed) if a full spool chose to drop this very message.
    pub fn receipt(&self) -> Receipt {
        if self.0.is_some() { Receipt::Spooled } else { Receipt::Shed }
    }

    /// Waits until the message leaves the spool, and gives the broker's answer.
    ///
    /// It is [`Shed`](Receipt::Shed) if the spool dropped the message or it expired there, and still
    /// [`Spooled`](Receipt::Spooled) if the spool was closed first. A message that the broker refuses is set aside.
    pub async fn answer(self) -> Result<Receipt> {
        match self.0 {
            Some(answer) => answer.await.unwrap_or(Ok(Receipt::Spooled)),
            None => Ok(Receipt::Shed),
        }
    }
}

impl From<SpoolReceipt> for Receipt {
    fn from(spooled: SpoolReceipt) -> Self {
        spooled.receipt()
    }
}
