//! `mq channels`, `mq pools` and `mq alarms`: one part of every manager's status.

use mq_client::status::{Alarm, ManagerStatus, PoolStatus};
use serde::Serialize;

use super::{channels, fetch, load};
use crate::failure::Failure;
use crate::output::{self, Format, printable};
use crate::server::Server;

pub(crate) enum List {
    Channels,
    Pools,
    Alarms,
}

#[derive(Serialize)]
struct Of<'a, T> {
    manager: &'a str,
    #[serde(flatten)]
    item: &'a T,
}

pub(crate) async fn list(list: List, server: &Server, format: Format) -> Result<(), Failure> {
    let managers = fetch(server).await?.managers;
    match list {
        List::Channels => print(&managers, "channels", |manager| &manager.channels, channels::table, format),
        List::Pools => print(&managers, "pools", |manager| &manager.pools, pools, format),
        List::Alarms => print(&managers, "alarms", |manager| &manager.alarms, alarms, format),
    }
}

fn print<T: Serialize>(
    managers: &[ManagerStatus],
    kind: &str,
    part: fn(&ManagerStatus) -> &Vec<T>,
    table: fn(&[T]) -> String,
    format: Format,
) -> Result<(), Failure> {
    let items = managers.iter().flat_map(|own| part(own).iter().map(|item| Of { manager: &own.name, item }));
    format.print_with(&items.collect::<Vec<_>>(), || {
        let having = managers.iter().filter(|own| !part(own).is_empty());
        let tables: Vec<_> =
            having.map(|own| format!("manager {}\n{}", printable(&own.name), table(part(own)))).collect();
        if tables.is_empty() { format!("no {kind}") } else { tables.join("\n\n") }
    })
}

fn pools(pools: &[PoolStatus]) -> String {
    let row = |pool: &PoolStatus| {
        let names = [&pool.name, &pool.queues.join(", "), &pool.objective].map(|text| printable(text));
        let shares = [pool.load, pool.lossless_load, pool.headroom].map(load::percent);
        names.into_iter().chain(shares).chain([if pool.shedding { "yes" } else { "no" }.to_owned()]).collect()
    };
    let header = vec!["pool", "queues", "objective", "load", "lossless", "usable", "shedding"];
    output::table(header, pools.iter().map(row).collect(), 3..6)
}

fn alarms(alarms: &[Alarm]) -> String {
    let rows = alarms.iter().map(|alarm| vec![printable(&alarm.kind), printable(&alarm.text)]);
    output::table(vec!["kind", "alarm"], rows.collect(), 0..0)
}
