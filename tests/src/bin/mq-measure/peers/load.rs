//! The load generator: publishers and subscribers on one thread, whatever the protocol.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::{try_join, try_join_all};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::dialect::{Heard, Role};
use super::line::{Endpoint, Line};
use super::payload::{Check, Source};
use crate::{PAYLOAD_BYTES, Result};

const WRITE_BYTES: usize = 64 << 10;
/// Publishers keep within so many of the subscribers' windows of them, so that no broker has cause to drop anything.
pub(super) const LEAD: u64 = 4;
/// How long after the publishers' time is up a message counts as lost.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub(super) struct Work {
    pub(super) bytes: usize,
    pub(super) publishers: usize,
    pub(super) subscribers: usize,
    /// The most messages without a receipt, for all publishers together, and without a subscriber's acknowledgement.
    pub(super) window: u64,
    /// The time from one message to the next, unless they go as fast as they can.
    pub(super) period: Option<Duration>,
    /// Publishing ends at whichever comes first.
    pub(super) span: Duration,
    pub(super) count: u64,
    /// The messages of one publisher that wait already.
    pub(super) backlog: u64,
}

impl Work {
    pub(super) const PLAIN: Self = Self {
        bytes: PAYLOAD_BYTES,
        publishers: 1,
        subscribers: 1,
        window: 1000,
        period: None,
        span: Duration::from_secs(2),
        count: 20_000_000,
        backlog: 0,
    };
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Outcome {
    pub(super) messages: u64,
    pub(super) seconds: f64,
    /// From when a message was due until it arrived, at the subscriber where that is worst.
    pub(super) p99_micros: u64,
}

/// Fails unless every message has its receipt and reaches every subscriber. Setting `is_over` ends the publishing.
pub(super) async fn run(
    endpoint: &Endpoint,
    work: Work,
    is_over: &(dyn Fn() -> bool + Sync),
) -> Result<Outcome> {
    let (mut subscribers, mut publishers) = (Vec::new(), Vec::new());
    let open =
        async |role| timeout(PATIENCE, Line::open(endpoint, role)).await.map_err(|_| "it does not answer");
    for number in 0..work.subscribers {
        subscribers.push(open(Role::Subscriber(number, work.window)).await??);
    }
    for number in 0..work.publishers {
        publishers.push(open(Role::Publisher(number)).await??);
    }
    let run = Run {
        work,
        has_receipts: endpoint.protocol.has_receipts(),
        is_over,
        start: Instant::now(),
        sent: work.backlog.into(),
        publishing: work.publishers.into(),
        received: vec![Cell::new(0); work.subscribers],
        delivered: Notify::new(),
        published: Notify::new(),
    };
    let all = try_join(
        try_join_all(publishers.iter_mut().enumerate().map(|(number, line)| run.publish(number, line))),
        try_join_all(subscribers.iter_mut().enumerate().map(|(number, line)| run.subscribe(number, line))),
    );
    let (_, checks) = timeout(work.span + PATIENCE, all).await.map_err(|_| {
        let (sent, received) = (run.sent.get(), run.fewest_received().unwrap_or(0));
        format!(
            "some messages or receipts never came: {sent} were sent, and {received} reached all subscribers"
        )
    })??;
    let p99_micros = checks.iter().map(|check| check.latencies.value_at_quantile(0.99)).max().unwrap_or(0);
    Ok(Outcome { messages: run.sent.get(), seconds: run.start.elapsed().as_secs_f64(), p99_micros })
}

struct Run<'a> {
    work: Work,
    has_receipts: bool,
    is_over: &'a (dyn Fn() -> bool + Sync),
    start: Instant,
    sent: Cell<u64>,
    /// How many publishers have more to send.
    publishing: Cell<usize>,
    received: Vec<Cell<u64>>,
    delivered: Notify,
    published: Notify,
}

impl Run<'_> {
    async fn publish(&self, number: usize, line: &mut Line) -> Result<()> {
        let Work { bytes, window, publishers, period, span, count, .. } = self.work;
        let window = if self.has_receipts { window / publishers as u64 } else { u64::MAX };
        let (mut source, mut answered) = (Source::new(number, bytes, period.unwrap_or_default()), 0);
        let mut metronome = period.map(|period| Metronome::start(period, self.start)).transpose()?;
        while let now = self.start.elapsed()
            && now < span
            && self.sent.get() < count
            && !(self.is_over)()
        {
            let due =
                period.map_or(u64::MAX, |period| (now.as_nanos() / period.as_nanos()) as u64 - source.sent);
            let (room, lead) = (window - (source.sent - answered), self.lead_left());
            let batch =
                due.min(room).min(lead).min(count - self.sent.get()).min((WRITE_BYTES / bytes) as u64);
            if batch > 0 {
                source.due = if period.is_some() { source.due } else { now };
                self.sent.update(|sent| sent + batch);
                line.publish(batch, &mut source).await?;
                continue;
            }
            tokio::select! {
                biased;
                Some(beat) = async { Some(metronome.as_mut()?.beat().await) }, if due == 0 => beat?,
                () = self.delivered.notified(), if lead == 0 => {}
                read = line.read() => answered += receipts(read, line).await?,
            }
        }
        self.publishing.update(|count| count - 1);
        self.published.notify_waiters();
        while self.has_receipts && answered < source.sent {
            answered += receipts(line.read().await, line).await?;
        }
        Ok(())
    }

    fn fewest_received(&self) -> Option<u64> {
        self.received.iter().map(Cell::get).min()
    }

    fn lead_left(&self) -> u64 {
        self.fewest_received()
            .map_or(u64::MAX, |slowest| (slowest + LEAD * self.work.window).saturating_sub(self.sent.get()))
    }

    async fn subscribe(&self, number: usize, line: &mut Line) -> Result<Check> {
        let mut check = Check::new(self.work.publishers.max(1), self.work.bytes);
        loop {
            let now = self.start.elapsed();
            line.hear(&mut |heard| {
                if let Heard::Message(payload) = heard {
                    check.take(payload, now);
                }
            })
            .await?;
            if let Some(fault) = check.fault {
                return Err(fault.into());
            }
            self.received[number].set(check.received);
            self.delivered.notify_waiters();
            if self.publishing.get() == 0 && check.received == self.sent.get() {
                return Ok(check);
            }
            tokio::select! {
                biased;
                read = line.read() => read?,
                () = self.published.notified() => {}
            }
        }
    }
}

async fn receipts(read: Result<()>, line: &mut Line) -> Result<u64> {
    read?;
    let mut count = 0;
    line.hear(&mut |heard| count += if let Heard::Receipts(more) = heard { more } else { 0 }).await?;
    Ok(count)
}

/// The runtime's own timer would add up to a millisecond to every latency.
struct Metronome(pipe::Receiver);

impl Metronome {
    fn start(period: Duration, start: Instant) -> Result<Self> {
        let timer =
            timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        let first = period - Duration::from_nanos((start.elapsed().as_nanos() % period.as_nanos()) as u64);
        let beats = Itimerspec { it_interval: period.try_into()?, it_value: first.try_into()? };
        timerfd_settime(&timer, TimerfdTimerFlags::empty(), &beats)?;
        Ok(Self(pipe::Receiver::from_owned_fd_unchecked(timer)?))
    }

    async fn beat(&mut self) -> Result<()> {
        // A short read tells the runtime that nothing is left.
        Ok(self.0.read(&mut [0; 16]).await.map(drop)?)
    }
}
