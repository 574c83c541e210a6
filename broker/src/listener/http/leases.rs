//! Messages that were fetched over HTTP, and await a verdict. A task keeps their consumer open until that comes.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::time::Duration;

use mq_protocol::frame::{BrokerFrame, Close, Delivery, OpenConsumer, Settle, SettleRun, Verdict};
use mq_protocol::{ErrorCode, Fault};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::errand::{Errand, HANDLE};
use super::seats::Quota;
use crate::manager::io::delivery_cost;
use crate::operations::{Operator, interrupted};
use crate::security::Pass;

const MAX_LEASES: usize = 1024;
/// A fetch takes no further message once it has so much.
const FETCH_BYTES: u64 = 1 << 20;
/// Once it has one message, it waits this long for more, or a quarter of the queue's own lease.
const LINGER: Duration = Duration::from_millis(50);
const MARGIN: Duration = Duration::from_secs(1);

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

pub(super) struct Leases {
    open: Arc<Mutex<HashMap<u128, Lease>>>,
    quota: Quota,
}

impl Leases {
    pub(super) fn new() -> Self {
        Self { open: Arc::default(), quota: Quota::new("leases that are not settled") }
    }

    /// Gives the messages, and the number of their lease.
    pub(super) async fn fetch(
        &self,
        operator: Operator,
        mut pass: Pass,
        terms: Terms,
    ) -> Result<(Vec<Delivery>, u128), Fault> {
        let (share, mut id) = (self.quota.take(&operator, MAX_LEASES)?, [0; 16]);
        getrandom::fill(&mut id).map_err(interrupted)?;
        let (id, (ruling, awaited), (reply, fetched)) =
            (u128::from_le_bytes(id), oneshot::channel(), oneshot::channel());
        let open = self.open.clone();
        open.lock().insert(id, Lease { user: operator.user.as_ref().map(|user| user.name.clone()), ruling });
        tokio::spawn(async move {
            tokio::select! {
                () = hold(Errand::new(&operator), terms, reply, awaited) => {}
                _ = pass.revoked() => {}
            }
            drop((open.lock().remove(&id), share));
        });
        Ok((fetched.await.map_err(interrupted)??, id))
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
        let lease = match self.open.lock().entry(id) {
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
    let (deliveries, lapse) = match gather(&mut errand, &terms, &mut reply).await {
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
            ruling = timeout_at(lapse, ruling) => ruling.ok()?.ok(),
            () = closed => None,
        }
    };
    let Some((verdict, settled)) = waiting.await else { return };
    drop(settled.send(close(errand, SettleRun::new(0, count, verdict)).await));
}

/// Gives the end of their lease too.
async fn gather<T>(
    errand: &mut Errand<'_>,
    terms: &Terms,
    reply: &mut oneshot::Sender<T>,
) -> Result<(Vec<Delivery>, Instant), Fault> {
    errand.send(OpenConsumer::new(HANDLE, terms.queue.clone(), terms.count)).await?;
    errand.next().await?;
    let (queue, manager) =
        errand.operator.hub.locate(&terms.queue).map(|(queue, manager)| (queue.to_owned(), manager))?;
    let own_lease = match errand.operator.hub.replicated(&queue, manager) {
        Some((gateway, place)) => gateway.settings.queues[place].settings.lease,
        None => errand.operator.hub.managers[manager].call(move |manager| manager.lease_of(&queue)).await?,
    };
    let mut first = None;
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
        deadline =
            *first.get_or_insert_with(Instant::now) + own_lease.map_or(LINGER, |lease| LINGER.min(lease / 4));
        deliveries.extend(frame.deliveries);
        bytes += more;
    }
    // A verdict has no effect after the queue's own lease, which began a little before the first of them came.
    let own_lapse =
        first.zip(own_lease).and_then(|(first, lease)| first.checked_add(lease - (lease / 10).min(MARGIN)));
    Ok((deliveries, own_lapse.into_iter().fold(Instant::now() + terms.lease, Instant::min)))
}

async fn close(errand: Errand<'_>, run: SettleRun) -> Result<(), Fault> {
    errand.send(Settle::new(HANDLE, 0, vec![run])).await?;
    errand.send(Close::new(HANDLE, 0)).await?;
    errand.conclude().await
}

fn cost(delivery: &Delivery) -> u64 {
    delivery_cost(delivery.envelope.message.len())
}
