//! What operators ask of replicated queues. The gateway says where to look, and the looking is done apart from it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use mq_protocol::admin::QueueDetail;
use mq_protocol::status::{OriginKey, OriginStatus};

use super::Gateway;
use super::engine::{Engine, Shelves, Trouble, Which};
use super::format::{Claim, Mark, Place};
use super::jobs::{self, Fetched};
use super::partition::{Order, OrderId};
use super::stream::FORWARDER;
use crate::format::StreamPosition;
use crate::manager::tail;
use crate::operations::Sight;
use crate::stream::origin_status;
use crate::time::Time;

/// A page of messages to look at ends here, or after so many bundles.
const PAGE_BYTES: usize = 1 << 20;
const PAGE_BUNDLES: usize = 4096;
/// The most marks that one list of origins reads.
const MAX_MARKS: usize = 1 << 20;

/// Where a queue's messages were at one moment.
pub(crate) struct Whereabouts {
    partitions: Vec<Unsettled>,
    expiry: Option<std::time::Duration>,
    wall: Time,
}

/// A partition's claims with their states, and the bundles after them.
struct Unsettled {
    shelves: Arc<Shelves>,
    claims: Vec<(Claim, &'static str)>,
    waiting: Range<u64>,
}

/// What is needed to list the forwarders to a manager's replicated queues.
pub(crate) struct Forwarders {
    shelves: Arc<Shelves>,
    manager: String,
    connected: BTreeSet<(u64, String)>,
    wall: Time,
}

impl Gateway {
    pub(crate) fn order(&mut self, queue: usize, id: OrderId, order: Order) {
        self.queues[queue].order(id, order);
    }

    pub(crate) fn trouble(&self, queue: usize) -> Option<String> {
        self.queues[queue].trouble()
    }

    pub(crate) fn detail(&self, queue: usize) -> QueueDetail {
        let (queue, mut detail) = (&self.queues[queue], QueueDetail::default());
        detail.status = queue.status(&self.commons);
        detail.tail = tail(queue.settings().sizing.as_deref().map(|(size, _)| size), None::<fn(u64) -> f64>);
        detail
    }

    pub(crate) fn whereabouts(&self, queue: usize) -> Whereabouts {
        let (queue, wall) = (&self.queues[queue], self.commons.wall);
        let partitions = queue.partitions.iter().map(|partition| {
            let register = &partition.register;
            let returned = register
                .returned
                .iter()
                .map(|&own| (own, if own.due > wall { "delayed" } else { "waiting" }));
            let held = register.seats.values().flat_map(|seat| &seat.claims).map(|&own| (own, "in-flight"));
            let mut claims: Vec<_> = returned.chain(held).collect();
            claims.sort_by_key(|(claim, _)| claim.first);
            Unsettled {
                shelves: partition.shelves.clone(),
                claims,
                waiting: register.cursor..partition.log_end(),
            }
        });
        Whereabouts { partitions: partitions.collect(), expiry: queue.settings().expiry, wall }
    }

