//! `mq get`: takes messages from a queue.

use clap::Args;

use crate::failure::Failure;
use crate::output::Format;
use crate::server::Server;
use crate::stop::Stop;
use crate::take::Form;
use crate::{flags, take};

#[derive(Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// QUEUE or QUEUE@MANAGER
    #[arg(value_parser = flags::queue)]
    queue: String,
    #[command(flatten)]
    take: take::Flags,
}

pub(crate) async fn run(
    Flags { queue, take }: &Flags,
    server: &Server,
    format: Format,
) -> Result<(), Failure> {
    let client = server.wait_for(server.builder("get")).await?;
    let mut stop = Stop::listen()?;
    let mut consumer = client.consumer(queue).prefetch(take.prefetch()).limit(take.limit()).await?;
    let form = Form::new(format, false);
    let printing = stop.unless_asked(take::print_all(&client, &mut consumer, take, form)).await;
    let closing = consumer.close().await;
    printing.transpose()?;
    closing?;
    Ok(client.close().await?)
}
