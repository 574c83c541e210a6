//! A request's short connection to the managers. It speaks their frames, so rights and limits are those of any client.

use bytes::Bytes;
use mq_protocol::frame::{BrokerFrame, ClientFrame, Closed, Handle};
use mq_protocol::{ErrorCode, Fault, MAX_BATCH, Outbox, Receipt};

use crate::listener::Router;
use crate::operations::{Operator, interrupted};
use crate::runtime::{Outflow, outlet};

/// Its only one.
pub(super) const HANDLE: Handle = 0;
const ORIGIN: &str = "http";

pub(super) struct Errand<'a> {
    pub(super) router: Router<'a>,
    outflow: Outflow,
    pub(super) operator: &'a Operator,
}

impl<'a> Errand<'a> {
    pub(super) fn new(operator: &'a Operator) -> Self {
        let (Operator { hub, user }, (outlet, outflow)) = (operator, outlet());
        Self { router: Router::new(hub, hub.new_connection(), user.clone(), outlet), outflow, operator }
    }

    pub(super) async fn send(&self, frame: impl Into<ClientFrame>) -> Result<(), Fault> {
        self.router.send(frame.into()).await
    }

    /// The next frame, or `None` once the handle has closed in good order.
    pub(super) async fn next(&mut self) -> Result<Option<BrokerFrame>, Fault> {
        match self.outflow.next().await {
            BrokerFrame::Closed(Closed { fault, .. }) => fault.map_or(Ok(None), Err),
            frame => Ok(Some(frame)),
        }
    }

    /// Waits until the handle has closed, and so until what was asked of it is durable.
    pub(super) async fn conclude(mut self) -> Result<(), Fault> {
        while self.next().await?.is_some() {}
        Ok(())
    }

    /// Has all these encoded messages accepted, or none.
    pub(super) async fn publish(
        mut self,
        destination: String,
        messages: Vec<Bytes>,
    ) -> Result<Vec<Receipt>, Fault> {
        if messages.len() > MAX_BATCH {
            return Err(Fault::new(
                ErrorCode::TooLarge,
                format!("a request has at most {MAX_BATCH} messages; send fewer"),
            ));
        }
        let (mut outbox, mut answers) = (Outbox::new(destination, ORIGIN.to_owned(), 0), Vec::new());
        match <[Bytes; 1]>::try_from(messages) {
            Ok([message]) => outbox.push(message, ()),
            Err(batch) => outbox.push_atomic(batch.into_iter().map(|message| (message, ()))),
        }
        self.send(outbox.open(HANDLE)).await?;
        while !outbox.is_empty() {
            let mut answer = |(), result| answers.push(result);
            match self.next().await?.ok_or_else(|| interrupted(()))? {
                BrokerFrame::StreamOpened(opened) => {
                    outbox.opened(&opened, self.operator.hub.max_frame_bytes, &mut answer)
                }
                BrokerFrame::Receipts(receipts) => {
                    outbox.receipts(&receipts, &mut answer).map_err(interrupted)?
                }
                BrokerFrame::Resend(resend) => outbox.resend(&resend).map_err(interrupted)?,
                _ => {}
            }
            while let Some(frame) = outbox.next_publish(&mut answer) {
                self.send(frame).await?;
            }
        }
        answers.into_iter().collect()
    }
}