    pub(crate) fn forwarders(&self) -> Forwarders {
        let open = self.streams.values().filter_map(|stream| stream.forwarding());
        Forwarders {
            shelves: self.queues[0].partitions[0].shelves.clone(),
            manager: self.commons.settings.manager.clone(),
            connected: open
                .map(|(forwarder, queue)| (forwarder, self.queues[queue].name().to_owned()))
                .collect(),
            wall: self.commons.wall,
        }
    }
}

/// One number for a message's partition and place, which sorts as they do.
fn ordinal(partition: usize, Place { bundle, index }: Place) -> u64 {
    (partition as u64) << 56 | bundle << 10 | u64::from(index)
}

impl Whereabouts {
    /// Up to so many messages after this one, partition by partition, and whether there may be more.
    pub(crate) async fn browse(
        &self,
        engine: &impl Engine,
        after: Option<u64>,
        count: usize,
    ) -> Result<(Vec<Sight>, bool), Trouble> {
        let (mut sights, mut bytes, mut bundles) = (Vec::new(), 0, 0);
        let first = after.map_or(0, |after| (after >> 56) as usize);
        for (partition, Unsettled { shelves, claims, waiting }) in
            self.partitions.iter().enumerate().skip(first)
        {
            let from = after.filter(|_| partition == first).map_or(0, |after| after << 8 >> 18);
            let waiting =
                (waiting.start.max(from)..waiting.end).map(|bundle| (Claim::whole(bundle), "waiting"));
            for (claim, state) in
                claims.iter().copied().filter(|(claim, _)| claim.first.bundle >= from).chain(waiting)
            {
                bundles += 1;
                if bundles > PAGE_BUNDLES {
                    return Ok((sights, true));
                }
                let Fetched::Bundle(bundle) = jobs::fetch(engine, shelves, claim.first.bundle).await? else {
                    continue;
                };
                for place in
                    claim.places(bundle.messages.len()).filter(|&own| Some(ordinal(partition, own)) > after)
                {
                    if sights.len() == count || bytes >= PAGE_BYTES {
                        return Ok((sights, true));
                    }
                    let (packed, age) =
                        (&bundle.messages[usize::from(place.index)], self.wall.since(bundle.accepted));
                    let expiry = [packed.summary.expiry, self.expiry].into_iter().flatten().min();
                    bytes += packed.envelope.message.len();
                    sights.push(Sight {
                        place: ordinal(partition, place),
                        state,
                        attempts: claim.attempts.saturating_add(u32::from(state == "in-flight")),
                        age,
                        expires_in: expiry.map(|expiry| expiry.saturating_sub(age)),
                        weight: packed.envelope.weight,
                        body: packed.envelope.keepable(false),
                    });
                }
            }
        }
        Ok((sights, false))
    }
}

impl Forwarders {
    /// The first so many after this one. A forwarder has a mark in each partition that it reaches, and these add up.
    pub(crate) async fn list(
        &self,
        engine: &impl Engine,
        after: Option<&OriginKey>,
        count: usize,
    ) -> Result<Vec<OriginStatus>, Trouble> {
        let (mut found, mut next) = (BTreeMap::<OriginKey, BTreeMap<String, OriginStatus>>::new(), 1);
        for _ in 0..MAX_MARKS {
            let read = jobs::read::<Mark>(engine, &self.shelves.marks, Which::Next(next, FORWARDER)).await?;
            let Some((number, mark)) = read else { break };
            next = number.saturating_add(1);
            if let Some(status) =
                self.status(&mark.position).filter(|own| after.is_none_or(|after| *after < own.key))
            {
                found.entry(status.key.clone()).or_default().insert(mark.key, status);
            }
            if found.len() > count {
                found.pop_last();
            }
        }
        Ok(found.into_values().filter_map(|marks| marks.into_values().reduce(sum)).collect())
    }

    fn status(&self, position: &StreamPosition) -> Option<OriginStatus> {
        let ledger = position.ledger.as_ref()?;
        let is_connected = self.connected.contains(&(ledger.forwarder, ledger.queue.clone()));
        origin_status(position, &self.manager, is_connected, self.wall)
    }
}

fn sum(mut all: OriginStatus, mut one: OriginStatus) -> OriginStatus {
    (all.received, all.shed) = (all.received + one.received, all.shed + one.shed);
    (all.refused, all.missing) = (all.refused + one.refused, all.missing + one.missing);
    all.first_heard_seconds = all.first_heard_seconds.max(one.first_heard_seconds);
    all.last_heard_seconds = all.last_heard_seconds.min(one.last_heard_seconds);
    all.accounts = std::cmp::max_by_key(all.accounts, one.accounts, |accounts| accounts.accepted);
    all.gaps.append(&mut one.gaps);
    all
}
