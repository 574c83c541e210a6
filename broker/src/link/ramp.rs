//! Moves messages from a replicated queue's local namesake into the cluster.
//!
//! No client can reach that *ramp*. It has what the queue held before it was made replicated, and what operators move
//! or replay to the queue. A crash may bring the last of them twice.

use std::sync::Arc;

use mq_protocol::frame::{BrokerFrame, ClientFrame, Handle, OpenConsumer, Settle, SettleRun, Verdict};
use mq_protocol::{ErrorCode, Fault, Outbox, Receipt};

use crate::hub::Hub;
use crate::listener::Router;
use crate::manager::io::delivery_cost;
use crate::runtime::outlet;

const CONSUMER: Handle = 0;
const STREAM: Handle = 1;
const CREDIT: u32 = 256;
const RETRY_MS: u32 = 1000;

/// Goes on until the broker stops, or its manager fails.
pub(super) async fn run(hub: &Arc<Hub>, address: &str) -> Result<(), Fault> {
    let (outlet, mut outflow) = outlet();
    let router = Router::new(hub, hub.new_connection(), None, outlet).on_ramps();
    let mut outbox = Outbox::new(address.to_owned(), "ramp".to_owned(), fastrand::u64(1..));
    router.send(OpenConsumer::new(CONSUMER, address.to_owned(), CREDIT).into()).await?;
    router.send(outbox.open(STREAM).into()).await?;
    loop {
        let mut runs = Vec::new();
        let mut answer = |(tag, cost), result: Result<Receipt, Fault>| {
            router.flushed(CONSUMER, cost);
            let verdict = match result {
                Ok(_) => Verdict::Ack,
                Err(fault) if fault.code == ErrorCode::QueueFull => Verdict::Retry(Some(RETRY_MS)),
                Err(fault) => Verdict::Reject(fault.to_string()),
            };
            runs.push(SettleRun::new(tag, 1, verdict));
        };
        match outflow.next().await {
            BrokerFrame::Deliver(frame) => {
                for (tag, delivery) in (frame.first..).zip(frame.deliveries) {
                    let cost = delivery_cost(delivery.envelope.message.len());
                    outbox.push_envelope(delivery.envelope, (tag, cost));
                }
            }
            BrokerFrame::StreamOpened(opened) => outbox.opened(&opened, hub.max_frame_bytes, &mut answer),
            BrokerFrame::Receipts(receipts) => drop(outbox.receipts(&receipts, &mut answer)),
            BrokerFrame::Resend(resend) => drop(outbox.resend(&resend)),
            BrokerFrame::Closed(closed) => return closed.fault.map_or(Ok(()), Err),
            _ => {}
        }
        let mut frames: Vec<ClientFrame> =
            std::iter::from_fn(|| outbox.next_publish(&mut answer)).map(Into::into).collect();
        frames.extend((!runs.is_empty()).then(|| Settle::new(CONSUMER, runs.len() as u32, runs).into()));
        for frame in frames {
            router.send(frame).await?;
        }
    }
}
