//! The plan that a queue would have, worked out by the code that would enforce it.

use mq_protocol::admin::{Estimate, EstimateQuery, Settings};
use mq_protocol::{Address, Fault};
use serde_json::json;
use tokio::task::spawn_blocking;
use toml::{Table, Value};

use super::declaring::{as_table, merged};
use super::{Operator, bad_request, interrupted};
use crate::config::queue_settings;
use crate::manager::tail;
use crate::security::Role;

impl Operator {
    pub(crate) async fn estimate(&self, query: EstimateQuery) -> Result<Estimate, Fault> {
        let hub = self.acting_as(Role::ReadOnly)?;
        let address = query
            .queue
            .as_deref()
            .map(Address::parse)
            .transpose()
            .map_err(|error| bad_request(format!("queue: {error}")))?;
        let manager = address.and_then(|address| address.manager).unwrap_or(&hub.managers[0].name);
        let heading = format!(
            "[managers.{}.queues.{}]",
            key(manager),
            key(address.map_or("NAME", |address| address.queue))
        );
        let turn = hub.desk.estimates.clone().acquire_owned().await;
        spawn_blocking(move || (estimate(&query, heading), turn).0).await.map_err(interrupted)?
    }
}

fn estimate(query: &EstimateQuery, heading: String) -> Result<Estimate, Fault> {
    let EstimateQuery {
        rate, service_time, message_size, outage, percentile, burst, cv, servers, batch, ..
    } = query;
    let sizing = json!({
        "rate": rate, "service_time": service_time, "message_size": message_size, "outage": outage,
        "percentile": percentile, "burst": burst, "cv": cv, "servers": servers, "batch": batch,
    });
    let stated =
        Settings::from_iter([("storage".to_owned(), json!(query.storage)), ("sizing".to_owned(), sizing)]);
    let mut estimate = Estimate::default();
    estimate.settings = merged(Settings::new(), stated);
    let table = as_table(estimate.settings.clone())?;
    let settings = queue_settings(&table).map_err(bad_request)?;
    let (size, plan) = settings.sizing.as_deref().ok_or_else(|| bad_request("state the traffic"))?;
    estimate.plan = settings.plan_status().unwrap_or_default();
    (estimate.ram_messages, estimate.limit_messages) = (plan.ram_messages, plan.limit_messages);
    (estimate.drain_seconds, estimate.arithmetic) = (size.drain_seconds, plan.arithmetic());
    estimate.tail = tail(Some(size), None::<fn(u64) -> f64>);
    estimate.toml =
        table.iter().fold(heading, |text, (key, value)| format!("{text}\n{key} = {value}")) + "\n";
    Ok(estimate)
}

/// A name as a key of TOML, quoted if it must be.
fn key(name: &str) -> String {
    let line = Table::from_iter([(name.to_owned(), Value::Integer(0))]).to_string();
    line.rsplit_once(" = ").map_or(name, |(key, _)| key).to_owned()
}
