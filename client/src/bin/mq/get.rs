//! `mq get`: prints messages, and acknowledges each once it has left the process.

use std::time::Duration;

use clap::Args;
use mq_client::{Client, Consumer, Delivery, Error};
use mq_protocol::json;
use mq_sizing::units::parse_duration;
use tokio::time;

use crate::failure::Failure;
use crate::flags;
use crate::output::{Format, write_out};
use crate::server::Server;
use crate::stop::Stop;

/// Lines that are ready together are written together, up to about this much.
const WRITE_BYTES: usize = 32 << 10;
/// A slow consumer fetches about this much work ahead, and leaves the rest to its competitors.
const WORK_AHEAD: Duration = Duration::from_millis(20);

#[derive(Args)]
pub(crate) struct Flags {
    /// QUEUE or QUEUE@MANAGER
    #[arg(value_parser = flags::queue)]
    queue: String,
    /// Stop after this many messages, and take no more than that
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Stop after this long without a message, such as 2s
    #[arg(long, value_name = "TIME", value_parser = flags::positive_duration)]
    idle: Option<Duration>,
    /// Pause after each message, to play a slow consumer, such as 1ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// The most messages to hold unacknowledged [default: 1024, or at most 16 with --delay]
    #[arg(long, value_name = "N", value_parser = flags::window)]
    prefetch: Option<u32>,
}

impl Flags {
    fn delay(&self) -> Option<Duration> {
        self.delay.filter(|delay| !delay.is_zero())
    }

    fn prefetch(&self) -> u32 {
        let paced = |delay| WORK_AHEAD.div_duration_f64(delay).clamp(1.0, 16.0) as u32;
        self.prefetch.or(self.delay().map(paced)).unwrap_or(1024)
    }
}

pub(crate) async fn run(flags: &Flags, server: &Server, format: Format) -> Result<(), Failure> {
    let client = server.wait_for(server.builder("get")).await?;
    let mut stop = Stop::listen()?;
    let limit = flags.count.unwrap_or(u64::MAX);
    let mut consumer = client.consumer(&flags.queue).prefetch(flags.prefetch()).limit(limit).await?;
    let printing = stop.unless_asked(print_all(&client, &mut consumer, flags, format)).await;
    let closing = consumer.close().await;
    printing.transpose()?;
    closing?;
    Ok(client.close().await?)
}

/// Holds no delivery while it waits, so it can be cancelled at any time.
async fn print_all(
    client: &Client,
    consumer: &mut Consumer,
    flags: &Flags,
    format: Format,
) -> Result<(), Failure> {
    let (mut lines, mut batch, mut left) = (Vec::new(), Vec::new(), flags.count.unwrap_or(u64::MAX));
    while let Some(first) = wait_for_delivery(client, consumer, flags.idle).await? {
        let mut next = Some(first);
        while let Some(delivery) = next {
            append_line(&mut lines, &delivery, format)?;
            batch.push(delivery);
            let has_room = flags.delay().is_none() && lines.len() < WRITE_BYTES;
            next = if has_room { consumer.try_recv()? } else { None };
        }
        if let Err(failure) = write_out(&lines) {
            batch.drain(..).for_each(Delivery::release);
            return Err(failure);
        }
        lines.clear();
        left -= batch.len() as u64;
        batch.drain(..).for_each(Delivery::ack);
        if let Some(delay) = flags.delay().filter(|_| left > 0) {
            pause(delay).await;
        }
    }
    Ok(())
}

async fn wait_for_delivery(
    client: &Client,
    consumer: &mut Consumer,
    idle: Option<Duration>,
) -> Result<Option<Delivery>, Error> {
    let Some(idle) = idle else { return consumer.recv().await };
    loop {
        match time::timeout(idle, consumer.recv()).await {
            Ok(next) => return next,
            Err(_) if client.connected_for().is_some_and(|age| age >= idle) => return Ok(None),
            // A broker that is away, or only just back, says nothing about whether the queue is empty.
            Err(_) => client.connected().await?,
        }
    }
}

fn append_line(lines: &mut Vec<u8>, delivery: &Delivery, format: Format) -> Result<(), Failure> {
    match format {
        Format::Text => lines.extend_from_slice(delivery.payload()),
        Format::Json => json::write(lines, delivery.message().clone(), delivery.attempt(), None),
    }
    lines.push(b'\n');
    Ok(())
}

/// The runtime's timer rounds up to whole milliseconds, which would double a short delay.
async fn pause(delay: Duration) {
    if delay < Duration::from_millis(100) {
        std::thread::sleep(delay);
        tokio::task::yield_now().await;
    } else {
        time::sleep(delay).await;
    }
}
