//! Replicated queues, on real `nats-server` processes. All of these tests need that program.

mod failures;
mod forwarding;
mod limits;
mod protocols;
mod queues;

use mq_protocol::status::{QueueStatus, Status};
use mq_tests::{Cluster, Site};

const TOLLS: &str = "[managers.m.queues.tolls]\nstorage = 'replicated'\n";

/// A broker, once the cluster serves all its replicated queues. `config` may begin with more keys of the cluster's table.
async fn broker(cluster: &Cluster, config: &str) -> Site {
    let listeners = "listen = { mqtt = '127.0.0.1:0', http = '127.0.0.1:0' }\n";
    let site = Site::start(&format!("{listeners}{}{config}", cluster.table())).await;
    served(&site).await;
    site
}

async fn served(site: &Site) -> Status {
    site.status_when(|status| {
        status.queues.iter().flat_map(|queue| &queue.replication).all(|own| own.available)
    })
    .await
}

/// One server is enough for a test in which none fails, and starts sooner.
async fn pair(config: &str) -> (Cluster, [Site; 2]) {
    pair_on(Cluster::start_with(1, "").await, config).await
}

async fn pair_on(cluster: Cluster, config: &str) -> (Cluster, [Site; 2]) {
    let sites = tokio::join!(broker(&cluster, config), broker(&cluster, config)).into();
    (cluster, sites)
}

/// The list of addresses that a client fails over between.
fn both([one, other]: &[Site; 2]) -> String {
    format!("{},{}", one.address(), other.address())
}

fn log_of(queue: &QueueStatus) -> &str {
    &queue.replication.as_ref().unwrap().streams[0]
}

fn alarm<'a>(status: &'a Status, kind: &str) -> Option<&'a str> {
    status.managers[0].alarms.iter().find(|alarm| alarm.kind == kind).map(|alarm| &*alarm.text)
}
