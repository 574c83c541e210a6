//! `mq bench`: a publisher and an acknowledging consumer, each on its own connection.

mod pacer;
mod report;
mod stamp;

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use mq_client::{Bytes, Consumer, Message, PendingReceipt, Publisher, Receipt};
use mq_sizing::units::parse_bytes;

use crate::failure::Failure;
use crate::flags::{self, MAX_PAYLOAD_BYTES};
use crate::output::Format;
use crate::server::Server;
use pacer::Pacer;
use report::{Latencies, Report};
use stamp::Stamp;

/// Once every message is accepted, this long without a delivery means that the rest will not come.
const STALL: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Flags {
    /// An empty queue that nothing else uses
    #[arg(default_value = "bench", value_parser = flags::queue)]
    queue: String,
    /// How many messages to send
    #[arg(long, value_name = "N", default_value = "200000", value_parser = value_parser!(u64).range(1..Stamp::NUMBERS))]
    count: u64,
    /// The size of each payload
    #[arg(long, value_name = "SIZE", default_value = "512B", value_parser = size)]
    message_size: usize,
    /// The most messages without a receipt, and the most without an acknowledgement
    #[arg(long, value_name = "N", default_value = "4096", value_parser = flags::window)]
    window: u32,
    /// Send transient messages
    #[arg(long)]
    transient: bool,
    /// Messages a second [default: as many as the window allows]
    #[arg(long, value_name = "N", value_parser = rate)]
    rate: Option<f64>,
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = parse_bytes(text).map_err(|error| error.to_string())?;
    let fits = |bytes: &usize| *bytes <= MAX_PAYLOAD_BYTES;
    usize::try_from(bytes).ok().filter(fits).ok_or("no broker takes more than 16MiB; write less".into())
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (1e-3..=1e9).contains(rate)).ok_or("write a number from 0.001 to 1e9")
}

pub(crate) async fn run(flags: &Flags, server: &Server, format: Format) -> Result<(), Failure> {
    let sender = server.connect(server.builder("bench").window(flags.window as usize)).await?;
    let receiver = server.connect(server.builder("bench")).await?;
    if let Some(queue) = receiver.status().await?.queue(&flags.queue)
        && (queue.books.depth > 0 || queue.consumers > 0)
    {
        return Err(Failure::Bench(format!(
            "{} is in use, with {} message(s) and {} consumer(s); name another queue, or empty it with `mq get`",
            flags.queue, queue.books.depth, queue.consumers
        )));
    }
    let mut consumer = receiver.consumer(&flags.queue).prefetch(flags.window).limit(flags.count).await?;
    let publisher = sender.publisher(&flags.queue)?;

    let run = Run { flags, id: Stamp::draw_run(), start: Instant::now() };
    let measured = run.measure(&publisher, &mut consumer).await;
    // The clock runs until the acknowledgements are durable.
    let closed = consumer.close().await;
    let elapsed = run.start.elapsed();
    let (receipt, latencies) = measured?;
    closed?;
    tokio::try_join!(sender.close(), receiver.close())?;
    format.print(&Report::new(flags, receipt, elapsed, &latencies))
}

struct Run<'a> {
    flags: &'a Flags,
    id: u32,
    start: Instant,
}

impl Run<'_> {
    async fn measure(
        &self,
        publisher: &Publisher,
        consumer: &mut Consumer,
    ) -> Result<(Receipt, Latencies), Failure> {
        let (received, mut latencies) = (Cell::new(0), Latencies::new());
        let (finished, finishing) = tokio::sync::oneshot::channel::<()>();
        let consuming = async {
            while let Some(delivery) = consumer.recv().await? {
                match self.check(delivery.message(), received.get()) {
                    Ok(intended) => latencies.record(self.start.elapsed().saturating_sub(intended)),
                    Err(failure) => {
                        delivery.release();
                        return Err(failure);
                    }
                }
                delivery.ack();
                received.set(received.get() + 1);
            }
            drop(finished);
            Ok(())
        };
        let publishing = async {
            let receipt = self.publish(publisher).await?;
            self.await_deliveries(finishing, || received.get()).await.map(|()| receipt)
        };
        let (receipt, ()) = tokio::try_join!(publishing, consuming)?;
        Ok((receipt, latencies))
    }

    /// Returns the last receipt.
    async fn publish(&self, publisher: &Publisher) -> Result<Receipt, Failure> {
        let Flags { count, message_size, window, transient, rate, .. } = *self.flags;
        let mut payload = vec![0; message_size];
        fastrand::Rng::with_seed(0).fill(&mut payload);
        let payload = Bytes::from(payload);
        let mut pacer = rate.map(|rate| Pacer::start(self.start, rate, count)).transpose()?;
        let (mut pending, mut receipt) = (VecDeque::new(), Receipt::Buffered);
        for number in 0..count {
            let intended = match &mut pacer {
                Some(pacer) => pacer.wait_for(number).await,
                None => self.start.elapsed(),
            };
            let mut message = Message::new(payload.clone()).with_transient(transient);
            message.id = Some(Stamp { run: self.id, number, intended }.to_id());
            pending.push_back(publisher.send(message).await?);
            // A receipt that is a whole window old has come already.
            if let Some(oldest) = (pending.len() > window as usize).then(|| pending.pop_front()).flatten() {
                self.kept(oldest).await?;
            }
        }
        for next in pending {
            receipt = self.kept(next).await?;
        }
        Ok(receipt)
    }

    async fn kept(&self, receipt: PendingReceipt) -> Result<Receipt, Failure> {
        match receipt.await? {
            Receipt::Shed => {
                Err(self.spoilt("a message was shed; lower --rate, or name a queue that drops nothing"))
            }
            receipt => Ok(receipt),
        }
    }

    async fn await_deliveries(
        &self,
        finishing: impl Future,
        received: impl Fn() -> u64,
    ) -> Result<(), Failure> {
        let mut finishing = std::pin::pin!(finishing);
        loop {
            let before = received();
            if tokio::time::timeout(STALL, &mut finishing).await.is_ok() {
                return Ok(());
            }
            if received() == before {
                let count = self.flags.count;
                return Err(
                    self.spoilt(&format!("only {before} of {count} messages arrived; see `mq status`"))
                );
            }
        }
    }

    /// Returns when the message was meant to be sent.
    fn check(&self, message: &Message, due: u64) -> Result<Duration, Failure> {
        let Some(stamp) = message.id.map(Stamp::from_id).filter(|stamp| stamp.run == self.id) else {
            return Err(self.spoilt("somebody else's message arrived, and was put back; name another queue"));
        };
        if stamp.number != due || message.payload.len() != self.flags.message_size {
            let (number, bytes) = (stamp.number, message.payload.len());
            let text =
                format!("message {number} ({bytes} bytes) arrived when {due} was due; see `mq status`");
            return Err(self.spoilt(&text));
        }
        Ok(stamp.intended)
    }

    fn spoilt(&self, cause: &str) -> Failure {
        Failure::Bench(format!("{}: {cause}", self.flags.queue))
    }
}
