//! Messages that were fetched over HTTP, and await a verdict. A task keeps their consumer open until that comes.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::time::Duration;

use mq_protocol::frame::{BrokerFrame, Close, Delivery, OpenConsumer, Settle, SettleRun, Verdict};
use mq_protocol::{ErrorCode, Fault};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use super::errand::{Errand, HANDLE};
use crate::manager::io::delivery_cost;
use crate::operations::{Operator, interrupted};
use crate::security::Pass;

const MAX_LEASES: usize = 1024;
/// A fetch takes no further message once it has so much.
const FETCH_BYTES: u64 = 1 << 20;
/// Once it has one message, it waits this long for each next.
const LINGER: Duration = Duration::from_millis(25);

pub(super) struct Terms {
    pub(super) queue: String,
    pub(super) count: u32,
    pub(super) wait: Duration,
    pub(super) lease: Duration,
}

/// A verdict, and who waits until it is durable.
type Ruling = (Verdict, oneshot::Sender<Result<(), Fault>>);

struct Lease {
    user: Option<Arc<str>>,
    ruling: oneshot::Sender<Ruling>,
}

#[derive(Clone, Default)]
pub(super) struct Leases(Arc<Mutex<HashMap<u128, Lease>>>);

impl Leases {
    /// Gives the messages, and the number of their lease.
    pub(super) async fn fetch(
        &self,
        operator: Operator,
        mut pass: Pass,
        terms: Terms,
    ) -> Result<(Vec<Delivery>, u128), Fault> {
        let (leases, (id, ruling), (reply, fetched)) =
            (self.clone(), self.grant(&operator)?, oneshot::channel());
        tokio::spawn(async move {
            tokio::select! {
                () = hold(Errand::new(&operator), terms, reply, ruling) => {}
                _ = pass.revoked() => {}
            }
            leases.0.lock().remove(&id);
        });
        Ok((fetched.await.map_err(interrupted)??, id))
    }

    fn grant(&self, operator: &Operator) -> Result<(u128, oneshot::Receiver<Ruling>), Fault> {
        let (mut leases, mut id, (ruling, awaited)) = (self.0.lock(), [0; 16], oneshot::channel());
        if leases.len() >= MAX_LEASES {
            return Err(Fault::new(
                ErrorCode::LimitReached,
                format!("{MAX_LEASES} leases are open; settle some"),
            ));
        }
        getrandom::fill(&mut id).map_err(interrupted)?;
        leases.insert(
            u128::from_le_bytes(id),
            Lease { user: operator.user.as_ref().map(|user| user.name.clone()), ruling },
        );
        Ok((u128::from_le_bytes(id), awaited))
    }

    /// Passes a verdict on all of a lease's messages, and waits until that is durable.
    pub(super) async fn settle(&self, operator: &Operator, id: u128, verdict: Verdict) -> Result<(), Fault> {
        let over = || {
            Fault::new(
                ErrorCode::Conflict,
                "this lease is over, and its unsettled messages will come again".to_owned(),
            )
        };
        let (reply, settled) = oneshot::channel();
        let lease = match self.0.lock().entry(id) {
            Entry::Occupied(lease) if lease.get().user.as_deref() == operator.name() => lease.remove(),
            _ => return Err(over()),
        };
        drop(lease.ruling.send((verdict, reply)));
        settled.await.map_err(|_| over())?
    }
}

/// To drop the errand is to abandon its messages, which costs each an attempt.
async fn hold(
    mut errand: Errand<'_>,
    terms: Terms,
    mut reply: oneshot::Sender<Result<Vec<Delivery>, Fault>>,
    ruling: oneshot::Receiver<Ruling>,
) {
    let deliveries = match gather(&mut errand, &terms, &mut reply).await {
        Ok(deliveries) => deliveries,
        Err(fault) => return drop(reply.send(Err(fault))),
    };
    let count = deliveries.len() as u32;
    if reply.send(Ok(deliveries)).is_err() || count == 0 {
        return drop(close(errand, SettleRun::new(0, u32::MAX, Verdict::Release)).await);
    }
    // That stops deliveries, and sends back those that are on their way.
    let waiting = async {
        errand
            .send(Settle::new(HANDLE, 0, vec![SettleRun::new(count.into(), u32::MAX, Verdict::Release)]))
            .await
            .ok()?;
        let closed = async { while let Ok(Some(_)) = errand.next().await {} };
        tokio::select! {
            ruling = timeout(terms.lease, ruling) => ruling.ok()?.ok(),
            () = closed => None,
        }
    };
    let Some((verdict, settled)) = waiting.await else { return };
    drop(settled.send(close(errand, SettleRun::new(0, count, verdict)).await));
}

async fn gather<T>(
    errand: &mut Errand<'_>,
    terms: &Terms,
    reply: &mut oneshot::Sender<T>,
) -> Result<Vec<Delivery>, Fault> {
    errand.send(OpenConsumer::new(HANDLE, terms.queue.clone(), terms.count)).await?;
    errand.next().await?;
    let (mut deliveries, mut bytes, mut deadline) = (Vec::new(), 0, Instant::now() + terms.wait.max(LINGER));
    while deliveries.len() < terms.count as usize && bytes < FETCH_BYTES {
        let frame = tokio::select! {
            biased;
            frame = errand.next() => frame?,
            () = sleep_until(deadline) => break,
            () = reply.closed() => break,
        };
        let Some(BrokerFrame::Deliver(frame)) = frame else { break };
        let more = frame.deliveries.iter().map(cost).sum();
        errand.router.flushed(HANDLE, more);
        deliveries.extend(frame.deliveries);
        (bytes, deadline) = (bytes + more, Instant::now() + LINGER);
    }
    Ok(deliveries)
}

async fn close(errand: Errand<'_>, run: SettleRun) -> Result<(), Fault> {
    errand.send(Settle::new(HANDLE, 0, vec![run])).await?;
    errand.send(Close::new(HANDLE, 0)).await?;
    errand.conclude().await
}

fn cost(delivery: &Delivery) -> u64 {
    delivery_cost(delivery.envelope.message.len())
}
