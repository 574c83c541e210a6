//! What a replicated queue tells an operator. Its books are the whole cluster's.

use mq_protocol::status::{Alarm, Measured, QueueStatus, ReplicationStatus};

use super::Queue;
use crate::cluster::commons::Commons;
use crate::cluster::format::Tally;

impl Queue {
    pub(crate) fn status(&self, commons: &Commons) -> QueueStatus {
        let (settings, mut status, mut tally) = (self.settings(), QueueStatus::default(), Tally::default());
        for partition in &self.partitions {
            let register = &partition.register;
            tally.add(&partition.tally());
            let others = register.seats.iter().filter(|&(&id, _)| id != commons.seat);
            status.in_flight +=
                others.map(|(_, seat)| seat.out).fold(partition.holdings.out(), u64::saturating_add);
            status.delayed += register.delayed(commons.wall);
            status.paused |= register.is_paused;
            status.memory_bytes += partition.holdings.bytes;
        }
        (status.manager, status.name) = (self.cluster.manager.clone(), self.name().to_owned());
        (status.storage, status.routes) = (settings.storage.to_string(), settings.routes);
        (status.books, status.refused, status.payload_bytes) =
            (tally.books(), tally.refused, tally.payload_bytes());
        (status.consumers, status.parked) = (self.all_consumers(commons), self.parked.len() as u64);
        status.peak_depth = self.peak_depth.max(status.books.depth);
        (status.limit_messages, status.limit_bytes) = (settings.limit_messages, settings.limit_bytes);
        (status.ram_messages, status.plan) = (0, settings.plan_status());
        let mut measured = Measured::default();
        measured.arrival_rate = self.offered.at(commons.now);
        let cap = self.in_flight_cap(commons.now);
        status.shedding = self.overload.as_ref().map(|overload| overload.shedder.status(&tally.drops, cap));
        for dropped in tally.drops.iter() {
            *status.shed_by_reason.entry(dropped.reason.name().to_owned()).or_default() += dropped.count;
        }
        (status.measured, status.replication) = (Some(measured), Some(self.replication()));
        status
    }

    fn replication(&self) -> ReplicationStatus {
        let mut status = ReplicationStatus::default();
        (status.replicas, status.partitions) = (self.replicas(), self.partitions.len() as u64);
        status.brokers = self.partitions[0].register.seats.len() as u64;
        (status.available, status.reason) = (self.trouble().is_none(), self.trouble());
        status.log_bytes = self.partitions.iter().map(|partition| partition.health.extent.bytes).sum();
        status.streams = self.partitions.iter().map(|partition| partition.shelves.log.name.clone()).collect();
        status
    }

    /// The fewest that any partition has, or until the cluster has said, as many as are configured.
    fn replicas(&self) -> u64 {
        let known =
            self.partitions.iter().map(|partition| &partition.health).filter(|health| health.is_known);
        known.map(|health| health.extent.replicas).min().unwrap_or(self.cluster.replicas.into())
    }

    pub(crate) fn alarms(&self) -> impl Iterator<Item = Alarm> {
        let away = self.trouble().map(|why| Alarm::new("cluster", format!("{why}. Publishers wait")));
        let thin = Some(self.replicas()).filter(|&replicas| replicas < self.cluster.replicas.into());
        let away = away.or(thin.map(|replicas| {
            let text =
                format!("its stream has been cut to {replicas} replica(s); restart a broker to restore them");
            Alarm::new("cluster", format!("{}: {text}", self.address()))
        }));
        let damage = self.partitions.iter().find_map(|partition| partition.health.damage.as_ref());
        away.into_iter().chain(damage.map(|text| Alarm::new("damage", format!("{}: {text}", self.address()))))
    }
}
