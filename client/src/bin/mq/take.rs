//! What `mq get` and `mq sub` share: prints messages, and acknowledges each once it has left the process.

use std::time::Duration;

use clap::Args;
use mq_client::{Client, Consumer, Delivery, Error};
use mq_protocol::json;
use mq_sizing::units::parse_duration;
use tokio::time;

use crate::failure::Failure;
use crate::flags;
use crate::output::{Format, printable, write_out};

/// Lines that are ready together are written together, up to about this much.
const WRITE_BYTES: usize = 32 << 10;
/// A slow consumer fetches about this much work ahead, and leaves the rest to its competitors.
const WORK_AHEAD: Duration = Duration::from_millis(20);

#[derive(Args)]
pub(crate) struct Flags {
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

    pub(crate) fn limit(&self) -> u64 {
        self.count.unwrap_or(u64::MAX)
    }

    pub(crate) fn prefetch(&self) -> u32 {
        let paced = |delay| WORK_AHEAD.div_duration_f64(delay).clamp(1.0, 16.0) as u32;
        self.prefetch.or(self.delay().map(paced)).unwrap_or(1024)
    }
}

/// What a message's line holds.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Payload,
    TopicAndPayload,
    Json,
}

impl Form {
    pub(crate) fn new(format: Format, show_topic: bool) -> Self {
        match format {
            Format::Json => Self::Json,
            Format::Text if show_topic => Self::TopicAndPayload,
            Format::Text => Self::Payload,
        }
    }
}

/// Holds no delivery while it waits, so it can be cancelled at any time.
pub(crate) async fn print_all(
    client: &Client,
    consumer: &mut Consumer,
    flags: &Flags,
    form: Form,
) -> Result<(), Failure> {
    let (mut lines, mut batch, mut left) = (Vec::new(), Vec::new(), flags.limit());
    while let Some(first) = wait_for_delivery(client, consumer, flags.idle).await? {
        let mut next = Some(first);
        while let Some(delivery) = next {
            append_line(&mut lines, &delivery, form);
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

fn append_line(lines: &mut Vec<u8>, delivery: &Delivery, form: Form) {
    match form {
        Form::Payload => lines.extend_from_slice(delivery.payload()),
        Form::TopicAndPayload => {
            lines.extend_from_slice(printable(delivery.message().topic.as_deref().unwrap_or("")).as_bytes());
            lines.push(b'\t');
            lines.extend_from_slice(delivery.payload());
        }
        Form::Json => {
            json::write(lines, delivery.message().clone(), delivery.attempt(), delivery.weight(), None)
        }
    }
    lines.push(b'\n');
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
