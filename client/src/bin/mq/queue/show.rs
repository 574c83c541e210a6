//! `mq queue list` and `mq queue show`.

use mq_client::Client;

use super::settings;
use crate::failure::Failure;
use crate::output::{Format, printable};
use crate::status::{queue_lines, queue_table};

pub(super) async fn list(client: &Client, format: Format) -> Result<(), Failure> {
    let status = client.status().await?;
    format.print_with(&status.queues, || {
        queue_table(&status.queues.iter().collect::<Vec<_>>(), status.managers.len() > 1)
    })
}

pub(super) async fn one(client: &Client, queue: &str, format: Format) -> Result<(), Failure> {
    let detail = client.queue(queue).await?;
    format.print_with(&detail, || {
        let mut lines = vec![queue_table(&[&detail.status], true)];
        lines.extend(queue_lines(&detail.status));
        lines.push(String::from(match &*detail.declared_by {
            "file" => "declared in the configuration file",
            "operator" => "declared by an operator",
            _ => "not declared, so it has the default settings",
        }));
        lines.extend(settings::lines("  ", &detail.settings).iter().map(|line| printable(line)));
        lines.join("\n")
    })
}
