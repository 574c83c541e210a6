//! `mq put` and `mq pub`: publish lines, and account for each one.

mod flags;
mod input;
mod lines;
mod report;

use std::collections::VecDeque;
use std::convert::Infallible;

use mq_client::{Error, MAX_BATCH, Message, Publisher, Receipt};
use mq_protocol::MAX_FRAME_BYTES;
use mq_sizing::units::{format_bytes, format_count};

use crate::failure::Failure;
use crate::output::{Format, note, printable};
use crate::server::Server;
use crate::spool::Spooling;
pub(crate) use flags::{Job, PubFlags, PutFlags};
use input::Input;
use report::Report;

pub(crate) async fn run(job: Job, server: &Server, format: Format) -> Result<(), Failure> {
    let mut report = Report::new(job.target.clone());
    // Every line gets a copy of this, so it is checked before any is read.
    let outcome = match (job.template().encode(), &job.spool) {
        (Err(error), _) => Err(Error::Invalid(format!("the flags are too long: {error}")).into()),
        (Ok(_), Some(spool)) => put_spooled(&job, spool, server, &mut report).await,
        (Ok(_), None) => put(&job, server, &mut report).await,
    };
    if let Err(failure) = outcome {
        report.fail(failure);
    }
    if report.has_failed() && format == Format::Text {
        note(&report);
    } else if let Err(failure) = format.print(&report) {
        // The exit status is about the messages: a failure here would invite sending them twice.
        note(format_args!("warning: {failure}"));
    }
    if job.is_to_topics() && report.shed() > 0 {
        let shed = format_count(report.shed());
        note(format_args!(
            "note: {shed} shed for want of a subscriber: no queue or session matched, or none had room"
        ));
    }
    report.into_outcome()
}

async fn put(job: &Job, server: &Server, report: &mut Report) -> Result<(), Failure> {
    let (window, command) = (job.flags.window as usize, if job.is_to_topics() { "pub" } else { "put" });
    let client = server.wait_for(server.builder(command).window(window)).await?;
    let (publisher, input) = (client.publisher(&job.address)?, Input::start(job)?);
    let putting = async {
        match job.flags.atomic {
            true => put_together(&publisher, input, report).await,
            false => put_each(async |message| publisher.send(message).await, input, window, report).await,
        }
    };
    let outcome = tokio::select! {
        outcome = putting => outcome,
        never = explain_waits(&publisher) => match never {},
    };
    // Every line has its answer by now, and a failure to close changes none of them.
    let _ = client.close().await;
    outcome
}

async fn explain_waits(publisher: &Publisher) -> Infallible {
    loop {
        note(format_args!("waiting: {}", printable(&publisher.held_up().await)));
    }
}

async fn put_spooled(
    job: &Job,
    spooling: &Spooling,
    server: &Server,
    report: &mut Report,
) -> Result<(), Failure> {
    let window = job.flags.window as usize;
    let settings = spooling.settings.clone().connection(server.builder("put").window(window));
    let spool = server.spool(settings, &job.address).await?;
    let opened = spool.status();
    let outcome =
        put_each(async |message| spool.send(message).await, Input::start(job)?, window, report).await;
    let (status, forwarded) = spooling.forwarding.finish(&spool, &opened, server).await;
    report.record_spool(status);
    outcome.and(forwarded)
}

/// A future of a broker's receipt, or a spool's.
trait Pending: Future<Output = Result<Self::Receipt, Error>> + Unpin {
    type Receipt: Into<Receipt>;
}

impl<R: Into<Receipt>, F: Future<Output = Result<R, Error>> + Unpin> Pending for F {
    type Receipt = R;
}

/// Stops sending at the first failure, and then waits for the lines that are already on their way.
async fn put_each<P: Pending>(
    send: impl AsyncFn(Message) -> Result<P, Error>,
    mut input: Input,
    window: usize,
    report: &mut Report,
) -> Result<(), Failure> {
    let mut pending = VecDeque::new();
    let mut outcome = Ok(());
    while outcome.is_ok() && !report.has_failed() {
        let has_room = pending.len() < window;
        tokio::select! {
            biased;
            Some((line, answer)) = oldest_answer(&mut pending) => report.record(line, answer),
            item = input.next(), if has_room => match item {
                Some(Ok((line, message))) => match send(message).await {
                    Ok(receipt) => pending.push_back((line, receipt)),
                    Err(error) => outcome = Err(Failure::Unaccepted { line, error }),
                },
                Some(Err(failure)) => outcome = Err(failure),
                None => break,
            },
        }
    }
    while let Some((line, answer)) = oldest_answer(&mut pending).await {
        report.record(line, answer);
    }
    outcome
}

/// Cancel-safe.
async fn oldest_answer(pending: &mut VecDeque<(u64, impl Pending)>) -> Option<(u64, Result<Receipt, Error>)> {
    let answer = (&mut pending.front_mut()?.1).await;
    pending.pop_front().map(|(line, _)| (line, answer.map(Into::into)))
}

async fn put_together(publisher: &Publisher, mut input: Input, report: &mut Report) -> Result<(), Failure> {
    let (mut lines, mut batch, mut bytes) = (Vec::new(), Vec::new(), 0);
    while let Some((line, message)) = input.next().await.transpose()? {
        bytes += message.encode().map_err(|error| Failure::BadLine { line, cause: error.to_string() })?.len();
        if batch.len() == MAX_BATCH || bytes > MAX_FRAME_BYTES as usize {
            let size = format_bytes(MAX_FRAME_BYTES.into());
            let cause =
                format!("an atomic batch holds at most {MAX_BATCH} lines and {size}; split the input");
            return Err(Failure::BadLine { line, cause });
        }
        lines.push(line);
        batch.push(message);
    }
    let receipts = publisher.publish_atomic(batch).await;
    for (index, line) in lines.into_iter().enumerate() {
        report.record(line, receipts.as_ref().map(|receipts| receipts[index]).map_err(Error::clone));
    }
    Ok(())
}
