//! `mq trace`: records a queue's arrivals for `mq-size buffer --trace`.

use std::io::Write;
use std::time::Duration;

use clap::{Args, value_parser};
use mq_client::Client;
use mq_client::status::{ArrivalsMark, ArrivalsQuery};
use mq_sizing::units::format_count;
use tokio::time::{Instant, sleep};

use crate::failure::Failure;
use crate::flags;
use crate::output::{Format, note, write_out};
use crate::server::Server;
use crate::stop::Stop;

const PAUSE: Duration = Duration::from_millis(20);

#[derive(Args)]
#[command(
    after_help = "Example:\n  mq trace tolls --for 1h > tolls.csv && mq-size buffer --trace tolls.csv --service-time 1ms"
)]
#[group(skip)]
pub(crate) struct Flags {
    /// QUEUE or QUEUE@MANAGER
    #[arg(value_parser = flags::queue)]
    queue: String,
    /// Stop after this many arrivals
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Stop after this long, such as 1h [default: at Ctrl-C]
    #[arg(long = "for", value_name = "TIME", value_parser = flags::positive_duration)]
    span: Option<Duration>,
}

struct Recorder<'a> {
    flags: &'a Flags,
    format: Format,
    client: &'a Client,
    mark: ArrivalsMark,
    rows: u64,
    gaps: u64,
}

pub(crate) async fn run(flags: &Flags, server: &Server, format: Format) -> Result<(), Failure> {
    let client = server.wait_for(server.builder("trace")).await?;
    let mut stop = Stop::listen()?;
    let mark = client.arrivals(&ArrivalsQuery::new(&flags.queue, None)).await?.next;
    if format == Format::Text {
        write_out(b"time,bytes\n")?;
    }
    note(format_args!("recording {}", flags.queue));
    let end = flags.span.and_then(|span| Instant::now().checked_add(span));
    let mut recorder = Recorder { flags, format, client: &client, mark, rows: 0, gaps: 0 };
    let mut is_last = false;
    while !is_last && recorder.rows < flags.count.unwrap_or(u64::MAX) {
        is_last =
            stop.unless_asked(sleep(PAUSE)).await.is_none() || end.is_some_and(|end| end <= Instant::now());
        recorder.catch_up().await?;
    }
    note(format_args!("{} arrival(s)", format_count(recorder.rows)));
    client.close().await?;
    if recorder.gaps > 0 { Err(Failure::Gaps(recorder.gaps)) } else { Ok(()) }
}

impl Recorder<'_> {
    async fn catch_up(&mut self) -> Result<(), Failure> {
        let answer = self.client.arrivals(&ArrivalsQuery::new(&self.flags.queue, Some(self.mark))).await?;
        if answer.has_gap {
            self.gaps += 1;
            note(format_args!(
                "warning: arrivals may be missing after the first {}",
                format_count(self.rows)
            ));
        }
        let wanted =
            self.flags.count.map_or(usize::MAX, |count| (count - self.rows).try_into().unwrap_or(usize::MAX));
        let mut lines = Vec::new();
        for &(micros, bytes) in answer.arrivals.iter().take(wanted) {
            let time = format_args!("{}.{:06}", micros.max(0) / 1_000_000, micros.max(0) % 1_000_000);
            let written = match self.format {
                Format::Text => writeln!(lines, "{time},{bytes}"),
                Format::Json => writeln!(lines, r#"{{"time":{time},"bytes":{bytes}}}"#),
            };
            written.map_err(Failure::Output)?;
            self.rows += 1;
        }
        self.mark = answer.next;
        write_out(&lines)
    }
}
