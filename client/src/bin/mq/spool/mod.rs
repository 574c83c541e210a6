//! `mq spool`, and the spool's part of `mq put`.

mod flags;
mod forwarding;
mod report;

use std::path::PathBuf;

use clap::Args;
use mq_client::Spool;

use crate::failure::Failure;
use crate::output::Format;
use crate::server::Server;
pub(crate) use flags::{SpoolFlags, Spooling};
use forwarding::Forwarding;
use report::Report;
pub(crate) use report::Summary;

#[derive(Args)]
pub(crate) struct Flags {
    /// The spool's directory
    #[arg(id = "spool", value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    forwarding: Forwarding,
}

pub(crate) async fn run(flags: &Flags, server: &Server, format: Format) -> Result<(), Failure> {
    let status = Spool::inspect(&flags.directory)?;
    if !flags.forwarding.drain {
        return format.print(&Report(status));
    }
    let settings = Spool::builder(&flags.directory).connection(server.builder("spool"));
    let spool = server.spool(settings, &status.queue).await?;
    let (status, outcome) = flags.forwarding.finish(&spool, &spool.status(), server).await;
    format.print(&Report(status)).and(outcome)
}
